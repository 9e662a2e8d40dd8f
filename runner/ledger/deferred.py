"""Keeps the lines of fires that had nothing to do on refs, so that they make no commits of their own.

Each routine has one ref for them, which is a parked batch that grows. The next real commit lands them all.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby

from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.remote import Moved, RefUpdate, Remote, Snapshot
from runner.ledger.entry import Entry, UnreadableData
from runner.ledger.pending_format import MANIFEST, PendingBatch, pack, unpack
from runner.ledger.submission import Submission

# This is short of a day, so that a tick every few hours is enough to land a line within one.
MAX_WAIT = timedelta(hours=20)
# A batch is rewritten for each new line, so a flood of fires must not make it large.
MAX_LINES_IN_BATCH = 300

_OUTCOMES = ("idle", "skipped", "coalesced")
_TRIGGERS = ("schedule", "event")
# In the name of any other parked ref, this place holds hexadecimal digits.
_MARK = "-idle-"


def can_be_deferred(submission: Submission) -> bool:
    entry = submission.entry
    is_uneventful = entry.outcome in _OUTCOMES and entry.trigger in _TRIGGERS and entry.status != "red"
    return is_uneventful and not (submission.files or submission.set_aside)


def is_deferred_ref(ref: str) -> bool:
    return _MARK in ref.rpartition("/")[2]


class DeferredLines:
    """The deferred batches in one snapshot. Nothing is fetched until one of them is read.

    `single_file` is the ledger file that this writer's environment names, if any. A warning for each batch
    that cannot be read is put in `unreadable`, by its ref.
    """

    def __init__(
        self,
        remote: Remote,
        state_prefix: str,
        snapshot: Snapshot,
        single_file: str | None,
        unreadable: dict[str, str],
    ) -> None:
        self._remote = remote
        self._prefix = f"{state_prefix}parked/"
        self._single_file = single_file
        self._unreadable = unreadable
        self._manifests: dict[str, bytes] | None = None
        self._list(snapshot)

    def __bool__(self) -> bool:
        return bool(self._commits)

    def is_overdue(self, at: datetime) -> bool:
        """Return whether, at that instant, a line will have waited too long."""
        return any(_was_opened_by(ref, at - MAX_WAIT) for ref in self._commits)

    def batches(self) -> Iterator[PendingBatch]:
        """Yield every batch that can be read."""
        self._fetch()
        return self._read(self._commits)

    def routines_besides(self, known: Iterable[str]) -> set[str]:
        """Return the routines that have deferred lines and are not among `known`."""
        known_keys = set(map(_key, known))
        refs = [ref for key, refs in self._refs_by_key.items() if key not in known_keys for ref in refs]
        return {submission.entry.routine for batch in self._read(refs) for submission in batch.submissions}

    def of(self, routine: str) -> list[Submission]:
        """Return the routine's deferred lines, oldest first."""
        batches = [batch for batch in self._batches_of(routine) if batch.single_file in self._own_files]
        submissions = [submission for batch in batches for submission in batch.submissions]
        return [submission for submission in submissions if submission.entry.routine == routine]

    def updates_adding(self, submissions: Sequence[Submission]) -> list[RefUpdate] | None:
        """Return the ref updates that defer these lines, or None if they must land now."""
        if not all(map(can_be_deferred, submissions)):
            return None
        updates = []
        for _, group in groupby(sorted(submissions, key=_routine_of), _routine_of):
            added = [replace(submission, record=None) for submission in group]
            batch = self._open_batch(added[0].entry) or self._new_batch(added[0].entry)
            grown = batch._replace(submissions=[*batch.submissions, *added])
            if len(grown.submissions) > MAX_LINES_IN_BATCH:
                return None
            files = {name: Blob(content) for name, content in pack(grown).items()}
            commit = write_commits(self._remote.repository, [NewCommit(None, "Defer a digest", files)])[0]
            updates.append(RefUpdate(batch.location, batch.commit, commit))
        return updates

    @property
    def _own_files(self) -> tuple[str | None, ...]:
        return None, self._single_file

    def _open_batch(self, entry: Entry) -> PendingBatch | None:
        for batch in self._batches_of(entry.routine):
            # A batch from a machine with a fast clock falls due late, and would hold this line back too.
            if batch.single_file == self._single_file and _was_opened_by(batch.location, entry.ts):
                return batch
        return None

    def _new_batch(self, first: Entry) -> PendingBatch:
        ref = f"{self._prefix}{int(first.ts.timestamp() * 1000)}{_MARK}{_key(first.routine)}"
        return PendingBatch((), single_file=self._single_file, location=ref)

    def _batches_of(self, routine: str) -> Iterator[PendingBatch]:
        return self._read(self._refs_by_key.get(_key(routine), ()))

    def _read(self, refs: Iterable[str]) -> Iterator[PendingBatch]:
        for ref in refs:
            manifest = self._fetch().get(ref)
            if ref not in self._commits:  # It has landed since it was first listed.
                continue
            try:
                batch = _unpack_deferred(manifest)
            except UnreadableData as fault:
                self._unreadable[ref] = f"{ref} is left where it is, as {fault}"
                continue
            yield batch._replace(location=ref, commit=self._commits[ref])

    def _list(self, snapshot: Snapshot) -> None:
        parked = sorted(snapshot.under(self._prefix).items())
        self._commits = {ref: commit for ref, commit in parked if is_deferred_ref(ref)}
        self._refs_by_key: dict[str, list[str]] = {}
        for ref in self._commits:
            self._refs_by_key.setdefault(ref.rpartition(_MARK)[2], []).append(ref)

    def _fetch(self) -> dict[str, bytes]:
        """Return each batch's manifest by its ref. All are fetched together, in one round trip at most."""
        if self._manifests is None:
            try:
                found = self._remote.read_from_each(self._commits.values(), MANIFEST)
            except Moved:  # Some servers give out only what a ref points at now.
                self._list(self._remote.snapshot())
                found = self._remote.read_from_each(self._commits.values(), MANIFEST)
            self._manifests = {ref: found[commit] for ref, commit in self._commits.items() if commit in found}
        return self._manifests


def _unpack_deferred(manifest: bytes | None) -> PendingBatch:
    """Anyone who can push could have written the batch, so it may bring nothing but uneventful lines."""
    batch = unpack({MANIFEST: manifest}.get)
    if not all(map(can_be_deferred, batch.submissions)):
        raise UnreadableData("it holds an entry that cannot be deferred")
    return batch._replace(submissions=[replace(submission, record=None) for submission in batch.submissions])


def _was_opened_by(ref: str, instant: datetime) -> bool:
    milliseconds = ref.rpartition("/")[2].partition("-")[0]
    return milliseconds.isdecimal() and int(milliseconds) <= instant.timestamp() * 1000


def _routine_of(submission: Submission) -> str:
    return submission.entry.routine


def _key(routine: str) -> str:
    return hashlib.sha256(routine.encode(errors="surrogatepass")).hexdigest()[:16]
