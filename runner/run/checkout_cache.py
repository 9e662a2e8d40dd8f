"""Keeps the files of a large checkout from one run to the next, so that only what changed is written again.

    checkouts/KEY                      says that a repository is large, and how many bytes its checkout takes
    checkouts/KEY-BYTES-RANDOM/        a kept checkout: its files, its index and their stamps
    checkouts/KEY.OWNER-BYTES-RANDOM/  the same, if most of the files are one routine's outputs
    checkouts/routine-run-….locked/    a run's folder, if nothing can be moved from here to TMPDIR

A run takes a kept checkout by moving it into its own folder, so no two runs can have the same one, and a run
that is killed never gives it back. All that is not as git wrote it is removed when a checkout is taken, which
is what keeps runs apart. The same is removed when a checkout is given back, so that no private data waits in
the cache. `kept_files` says how it is found.

A repository's routines share its checkouts. With a ledger branch each sees only its own outputs, so sharing
means writing them again for every run. A checkout that is mostly such outputs is therefore left to that
routine, while the cache has room for the others to make their own.
"""

import errno
import hashlib
import marshal
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.baseline import cache, listing
from runner.baseline.listing import CHECKOUT
from runner.errors import RunnerError
from runner.run import folder_users
from runner.run.folder_stamps import FolderStamps
from runner.run.kept_files import KeptFiles
from runner.temporary import temporary_folder

MIN_FILES = 1000  # A smaller checkout is written about as quickly as it is kept.
MAX_IDLE_SECONDS = 14 * 24 * 3600
# Once checkouts take this much of the cache, a routine takes another's and does not make one more.
_MAX_SHARE_WITH_OWN_CHECKOUTS = 0.25

_FORMAT = 4
_INDEX = "index"
_STAMPS = "stamps"
_TAKEN = "kept"  # In a run's folder, this holds the index as it was when the files were stamped.
_CHECKSUM_BYTES = 4
# A power cut can lose a file's content and keep its stamp, so nothing is trusted across a restart.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class CheckoutCache:
    """The kept checkouts of one repository, for a routine with these outputs. A fault costs only time."""

    def __init__(
        self, env: Mapping[str, str], repository: str, left_out: Sequence[str], outputs: Sequence[str]
    ) -> None:
        self._max_bytes = cache.max_cache_bytes(env)
        self._cache = cache.cache_folder(env)
        self._folder = self._cache / "checkouts"
        # Git gives each file its mode by the umask.
        self._key = _key_of(repository, left_out, _umask())
        self._own_key = f"{self._key}.{_key_of(outputs)}"
        self._older_processes: set[str] | None = None

    def place_for_run(self, room_for_work: int) -> Path | None:
        """Return where to make the run's folder so that a checkout can be moved there, or None for TMPDIR."""
        with suppress(OSError, ValueError):
            size = int((self._folder / self._key).read_text())
            has_room = shutil.disk_usage(self._folder).free >= size + room_for_work
            is_usable = has_room and size <= self._max_bytes and os.access(self._folder, os.W_OK)
            if is_usable and not _can_move(self._folder, Path(tempfile.gettempdir())):
                return self._folder
        return None

    def take(self, run_folder: Path, git_dir: Path) -> KeptFiles | None:
        """Move the best free checkout into the run's folder, if there is one. The caller must clean it."""
        taken = run_folder / _TAKEN
        for entry in self._best_first():
            try:
                entry.rename(taken)
            except OSError:
                continue  # Another run has just taken it, or it is on another file system.
            try:
                stamps, tree, submodules = _load(taken)
                (taken / CHECKOUT).rename(run_folder / CHECKOUT)
                index = (taken / _INDEX).rename(git_dir / _INDEX)
            except (OSError, ValueError):
                discard(taken)
                discard(run_folder / CHECKOUT)
                return None
            return KeptFiles(FolderStamps(run_folder / CHECKOUT, stamps), index, git_dir, tree, submodules)
        return None

    def stamp(self, run_folder: Path, kept: KeptFiles, written: Iterable[str] | None) -> bool:
        """Record what git has just written, and return whether the files can be kept.

        `written` has the paths that git wrote, if they are known.
        """
        if not _BOOT_ID.exists():
            return False
        with suppress(OSError):
            kept.stamps.record(kept.index.stat().st_mtime_ns, written)
            self._older_processes = self._older_processes or folder_users.process_ids()
            (run_folder / _TAKEN).mkdir(exist_ok=True)
            # Git never writes into an index but replaces it, so a link serves as a copy.
            os.link(kept.index, run_folder / _TAKEN / _INDEX)
            kept.index = run_folder / _TAKEN / _INDEX
            listing.await_next_timestamp(run_folder)
            return True
        return False

    def give_back(self, run_folder: Path, kept: KeptFiles, is_for_one_routine: bool) -> None:
        """Remove all that the run left in its checkout, and keep the rest if that is safe and fits.

        `is_for_one_routine` says that another routine could use few of the files.
        """
        with suppress(OSError, RunnerError):
            self._cache.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._folder.mkdir(exist_ok=True, mode=0o700)
            size = kept.stamps.size + kept.index.stat().st_size
            with temporary_folder("checkout", self._folder) as leaving:
                if self._make_room(size) and listing.stamps_show_every_write(leaving):
                    (self._folder / self._key).write_text(str(size))
                    key = self._own_key if is_for_one_routine else self._key
                    self._store(run_folder, kept, leaving / _TAKEN, f"{key}-{size}-{os.urandom(8).hex()}")

    def _store(self, run_folder: Path, kept: KeptFiles, entry: Path, name: str) -> None:
        # From here on, a path that the run knew no longer leads to the files.
        (run_folder / _TAKEN).rename(entry)
        (run_folder / CHECKOUT).rename(entry / CHECKOUT)
        if folder_users.is_in_use(f"{entry.parent.name}/{entry.name}", self._older_processes or ()):
            return
        kept.stamps.root = entry / CHECKOUT
        kept.index = entry / _INDEX
        kept.remove_touched()
        _save(entry, kept)
        entry.rename(self._folder / name)

    def _best_first(self) -> list[Path]:
        """Return the checkouts that this routine may take: its own, then shared ones, then another's."""
        sizes = self._sizes()
        own = [entry for entry in sizes if entry.name.startswith(f"{self._own_key}-")]
        shared = [entry for entry in sizes if entry.name.startswith(f"{self._key}-")]
        spare_room = self._max_bytes * _MAX_SHARE_WITH_OWN_CHECKOUTS - sum(sizes.values())
        # Routines run in turn, so the one that ran last is the one that can best spare its checkout.
        owned = [entry for entry in sizes if entry.name.startswith(f"{self._key}.")]
        return [*own, *shared, *(entry for entry in owned if sizes[entry] > spare_room)]

    def _make_room(self, size: int) -> bool:
        """Drop kept checkouts, the longest unused first, and return whether one of this size then fits."""
        room = self._max_bytes - cache.setup_bytes(self._cache)
        if shutil.disk_usage(self._folder).free < cache.MIN_FREE_BYTES:
            room = 0
        fits = size <= room
        if fits:
            room -= size
        for entry, entry_size in self._sizes().items():
            room -= entry_size
            if room < 0 or _last_used(entry) < time.time() - MAX_IDLE_SECONDS:
                # It is moved first, so that no run can take half of it.
                with suppress(OSError), temporary_folder("dropped", self._folder) as dropped:
                    entry.rename(dropped / _TAKEN)
        return fits

    def _sizes(self) -> dict[Path, int]:
        """Return the bytes of each kept checkout of any repository, the newest first."""
        stated = {entry: entry.name.split("-")[1] for entry in self._newest_first("*-*-*")}
        # A run's folder has no size in its name.
        return {entry: int(size) for entry, size in stated.items() if size.isdecimal()}

    def _newest_first(self, pattern: str) -> list[Path]:
        with suppress(OSError):
            return sorted(self._folder.glob(pattern), key=_last_used, reverse=True)
        return []


