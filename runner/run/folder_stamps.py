"""Finds and removes all that was touched in a large folder, at the cost of one `lstat` for each file.

A file's stamp is its inode and its change time. No program can set that time, and it moves with any change to
the file's content, name, mode, links or attributes. `baseline/listing.py` rests on the same fact, but makes
an object for each file, which takes several times as long.
"""

import os
from array import array
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from runner.run.folder_watch import parents_of
from runner.temporary import remove_folder

_BLOCK_BYTES = 4096
_ROOT = ""
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY


class _Folder(NamedTuple):
    """What one folder held when it was known to be right."""

    identity: str  # This is all that the folder has apart from its entries and its times.
    changed_ns: int  # While this is the same, no entry has been added or removed.
    subfolders: list[str]
    files: str  # Their names are joined by slashes, as one string is quicker to load than many.
    stamps: bytes  # This has the inode and the change time of each file, as 64-bit numbers.
    size: int  # This is about the room that the folder and its files take on disk, in bytes.

    @property
    def names(self) -> list[str]:
        return self.files.split("/") if self.files else []


class FolderStamps:
    """The stamps of all that is below `root`. Nothing else may write there while a method runs."""

    def __init__(self, root: Path, saved: dict[str, Any] | None = None) -> None:
        """`saved` is what `to_saved` returned."""
        self.root = root
        # A path is empty for the root, and otherwise ends with a slash.
        self._folders = {path: _Folder(*fields) for path, fields in (saved or {}).items()}

    @property
    def size(self) -> int:
        """About how many bytes the stamped files take on disk."""
        return sum(folder.size for folder in self._folders.values())

    @property
    def folders(self) -> Collection[str]:
        return self._folders.keys()

    def to_saved(self) -> dict[str, Any]:
        return {path: tuple(folder) for path, folder in self._folders.items()}

    def record(self) -> None:
        """Take the files as they are now to be right.

        Only folders whose entries have changed are read again. That is enough after git, which never writes
        into a file but replaces it. The caller must let the file system's clock step afterwards.
        """
        folders = {}
        pending = [_ROOT]
        while pending:
            path = pending.pop()
            folder = self._folders.get(path)
            if folder is None or folder.changed_ns != os.lstat(f"{self.root}/{path}").st_ctime_ns:
                folder = self._read(path)
            folders[path] = folder
            pending += [f"{path}{name}/" for name in folder.subfolders]
        self._folders = folders

    def remove_touched(self, within: Collection[str] | None = None) -> list[str]:
        """Remove all that lacks its stamp, and return the stamped files and empty folders that are then gone.

        With `within`, only the folders that lead to those paths or lie below them are looked at.
        Raises OSError if something cannot be removed, or if the root itself is not the one that was stamped.
        """
        tops = {_ROOT} if within is None else set(within)
        on_the_way = {_ROOT, *tops, *(parent for top in tops for parent in parents_of(top))}
        missing = []
        pending = [_ROOT]
        while pending:
            path = pending.pop()
            if path.removesuffix("/") not in on_the_way and tops.isdisjoint(parents_of(path)):
                continue
            folder = self._folders[path]
            # With a slash at its end, a path would lead through a link.
            location = f"{self.root}/{path}".removesuffix("/")
            status = _status(location)
            if status and _is_same_folder(folder, location, status):
                has_same_names = status.st_ctime_ns == folder.changed_ns
                missing += [path + name for name in _clean(folder, location, has_same_names)]
                pending += [f"{path}{name}/" for name in folder.subfolders]
            elif path == _ROOT:
                raise OSError(f"{self.root} has been replaced, or its mode has changed")
            else:
                if status:
                    _remove(Path(location))
                missing += self._all_below(path)
        return missing

    def _all_below(self, top: str) -> list[str]:
        paths = []
        pending = [top]
        while pending:
            path = pending.pop()
            folder = self._folders[path]
            paths += [path + name for name in folder.names]
            pending += [f"{path}{name}/" for name in folder.subfolders]
            if not (folder.files or folder.subfolders):
                paths.append(path.removesuffix("/"))
        return paths

    def _read(self, path: str) -> _Folder:
        subfolders = []
        files = []
        stamps = array("Q")
        size = _BLOCK_BYTES
        descriptor = os.open(f"{self.root}/{path}", _OPEN_FOLDER)
        try:
            own = os.fstat(descriptor)
            # In the order of their inodes, files are quicker to look at again.
            for entry in sorted(os.scandir(descriptor), key=os.DirEntry.inode):
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(entry.name)
                    continue
                status = entry.stat(follow_symlinks=False)
                files.append(entry.name)
                stamps.extend((status.st_ino, status.st_ctime_ns))
                size += (status.st_size // _BLOCK_BYTES + 1) * _BLOCK_BYTES
        finally:
            os.close(descriptor)
        identity = _identity(f"{self.root}/{path}", own)
        return _Folder(identity, own.st_ctime_ns, subfolders, "/".join(files), stamps.tobytes(), size)


def _status(location: str) -> os.stat_result | None:
    try:
        return os.lstat(location)
    except FileNotFoundError:
        return None


def _is_same_folder(folder: _Folder, location: str, status: os.stat_result) -> bool:
    if status.st_ctime_ns == folder.changed_ns:
        return folder.identity.startswith(_basic_identity(status))
    return folder.identity == _identity(location, status)


def _basic_identity(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_mode} {status.st_uid} {status.st_gid} "


def _identity(location: str, status: os.stat_result) -> str:
    attributes = []
    with suppress(OSError):  # Not every file system has extended attributes, which hold access lists too.
        for name in sorted(os.listxattr(location, follow_symlinks=False)):
            attributes.append((name, os.getxattr(location, name, follow_symlinks=False)))
    return f"{_basic_identity(status)}{attributes}"


def _clean(folder: _Folder, location: str, has_same_names: bool) -> list[str]:
    """Remove what is new or changed in one folder, and return the stamped files that are then gone."""
    # With a descriptor, the kernel does not walk the folder's path again for each file.
    descriptor = os.open(location, _OPEN_FOLDER)
    try:
        touched = _touched_files(folder, descriptor)
        if touched or not has_same_names:
            intact = {*folder.names, *folder.subfolders}.difference(touched)
            for name in set(os.listdir(descriptor)) - intact:  # noqa: PTH208
                _remove(Path(location, name))
            os.utime(descriptor)  # A run may have set its times to anything.
    finally:
        os.close(descriptor)
    return touched


def _touched_files(folder: _Folder, descriptor: int) -> list[str]:
    """Return the stamped files of one folder that have changed or gone."""
    touched = []
    stamps = iter(array("Q", folder.stamps))
    for name, inode, changed_ns in zip(folder.names, stamps, stamps, strict=True):
        try:
            status = os.lstat(name, dir_fd=descriptor)
        except FileNotFoundError:
            touched.append(name)
        else:
            if status.st_ctime_ns != changed_ns or status.st_ino != inode:
                touched.append(name)
    return touched


def _remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink()
        return
    path.chmod(0o700)
    remove_folder(path)
    if path.exists():
        raise OSError(f"{path} cannot be removed")
