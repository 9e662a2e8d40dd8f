"""Keeps a clone that only the runner uses from growing slow."""

import os
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.git.repository import Repository

_TIPS = "refs/routine-runner/tips/"
_STALE_LOCK_SECONDS = 60
_TIDY_EVERY_SECONDS = 3600
# These are git's own thresholds. Git samples one of the 256 folders of loose objects, the one named 17.
_MAX_FILES_BY_FOLDER = {"17": 27, "pack": 100}


def pin(repository: Repository, label: str, commit: str) -> None:
    """Hold a commit by a ref of our own, so that the next fetch asks only for what is newer."""
    if repository.writes_elsewhere:
        return
    ref = _TIPS + label
    if repository.attempt("update-ref", ref, commit).returncode:
        lock = repository.git_dir / f"{ref}.lock"
        with suppress(FileNotFoundError):
            if _age(lock) > _STALE_LOCK_SECONDS:
                lock.unlink()
                repository.attempt("update-ref", ref, commit)


def pinning_refspecs(repository: Repository, commits_by_label: Mapping[str, str]) -> list[str]:
    """Return the refspecs with which a fetch pins these commits, which saves a git process for each."""
    if repository.writes_elsewhere:
        return []
    return [f"+{commit}:{_TIPS}{label}" for label, commit in commits_by_label.items()]


def pinned(repository: Repository, label: str) -> str | None:
    """Return the commit that `pin` last held under this label, or None."""
    return repository.resolve(_TIPS + label)


def unpin_broken(repository: Repository) -> None:
    """Remove pins that are empty or name a missing object, since git refuses every fetch while one exists."""
    for label in ("default", "followed", "served"):
        ref = _TIPS + label
        if not repository.resolve(f"{ref}^{{commit}}"):
            (repository.git_dir / ref).unlink(missing_ok=True)
            repository.attempt("update-ref", "-d", ref)


def tidy(repository: Repository) -> None:
    """Let git pack what has piled up: in the background, at most hourly, and as `gc.auto` allows."""
    if repository.writes_elsewhere:
        return
    stamp = repository.local_dir / "tidied"
    with suppress(OSError):
        if _is_crowded(repository) and not (stamp.exists() and _age(stamp) < _TIDY_EVERY_SECONDS):
            stamp.parent.mkdir(exist_ok=True)
            stamp.touch()
            # No ref points at old state commits. Git packs such objects only if cruft packs are on, and
            # otherwise keeps each as a file of its own for weeks.
            settings = ("-c", "gc.cruftPacks=true", "-c", "gc.autoDetach=false")
            child = repository.start(*settings, "gc", "--auto", "--quiet", pipes=subprocess.DEVNULL)
            threading.Thread(target=child.wait, daemon=True).start()


def _is_crowded(repository: Repository) -> bool:
    for name, limit in _MAX_FILES_BY_FOLDER.items():
        folder = repository.git_dir / "objects" / name
        if folder.is_dir() and len(os.listdir(folder)) > limit:  # noqa: PTH208
            return True
    return False


def _age(file: Path) -> float:
    return time.time() - file.stat().st_mtime
