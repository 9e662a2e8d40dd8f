"""Makes temporary folders. If the owner of one is killed, a later run removes it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A folder's name gets this ending once the folder is locked. If such a folder is unlocked, its owner died.
_LOCKED = ".locked"
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def temporary_folder(kind: str, parent: Path | None = None) -> Iterator[Path]:
    """Yield a private folder named `routine-KIND-…`, in TMPDIR unless `parent` is given."""
    parent = (parent or Path(tempfile.gettempdir())).resolve()
    _remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=f"routine-{kind}-", dir=parent))
    descriptor = os.open(folder, _OPEN_FOLDER)
    try:
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            folder = folder.rename(f"{folder}{_LOCKED}")
        yield folder
    finally:
        remove_folder(folder)
        os.close(descriptor)


def roomiest_folder() -> Path:
    """Return the place for temporary folders that has the most free space."""
    candidates = [folder for folder in (Path(tempfile.gettempdir()), Path("/dev/shm")) if folder.is_dir()]
    return max(candidates, key=lambda folder: shutil.disk_usage(folder).free)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"routine-*{_LOCKED}"):
        with suppress(OSError):
            descriptor = os.open(folder, _OPEN_FOLDER)
            try:
                if os.fstat(descriptor).st_uid == os.geteuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove_folder(folder)
            finally:
                os.close(descriptor)


def remove_path(path: Path) -> None:
    """Remove whatever is at the path, if anything is. Raises OSError if some of it stays."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    path.chmod(0o700)
    remove_folder(path)
    if path.exists():
        raise OSError(f"{path} cannot be removed")


def remove_folder(folder: Path) -> None:
    """Remove as much of a folder as can be removed. It need not exist."""
    with suppress(RecursionError):  # Python cannot walk folders that are nested a thousand deep.
        _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # Some tools, such as Go's module cache, make their folders read-only.
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
