"""Keeps the lines of fires that had nothing to do on refs, so that they make no commits of their own.

Each routine has one ref for them, which is a parked batch that grows. The next real commit lands them all.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby

from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.remote import Moved, RefUpdate, Remote, Snapshot
from runner.ledger.entry import Entry, UnreadableData
from runner.ledger.pending_format import MANIFEST, PendingBatch, describe_unreadable, pack, unpack
from runner.ledger.submission import Submission

# This returns the lines that a snapshot's branch has, from an instant on.
ReadLanded = Callable[[Snapshot, datetime], Iterable[Entry]]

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
    that cannot be read is put in `unreadable`, by its ref. `read_landed` finds the lines of a batch that
    lands, and so leaves the remote, before it is fetched.
    """

    def __init__(
        self,
        remote: Remote,
        state_prefix: str,
        snapshot: Snapshot,
        single_file: str | None,
        unreadable: dict[str, str],
        read_landed: ReadLanded | None = None,
    ) -> None:
        self._remote = remote
        self._prefix = f"{state_prefix}parked/"
        self._single_file = single_file
        self._unreadable = unreadable
        self._read_landed = read_landed
        self._just_landed: list[Submission] = []
        self._manifests: dict[str, bytes] | None = None
        self._list(snapshot)

    def __bool__(self) -> bool:
        return bool(self._commits)

    def is_overdue(self, at: datetime) -> bool:
        """Return whether, at that instant, a line that this writer can land will have waited too long."""
        old = [ref for ref in self._commits if _was_opened_by(ref, at - MAX_WAIT)]
        return any(batch.is_for(self._single_file) for batch in self._read(old))

    def batches(self) -> Iterator[PendingBatch]:
        """Yield every batch that can be read."""
        self._fetch()
        return self._read(self._commits)

    def routines_besides(self, known: Iterable[str]) -> set[str]:
        """Return the routines that have deferred lines and are not among `known`."""
        known_keys = set(map(_key, known))
        if self._refs_by_key.keys() - known_keys:
            self._fetch()  # This may list the refs again.
        refs = [ref for ref in self._commits if _key_in(ref) not in known_keys]
        waiting = [submission for batch in self._read(refs) for submission in batch.submissions]
        names = map(_routine_of, (*self._just_landed, *waiting))
        return {name for name in names if _key(name) not in known_keys}

    def of(self, routine: str) -> list[Submission]:
        """Return the routine's deferred lines, oldest first."""
        batches = [batch for batch in self._batches_of(routine) if batch.is_for(self._single_file)]
        waiting = [submission for batch in batches for submission in batch.submissions]
        return [item for item in (*self._just_landed, *waiting) if item.entry.routine == routine]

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
        if _key(routine) in self._refs_by_key:
            self._fetch()  # This may list the refs again.
        return self._read(self._refs_by_key.get(_key(routine), ()))

    def _read(self, refs: Iterable[str]) -> Iterator[PendingBatch]:
        for ref in refs:
            manifest = self._fetch().get(ref)
            if ref not in self._commits:  # It has landed since it was first listed.
                continue
            try:
                batch = _unpack_deferred(manifest)
            except UnreadableData as fault:
                self._unreadable[ref] = describe_unreadable(ref, self._remote.name, fault)
                continue
            yield batch._replace(location=ref, commit=self._commits[ref])

    def _list(self, snapshot: Snapshot) -> None:
        parked = sorted(snapshot.under(self._prefix).items())
        self._commits = {ref: commit for ref, commit in parked if is_deferred_ref(ref)}
        self._refs_by_key: dict[str, list[str]] = {}
        for ref in self._commits:
            self._refs_by_key.setdefault(_key_in(ref), []).append(ref)

    def _list_again(self) -> None:
        """List the batches anew. The lines of those that have gone are too new for the caller's branch."""
        snapshot = self._remote.snapshot()
        gone = [ref for ref in self._commits if ref not in snapshot.refs]
        self._list(snapshot)
        if not (gone and self._read_landed):
            return
        keys = set(map(_key_in, gone))
        since = datetime.fromtimestamp(min(_opened_ms(ref) or 0 for ref in gone) / 1000, UTC)
        lines = [entry for entry in self._read_landed(snapshot, since) if _key(entry.routine) in keys]
        self._just_landed = list(filter(can_be_deferred, map(Submission, reversed(lines))))

    def _fetch(self) -> dict[str, bytes]:
        """Return each batch's manifest by its ref. All are fetched together, in one round trip at most."""
        if self._manifests is None:
            try:
                found = self._remote.read_from_each(self._commits.values(), MANIFEST)
            except Moved:  # Some servers give out only what a ref points at now.
                self._list_again()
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
    milliseconds = _opened_ms(ref)
    return milliseconds is not None and milliseconds <= instant.timestamp() * 1000


def _opened_ms(ref: str) -> int | None:
    """Return the time in a batch's name, or None if it has none that a date can hold."""
    stamp = ref.rpartition("/")[2].partition("-")[0]
    return int(stamp) if stamp.isdecimal() and len(stamp) < 15 else None


def _key_in(ref: str) -> str:
    return ref.rpartition(_MARK)[2]


def _routine_of(submission: Submission) -> str:
    return submission.entry.routine


def _key(routine: str) -> str:
    return hashlib.sha256(routine.encode(errors="surrogatepass")).hexdigest()[:16]
