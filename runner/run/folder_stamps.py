"""Records what Git's index does not know about a checkout: its folders, and exact times for the newest files.

A stamp is an inode and a change time. No program can set that time, and it moves with any change to content,
name, mode, links or attributes. The index has a stamp for each file, but git compares it only to the second.
That shows every change, except to a file that was written in the second in which the run started.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from runner.run.folder_watch import parents_of
from runner.temporary import remove_path

_BLOCK_BYTES = 4096
_SECOND_NS = 1_000_000_000
_ROOT = ""

_Stamp = tuple[int, int]  # This is the inode, and then the change time in nanoseconds.


class _Folder(NamedTuple):
    """What one folder held when it was known to be right."""

    stamp: _Stamp  # While this is the same, so is all the rest but `newest`.
    identity: str  # This is all that the folder has apart from its entries and its times.
    subfolders: list[str]
    files: str  # Their names are joined by slashes, as one string is quicker to load than many.
    newest: dict[str, _Stamp]  # These files are too new for git to show every change to them.
    size: int  # This is about the room that the folder and its files take on disk, in bytes.


class FolderStamps:
    """The stamps of the folders at and below `root`. Nothing else may write there while a method runs."""

    def __init__(self, root: Path, saved: dict[str, Any] | None = None) -> None:
        """`saved` is what `to_saved` returned."""
        self.root = root
        # A path is empty for the root, and otherwise ends with a slash. Each comes before those below it.
        self._folders = {path: _Folder._make(fields) for path, fields in (saved or {}).items()}
        self._outdated: set[str] = set()  # `record` must read these folders again.

    @property
    def size(self) -> int:
        """About how many bytes the stamped files take on disk."""
        return sum(folder.size for folder in self._folders.values())

    @property
    def file_count(self) -> int:
        return sum(folder.files.count("/") + 1 for folder in self._folders.values() if folder.files)

    @property
    def folders(self) -> Collection[str]:
        return self._folders.keys()

    def to_saved(self) -> dict[str, Any]:
        return {path: tuple(folder) for path, folder in self._folders.items()}

    def record(self, now_ns: int, written: Iterable[str] | None = None) -> None:
        """Take the files as they are now to be right. The caller must then let the file system's clock step.

        `now_ns` is a time that this clock has reached. `written` has the paths that git has written since
        `remove_strays`, if they are known. Git never writes into a file but replaces it, which shows in its
        folder's stamp.
        """
        outdated = self._outdated
        if written is None:
            outdated |= {path for path, folder in self._folders.items() if folder.stamp != self._stamp(path)}
        written_names: dict[str, set[str]] = {}
        for path in written or ():
            outdated |= {f"{parent}/".lstrip("/") for parent in parents_of(f"{path}/")}
            name = path.rpartition("/")[2]
            written_names.setdefault(path.removesuffix(name), set()).add(name)
        this_second_ns = now_ns - now_ns % _SECOND_NS
        folders = {}
        pending = [_ROOT]
        while pending:
            path = pending.pop()
            folder = self._folders.get(path)
            if folder is None or folder.newest or path in outdated:
                # A folder of reports only grows, and has too many files to look at each one again.
                has_only_grown = written is not None and _has_only_grown(folder, written_names.get(path, ()))
                folder = self._read(path, this_second_ns, folder if has_only_grown else None)
            folders[path] = folder
            for name in folder.subfolders:
                pending.append(f"{path}{name}/")
        self._folders = folders
        self._outdated = set()

    def remove_strays(self) -> None:
        """Remove each new file or folder, and each folder that was replaced or given another mode or owner.

        Raises OSError if something cannot be removed, or if the root itself is such a folder.
        """
        self.check_root()
        for path, folder in self._folders.items():
            stamp = self._stamp(path)
            if stamp == folder.stamp:
                continue
            self._outdated.add(path)
            location = self.root / path
            if stamp is None or _identity(location) != folder.identity:
                remove_path(location)
                continue
            known = {*folder.files.split("/"), *folder.subfolders}
            for name in set(os.listdir(location)) - known:  # noqa: PTH208
                remove_path(location / name)
            os.utime(location)  # A run may have set its times to anything.

    def check_root(self) -> None:
        if _identity(self.root) != self._folders[_ROOT].identity:
            raise OSError(f"{self.root} has been replaced, or its mode has changed")

    def changed_newest_files(self) -> list[str]:
        """Return those of the files that are too new for git's check that have changed or gone."""
        changed = []
        for path, folder in self._folders.items():
            for name, stamp in folder.newest.items():
                if self._stamp(path + name) != stamp:
                    changed.append(path + name)
        return changed

    def _stamp(self, path: str) -> _Stamp | None:
        try:
            # With a slash at its end, a path would lead through a link.
            status = os.lstat(f"{self.root}/{path}".removesuffix("/"))
        except OSError:
            return None
        return (status.st_ino, status.st_ctime_ns)

    def _read(self, path: str, newest_from_ns: int, before: _Folder | None) -> _Folder:
        """Read a folder. If `before` is given, all the files that it had are known to be unchanged."""
        subfolders = []
        files = []
        known = set(before.files.split("/")) if before else set()
        were_newest = before.newest if before else {}
        newest = {name: stamp for name, stamp in were_newest.items() if stamp[1] >= newest_from_ns}
        size = before.size if before else _BLOCK_BYTES
        location = self.root / path
        # With a descriptor, the kernel does not walk the folder's path again for each file.
        descriptor = os.open(location, os.O_RDONLY | os.O_DIRECTORY)
        try:
            own = os.fstat(descriptor)
            for entry in os.scandir(descriptor):
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(entry.name)
                    continue
                files.append(entry.name)
                if entry.name in known:
                    continue
                status = entry.stat(follow_symlinks=False)
                size += (status.st_size // _BLOCK_BYTES + 1) * _BLOCK_BYTES
                if status.st_ctime_ns >= newest_from_ns:
                    newest[entry.name] = (status.st_ino, status.st_ctime_ns)
        finally:
            os.close(descriptor)
        stamp = (own.st_ino, own.st_ctime_ns)
        return _Folder(stamp, _identity(location), subfolders, "/".join(files), newest, size)


def _has_only_grown(before: _Folder | None, written_names: Iterable[str]) -> bool:
    return before is not None and set(written_names).isdisjoint(before.files.split("/"))


def _identity(folder: Path) -> str:
    status = folder.lstat()
    attributes = []
    with suppress(OSError):  # Not every file system has extended attributes, which hold access lists too.
        for name in sorted(os.listxattr(folder, follow_symlinks=False)):
            attributes.append((name, os.getxattr(folder, name, follow_symlinks=False)))
    return f"{status.st_ino} {status.st_mode} {status.st_uid} {status.st_gid} {attributes}"
