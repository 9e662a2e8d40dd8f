"""Keeps the result of `setup` from one run to the next.

Installed programs hold absolute paths, so a result is of use only at the path where it was made. A routine
with a cache therefore runs in a fixed folder. That folder and its result make up an entry, which one run
has locked at a time. Runs that overlap each get an entry of their own.

    setup/ENTRY/        the snapshot, which is all that another machine needs
    work/ENTRY/run/     the run's folder
    work/ENTRY/copies/  working copies of the snapshot
    locks/ENTRY         whose time says when the entry was last used
"""

import fcntl
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runner.baseline.snapshot import BaselineSnapshot
from runner.errors import RunnerError
from runner.temporary import remove_folder

FOLDER_VARIABLE = "ROUTINE_CACHE_DIR"
SNAPSHOTS = "setup"
_SIZE_VARIABLE = "ROUTINE_CACHE_MAX_MB"
_DEFAULT_MAX_MB = 20_480
_COPIES = 3  # An entry has the snapshot, the work's copy and `verify`'s copy.
MIN_FREE_BYTES = 256 << 20


def cache_folder(env: Mapping[str, str]) -> Path:
    home = env.get("HOME") or os.path.expanduser("~")  # noqa: PTH111 - Path.home raises for a nameless user.
    named = env.get(FOLDER_VARIABLE) or "~/.cache/routine-runner"
    # A workflow's `env` and a service's unit file do not expand the tilde.
    return Path(home + named[1:] if named.startswith("~/") else named).resolve()


def max_cache_bytes(env: Mapping[str, str]) -> int:
    text = env.get(_SIZE_VARIABLE, "").strip() or str(_DEFAULT_MAX_MB)
    if not text.isdecimal():
        raise RunnerError(f"{_SIZE_VARIABLE} is not a number of megabytes; set it to one, such as 4096")
    return int(text) << 20


def setup_bytes(cache: Path) -> int:
    """Return the room that all the cached results of `setup` take, with their copies."""
    snapshots = map(BaselineSnapshot.load, cache.glob(f"{SNAPSHOTS}/*"))
    return sum(snapshot.manifest.size * _COPIES for snapshot in snapshots if snapshot)


class CacheEntry:
    """One routine's place in the cache. Only the holder of its lock may use it."""

    def __init__(self, cache: Path, name: str, max_bytes: int) -> None:
        self._cache = cache
        self._name = name
        self._max_bytes = max_bytes
        self._saved = cache / SNAPSHOTS / name
        self._work = cache / "work" / name
        self.run_folder = self._work / "run"
        self.copies = self._work / "copies"

    def load(self) -> BaselineSnapshot | None:
        return BaselineSnapshot.load(self._saved)

    def can_hold(self, size: int) -> bool:
        return size * _COPIES <= self._max_bytes

    def store(self, snapshot: BaselineSnapshot) -> BaselineSnapshot:
        """Move a whole snapshot from the run's folder into the cache, in one step."""
        self.drop()
        self._saved.parent.mkdir(exist_ok=True, mode=0o700)
        snapshot.folder.rename(self._saved)
        return BaselineSnapshot(self._saved, snapshot.manifest)

    def drop(self) -> None:
        """Forget the snapshot. It is moved away first, so that a kill cannot leave half of it."""
        dropped = self._work / "dropped"
        remove_folder(dropped)
        if self._saved.exists():
            self._work.mkdir(parents=True, exist_ok=True)
            self._saved.rename(dropped)
        remove_folder(dropped)
        remove_folder(self.copies)

    def make_room(self, size: int) -> None:
        """Drop idle entries, the longest unused first, until a snapshot of this size fits."""
        names = {path.name for part in (SNAPSHOTS, "work") for path in self._cache.glob(f"{part}/*")}
        names.discard(self._name)
        others = [CacheEntry(self._cache, name, self._max_bytes) for name in names]
        others.sort(key=CacheEntry._last_used)
        needed = size * _COPIES
        total = needed + sum(entry._size() for entry in others)
        for entry in others:
            with entry.locked() as is_idle:
                if not is_idle:
                    continue
                is_disk_full = shutil.disk_usage(self._cache).free < needed + MIN_FREE_BYTES
                remove_folder(entry.run_folder)  # A run that was killed has left this.
                if total > self._max_bytes or is_disk_full or not entry.load():
                    total -= entry._size()
                    entry.drop()
                    remove_folder(entry._work)

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Yield whether the lock was free. It is held for the block, or until the process dies."""
        with self._lock_file.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def start_run(self) -> bool:
        """Make an empty run folder. Return False if what an earlier run left there cannot be removed."""
        self._lock_file.touch()
        remove_folder(self.run_folder)
        if self.run_folder.exists():
            return False
        self.run_folder.mkdir(parents=True, mode=0o700)
        return True

    @property
    def _lock_file(self) -> Path:
        return self._cache / "locks" / self._name

    def _last_used(self) -> float:
        return self._lock_file.stat().st_mtime if self._lock_file.exists() else 0

    def _size(self) -> int:
        snapshot = self.load()
        return snapshot.manifest.size * _COPIES if snapshot else 0


@contextmanager
def open_entry(env: Mapping[str, str], repository: str, routine: str) -> Iterator[CacheEntry]:
    """Yield the routine's first free entry, with an empty run folder that is deleted afterwards.

    No two routines or repositories share an entry. Raises OSError if the cache cannot be used.
    """
    cache = cache_folder(env)
    max_bytes = max_cache_bytes(env)
    cache.mkdir(parents=True, exist_ok=True, mode=0o700)
    for part in ("locks", "work"):
        (cache / part).mkdir(exist_ok=True, mode=0o700)
    owner = hashlib.sha256(os.fsencode(f"{repository}\0{routine}")).hexdigest()[:16]
    with ExitStack() as stack:
        for number in itertools.count():
            entry = CacheEntry(cache, f"{owner}-{number}", max_bytes)
            if stack.enter_context(entry.locked()) and entry.start_run():
                break
        stack.callback(remove_folder, entry.run_folder)
        if shutil.disk_usage(cache).free < MIN_FREE_BYTES:
            with suppress(OSError):
                entry.make_room(0)
        if shutil.disk_usage(cache).free < MIN_FREE_BYTES:
            raise OSError("its disk is nearly full")
        yield entry
