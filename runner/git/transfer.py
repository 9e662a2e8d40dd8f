"""Tells a slow fetch or push from one that has stalled, and removes what a broken fetch leaves."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.clock import OUT_OF_TIME, Deadline

_CHUNK = 1 << 16
# Git hands this much to the network at once, so tracing such an upload would show no progress.
MAX_SMALL_PUSH_BYTES = 1 << 16
_MAX_SIZES_KEPT = 4096
_PARTIAL_PACKS = "pack/tmp_pack_*"
_PROGRESS = re.compile(
    rb"(?:remote: )?(?:(?:Enumerating|Counting|Compressing|Writing|Receiving|Unpacking|Indexing) objects"
    rb"|Resolving deltas|Checking connectivity|Delta compression using|Total \d+ \(delta)"
)


class StallDeadline(Deadline):
    """Ends when nothing has moved for that many seconds, however long the whole transfer takes.

    Given `objects`, a pack that is arriving in that folder also counts as movement. That is the only
    sign of a fetch which git starts by itself, as it does in a partial clone.
    """

    def __init__(self, seconds: float, objects: Path | None = None) -> None:
        super().__init__()
        self._seconds = seconds
        self._objects = objects
        self._moved_at = time.monotonic()

    def moved(self) -> None:
        self._moved_at = time.monotonic()

    def remaining(self) -> float:
        now = time.monotonic()
        # The folder is watched from well before the end, as a pack that is whole no longer shows there.
        if self._objects and now - self._moved_at >= self._seconds / 4:
            for idle in _idle_seconds(self._objects, _PARTIAL_PACKS).values():
                self._moved_at = max(self._moved_at, now - idle)
        return max(0.0, self._moved_at + self._seconds - now)

    @property
    def reason(self) -> str | None:
        return None if self.remaining() else OUT_OF_TIME


class CommitSizes:
    """Remembers how much our new commits add to their parents, to tell a small push from a large one."""

    def __init__(self) -> None:
        self._sizes: dict[tuple[str, str | None], int] = {}

    def note(self, commit: str, parent: str | None, size: int) -> None:
        if len(self._sizes) >= _MAX_SIZES_KEPT:
            self._sizes = {}
        self._sizes[commit, parent] = size

    def is_small_push(self, old_by_new: Mapping[str, str | None]) -> bool:
        """Return whether these commits are known to be small, each given with the one that it replaces."""
        sizes = self._sizes
        total = 0
        for new, old in old_by_new.items():
            size = sizes.get((new, None), sizes.get((new, old)))
            if size is None:
                return False
            total += size
        return total <= MAX_SMALL_PUSH_BYTES


@contextmanager
def trace_pipe(deadline: StallDeadline, sign: bytes) -> Iterator[int]:
    """Yield a descriptor for git to trace to.

    Output that holds `sign` counts as movement. None of the output is kept.
    """
    reading, writing = os.pipe()

    def drain() -> None:
        with os.fdopen(reading, "rb", buffering=0) as pipe:
            while chunk := pipe.read(_CHUNK):
                if sign in chunk:
                    deadline.moved()

    threading.Thread(target=drain, name="git trace", daemon=True).start()
    try:
        yield writing
    finally:
        os.close(writing)


def without_progress(stderr: bytes) -> bytes:
    return b"\n".join(row for row in stderr.splitlines() if not _PROGRESS.match(row))


def remove_partial_files(objects: Path, idle_seconds: float, pattern: str = _PARTIAL_PACKS) -> None:
    """Delete unfinished downloads that have been idle for that long and that no process has open.

    Git cannot resume them, and would keep them for two weeks.
    """
    idle = [path for path, seconds in _idle_seconds(objects, pattern).items() if seconds >= idle_seconds]
    in_use = _open_files() if idle else set()
    for path in idle:
        if str(path.resolve()) not in in_use:
            with suppress(OSError):
                path.unlink()


def _idle_seconds(objects: Path, pattern: str) -> dict[Path, float]:
    """Return each file that matches, with the seconds since it last grew."""
    idle = {}
    for path in objects.glob(pattern):
        with suppress(FileNotFoundError):
            idle[path] = max(0.0, time.time() - path.stat().st_mtime)
    return idle


def _open_files() -> set[str]:
    """Return the files that this user's processes have open.

    A pack that is being indexed does not grow, so only this shows that it is in use.
    """
    paths = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    paths.add(str(descriptor.readlink()))
    return paths
