"""Lists files with stamps that change on any write, so that a change is found without reading a file."""

import mmap
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# These are the two folders, inside a run's folder, that hold the baseline.
CHECKOUT = "checkout"
HOME = "home"

# A file's mode, size, inode and change time. Unlike the modification time, no program can set the last.
# A folder's stamp has only its mode.
Stamp = tuple[int, int, int, int]
Listing = dict[str, Stamp]  # A folder comes before all that is in it.

_GIT_FOLDER = f"{CHECKOUT}/.git"
_MAX_CLOCK_WAIT_SECONDS = 2.5  # No file system keeps times more coarsely than this.


class Difference(NamedTuple):
    """What a script did to a run's folder. Each path stands for itself and for all that is below it."""

    written: list[str]
    deleted: list[str]


def stamp_of(status: os.stat_result) -> Stamp:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode, 0, 0, 0)
    return (status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns)


def is_folder(stamp: Stamp | None) -> bool:
    return stamp is not None and stat.S_ISDIR(stamp[0])


def list_run_folder(folder: Path) -> Listing:
    """List the checkout, apart from its .git, and the home folder."""
    return list_files(folder, CHECKOUT) | list_files(folder, HOME)


def list_files(folder: Path, top: str) -> Listing:
    """List `top` and the files, links and folders below it, by their paths from `folder`.

    A folder that its owner may not change is made writable, since it could be neither moved nor emptied.
    """
    top_stamp = stamp_of(os.lstat(folder / top))
    if not _is_listed(top_stamp):
        return {}
    listing = {top: _opened(f"{folder}/{top}", top_stamp)}
    pending = [top] if is_folder(listing[top]) else []
    while pending:
        parent = pending.pop()
        for name, stamp in entries(f"{folder}/{parent}"):
            path = f"{parent}/{name}"
            if is_folder(stamp):
                if path != _GIT_FOLDER:
                    listing[path] = _opened(f"{folder}/{path}", stamp)
                    pending.append(path)
            elif _is_listed(stamp):
                listing[path] = stamp
    return listing


def entries(folder: str) -> Iterator[tuple[str, Stamp]]:
    """Yield the name and stamp of each thing in a folder."""
    # With a descriptor, the kernel does not walk the folder's path again for each file.
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for name in os.listdir(descriptor):  # noqa: PTH208
            yield name, stamp_of(os.lstat(name, dir_fd=descriptor))
    finally:
        os.close(descriptor)


def _is_listed(stamp: Stamp) -> bool:
    """A pipe, a socket or a device is no part of a baseline."""
    return stat.S_IFMT(stamp[0]) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR)


def _opened(path: str, stamp: Stamp) -> Stamp:
    mode = stamp[0]
    if not stat.S_ISDIR(mode) or mode & stat.S_IRWXU == stat.S_IRWXU:
        return stamp
    Path(path).chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
    return (mode | stat.S_IRWXU, 0, 0, 0)


def difference(before: Listing, after: Listing) -> Difference:
    """Compare two listings. A new or deleted folder is named once, and the files in it are not."""

    def is_in_lasting_folder(path: str) -> bool:
        parent = path.rpartition("/")[0]
        return is_folder(before.get(parent)) and is_folder(after.get(parent))

    def is_written(path: str) -> bool:
        return before.get(path) != after[path] and not (
            is_folder(before.get(path)) and is_folder(after[path])
        )

    return Difference(
        written=[path for path in after if is_in_lasting_folder(path) and is_written(path)],
        deleted=[path for path in before if path not in after and is_in_lasting_folder(path)],
    )


def await_next_timestamp(folder: Path) -> None:
    """Wait for the file system's clock to step, since a write within the same step would not show."""
    clock = folder / "clock"
    clock.touch()
    started = clock.stat().st_mtime_ns
    give_up_at = time.monotonic() + _MAX_CLOCK_WAIT_SECONDS
    while clock.stat().st_mtime_ns == started and time.monotonic() < give_up_at:
        time.sleep(0.001)
        clock.touch()


def stamps_show_every_write(folder: Path) -> bool:
    """Return whether this file system stamps a write through a memory map. Linux's tmpfs does not."""
    probe = folder / "probe"
    probe.write_bytes(b"0")
    before = stamp_of(probe.stat())
    await_next_timestamp(folder)
    try:
        with probe.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[0] += 1
    except OSError:
        return False
    return stamp_of(probe.stat()) != before
