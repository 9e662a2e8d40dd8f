"""Uploads and downloads Git LFS objects.

The runner runs no hook, so it must upload them itself, before it pushes a ref that points to them.
"""

import hashlib
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.process import Finished
from runner.redact import Redactor

FILTER = "lfs"
# A run needs its outputs whole, even in a clone that is set up to skip downloads.
FILTER_SETTINGS = {
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
    "lfs.fetchinclude": "",
    "lfs.fetchexclude": "",
    "lfs.skipdownloaderrors": "false",
}

_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n"
)
# Git LFS gives up by itself on a transfer that stalls, so this only ends one that will never finish.
_MAX_TRANSFER_SECONDS = 3600.0
_MAX_OBJECTS_PER_CALL = 1000
_MAX_ERROR_LENGTH = 500


class UploadRefused(RunnerError):
    """The remote answers, and yet its LFS server did not take the objects."""


def is_installed(repository: Repository) -> bool:
    return shutil.which("git-lfs", path=repository.env.get("PATH")) is not None


def is_pointer(content: bytes) -> bool:
    return _POINTER.fullmatch(content) is not None


def content_size(stored: bytes) -> int:
    """Return the size of a stored file's content, which a pointer only states."""
    pointer = _POINTER.fullmatch(stored)
    return int(pointer[2]) if pointer else len(stored)


def read(remote: Remote, pointer: bytes, deadline: Deadline) -> bytes:
    """Return what a pointer stands for, downloading it if this clone lacks it. Raises RunnerError."""
    repository = remote.repository
    name = local_object(repository, pointer)
    if name:
        return object_file(repository, name).read_bytes()
    if not is_installed(repository):
        raise RunnerError("it is in Git LFS, which this machine lacks; install Git LFS")
    settings = {**FILTER_SETTINGS, "remote.lfsdefault": remote.name}
    options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    env = {"GIT_LFS_SKIP_SMUDGE": "0"}
    result = repository.attempt(
        *options, "lfs", "smudge", stdin=pointer, env=env, seconds=deadline.remaining()
    )
    if result.returncode or hashlib.sha256(result.stdout).hexdigest().encode() not in pointer:
        raise RunnerError(f"the Git LFS download failed: {_failure(result, Redactor(remote.secrets()))}")
    return result.stdout


def local_object(repository: Repository, content: bytes | None) -> str | None:
    """Return the id of the LFS object, if the content is a pointer and this clone has the object."""
    pointer = _POINTER.fullmatch(content or b"")
    if pointer is None:
        return None
    name = pointer[1].decode()
    return name if object_file(repository, name).is_file() else None


def object_file(repository: Repository, name: str) -> Path:
    """Return the file in which the repository keeps the LFS object with this id."""
    store = repository.git_dir / (repository.setting("lfs.storage") or "lfs")
    return store / "objects" / name[:2] / name[2:4] / name


def download(repository: Repository, remote: str, commit: str, redactor: Redactor) -> None:
    """Bring the LFS objects of a commit that the repository lacks. `remote` is a name or a URL."""
    whole = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=", "-c", "lfs.fetchrecentalways=false")
    result = repository.attempt(*whole, "lfs", "fetch", remote, commit, seconds=_MAX_TRANSFER_SECONDS)
    if result.returncode:
        raise RunnerError(f"the Git LFS download failed: {_failure(result, redactor)}")


def _failure(result: Finished, redactor: Redactor) -> str:
    message = redactor.text(" ".join(result.stderr.decode(errors="replace").split()))
    return message[:_MAX_ERROR_LENGTH] or "no answer"


def upload(remote: Remote, contents: Iterable[bytes | None]) -> None:
    """Upload what the pointers among these files stand for. Raises UploadRefused or Unreachable."""
    repository = remote.repository
    names = sorted({local_object(repository, content) or "" for content in contents} - {""})
    for start in range(0, len(names), _MAX_OBJECTS_PER_CALL):
        batch = names[start : start + _MAX_OBJECTS_PER_CALL]
        result = repository.attempt(
            "lfs", "push", "--object-id", remote.name, *batch, seconds=_MAX_TRANSFER_SECONDS
        )
        if result.returncode:
            remote.snapshot()  # This raises in an outage, which must not count as a refusal of the files.
            raise UploadRefused(f"the Git LFS upload failed: {_failure(result, Redactor(remote.secrets()))}")