def discard(path: Path) -> None:
    """Move something in a run's folder out of the way. Deleting it now would use up the run's time."""
    with suppress(FileNotFoundError):
        path.rename(path.with_name(f"discarded-{os.urandom(8).hex()}"))


def _key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _umask() -> str:
    """Ask Linux, since `os.umask` can tell only by changing it, for all threads."""
    with suppress(OSError):
        return Path("/proc/self/status").read_text(errors="replace").partition("Umask:")[2].partition("\n")[0]
    return ""


def _last_used(entry: Path) -> float:
    with suppress(OSError):  # A run may take it at any moment.
        return entry.lstat().st_mtime
    return 0


def _can_move(source: Path, target: Path) -> bool:
    """Return whether two folders are on one mount. Linux checks that before it looks for the file."""
    name = os.urandom(8).hex()
    try:
        (source / name).rename(target / name)
    except OSError as error:
        return error.errno != errno.EXDEV
    return True


def _checksum(entry: Path, saved: bytes) -> bytes:
    """Return a number that changes with the stamps, the index, their format and the machine's restarts."""
    index = (entry / _INDEX).lstat()
    versions = f"{_FORMAT} {marshal.version} {index.st_ino} {index.st_size} {index.st_mtime_ns}"
    return zlib.crc32(saved, zlib.crc32(versions.encode() + _BOOT_ID.read_bytes())).to_bytes(_CHECKSUM_BYTES)


def _save(entry: Path, kept: KeptFiles) -> None:
    saved = marshal.dumps((kept.stamps.to_saved(), kept.tree, list(kept.submodules)))
    (entry / _STAMPS).write_bytes(_checksum(entry, saved) + saved)


def _load(entry: Path) -> tuple[dict[str, Any], str, list[str]]:
    """Return the stamps, tree and submodules that `_save` wrote. Raises ValueError if they are not that."""
    content = (entry / _STAMPS).read_bytes()
    saved = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(entry, saved):
        raise ValueError("the stamps are damaged, or are from before a restart")
    stamps, tree, submodules = marshal.loads(saved)
    return stamps, tree, submodules
