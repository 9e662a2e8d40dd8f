"""Has Linux report which paths of a large folder are touched, so that the others need not be looked at.

Inotify does not report a write through a hard link in a folder that it does not watch, or one from another
machine. So a watch saves time where a miss does no harm, and never proves that a file is unchanged.
"""

import ctypes
import os
import struct
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_READ_BYTES = 1 << 16
_USER_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_MAX_SHARE_OF_LIMIT = 0.25  # The user's editor and other runs need watches too.

# These are from <sys/inotify.h>. A write through a memory map shows only as IN_CLOSE_WRITE.
_IN_MODIFY = 0x2
_IN_ATTRIB = 0x4
_IN_CLOSE_WRITE = 0x8
_IN_MOVE = 0xC0
_IN_CREATE = 0x100
_IN_DELETE = 0x200
_IN_UNMOUNT = 0x2000
_IN_Q_OVERFLOW = 0x4000
_CHANGES = _IN_MODIFY | _IN_ATTRIB | _IN_CLOSE_WRITE | _IN_MOVE | _IN_CREATE | _IN_DELETE
_EVENT = struct.Struct("iIII")  # It has the watch, the mask, a cookie and the length of the name after it.


class FolderWatch:
    """Watches the `folders` of `root`. Each ends with a slash, apart from the root's own empty path.

    Raises OSError if they cannot all be watched.
    """

    def __init__(self, root: Path, folders: Collection[str]) -> None:
        if len(folders) > int(_USER_LIMIT.read_text()) * _MAX_SHARE_OF_LIMIT:
            raise OSError(f"{root} has too many folders to watch")
        self._root_status = root.lstat()
        self._touched: set[str] = set()
        self._folders: dict[int, str] = {}
        libc = ctypes.CDLL(None, use_errno=True)
        descriptor = _checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._events = os.fdopen(descriptor, "rb", buffering=0)
        try:
            for folder in folders:
                watch = libc.inotify_add_watch(descriptor, os.fsencode(f"{root}/{folder}"), _CHANGES)
                self._folders[_checked(watch)] = folder
        except OSError:
            self.close()
            raise

    def touched(self, root: Path) -> set[str] | None:
        """Return paths at or below which all changes so far lie, or None if that is not known.

        `root` is where the folder is now. A new or moved folder needs no watch of its own, as its path
        stands for all that is below it.
        """
        if self._events.closed:
            return None
        for watch, mask, name in self._new_events():
            if mask & (_IN_Q_OVERFLOW | _IN_UNMOUNT):
                self.close()
                return None
            if name:  # An event of a folder itself also comes from its parent, with its name.
                self._touched.add(self._folders[watch] + name)
        is_same_root = os.path.lexists(root) and os.path.samestat(root.lstat(), self._root_status)
        return topmost(self._touched) if is_same_root else None

    def close(self) -> None:
        self._events.close()

    def _new_events(self) -> Iterator[tuple[int, int, str]]:
        """Yield the watch, the mask and the name of each event that is waiting."""
        for events in iter(lambda: self._events.read(_READ_BYTES), None):
            position = 0
            while position < len(events):
                watch, mask, _, length = _EVENT.unpack_from(events, position)
                start = position + _EVENT.size
                position = start + length
                yield watch, mask, os.fsdecode(events[start:position].rstrip(b"\0"))


def topmost(paths: Iterable[str]) -> set[str]:
    """Return the paths that are not below another of them."""
    given = set(paths)
    return {path for path in given if given.isdisjoint(parents_of(path))}


def parents_of(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, up to the root's empty path."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
