"""Looks up the files of a checkout's index, without parsing the many that nobody asks about."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from runner.git.files import SUBMODULE, Node
from runner.run.folder_watch import parents_of, topmost

# The mode of a file starts with 100, whether or not it is executable.
_PLAIN_FILE_PATH = re.compile(r"\x00100[^\t]*\t([^\x00]*)")


class StoredFiles(Mapping[str, Node]):
    """Each file's mode and blob, by its path. `listing` is what `git ls-files --stage -z` printed."""

    def __init__(self, listing: bytes) -> None:
        self._list_all: Callable[[], bytes] = lambda: listing

    @cached_property
    def _listing(self) -> bytes:
        return self._list_all()

    @cached_property
    def _rows(self) -> list[bytes]:
        """Git sorts these by the bytes of their paths."""
        return self._listing.split(b"\0")[:-1]

    def __len__(self) -> int:
        return self._listing.count(b"\0")

    def __iter__(self) -> Iterator[str]:
        return (os.fsdecode(_path_of(row)) for row in self._rows)

    def __getitem__(self, path: str) -> Node:
        name = os.fsencode(path)
        rows = self._rows_for(path)
        position = bisect_left(rows, name, key=_path_of)
        if position == len(rows) or _path_of(rows[position]) != name:
            raise KeyError(path)
        return _node_of(rows[position])

    def files(self, roots: Iterable[str] = ("",)) -> list[str]:
        """Return the plain files at or below these paths, sorted. The empty path is the whole tree."""
        rows = []
        for root in topmost(roots):
            if root:
                rows += [*_between(self._rows_for(root), root, f"{root}\0"), *self._inside(root)]
            else:
                rows = self._rows
        return sorted(_PLAIN_FILE_PATH.findall(os.fsdecode(b"\0".join([b"", *rows]))))

    def updated(self, changes: Mapping[str, Node | None]) -> "StoredFiles":
        """Return these files with some replaced, added or, for None, deleted."""
        changed = set(map(os.fsencode, changes))
        rows = [row for row in self._rows if _path_of(row) not in changed]
        rows += [os.fsencode(f"{node.mode} {node.id} 0\t{path}") for path, node in changes.items() if node]
        return StoredFiles(b"".join(row + b"\0" for row in sorted(rows, key=_path_of)))

    def has_folder(self, path: str) -> bool:
        return bool(self._inside(path))

    @cached_property
    def submodules(self) -> list[str]:
        start = f"{SUBMODULE} ".encode()
        if start not in self._listing:
            return []
        return [os.fsdecode(_path_of(row)) for row in self._rows if row.startswith(start)]

    def _inside(self, folder: str) -> list[bytes]:
        return _between(self._rows_for(folder), f"{folder}/", f"{folder}0")  # "0" sorts right after "/".

    def _rows_for(self, path: str) -> list[bytes]:
        """Return sorted rows that include all those at or below the path."""
        return self._rows


class LazyStoredFiles(StoredFiles):
    """Calls `list_all` only when it is asked about a path outside the `roots`, which most runs never do.

    `tree_listing` is what `git ls-tree -r -z` printed for the roots.
    """

    def __init__(
        self,
        list_all: Callable[[], bytes],
        roots: Collection[str],
        tree_listing: bytes,
        submodules: Sequence[str],
    ) -> None:
        self._list_all = list_all
        self._roots = set(roots)
        self._root_rows = tree_listing.split(b"\0")[:-1]  # These are in the same order as an index's.
        self.submodules = list(submodules)

    def _rows_for(self, path: str) -> list[bytes]:
        return self._rows if self._roots.isdisjoint((path, *parents_of(path))) else self._root_rows


def _between(rows: list[bytes], first: str, past_last: str) -> list[bytes]:
    start = bisect_left(rows, os.fsencode(first), key=_path_of)
    end = bisect_left(rows, os.fsencode(past_last), lo=start, key=_path_of)
    return rows[start:end]


def _path_of(row: bytes) -> bytes:
    return row.partition(b"\t")[2]


def _node_of(row: bytes) -> Node:
    """Read a row of an index or of a tree. The first has a stage beside the id, and the second a type."""
    mode, *others = row.partition(b"\t")[0].decode().split()
    return Node(mode, max(others, key=len))
