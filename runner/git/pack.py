"""Gathers new objects in memory, and stores them together."""

import hashlib
import os
import zlib
from collections.abc import Mapping

from runner.git.files import FOLDER, CommitFiles, Node, TreeRow
from runner.git.loose import write_loose
from runner.git.repository import Repository

_TYPES = {"commit": 1, "tree": 2, "blob": 3}
_FOLDER_MODE = FOLDER.encode()
_MAX_LOOSE = 100  # Git itself keeps a pack, and not loose objects, from this number on.


class Pack:
    """New objects that are not in the repository until `store` is called."""

    def __init__(self, repository: Repository) -> None:
        self.size = 0  # This counts the bytes of all that was added, before compression.
        self._repository = repository
        self._objects: dict[str, tuple[str, bytes]] = {}

    def add(self, kind: str, content: bytes) -> str:
        """Add a commit, tree or blob, and return its id."""
        name = self._repository.object_id(kind, content)
        self._objects[name] = kind, content
        self.size += len(content)
        return name

    def add_tree(self, base: CommitFiles, changes: Mapping[str, Node | None], folder: str = "") -> str | None:
        """Add the base's folder with those paths set or removed, and return the tree's id.

        The result is None for a subfolder that is left empty, since git stores no such folder.
        """
        rows = dict(base.rows(folder))
        changes_below: dict[str, dict[str, Node | None]] = {}
        for path, node in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                changes_below.setdefault(name, {})[rest] = node
            elif node:
                rows[name] = _row(name, node)
            else:
                rows.pop(name, None)
        for name, inner_changes in changes_below.items():
            tree = self.add_tree(base, inner_changes, f"{folder}/{name}" if folder else name)
            if tree:
                rows[name] = _row(name, Node(FOLDER, tree))
            elif name in rows and rows[name][0] == _FOLDER_MODE:
                del rows[name]
        content = b"".join([b"%s %s\0%s" % row for row in sorted(rows.values(), key=_sort_key)])
        return self.add("tree", content) if content or not folder else None

    def store(self) -> None:
        is_small = len(self._objects) < _MAX_LOOSE
        if is_small and write_loose(self._repository, self._objects):
            return
        level = 0 if is_small else 1  # Loose objects are compressed as they are unpacked.
        parts = [b"PACK", (2).to_bytes(4), len(self._objects).to_bytes(4)]
        for kind, content in self._objects.values():
            parts += [_header(kind, len(content)), zlib.compress(content, level)]
        pack = b"".join(parts)
        pack += hashlib.new(self._repository.object_format, pack).digest()
        command = ("unpack-objects", "-q") if is_small else ("index-pack", "--stdin")
        self._repository.git(*command, stdin=pack)


def _row(name: str, node: Node) -> TreeRow:
    return node.mode.encode(), os.fsencode(name), bytes.fromhex(node.id)


def _sort_key(row: TreeRow) -> bytes:
    """Git sorts a folder as if its name ended in a slash."""
    return row[1] + b"/" if row[0] == _FOLDER_MODE else row[1]


def _header(kind: str, size: int) -> bytes:
    """Return an object's header in a pack.

    The first byte has the type and four bits of the size. Each further byte has seven more bits. A set top
    bit says that another byte follows.
    """
    header = bytearray([_TYPES[kind] << 4 | size & 15])
    size >>= 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)
