"""Reads a repository's files in the same way from a commit and from the user's checkout."""

import os
import re
import stat
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git import path_search
from runner.git.files import LINK, SUBMODULE, CommitFiles, Node
from runner.git.links import Route, follow, is_within
from runner.git.partial import prefetch
from runner.git.repository import Repository, UnreadableObject

MAX_LINKED_FILES = 100_000


class TreeFile(NamedTuple):
    path: str
    size: int
    mode: str  # It is git's 100644, 100755, or 120000 for a symlink.
    blob: str | None = None  # It is known only in a commit.

    @property
    def is_link(self) -> bool:
        return self.mode == LINK


class _WalkResult(NamedTuple):
    files: list[TreeFile]
    linked: set[str]


class Tree(ABC):
    """A repository's files.

    `read` and `walk` follow links that stay inside the repository. `files` shows what is stored.
    """

    @abstractmethod
    def files(self, *roots: str) -> list[TreeFile]:
        """Return the files and links at or below those paths, sorted. "" is the whole tree."""

    @abstractmethod
    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Return the contents by path. A file that is missing, or behind a faulty link, is left out."""

    @abstractmethod
    def route(self, path: str) -> Route:
        """Return where the path leads, and through which links."""

    def walk(self, root: str) -> list[TreeFile]:
        """Return the files at or below a path, each under the name by which it is reached.

        Only what cannot be followed is listed as a link: a faulty link, or a submodule.
        """
        return self._walk(root).files

    def linked(self, root: str) -> set[str]:
        """Return the links on the way to a path or below it, and all that they lead to."""
        return self._walk(root).linked

    def _entries(self, *roots: str) -> list[TreeFile]:
        """Return what `files` does, and an entry for each submodule too."""
        return self.files(*roots)

    def _walk(self, root: str) -> _WalkResult:
        found = _WalkResult([], set())
        pending = [root]
        while pending:
            targets = self._targets(pending, found)
            # One listing serves all the links that were met at this depth.
            stored = sorted(self._entries(*set(targets.values()))) if targets else []
            pending = []
            for path, target in targets.items():
                for file in _at_or_below(stored, target):
                    name = f"{path}/{file.path.removeprefix(target).lstrip('/')}".strip("/")
                    if file.mode in (LINK, SUBMODULE) and file.path != target:
                        pending.append(name)
                    else:
                        found.files.append(file if path == target else file._replace(path=name))
                if found.linked and len(found.files) + len(pending) > MAX_LINKED_FILES:
                    message = f"the links in {root} lead to over {MAX_LINKED_FILES:,} files"
                    raise RunnerError(f"{message}; link to smaller folders")
        found.files.sort()
        return found

    def _targets(self, paths: Iterable[str], found: _WalkResult) -> dict[str, str]:
        """Return where each path leads. A path that cannot be followed is added to `found` as a link."""
        targets = {}
        for path in paths:
            route = self.route(path)
            # A link to a folder above itself would be walked without end.
            if route.links and route.target is not None and self._encloses(route.target, path):
                found.linked.update(route.links)
                continue
            if route.links:
                found.linked.update(route.paths)
            if route.fault or route.target is None:
                found.files.append(TreeFile(path, 0, LINK))
            else:
                targets[path] = route.target
        return targets

    def _encloses(self, folder: str, path: str) -> bool:
        """Return whether the way to `path` has already been inside `folder`."""
        above = (self.route(str(parent)).target or "" for parent in PurePosixPath(path).parents)
        return any(is_within(candidate, folder) for candidate in above)


def _at_or_below(files: Sequence[TreeFile], root: str) -> Sequence[TreeFile]:
    """Return the files at or below the root. `files` must be sorted by path."""
    if not root:
        return files

    def position(path: str) -> int:
        return bisect_left(files, path, key=lambda file: file.path)

    # "0" sorts right after "/", so this range has exactly the paths that start with the root and a slash.
    below = files[position(f"{root}/") : position(f"{root}0")]
    return below or files[position(root) : position(f"{root}\0")]


class CommitTree(Tree):
    """The files of one commit."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository = repository
        self.commit = commit
        self._blobs: dict[str, str] = {}  # Reading by id saves git a walk of the folder for each file.
        is_id = len(commit) in (40, 64)
        self._stored = CommitFiles(repository, commit if is_id else repository.resolve(commit))
        self._walks: dict[str, _WalkResult] = {}

    def files(self, *roots: str) -> list[TreeFile]:
        return [file for file in self._entries(*roots) if file.mode != SUBMODULE]

    def _entries(self, *roots: str) -> list[TreeFile]:
        paths = [root or "." for root in roots]
        prefetch(self.repository, self.commit, paths)
        try:
            return self._list(paths)
        except UnreadableObject:
            self.repository.repair()
            return self._list(paths)

    def _list(self, paths: Sequence[str]) -> list[TreeFile]:
        listing = self.repository.git("ls-tree", "-r", "-l", "-z", self.commit, "--", *paths)
        found = []
        for row in os.fsdecode(listing).split("\0")[:-1]:
            fields, _, path = row.partition("\t")
            mode, kind, blob, size = fields.split()
            if kind == "blob":
                # Git exits 0 for a blob that is missing or damaged, and prints a word in place of its size.
                if not size.isdecimal():
                    raise UnreadableObject(
                        f"git cannot read {path} in commit {self.commit}; run `git fetch`, then `git fsck`"
                    )
                found.append(TreeFile(path, int(size), mode, blob))
                if mode != LINK:
                    self._blobs[path] = blob
            elif mode == SUBMODULE:
                found.append(TreeFile(path, 0, mode))
        return found

    def node(self, path: str) -> Node | None:
        """Return the file or link at the path, if there is one. No link is followed."""
        node = self._stored.node(path)
        return node if node and (node.is_file or node.mode == LINK) else None

    def paths_containing(self, words: Iterable[str], outside: str) -> list[str]:
        """Return each path outside one folder that has one of these lower-case words in it, in any case."""
        commit = self._stored.commit
        return path_search.paths_containing(self.repository, commit, words, outside) if commit else []

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        found = {}
        listed = {}
        for path in paths:
            if path in self._blobs:
                listed[path] = self._blobs[path]
                continue
            target = self._stored.route(path).target
            content = self._stored.read(target) if target else None
            if content is not None:
                found[path] = content
        contents = self.repository.read_objects(listed.values())
        return found | {path: contents[blob] for path, blob in listed.items() if blob in contents}

    def route(self, path: str) -> Route:
        if path in self._blobs:
            return Route(path)
        return self._stored.route(path)

    def linked(self, root: str) -> set[str]:
        return set() if self._stored.has(root) else super().linked(root)

    def _walk(self, root: str) -> _WalkResult:
        if root not in self._walks:
            # Folders that were read are remembered, so a root that is absent needs no listing.
            route = self._stored.route(root)
            absent = route.target and not route.links and not self._stored.node(route.target)
            self._walks[root] = _WalkResult([], set()) if absent else super()._walk(root)
        return self._walks[root]


