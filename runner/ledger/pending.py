"""Stores the submissions that have not landed yet.

A batch is parked on a ref of its own on the remote, or in a folder of this clone when the remote is out of
reach.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.files import CommitFiles, DiskFiles
from runner.git.remote import Moved, Pushed, RefUpdate, Remote, Snapshot
from runner.git.repository import GitError
from runner.ledger.deferred import DeferredLines, ReadLanded, is_deferred_ref
from runner.ledger.entry import NewerFormat, UnreadableData
from runner.ledger.pending_format import PendingBatch, describe_unreadable, pack, unpack
from runner.ledger.submission import MAX_RUN_BYTES

_ABANDONED_PROBE_SECONDS = 600
# A batch that is younger than this is most likely just waiting for its turn.
_NEWLY_PARKED_SECONDS = 60


class PendingStore:
    """Parks batches, lists them and removes them."""

    def __init__(self, remote: Remote, state_prefix: str) -> None:
        self.unreadable: dict[str, str] = {}  # It holds a warning for each batch that could not be read.
        self._remote = remote
        self.prefix = state_prefix
        self._folder = remote.repository.local_dir / "parked"

    def refs(self, snapshot: Snapshot) -> dict[str, str]:
        """Return the commit of each parked ref, oldest first. Those of deferred lines are left out."""
        parked = sorted(snapshot.under(f"{self.prefix}parked/").items())
        return {ref: commit for ref, commit in parked if not is_deferred_ref(ref)}

    def deferred(
        self, snapshot: Snapshot, single_file: str | None, read_landed: ReadLanded | None = None
    ) -> DeferredLines:
        return DeferredLines(self._remote, self.prefix, snapshot, single_file, self.unreadable, read_landed)

    def has_batches_to_land(self, snapshot: Snapshot, single_file: str | None) -> bool:
        """Return whether anything is parked. An old batch counts only if this writer can land it."""
        names = [*self.refs(snapshot), *(folder.name for folder in self._folders())]
        if not names:
            return False
        if min(map(age_of, names)) < _NEWLY_PARKED_SECONDS:
            return True
        batches = chain(self.local_batches(), self.remote_batches(snapshot))
        try:
            return any(batch.is_for(single_file) for batch in batches)
        except Moved:  # Only a newer snapshot can tell, and a landing takes one.
            return True

    def update_for(self, batch: PendingBatch) -> RefUpdate:
        """Commit the batch, and return the ref update that parks it once it is pushed."""
        commit = self._commit("Park a digest", {name: Blob(data) for name, data in pack(batch).items()})
        return RefUpdate(f"{self.prefix}parked/{_with_timestamp(batch.submissions[0].line_id)}", None, commit)

    def update_keeping_refused(self, batch: PendingBatch, line_id: str) -> RefUpdate:
        """Return the update for a ref that keeps the files which the ledger branch will not take."""
        return RefUpdate(f"{self.prefix}refused/{line_id}", None, batch.commit)

    def keep_refused(self, line_id: str, files: Mapping[str, Blob]) -> str:
        """Save refused files in this clone, and return words that tell the user where they are."""
        repository = self._remote.repository
        folder = repository.local_dir / "refused" / line_id
        for path, blob in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(blob.content)
        return f".git/{folder.relative_to(repository.git_dir)}/ in the writer's clone"

    def park_locally(self, batch: PendingBatch) -> None:
        """Write the batch to a folder in this clone. Other processes see it only once it is whole."""
        name = _with_timestamp(batch.submissions[0].line_id)
        draft = self._folder / f".{name}"
        draft.mkdir(parents=True)
        try:
            for file, content in pack(batch).items():
                (draft / file).write_bytes(content)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)  # The half-written folder would keep a full disk full.
            raise
        draft.rename(self._folder / name)

    def local_batches(self) -> Iterator[PendingBatch]:
        for folder in self._folders():
            yield from self._read_batch(str(folder), None, DiskFiles(folder).read)

    def remote_batches(self, snapshot: Snapshot) -> Iterator[PendingBatch]:
        refs = self.refs(snapshot)
        self._remote.fetch(refs.values())
        for ref, commit in refs.items():
            files = CommitFiles(self._remote.repository, commit)
            yield from self._read_batch(ref, commit, _bounded_reader(files))

    def clear_locally(self, batch: PendingBatch) -> None:
        shutil.rmtree(batch.location, ignore_errors=True)

    def probe(self, files: Mapping[str, Blob], snapshot: Snapshot | None = None) -> Pushed:
        """Find out whether the remote accepts these files, by pushing them to a spare ref and deleting it."""
        commit = self._commit("Check that pushes are accepted", files)
        fresh = RefUpdate(new_probe_ref(self.prefix), None, commit)
        # An abandoned probe ref is used again, so that they do not pile up where deleting is forbidden.
        existing = snapshot.under(f"{self.prefix}probe/") if snapshot else {}
        abandoned = [ref for ref in existing if age_of(ref) > _ABANDONED_PROBE_SECONDS]
        first_try = RefUpdate(abandoned[0], existing[abandoned[0]], commit) if abandoned else fresh
        for update in (first_try, fresh):
            pushed = self._remote.push([update])
            if pushed.outcome != "raced":
                break
        if pushed.outcome == "done":
            self._remote.push([RefUpdate(update.ref, commit, None)])
        return pushed

    def _commit(self, message: str, files: Mapping[str, Blob]) -> str:
        return write_commits(self._remote.repository, [NewCommit(None, message, files)])[0]

    def _folders(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*")) if self._folder.is_dir() else []

    def _read_batch(
        self, location: str, commit: str | None, read: Callable[[str], bytes | None]
    ) -> Iterator[PendingBatch]:
        """Yield the batch if it can be read. Otherwise note a warning and yield nothing."""
        try:
            yield unpack(read)._replace(location=location, commit=commit)
        except (UnreadableData, GitError, FileNotFoundError) as fault:
            if commit:
                self.unreadable[location] = describe_unreadable(location, self._remote.name, fault)
            elif Path(location).exists():  # Another process may have landed and removed it just now.
                remedy = "" if isinstance(fault, NewerFormat) else "; move the folder out of .git"
                self.unreadable[location] = f"{location} is left where it is, as {fault}{remedy}"


def new_probe_ref(state_prefix: str) -> str:
    return f"{state_prefix}probe/{_with_timestamp(os.urandom(6).hex())}"


def age_of(name: str) -> float:
    """Return the seconds since the time in a ref's or folder's name. A name with no time is very old."""
    stamp = name.rpartition("/")[2].partition("-")[0]
    milliseconds = int(stamp) if stamp.isdecimal() and len(stamp) < 16 else 0
    return abs(time.time() - milliseconds / 1000)


def _with_timestamp(name: str) -> str:
    return f"{time.time_ns() // 1_000_000}-{os.urandom(2).hex()}-{name}"


def _bounded_reader(files: CommitFiles) -> Callable[[str], bytes | None]:
    """Return a reader with a limit on its total, since a manifest could name a large file many times."""
    bytes_left = 3 * MAX_RUN_BYTES

    def read(name: str) -> bytes | None:
        nonlocal bytes_left
        content = files.read(name, bytes_left)
        bytes_left -= len(content or b"")
        return content

    return read
