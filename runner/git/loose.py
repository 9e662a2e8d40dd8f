"""Writes a few objects into the clone as git would, each in a file, which is quicker than starting git."""

import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.git.repository import Repository

# With any of these set, git does more for a new object: it shares it with a group, syncs it or indexes it.
_SPECIAL_SETTINGS = (
    "core.sharedrepository",
    "core.fsync",
    "core.fsyncobjectfiles",
    "extensions.compatobjectformat",
)


def write_loose(repository: Repository, objects: Mapping[str, tuple[str, bytes]]) -> bool:
    """Store each kind and content under its id. Return False if git has to do that instead."""
    if any(map(repository.setting, _SPECIAL_SETTINGS)):
        return False
    folder = repository.objects_dir
    try:
        for name, (kind, content) in objects.items():
            _write(folder / name[:2] / name[2:], kind, content)
    except OSError:  # Git either gets past the fault, or names it as it does for any other command.
        return False
    return True


def _write(path: Path, kind: str, content: bytes) -> None:
    with suppress(FileNotFoundError):
        os.utime(path)  # The new time keeps a gc from pruning an old object that is wanted again.
        return
    path.parent.mkdir(exist_ok=True)
    # If we are killed, a gc removes a file with such a name.
    temporary = path.with_name(f"tmp_obj_{os.urandom(6).hex()}")
    try:
        with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444), "wb") as file:
            file.write(zlib.compress(f"{kind} {len(content)}\0".encode() + content, 1))
        temporary.rename(path)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise
