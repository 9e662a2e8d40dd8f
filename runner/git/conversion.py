"""Converts files as `git add` and `git checkout` do: line endings, encodings, filters and Git LFS.

Git does the work, in a scratch folder that holds only the attribute files and the files to convert. So
nothing that a run wrote can choose a filter, or be run by one.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from runner.git import lfs
from runner.git.files import CommitFiles, Node
from runner.git.pack import Pack
from runner.git.repository import GitError, Repository
from runner.git.stdin import index_rows, nul_ended
from runner.temporary import temporary_folder

ATTRIBUTES_FILE = ".gitattributes"

_PLAIN_MODE = "100644"
_CONVERTING = ("filter", "text", "crlf", "eol", "ident", "working-tree-encoding")
_ALWAYS_CONVERTING = {"filter", "ident", "working-tree-encoding"}  # The others change only line endings.
_SCRATCH_SETTINGS = {
    "core.bare": "false",
    "core.safecrlf": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "core.protectNTFS": "false",
}
# A filter runs at the clone's root, as it does for the user, where its scripts and keys are.
_IN_THE_CLONE = (
    'cd "$ROUTINE_CLONE" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY; '
)
_MAX_ERROR_LENGTH = 300


class Unconverted(NamedTuple):
    """A file that could not be converted."""

    path: str
    why: str  # These words complete a sentence that starts with the path.
    lacks_filter: bool = False

    def __str__(self) -> str:
        return f"{self.path} {self.why}"


class Cleaned(NamedTuple):
    """The files as git would store them, by path, and those for which that failed."""

    stored: dict[str, bytes]
    failed: list[Unconverted]


class Conversion:
    """Converts files with the filters of this clone.

    `read` gives the content of an attribute file by its path, or None if there is no such file.
    """

    def __init__(self, repository: Repository, read: Callable[[str], bytes | None]) -> None:
        self._repository = repository
        self._read = read
        self._attributes: dict[str, dict[str, str]] = {}

    @classmethod
    def at(cls, repository: Repository, commit: str) -> "Conversion":
        """Return a conversion that obeys the attribute files of that commit."""
        return cls(repository, CommitFiles(repository, commit).read)

    def attributes(self, paths: Collection[str]) -> dict[str, dict[str, str]]:
        """Return, for each path, the attributes that are set and can change its bytes."""
        uncached: dict[str, dict[str, str]] = {path: {} for path in paths if path not in self._attributes}
        if uncached and self._may_have_attributes(uncached):
            with self._scratch(uncached) as scratch:
                answer = scratch.git("check-attr", "-z", "--stdin", *_CONVERTING, stdin=nul_ended(uncached))
            fields = os.fsdecode(answer).split("\0")[:-1]
            for path, name, value in zip(fields[0::3], fields[1::3], fields[2::3], strict=True):
                if value not in ("unspecified", "unset"):
                    uncached[path][name] = value
        self._attributes |= uncached
        return {path: self._attributes[path] for path in paths}

    def lacking(self, paths: Collection[str]) -> list[Unconverted]:
        """Return the files whose filter this clone does not have."""
        names = {path: attributes.get("filter") for path, attributes in self.attributes(paths).items()}
        return [
            Unconverted(path, f"needs the filter `{name}`, which this clone lacks; {_remedy(name)}", True)
            for path, name in names.items()
            if name and not self._has_filter(name)
        ]

    def clean(self, contents: Mapping[str, bytes], earlier: Callable[[str], Node | None]) -> Cleaned:
        """Convert the files as `git add` would.

        `earlier` gives the blob that a path holds so far, since `text=auto` leaves committed CRLF alone.
        """
        try:
            failed = self.lacking(contents)
        except (GitError, OSError) as error:
            return Cleaned({}, _unstored(contents, error))
        refused = {file.path for file in failed}
        stored = {}
        by_filter: defaultdict[str | None, dict[str, bytes]] = defaultdict(dict)
        for path, attributes in self.attributes(contents).items():
            if path in refused:
                continue
            if self._changes_when_added(attributes, contents[path]):
                by_filter[attributes.get("filter")][path] = contents[path]
            else:
                stored[path] = contents[path]
        for name, files in by_filter.items():
            try:
                stored |= self._add(files, earlier, name)
            except (GitError, OSError) as error:
                failed += _unstored(files, error)
        return Cleaned(stored, failed)

    def check_out(self, nodes: Mapping[str, Node], folder: Path) -> list[str]:
        """Write the files that a checkout converts into the folder, and return their paths.

        A file whose filter this clone lacks is left out, as it can only stay as it is stored.
        """
        paths = self.changed_by_checkout(nodes)
        if paths:
            with self._scratch(paths) as scratch:
                self._write_out(scratch, {path: nodes[path] for path in paths}, folder)
        return paths

    def smudge(self, contents: Mapping[str, bytes]) -> dict[str, bytes]:
        """Convert stored files as a checkout would. Raises GitError if a filter is missing or fails."""
        for file in self.lacking(contents):
            raise GitError(str(file))
        paths = self.changed_by_checkout(contents)
        if not paths:
            return dict(contents)
        with self._scratch(paths) as scratch:
            pack = Pack(scratch)
            nodes = {path: Node(_PLAIN_MODE, pack.add("blob", contents[path])) for path in paths}
            pack.store()
            self._write_out(scratch, nodes, scratch.root)
            return {**contents, **{path: (scratch.root / path).read_bytes() for path in paths}}

    def _changes_when_added(self, attributes: Mapping[str, str], content: bytes) -> bool:
        if attributes.keys() & _ALWAYS_CONVERTING:
            return True
        return b"\r\n" in content and (bool(attributes) or self._repository.is_on("core.autocrlf"))

    def changed_by_checkout(self, paths: Collection[str]) -> list[str]:
        """Return those of the files that a checkout converts, and for which this clone has the filter."""
        repository = self._repository
        has_autocrlf = repository.is_on("core.autocrlf") and repository.setting("core.autocrlf") != "input"
        writes_crlf = has_autocrlf or repository.setting("core.eol") == "crlf"
        if not (writes_crlf or self._may_have_attributes(paths)):
            return []
        # An attribute file in the scratch index would overrule the one that was given.
        candidates = [path for path in paths if not _is_attribute_file(path)]
        lacking = {file.path for file in self.lacking(candidates)}
        changed = []
        for path, attributes in self.attributes(candidates).items():
            is_converted = (
                writes_crlf or attributes.get("eol") == "crlf" or attributes.keys() & _ALWAYS_CONVERTING
            )
            if is_converted and path not in lacking:
                changed.append(path)
        return changed

    def _add(
        self, contents: Mapping[str, bytes], earlier: Callable[[str], Node | None], name: str | None
    ) -> dict[str, bytes]:
        settings = self._filter_settings([name] if name else [], "clean")
        files = [path for path in contents if not _is_attribute_file(path)]
        blobs = {}
        with self._scratch(contents) as scratch:
            # A new attribute file is not written to the scratch folder, where git would obey it.
            for path in contents.keys() - files:
                hashing = ("hash-object", "-w", "--stdin", f"--path={path}")
                blobs[path] = _convert(scratch, settings, hashing, contents[path]).decode().strip()
            for path in files:
                _write(scratch.root / path, contents[path])
            known = {path: earlier(path) for path in files}
            _index(scratch, {path: node for path, node in known.items() if node and node.is_file})
            _convert(scratch, settings, ("update-index", "--add", "-z", "--stdin"), nul_ended(files))
            blobs |= {path: node.id for path, node in read_index(scratch.git("ls-files", "-s", "-z")).items()}
            stored = scratch.read_objects(blobs.values())
        if blobs.keys() != contents.keys():
            raise GitError(f"git does not take the name {min(contents.keys() - blobs.keys())!r}")
        return {path: stored[blob] for path, blob in blobs.items()}

    def _write_out(self, scratch: Repository, nodes: Mapping[str, Node], folder: Path) -> None:
        names = {attributes.get("filter") for attributes in self.attributes(nodes).values()}
        settings = self._filter_settings(filter(None, names), "smudge")
        _index(scratch, nodes)
        _convert(scratch, settings, ("checkout-index", "--all", "--force", f"--prefix={folder}/"), b"")

    def _has_filter(self, name: str) -> bool:
        steps = ("clean", "smudge", "process")
        is_configured = any(self._repository.setting(f"filter.{name}.{step}") for step in steps)
        return is_configured and (name != lfs.FILTER or lfs.is_installed(self._repository))

    def _filter_settings(self, names: Iterable[str], step: str) -> dict[str, str]:
        settings: dict[str, str] = {}
        for name in names:
            if name == lfs.FILTER:
                # Git LFS must run in the scratch folder. It cuts its input short if it sees a smaller
                # file at that path.
                settings |= lfs.FILTER_SETTINGS
                continue
            for key in (f"filter.{name}.{step}", f"filter.{name}.process"):
                command = self._repository.setting(key)
                if command:
                    settings[key] = _IN_THE_CLONE + command
                    # Otherwise git would take the unfiltered bytes when the filter fails.
                    settings[f"filter.{name}.required"] = "true"
        return settings

    @cached_property
    def _has_local_attributes(self) -> bool:
        """Whether the clone, its user or the system has attributes besides the committed ones."""
        env = self._repository.env
        user = Path(env.get("XDG_CONFIG_HOME") or f"{env.get('HOME')}/.config", "git/attributes")
        files = (self._repository.git_dir / "info/attributes", user, Path("/etc/gitattributes"))
        return bool(self._repository.setting("core.attributesfile")) or any(map(os.path.exists, files))

    def _may_have_attributes(self, paths: Iterable[str]) -> bool:
        return self._has_local_attributes or bool(self._attribute_files(paths))

    def _attribute_files(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Return the attribute files that can apply to the paths."""
        nearest = set(map(PurePosixPath, {path.rpartition("/")[0] for path in paths}))
        folders = nearest.union(*(folder.parents for folder in nearest))
        contents = {
            str(folder / ATTRIBUTES_FILE): self._read(str(folder / ATTRIBUTES_FILE)) for folder in folders
        }
        return {path: content for path, content in contents.items() if content}

    @contextmanager
    def _scratch(self, paths: Iterable[str]) -> Iterator[Repository]:
        """Yield a repository with the clone's settings and objects.

        Its work tree, its index and its new objects are temporary.
        """
        clone = self._repository
        with temporary_folder("convert") as folder:
            scratch = Repository(folder / "tree", clone.git_dir, clone.env)
            scratch.root.mkdir()
            scratch.settings = clone.settings
            scratch.env |= {
                "GIT_DIR": str(clone.git_dir),
                "GIT_WORK_TREE": str(scratch.root),
                "GIT_INDEX_FILE": str(folder / "index"),
                "GIT_OBJECT_DIRECTORY": str(folder / "objects"),
                "GIT_LFS_SKIP_SMUDGE": "0",
                "ROUTINE_CLONE": str(clone.root),
            }
            _write(folder / "objects/info/alternates", bytes(clone.objects_dir) + b"\n")
            for path, content in self._attribute_files(paths).items():
                _write(scratch.root / path, content)
            yield scratch


