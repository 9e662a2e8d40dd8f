"""Makes a run's disposable checkout of one commit, and lists what the run changed in it."""

import functools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from runner import globs
from runner.baseline.listing import CHECKOUT, HOME
from runner.errors import RunnerError
from runner.git import lfs
from runner.git.commits import NewCommit, write_commits
from runner.git.conversion import ATTRIBUTES_FILE
from runner.git.files import Node
from runner.git.stdin import index_rows, nul_ended
from runner.ledger.submission import FileChange
from runner.routine import repositories
from runner.routine.repositories import is_in_repositories
from runner.run import overlay
from runner.run.checkout_cache import MIN_FILES, CheckoutCache, discard
from runner.run.checkout_changes import ChangeLister
from runner.run.checkout_update import update_checkout
from runner.run.folder_stamps import FolderStamps
from runner.run.git_dir import PrivateGitDir
from runner.run.kept_files import EVERYWHERE, KeptFiles
from runner.run.nested import write_nested
from runner.run.source import Source
from runner.run.stored_files import LazyStoredFiles, StoredFiles

_NEARLY_FULL_BYTES = 1 << 20


class Checkout:
    """A run's files, which are at `root` inside the temporary `folder`.

    The git directory is kept outside `root`, so that git never reads config that the run could have written.
    """

    def __init__(self, folder: Path, source: Source, cache: CheckoutCache | None) -> None:
        self.folder = folder
        self.cache = cache
        self.root = folder / CHECKOUT
        self.home = folder / HOME  # All the scripts and commands of a run share this as $HOME.
        borrowed_objects = (
            source.objects.folder if source.objects else source.tree.repository.git_dir / "objects"
        )
        self.stored = StoredFiles(b"")  # This is what was checked out, as Git stores it.
        self._kept: KeptFiles | None = None
        self._proposes = False
        self._has_ledger_branch = source.has_ledger_branch
        self.committed_outputs: list[str] = []
        self._outputs: Sequence[str] = ()
        self._index_for_run = b""  # This is kept from before any script could change it.
        self._conversion = source.conversion
        self._git_dir = PrivateGitDir(self.root, folder / "git")
        self._git = self._git_dir.git
        self._changes = ChangeLister(self._git_dir, None, source.left_out)
        self._submodules: dict[str, PrivateGitDir] = {}  # These are the ones that the runner checked out.
        self._has_repositories = any(not fetched.is_submodule for fetched in source.fetched)
        # A sandbox must show these folders, and must not let its commands change them.
        self.read_only = [borrowed_objects, *(fetched.mirror.objects_dir for fetched in source.fetched)]
        if self._has_repositories:
            self.read_only.append(self.root / repositories.FOLDER)

    def changed(self, skipping: Iterable[str] = (), *, is_quick: bool = False) -> list[str]:
        """Return the paths that were created, changed or deleted, leaving out ignored files.

        Git does not look for new files in the folders that `skipping` names. Every file that the run could
        publish is checked, unless `is_quick`, with which a write through a hard link may be missed.
        """
        excluded = [f"--exclude=/{_as_ignore_pattern(folder)}/" for folder in skipping]
        publishable = EVERYWHERE if self._proposes else self._output_roots()
        checking = None if is_quick else publishable
        listed = self._list("--modified", "--others", "--exclude-standard", *excluded, checking=checking)
        return [
            path for path in listed if not (path in self.stored.submodules and (self.root / path).is_dir())
        ]

    def ignored_outputs(self) -> list[str]:
        """Return the new files that match `outputs` and that a .gitignore covers."""
        roots = self._output_roots()
        listed = self._list("--others", "--ignored", "--exclude-standard", within=roots) if roots else []
        return list(filter(self._is_output, listed))

    def has_ignored_files(self) -> bool:
        return bool(self._list("--others", "--ignored", "--exclude-standard", "--directory"))

    def may_have_changed(self, paths: Collection[str]) -> Collection[str]:
        """Return the paths that are not known to be untouched. For an output, call `changed` first."""
        return self._changes.may_have_changed(paths)

    def touched(self, *, is_certain: bool = False) -> set[str] | None:
        """Return paths at or below which all changes to a kept checkout lie, or None if they are not known.

        Unless `is_certain`, which takes a check of every file, a write through a hard link may be missed.
        """
        touched = self._kept.touched(EVERYWHERE if is_certain else ()) if self._kept else None
        return None if touched is None else touched - {".git"}

    def distrust_watch(self) -> None:
        """Say that code is about to run that nobody has reviewed, and that could hide a write."""
        if self._kept:
            self._kept.distrust_watch()

    def in_submodules(self) -> list[str]:
        """Return the files that were written in submodules' folders, into which git does not look.

        If the run has cloned a submodule by itself, only the outputs in it are listed.
        """
        files = []
        for submodule in {*self.stored.submodules, *self._submodules}:
            if self.status(submodule) is None or (self.root / submodule).is_symlink():
                continue
            if submodule in self._submodules and (self.root / submodule).is_dir():
                files += self._changed_in_submodule(submodule)
                continue
            is_cloned = os.path.lexists(self.root / submodule / ".git")
            for folder, subfolders, names in os.walk(self.root / submodule):
                subfolders[:] = [name for name in subfolders if name != ".git"]
                paths = (os.path.relpath(f"{folder}/{name}", self.root) for name in names if name != ".git")
                files += [path for path in paths if not is_cloned or self._is_output(path)]
        return sorted(files)

    def statuses(self, paths: Iterable[str]) -> dict[str, os.stat_result | None]:
        """Return what `status` does for each of many paths, looking at each folder only once."""
        is_plain_folder = functools.cache(lambda folder: os.path.realpath(folder) == folder)
        found: dict[str, os.stat_result | None] = {}
        for path in paths:
            file = f"{self.root}/{path}".rstrip("/")
            try:
                found[path] = os.lstat(file) if is_plain_folder(file.rpartition("/")[0]) else None
            except (OSError, ValueError):
                found[path] = None
        return found

    def status(self, path: str) -> os.stat_result | None:
        """Return the file's `lstat`, or None if it is absent or its path goes through a symlink."""
        file = self.root / path
        if os.path.realpath(file.parent) != str(file.parent) or not os.path.lexists(file):
            return None
        return file.lstat()

    def smudged(self, changes: Sequence[FileChange]) -> list[FileChange]:
        """Return changes that are in the form that Git stores, as a checkout would have them."""
        stored = {change.path: change.content for change in changes if change.content is not None}
        plain = self._conversion.smudge(stored)
        return [replace(change, content=plain.get(change.path)) for change in changes]

    def apply(self, changes: Iterable[FileChange]) -> None:
        """Write or delete files, with their bytes as given. A path through a symlink is skipped."""
        for change in changes:
            file = self.root / change.path
            if os.path.realpath(file.parent) != str(file.parent):
                continue
            if file.is_dir() and not file.is_symlink():
                shutil.rmtree(file)
            elif os.path.lexists(file):
                file.unlink()
            if change.content is not None:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(change.content)
                file.chmod(0o755 if change.executable else 0o644)

    def add_proposed(self, source: Source, files: Mapping[str, Node | None]) -> None:
        """Check out an open proposal's files, as if they were committed on top of the source."""
        if not files:
            return
        base = source.tree.commit
        [commit] = write_commits(source.tree.repository, [NewCommit(base, "Open proposals", files)])
        self._remove({os.fsencode(path) for path, node in files.items() if node is None})
        differences = self._git_dir.compare_trees(base, commit)
        written = {path: change.new for path, change in differences.items() if change.new}
        if written:
            self._git("update-index", "-z", "--index-info", stdin=index_rows(written))
            self._git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=nul_ended(written))
        self.stored = self.stored.updated(files)
        self._convert(filter(files.__contains__, self._reencoded()))

        # The run's own `git status` and `git checkout` must start from the proposal too.
        index = self._git_dir.path / "index-for-run"
        index.write_bytes(self._index_for_run)
        self._git("read-tree", "-i", "-m", base, commit, env={"GIT_INDEX_FILE": str(index)})
        own_files = {".git/index": index.read_bytes(), f".git/{source.branch}": f"{commit}\n".encode()}
        self.apply(FileChange(path, content, None) for path, content in own_files.items())

    def _is_output(self, path: str) -> bool:
        return globs.matches(self._outputs, path)

    def _output_roots(self) -> set[str]:
        return set(map(globs.fixed_root, self._outputs))

    def _list(
        self, *options: str, within: Collection[str] = EVERYWHERE, checking: Collection[str] | None = None
    ) -> list[str]:
        listed = self._changes.list_files(*options, within=within, checking=checking)
        # A .gitignore can undo what info/exclude says of that folder.
        return [path for path in listed if not (self._has_repositories and is_in_repositories(path))]

    def _changed_in_submodule(self, submodule: str) -> list[str]:
        """Return what was changed in a submodule that the runner checked out, and its new ignored outputs."""
        git_dir = self._submodules[submodule]
        changed = git_dir.list_files("--modified", "--others", "--exclude-standard")
        ignored = git_dir.list_files("--others", "--ignored", "--exclude-standard")
        paths = [f"{submodule}/{path}" for path in changed if not (git_dir.root / path).is_dir()]
        return paths + [f"{submodule}/{path}" for path in ignored if self._is_output(f"{submodule}/{path}")]

    def fill(self, source: Source, outputs: Sequence[str], proposes: bool) -> None:
        """Write the files of a new checkout. `check_out` explains the arguments."""
        self._outputs = outputs
        self._proposes = proposes
        self.home.mkdir()
        self._write_git_dir(source)
        source.fetch_missing_blobs()
        self._write_files(source)
        self.committed_outputs = self._matching(outputs)
        upstream_outputs = self._matching(source.upstream_globs)
        self._convert([*self.committed_outputs, *upstream_outputs, *(self._reencoded() if proposes else ())])
        large_files = self._convert_large_files(self.stored.files()) if source.with_lfs else []
        self._git_dir.copy_for_run()
        if source.objects:
            self._git_dir.limit_run_to(source.objects.folder, source.objects.replaced)
        self._git_dir.accept_large_files(large_files)
        if proposes:
            self._index_for_run = (self.root / ".git/index").read_bytes()
        for number, fetched in enumerate(source.fetched):
            git_dir = write_nested(fetched, self.root, self._git_dir.path / f"nested/{number}")
            if fetched.is_submodule:
                self._submodules[fetched.path] = git_dir

    def close(self) -> None:
        """Leave the files to a later run, if they are to be kept. The checkout cannot be used afterwards."""
        if self.cache and self._kept:
            is_mostly_outputs = len(self.committed_outputs) > self._kept.stamps.file_count / 2
            self.cache.give_back(self.folder, self._kept, self._has_ledger_branch and is_mostly_outputs)
        self.stop_watching()

    def stop_watching(self) -> None:
        if self._kept:
            self._kept.stop_watching()

    def _write_files(self, source: Source) -> None:
        """Write the files as Git stores them, which is the only form in which they are ever kept."""
        index = self._git_dir.path / "index"
        kept = self.cache.take(self.folder, self._git_dir.path) if self.cache else None
        self.root.mkdir(exist_ok=True)
        tree = overlay.tree_for_run(self._git_dir, source, self._outputs)
        written = None
        if kept:
            try:
                written = update_checkout(self._git_dir, kept.tree, tree, kept.clean(), source.left_out)
            except (RunnerError, OSError):
                kept = None
                discard(self.root)
                self.root.mkdir()
                index.unlink()
        if not kept:
            self._git("read-tree", "--reset", "-u", tree)

        if kept and written is not None and self._keep(kept, tree, written, source.left_out):
            self.stored = self._list_lazily(kept, [*self._outputs, *source.upstream_globs])
            return
        self.stored = StoredFiles(self._git("ls-files", "--stage", "-z"))
        if kept or len(self.stored) >= MIN_FILES:
            stamps = kept.stamps if kept else FolderStamps(self.root)
            kept = KeptFiles(stamps, index, self._git_dir.path, tree, self.stored.submodules)
            self._keep(kept, tree, None, source.left_out)

    def _keep(
        self, kept: KeptFiles, tree: str, written: Sequence[str] | None, left_out: Sequence[str]
    ) -> bool:
        """Stamp the files and start to watch them, and return whether they can be kept."""
        if not (self.cache and self.cache.stamp(self.folder, kept, written)):
            return False
        kept.tree = tree
        kept.start_watching()
        self._kept = kept
        self._changes = ChangeLister(self._git_dir, kept, left_out)
        return True

    def _list_lazily(self, kept: KeptFiles, patterns: Sequence[str]) -> StoredFiles:
        """List the files that the patterns could match, and leave the others until they are asked for."""
        roots = {globs.fixed_root(pattern) for pattern in patterns} - {""}
        listing = self._git("ls-tree", "-r", "-z", kept.tree, "--", *roots) if roots else b""
        env = {"GIT_INDEX_FILE": str(kept.index)}
        list_all = functools.partial(self._git, "ls-files", "--stage", "-z", env=env)
        return LazyStoredFiles(list_all, roots, listing, kept.submodules)

    def _matching(self, patterns: Sequence[str]) -> list[str]:
        return globs.matching(patterns, self.stored.files(map(globs.fixed_root, patterns)))

    def _convert_large_files(self, files: Sequence[str]) -> list[str]:
        """Put the content of the Git LFS files that are no outputs in place of their pointers."""
        nodes = {
            path: self.stored[path]
            for path, attributes in self._conversion.attributes(files).items()
            if attributes.get("filter") == lfs.FILTER and not self._is_output(path) and self.status(path)
        }
        for file in self._conversion.lacking(nodes):
            raise RunnerError(str(file))
        return self._conversion.check_out(nodes, self.root)

    def _convert(self, paths: Iterable[str]) -> None:
        """Give these files the form that they have in a user's checkout."""
        try:
            nodes = {path: self.stored[path] for path in self._conversion.changed_by_checkout(list(paths))}
            converted = self._conversion.check_out(nodes, self.root)
        except RunnerError as error:
            raise RunnerError(f"the routine's outputs cannot be checked out: {error}") from error
        if converted:
            # The index gets the converted files, so that the conversion is not taken for a change.
            self._git("update-index", "-z", "--stdin", stdin=nul_ended(converted))

    def _reencoded(self) -> list[str]:
        """Return the files that Git stores in another encoding.

        These must be converted on checkout, or Git would encode the run's edit of one a second time.
        """
        with_globs = {"GIT_LITERAL_PATHSPECS": "0"}
        paths = self._git_dir.list_files("--", f":(glob)**/{ATTRIBUTES_FILE}", env=with_globs)
        rule_files = (self.root / path for path in paths)
        if not any(b"working-tree-encoding" in file.read_bytes() for file in rule_files if file.is_file()):
            return []
        reencoded = []
        for path, attributes in self._conversion.attributes(self.stored.files()).items():
            if "working-tree-encoding" in attributes and "filter" not in attributes and self.status(path):
                reencoded.append(path)
        return reencoded

    def _write_git_dir(self, source: Source) -> None:
        files = {
            "HEAD": f"ref: {source.branch}\n",
            source.branch: f"{source.commit}\n",
            "info/sparse-checkout": "/*\n" + "".join(f"!/{folder}/\n" for folder in source.left_out),
        }
        if source.reviewed:
            files[source.reviewed.branch] = f"{source.reviewed.commit}\n"  # The run can compare with it.
        for ref, tip in source.branches:
            files[f"refs/remotes/origin/{ref.removeprefix('refs/heads/')}"] = f"{tip}\n"
        if self._has_repositories:
            files["info/exclude"] = f"/{repositories.FOLDER}/\n"
        config = "[core]\nsparseCheckout = true\n"
        if any(fetched.is_submodule for fetched in source.fetched):
            config += "[submodule]\nactive = .\n"
        self._git_dir.create(source.tree.repository, source.commit, files, config)

    def _remove(self, paths: Collection[bytes]) -> None:
        # A file may have given way to a folder of the same name, which must stay.
        files = [self.root / os.fsdecode(path) for path in paths]
        if paths:
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=b"\0".join(paths) + b"\0")
        gone = (file for file in files if file.is_symlink() or not file.is_dir())
        self.apply(FileChange(str(file.relative_to(self.root)), None, None) for file in gone)


def _as_ignore_pattern(path: str) -> str:
    return re.sub(r"[*?\[\\]", r"\\\g<0>", path)


def check_out(
    source: Source,
    outputs: Sequence[str],
    folder: Path,
    *,
    proposes: bool = False,
    cache: CheckoutCache | None = None,
) -> Checkout:
    """Return a checkout of the source, made in the empty `folder`.

    The ledger and the files that match the `outputs` globs are as the ledger branch has them. `proposes` says
    that the run may edit other files too. With a `cache`, the caller closes the checkout before it removes
    the folder. Raises RunnerError if the files cannot be written.
    """
    checkout = Checkout(folder, source, cache)
    try:
        checkout.fill(source, outputs, proposes)
    except (RunnerError, OSError) as error:
        checkout.stop_watching()
        if shutil.disk_usage(folder).free >= _NEARLY_FULL_BYTES:
            raise
        remedy = "free some space, or set TMPDIR to another folder"
        raise RunnerError(f"{folder.parent} has no room for the run's checkout; {remedy}") from error
    return checkout