class WorkTree(Tree):
    """The files in the user's checkout.

    Paths are plain strings here, since making a Path for each file costs more than reading it.
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    def files(self, *roots: str) -> list[TreeFile]:
        return [file for file in self._entries(*roots) if file.mode != SUBMODULE]

    def _entries(self, *roots: str) -> list[TreeFile]:
        paths = set()
        submodules = []
        for root in roots:
            if os.path.isfile(f"{self.root}/{root}") or os.path.islink(f"{self.root}/{root}"):
                paths.add(root)
                continue
            for folder, folders, names in os.walk(self.root / root):
                below = Path(folder).relative_to(self.root).as_posix()
                if below != "." and self._is_submodule(below):
                    submodules.append(TreeFile(below, 0, SUBMODULE))
                    folders.clear()
                    continue
                folders[:] = [name for name in folders if name != ".git"]
                names += [name for name in folders if os.path.islink(f"{folder}/{name}")]
                paths.update(name if below == "." else f"{below}/{name}" for name in names)
        return sorted([*map(self._describe, paths), *submodules])

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        found = {}
        for path in paths:
            name = f"{self.root}/{self.route(path).target or ''}"
            if os.path.isfile(name):
                with open(name, "rb", buffering=0) as file:
                    found[path] = file.read()
        return found

    def route(self, path: str) -> Route:
        if path.startswith("../") or path == "..":
            return Route(path)  # The user has named a draft or a config outside the repository.
        return follow(
            path,
            self._link_text,
            lambda candidate: os.path.lexists(f"{self.root}/{candidate}"),
            self._is_submodule,
        )

    def _is_submodule(self, path: str) -> bool:
        """Return whether the folder is a submodule.

        One that was never initialised is an empty folder, which only .gitmodules tells from other empty
        folders.
        """
        if os.access(f"{self.root}/{path}/.git", os.F_OK):
            return True
        folder = f"{self.root}/{path}"
        return path in self._declared_submodules and os.path.isdir(folder) and not os.listdir(folder)

    @cached_property
    def _declared_submodules(self) -> set[str]:
        file = self.root / ".gitmodules"
        text = os.fsdecode(file.read_bytes()) if file.is_file() else ""
        return set(re.findall(r'(?m)^\s*path *= *"?(.*?)"?\r?$', text))

    def _link_text(self, path: str) -> str | None:
        try:
            return os.readlink(f"{self.root}/{path}")
        except (OSError, ValueError):
            return None

    def _describe(self, path: str) -> TreeFile:
        status = os.lstat(f"{self.root}/{path}")
        if stat.S_ISLNK(status.st_mode):
            return TreeFile(path, status.st_size, LINK)
        is_executable = status.st_mode & stat.S_IXUSR
        return TreeFile(path, status.st_size, "100755" if is_executable else "100644")
