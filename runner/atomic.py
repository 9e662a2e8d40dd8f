"""Writes files whole or not at all, so that a full disk or a crash never leaves half of one."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def write_file(file: Path, content: bytes) -> None:
    write_files({file: content})


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write several files, making the folders that are missing.

    No file is replaced until all of them are on disk. A symlink stays, and the file that it leads to is
    replaced.
    """
    with ExitStack() as stack:
        temporaries = {}
        for file, content in contents.items():
            target = Path(os.path.realpath(file))
            target.parent.mkdir(parents=True, exist_ok=True)
            temporaries[target] = stack.enter_context(_temporary_copy(target, content, None))
        for target, temporary in temporaries.items():
            temporary.replace(target)


def write_private_file(file: Path, content: bytes, *, replace: bool = True) -> None:
    """Write a file that no other user can read at any moment. Without `replace`, it must not exist yet."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _temporary_copy(file, content, None, mode=0o600) as temporary:
        if replace:
            temporary.replace(file)
        else:
            file.hardlink_to(temporary)


def write_in_folder(folder: int, name: str, content: bytes) -> None:
    """Write a file in a folder that is given by its open descriptor. No symlink is followed."""
    with _temporary_copy(Path(name), content, folder) as temporary:
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)


@contextmanager
def _temporary_copy(target: Path, content: bytes, folder: int | None, mode: int = 0o666) -> Iterator[Path]:
    """Yield a finished file beside the target, with the target's permissions.

    It is removed afterwards, unless it was renamed.
    """
    temporary = target.parent / f".routine-{os.urandom(6).hex()}.tmp"
    try:
        try:
            _write_new_file(temporary, target, content, folder, mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from error
        yield temporary
    finally:
        with suppress(OSError):
            os.unlink(temporary, dir_fd=folder)


def _write_new_file(temporary: Path, target: Path, content: bytes, folder: int | None, mode: int) -> None:
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    with os.fdopen(descriptor, "wb") as file:
        with suppress(FileNotFoundError):
            existing = os.lstat(target, dir_fd=folder)
            if stat.S_ISREG(existing.st_mode):
                os.fchmod(descriptor, stat.S_IMODE(existing.st_mode))
        file.write(content)
        file.flush()
        os.fsync(descriptor)  # Some file systems report a full disk only now.