def read_index(listing: bytes) -> dict[str, Node]:
    """Parse what `git ls-files --stage -z` printed."""
    nodes = {}
    for row in os.fsdecode(listing).split("\0")[:-1]:
        fields, _, path = row.partition("\t")
        mode, blob, _ = fields.split()
        nodes[path] = Node(mode, blob)
    return nodes


def _index(scratch: Repository, nodes: Mapping[str, Node]) -> None:
    if nodes:
        _convert(scratch, {}, ("update-index", "-z", "--index-info"), index_rows(nodes))


def _convert(scratch: Repository, settings: Mapping[str, str], command: Iterable[str], stdin: bytes) -> bytes:
    options = []
    for key, value in (_SCRATCH_SETTINGS | dict(settings)).items():
        options += ["-c", f"{key}={value}"]
    result = scratch.attempt(*options, *command, stdin=stdin)
    if result.stopped:
        raise GitError("its filter did not finish")
    if result.returncode:
        stderr = result.stderr.decode(errors="replace").replace(_IN_THE_CLONE, "")
        rows = [row.strip() for row in stderr.splitlines() if row.strip()]
        # The filter's own words come first, and git's conclusion last.
        raise GitError("; ".join(dict.fromkeys(row[:_MAX_ERROR_LENGTH] for row in rows[:2] + rows[-1:])))
    return result.stdout


def _unstored(paths: Iterable[str], error: Exception) -> list[Unconverted]:
    return [Unconverted(path, f"cannot be stored: {error}") for path in paths]


def _remedy(name: str) -> str:
    if name == lfs.FILTER:
        return "install Git LFS, and run `git lfs install`"
    if name.startswith("git-crypt"):
        return "run `git-crypt unlock`"
    return f"set filter.{name}.clean and .smudge"


def _is_attribute_file(path: str) -> bool:
    return path.rpartition("/")[2].casefold() == ATTRIBUTES_FILE


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
