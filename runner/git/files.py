"""Reads files one at a time, when they are needed, from a commit or from a folder."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from runner.git.links import Route, follow
from runner.git.read_ahead import ReadAhead
from runner.git.repository import Repository

FOLDER = "40000"
LINK = "120000"
SUBMODULE = "160000"

# This is an entry of a tree as git stores it: its mode, its name and its id.
TreeRow = tuple[bytes, bytes, bytes]

# Fewer objects than this are read one by one, so that they do not displace a long read that is under way.
_MIN_READ_AHEAD = 64


class Node(NamedTuple):
    """One entry of a git tree: its mode, and the id of its object."""

    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class Files(Protocol):
    """Files by their paths from the repository's root."""

    def names(self, folder: str) -> dict[str, bool]:
        """Return each name in the folder, and whether it is a folder. A missing folder is empty."""

    def has(self, path: str) -> bool:
        """Return whether there is a file at this path."""

    def read(self, path: str) -> bytes | None:
        """Return the file's content, or None if there is no such file."""

    def open(self, path: str) -> IO[bytes]:
        """Open a file that may be too large to hold in memory. The caller closes it."""

    def list_ahead(self, folders: Iterable[str]) -> None:
        """Prepare for `names` to be asked of each of these folders."""

    def read_ahead(self, paths: Iterable[str]) -> None:
        """Prepare for these files to be read, in this order."""


class DiskFiles:
    """The files in a folder on disk."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self, folder: str) -> dict[str, bool]:
        try:
            with os.scandir(self.root / folder) as entries:
                return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def has(self, path: str) -> bool:
        return (self.root / path).is_file()

    def read(self, path: str) -> bytes | None:
        return (self.root / path).read_bytes() if self.has(path) else None

    def open(self, path: str) -> IO[bytes]:
        return (self.root / path).open("rb")

    def list_ahead(self, folders: Iterable[str]) -> None:
        pass

    def read_ahead(self, paths: Iterable[str]) -> None:
        pass


class CommitFiles:
    """The files of a commit. With no commit, there are none."""

    def __init__(self, repository: Repository, commit: str | None) -> None:
        self.commit = commit
        self._repository = repository
        self._ahead = ReadAhead(repository)
        self._folders: dict[str, dict[str, TreeRow]] = {}
        self._link_texts: dict[str, str] = {}

    def node(self, path: str) -> Node | None:
        folder, _, name = path.rpartition("/")
        row = self.rows(folder).get(name)
        return Node(row[0].decode(), row[2].hex()) if row else None

    def route(self, path: str) -> Route:
        """Return where the path leads through links. The other methods follow no link."""
        return follow(
            path, self._link_text, lambda candidate: self.node(candidate) is not None, self._is_submodule
        )

    def _is_submodule(self, path: str) -> bool:
        node = self.node(path)
        return node is not None and node.mode == SUBMODULE

    def _link_text(self, path: str) -> str | None:
        node = self.node(path)
        if node is None or node.mode != LINK:
            return None
        if node.id not in self._link_texts:
            self._link_texts[node.id] = os.fsdecode(self._read_object(node.id))
        return self._link_texts[node.id]

    def obstacle(self, path: str) -> str | None:
        """Return the path that a file written here would destroy, or None.

        That is a folder or link at the same path, or a file above it.
        """
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            here = "/".join(parts[:depth])
            node = self.node(here)
            if node and not (node.is_file if here == path else node.mode == FOLDER):
                return here
        return None

    def paths_in(self, path: str) -> Iterator[str]:
        """Yield the path of each file, link and submodule at or below a path."""
        pending = [path]
        while pending:
            here = pending.pop()
            node = self.node(here)
            if node and node.mode == FOLDER:
                pending += [f"{here}/{name}" for name in self.rows(here)]
            elif node:
                yield here

    def names(self, folder: str) -> dict[str, bool]:
        mode = FOLDER.encode()
        return {name: row[0] == mode for name, row in self.rows(folder).items()}

    def has(self, path: str) -> bool:
        node = self.node(path)
        return node is not None and node.is_file

    def read(self, path: str, limit: int | None = None) -> bytes | None:
        node = self.node(path)
        return self._read_object(node.id, limit) if node and node.is_file else None

    def open(self, path: str) -> IO[bytes]:
        import tempfile  # Only a single-file ledger needs it, and it is slow to import.

        node = self.node(path)
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        if node:
            self._repository.copy_object(node.id, copy)
        copy.seek(0)
        return copy

    def list_ahead(self, folders: Iterable[str]) -> None:
        self.read_ahead(folder for folder in folders if folder not in self._folders)

    def read_ahead(self, paths: Iterable[str]) -> None:
        names = [node.id for node in map(self.node, paths) if node]
        if len(names) >= _MIN_READ_AHEAD:
            self._ahead = ReadAhead(self._repository, names)

    def _read_object(self, name: str, limit: int | None = None) -> bytes:
        content = self._ahead.take(name) if limit is None else None
        return self._repository.read_object(name, limit) if content is None else content

    def rows(self, path: str) -> Mapping[str, TreeRow]:
        """Return a folder's entries by name, in git's order.

        They are not decoded here, because a long history has many entries and few are ever used.
        """
        if self.commit and path not in self._folders:
            node = self.node(path) if path else Node(FOLDER, f"{self.commit}^{{tree}}")
            tree = self._read_object(node.id) if node and node.mode == FOLDER else b""
            rows = re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % (len(self.commit) // 2), tree)
            names = os.fsdecode(b"\0".join([row[1] for row in rows])).split("\0") if rows else []
            self._folders[path] = dict(zip(names, rows, strict=True))
        return self._folders.get(path, {})
