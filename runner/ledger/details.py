"""Reads and checks the files that an outside agent hands in with `--detail`."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from runner.errors import RunnerError
from runner.git import checkout
from runner.git.commits import is_safe_path
from runner.git.files import CommitFiles
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.ledger.layout import Layout
from runner.ledger.submission import MAX_OUTPUT_FILE_BYTES, MAX_RUN_BYTES, FileChange
from runner.redact import Redactor
from runner.withhold import Withheld, check_file


class Details:
    """The detail files of one digest.

    `named` are the paths as the agent gave them, from the repository's root. `contents` are the files to
    commit, as git would store them. `withheld` are the files that may not be published. `left_out` are the
    symlinks and nested repositories in the named folders, and `ignored` is what .gitignore covers there.
    """

    def __init__(
        self, remote: Remote, given: Sequence[str], cwd: Path, layout: Layout, redactor: Redactor
    ) -> None:
        """Read the files at once. Raises RunnerError for a file that cannot be committed."""
        repository = remote.repository
        self._repository = repository
        self._remote = remote.name
        self.named = [_locate(repository.root, cwd, path) for path in given]
        paths = list(dict.fromkeys(file for path in self.named for file in self._expand(path)))
        self._check(paths, layout, redactor)
        self.left_out: list[str] = []
        self.ignored: list[str] = []
        for folder in dict.fromkeys(self.named):
            if (repository.root / folder).is_dir():
                self.left_out += map(
                    redactor.credentials, checkout.links_and_repositories(repository, folder)
                )
                self.ignored += map(redactor.credentials, checkout.ignored(repository, [folder]))
        raw = {path: (repository.root / path).read_bytes() for path in paths}
        self.withheld: list[Withheld] = []
        for path in paths:
            withheld = check_file(redactor, path, raw[path], partial(self._as_pushed, path))
            if withheld:
                self.withheld.append(withheld)
                del raw[path]
        self.contents, failed = checkout.as_stored(repository, raw) if raw else ({}, [])
        self.withheld += [Withheld(file.path, redactor.text(file.why)) for file in failed]
        self.named = [
            path for path in self.named if any(Path(file).is_relative_to(path) for file in self.contents)
        ]

    def changes(
        self, repository: Repository, head: str | None, tip: str | None, ours: Mapping[str, str]
    ) -> tuple[FileChange, ...]:
        """Return each file with the version that it may replace.

        `head` is the commit of the checkout, and `tip` is that of the ledger branch. `repository` has both.
        `ours` gives, by path, further blobs that this routine wrote and so may replace.
        """
        if not self.contents:
            return ()
        merge_base = repository.merge_base(head, tip) if head and tip else None
        checkout_versions = [CommitFiles(repository, commit) for commit in (merge_base or head, head)]
        current = CommitFiles(repository, tip)
        changes = []
        for path, content in self.contents.items():
            handed_in = self._last_handed_in(path)
            base = _blob(current, path)
            replaceable = {_blob(files, path) for files in checkout_versions}
            replaceable.update(blob for blob in (handed_in, ours.get(path)) if blob)
            if not tip or base not in replaceable:
                base = handed_in or _blob(checkout_versions[0], path)
            is_executable = bool((self._repository.root / path).stat().st_mode & 0o100)
            changes.append(FileChange(path, content, base, is_executable))
        return tuple(changes)

    def remember(self) -> None:
        """Note the versions that this clone handed in, since its HEAD may never show them."""
        for path, content in self.contents.items():
            self._handed_in_file(path).parent.mkdir(parents=True, exist_ok=True)
            self._handed_in_file(path).write_text(self._repository.blob_id(content))

    def _as_pushed(self, path: str) -> bytes | None:
        """Return the file as the remote is known to have it, since a local commit may be the agent's own."""
        for commit in ("@{upstream}", f"refs/remotes/{self._remote}/HEAD"):
            result = self._repository.attempt("cat-file", "--filters", f"{commit}:{path}")
            if not result.returncode:
                return result.stdout
        return None

    def _last_handed_in(self, path: str) -> str | None:
        return self._handed_in_file(path).read_text() if self._handed_in_file(path).exists() else None

    def _handed_in_file(self, path: str) -> Path:
        name = hashlib.sha256(os.fsencode(self._repository.root / path)).hexdigest()
        return self._repository.local_dir / "details" / name

    def _expand(self, path: str) -> list[str]:
        """Return the files that the path stands for, which are many if it is a folder."""
        root = self._repository.root
        if (root / path).is_dir():
            below = checkout.files_below(self._repository, path)
            files = [file for file in below if not (root / file).is_symlink()]
            if files:
                return files
        elif (root / path).is_file():
            if checkout.ignored(self._repository, [path]):
                raise RunnerError(f"--detail {path} is ignored by Git; move it, or change .gitignore")
            return [path]
        raise RunnerError(f"--detail {path} holds no file that Git would commit")

    def _check(self, paths: Sequence[str], layout: Layout, redactor: Redactor) -> None:
        total = 0
        for path in paths:
            if layout.owns(path):
                raise RunnerError(
                    f"--detail {path} is part of the ledger, which only emit writes; leave it out"
                )
            if not is_safe_path(path) or redactor.credentials(path) != path:
                raise RunnerError(f"--detail {path!r} has a name that cannot be committed; rename it")
            size = (self._repository.root / path).stat().st_size
            total += size
            if size > MAX_OUTPUT_FILE_BYTES or total > MAX_RUN_BYTES:
                raise RunnerError(
                    f"--detail {path} is past the limit of {MAX_OUTPUT_FILE_BYTES >> 20} MB for a file and "
                    f"{MAX_RUN_BYTES >> 20} MB in all; keep it elsewhere and give --link"
                )


def _locate(root: Path, cwd: Path, given: str) -> str:
    """Return the path from the repository's root. It is looked for there first, and then from `cwd`."""
    found = next((file for file in (root / given, cwd / given) if given and file.exists()), None)
    if found is None:
        raise RunnerError(f"--detail {given} does not exist; write it first, or leave it out")
    if not found.resolve().is_relative_to(root.resolve()):
        raise RunnerError(f"--detail {given} is outside the repository; copy it in first")
    path = found.resolve().relative_to(root.resolve()).as_posix()
    if not is_safe_path(path):
        raise RunnerError(f"--detail {given} cannot be committed; name a file or folder in the work tree")
    return path


def _blob(files: CommitFiles, path: str) -> str | None:
    node = files.node(path)
    return node.id if node else None
