"""A repository's files, read the same way from a commit or from the user's checkout."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from runner.git.partial import prefetch
from runner.git.repository import Repository


class TreeFile(NamedTuple):
    path: str
    size: int
    mode: str  # As git writes it: 100644, 100755, or 120000 for a symlink.
    blob: str | None = None  # Known only in a commit.


class Tree(Protocol):
    def files(self, *roots: str) -> list[TreeFile]:
        """The files at or below those paths, sorted. "" is the whole tree."""

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Their contents. Missing files are left out."""


class CommitTree:
    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository = repository
        self.commit = commit
        self._blobs: dict[str, str] = {}  # Reading by id saves git a walk of the folder for each file.

    def files(self, *roots: str) -> list[TreeFile]:
        paths = [root or "." for root in roots]
        prefetch(self.repository, self.commit, paths)
        listing = self.repository.git("ls-tree", "-r", "-l", "-z", self.commit, "--", *paths)
        found = []
        for row in os.fsdecode(listing).split("\0")[:-1]:
            facts, _, path = row.partition("\t")
            mode, kind, blob, size = facts.split()
            if kind == "blob":
                found.append(TreeFile(path, int(size), mode, blob))
                self._blobs[path] = blob
        return found

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        names = {path: self._blobs.get(path) or f"{self.commit}:{path}" for path in paths}
        found = self.repository.read_objects(names.values())
        return {path: found[name] for path, name in names.items() if name in found}


class WorkTree:
    """Paths are plain strings here, since making a Path for each file costs more than reading it."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def files(self, *roots: str) -> list[TreeFile]:
        paths = {root for root in roots if (self.root / root).is_file()}
        for root in roots:
            for folder, folders, names in os.walk(self.root / root):
                folders[:] = [name for name in folders if name != ".git"]
                below = Path(folder).relative_to(self.root).as_posix()
                paths.update(name if below == "." else f"{below}/{name}" for name in names)
        return [self._describe(path) for path in sorted(paths)]

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        found = {}
        for path in paths:
            if os.path.isfile(name := f"{self.root}/{path}"):
                with open(name, "rb", buffering=0) as file:
                    found[path] = file.read()
        return found

    def _describe(self, path: str) -> TreeFile:
        status = os.lstat(f"{self.root}/{path}")
        is_link = status.st_mode & 0o170000 == 0o120000
        mode = "120000" if is_link else "100755" if status.st_mode & 0o100 else "100644"
        return TreeFile(path, status.st_size, mode)
