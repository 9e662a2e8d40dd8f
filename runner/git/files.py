"""Reads files one at a time, when they are needed, from a commit or from a folder."""

import os
import re
import select
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from runner.clock import POLL_SECONDS
from runner.git.links import Route, follow
from runner.git.repository import GitError, Repository
from runner.git.repository import UnreadableObject as UnreadableObject

FOLDER = "40000"
LINK = "120000"
SUBMODULE = "160000"

# Reading this many objects one by one takes about as long as starting a git that reads them together.
_MIN_READ_AHEAD = 64
_MAX_READ_AHEAD = 512
_READ_AHEAD_BYTES = 8 << 20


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


class Objects:
    """Reads any number of objects one by one, or ahead in batches."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._lock = threading.Lock()
        self._expected: set[str] = set()
        self._batches: Iterator[dict[str, bytes]] = iter(())
        self._batch: dict[str, bytes] = {}

    def read_ahead(self, names: Iterable[str]) -> None:
        """Say which objects will be read next, and in what order, so that git can give many at a time."""
        wanted = list(dict.fromkeys(names))
        if len(wanted) >= _MIN_READ_AHEAD:
            with self._lock:
                self._expected = set(wanted)
                self._batches = _read_in_batches(self._repository, wanted)

    def _from_batch(self, name: str) -> bytes | None:
        with self._lock:
            if name in self._expected and name not in self._batch:
                self._batch = next(self._batches, {})
            self._expected.discard(name)
            return self._batch.pop(name, None)

    def read(self, name: str, limit: int | None = None) -> bytes:
        """Return an object's content. Raises GitError if it is missing, or is over `limit` bytes."""
        known = self._from_batch(name) if limit is None else None
        if known is not None:
            return known
        return self._repository.read_object(name, limit)

    def close(self) -> None:
        """Drop what was read ahead."""
        self._batch = {}

    def copy(self, name: str, target: IO[bytes]) -> None:
        self._repository.copy_object(name, target)


def _read_in_batches(repository: Repository, names: list[str]) -> Iterator[dict[str, bytes]]:
    """Yield the objects a few megabytes at a time. Any that git cannot give is left to be read by itself."""
    count = _MIN_READ_AHEAD
    while names:
        try:
            batch = repository.read_objects(names[:count])
        except GitError:
            return
        names = names[count:]
        size = sum(map(len, batch.values()))
        count = min(_MAX_READ_AHEAD, 1 + count * _READ_AHEAD_BYTES // (size + 1))
        yield batch


def await_output(repository: Repository, stream: IO[bytes], command: str) -> None:
    """Wait until a running git has something to read, or has ended."""
    poller = select.poll()
    poller.register(stream, select.POLLIN)
    deadline = repository.read_deadline()
    while not poller.poll(POLL_SECONDS * 1000):
        if deadline.ended:
            raise repository.too_slow(command)


class CommitFiles:
    """The files of a commit. With no commit, there are none."""

    def __init__(self, objects: Objects, commit: str | None) -> None:
        self.commit = commit
        self._objects = objects
        self._folders: dict[str, dict[str, tuple[bytes, bytes, bytes]]] = {}
        self._link_texts: dict[str, str] = {}

    def node(self, path: str) -> Node | None:
        folder, _, name = path.rpartition("/")
        row = self._rows(folder).get(name)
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
            self._link_texts[node.id] = os.fsdecode(self._objects.read(node.id))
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

    def names(self, folder: str) -> dict[str, bool]:
        mode = FOLDER.encode()
        return {name: row[0] == mode for name, row in self._rows(folder).items()}

    def has(self, path: str) -> bool:
        node = self.node(path)
        return node is not None and node.is_file

    def read(self, path: str, limit: int | None = None) -> bytes | None:
        node = self.node(path)
        return self._objects.read(node.id, limit) if node and node.is_file else None

    def open(self, path: str) -> IO[bytes]:
        import tempfile  # Only a single-file ledger needs it, and it is slow to import.

        node = self.node(path)
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        if node:
            self._objects.copy(node.id, copy)
        copy.seek(0)
        return copy

    def list_ahead(self, folders: Iterable[str]) -> None:
        self.read_ahead(folder for folder in folders if folder not in self._folders)

    def read_ahead(self, paths: Iterable[str]) -> None:
        self._objects.read_ahead(node.id for node in map(self.node, paths) if node)

    def nodes(self, path: str) -> Mapping[str, Node]:
        """Return the entries of a folder, by name."""
        return {
            name: Node(mode.decode(), raw_id.hex()) for name, (mode, _, raw_id) in self._rows(path).items()
        }

    def _rows(self, path: str) -> Mapping[str, tuple[bytes, bytes, bytes]]:
        """Return a folder's entries as git stores them: mode, name and id.

        They are not decoded here, because a long history has many entries and few are ever used.
        """
        if self.commit and path not in self._folders:
            node = self.node(path) if path else Node(FOLDER, f"{self.commit}^{{tree}}")
            tree = self._objects.read(node.id) if node and node.mode == FOLDER else b""
            rows = re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % (len(self.commit) // 2), tree)
            names = os.fsdecode(b"\0".join([row[1] for row in rows])).split("\0") if rows else []
            self._folders[path] = dict(zip(names, rows, strict=True))
        return self._folders.get(path, {})
