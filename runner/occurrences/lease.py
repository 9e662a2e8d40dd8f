"""Keeps a lease alive while its run works. All that the run saves goes through here, under that lease.

Leases are granted, and taken over from dead runners, by `RoutineQueue._lease` in `queue.py`.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git import lfs
from runner.ledger.entry import Entry
from runner.ledger.rounds import CheckRound
from runner.ledger.rungs import TriedRung
from runner.ledger.submission import FileChange, Receipt, Submission
from runner.occurrences import service, transitions
from runner.occurrences.admission import Lease, LeaseLost
from runner.occurrences.checkpoints import delete_checkpoint, write_checkpoint
from runner.occurrences.finish import save_result
from runner.occurrences.kept_results import FinishedAttempt
from runner.occurrences.model import Occurrence, RoutineState, read_state, state_key, write_state
from runner.project import Project
from runner.routine.model import Routine
from runner.state.store import Transaction
from runner.state.transactions import transact_and_land
from runner.transcript.store import SealedTranscript, attempt_name

LEASE_TAKEN = "a newer run or another runner took its lease"

_RENEWALS_PER_LEASE = 10
# Spend is recorded a tenth of the budget ahead, so that most model requests need no push.
_AUTHORISING_STEPS = 10
_REPLACE_POLL_SECONDS = 5.0
_OUTAGE_SECONDS = 120.0
_OUTAGE_SECONDS_BY_HAND = 10.0

Edit = Callable[[Transaction, RoutineState, Occurrence], None]


class LeaseKeeper:
    """One attempt's hold on its occurrence. If the lease turns out to be lost, `stop` is cancelled."""

    def __init__(self, project: Project, routine: Routine, lease: Lease, stop: Deadline) -> None:
        self._project = project
        self._routine = routine
        self._lease = lease
        self._stop = stop
        self._started = time.monotonic()
        self._renewed = self._started
        self._authorised_usd = lease.spent_usd + lease.authorised_usd
        self._transcript_name = attempt_name(lease.run_id, lease.attempt, project.clock())
        self._outage_seconds = _OUTAGE_SECONDS_BY_HAND if lease.fire.trigger == "manual" else _OUTAGE_SECONDS
        self._batch_id: str | None = None
        self._spend_lock = threading.Lock()
        self._run_is_over = threading.Event()

    def authorise(self, usd: float) -> None:
        """Record on the remote that the run may have spent `usd` in all, in case it dies.

        This is called before each model request. If it fails it raises, and the request is not sent.
        """
        with self._spend_lock:
            if usd <= self._authorised_usd:
                return
            ceiling = self._lease.ceiling_usd
            ahead_usd = max(usd, min(ceiling, usd + ceiling / _AUTHORISING_STEPS))

            def charge(tx: Transaction, state: RoutineState, occurrence: Occurrence) -> None:
                occurrence.charged_usd = ahead_usd

            try:
                self._renew(charge, outage_seconds=self._outage_seconds)
            except RunnerError as error:
                self._stop.cancel(f"its spend could not be recorded: {error}")
                raise
            self._authorised_usd = ahead_usd

    def note_batch(self, batch_id: str | None) -> None:
        """Have the next renewal record the open message batch, so that it is cancelled if this runner dies.

        A push for each turn would be too many. The batch's worst case is on record already.
        """
        self._batch_id = batch_id

    def checkpoint(
        self,
        marker: str,
        files: Sequence[FileChange],
        spent_usd: float,
        tool_calls: int,
        *,
        needs_gate: bool = False,
        rounds: Sequence[CheckRound] = (),
        writes: Sequence[Mapping[str, Any]] = (),
        calls: Sequence[Mapping[str, Any]] = (),
        transcript: bytes | None = None,
    ) -> None:
        """Save the marker, the outputs and the spend together. `spent_usd` must cover requests in flight."""
        lfs.upload(self._project.remote, (file.content for file in files))
        sealed = self._keep(transcript)

        def save(tx: Transaction, state: RoutineState, occurrence: Occurrence) -> None:
            self._project.transcripts.add_to_push(tx, sealed)
            occurrence.charged_usd = spent_usd
            occurrence.tool_calls = tool_calls
            write_checkpoint(
                tx,
                occurrence.run_id,
                marker,
                files,
                needs_gate=needs_gate,
                rounds=rounds,
                writes=writes,
                calls=calls,
            )

        with self._spend_lock:
            # The authorised amount is lowered first, because a push that seems to fail may have been applied.
            self._authorised_usd = min(self._authorised_usd, spent_usd)
            self._renew(save)

    def climb(self, rungs: Sequence[TriedRung], tool_calls: int, transcript: bytes) -> None:
        """Record that these rungs have given way, and drop the checkpoint of the last one."""
        sealed = self._keep(transcript)

        def save(tx: Transaction, state: RoutineState, occurrence: Occurrence) -> None:
            self._project.transcripts.add_to_push(tx, sealed)
            occurrence.rungs = [rung.to_json() for rung in rungs]
            occurrence.tool_calls = tool_calls
            delete_checkpoint(tx, occurrence.run_id)

        self._renew(save, outage_seconds=self._outage_seconds)

    def finish(
        self,
        submission: Submission,
        *,
        counts_to_trip: bool,
        transcript: bytes | None = None,
        on_landing: Callable[[Transaction], None] | None = None,
    ) -> Receipt:
        """Publish the result, stage its posts and release the lease. Raises LeaseLost if it is gone."""
        self.stop_renewing()
        sealed = self._keep(transcript)
        attempt = FinishedAttempt(
            self._lease.holder, self._routine.fingerprint, counts_to_trip, sealed, on_landing
        )
        try:
            return save_result(self._project, self._routine, attempt, submission)
        except LeaseLost:
            self._project.transcripts.push_alone(sealed)
            raise

    def hand_over(self, spent_usd: float, tool_calls: int, transcript: bytes | None = None) -> None:
        """Give the lease up, and leave the next runner a note of all that the run has used so far."""
        sealed = self._keep(transcript)

        def release(tx: Transaction, state: RoutineState, occurrence: Occurrence) -> None:
            self._project.transcripts.add_to_push(tx, sealed)
            occurrence.charged_usd = spent_usd
            occurrence.tool_calls = tool_calls
            transitions.hand_over(state, occurrence, self._project.clock())

        self.stop_renewing()
        with self._spend_lock:
            self._renew(release)

    def keep_alive(self) -> None:
        """Renew the lease until the run is over. This runs in a thread of its own."""
        renewal_seconds = self._project.config.lease_seconds / _RENEWALS_PER_LEASE
        wait_seconds = renewal_seconds
        if self._routine.overlap == "replace":
            # A replaced run should stop soon, so the lease is also looked at between renewals.
            wait_seconds = min(renewal_seconds, _REPLACE_POLL_SECONDS)
        while not self._run_is_over.wait(wait_seconds):
            # An outage need not stop the run, because it can neither spend nor publish without the remote.
            with suppress(RunnerError, OSError):
                if time.monotonic() - self._renewed >= renewal_seconds * 0.9:
                    self._renew()
                elif not read_state(self._project.store.view(), self._routine.name).held_by(
                    self._lease.holder
                ):
                    self._stop_the_run()

    def stop_renewing(self) -> None:
        self._run_is_over.set()

    def _keep(self, transcript: bytes | None) -> list[SealedTranscript]:
        """Keep the transcript so far in this clone, in place of the one from the last checkpoint."""
        return [self._project.transcripts.keep(self._transcript_name, transcript)] if transcript else []

    def _renew(self, edit: Edit | None = None, outage_seconds: float = 0) -> None:
        """Extend the lease, and make `edit` in the same push."""
        lease_length = timedelta(seconds=self._project.config.lease_seconds)

        def renew(tx: Transaction, state: RoutineState, occurrence: Occurrence) -> None:
            transitions.renew(state, occurrence, self._project.clock(), lease_length)
            occurrence.elapsed_s = round(self._lease.elapsed_s + time.monotonic() - self._started, 1)
            occurrence.batch_id = self._batch_id
            if edit:
                edit(tx, state, occurrence)

        began = time.monotonic()
        outage = Deadline(outage_seconds, self._stop)
        try:
            change_under_lease(self._project, self._routine.name, self._lease, renew, outage)
        except LeaseLost:
            self._stop_the_run()
            raise
        self._renewed = began

    def _stop_the_run(self) -> None:
        if not self._run_is_over.is_set():
            self._stop.cancel(LEASE_TAKEN)


@contextmanager
def hold(project: Project, routine: Routine, lease: Lease, stop: Deadline) -> Iterator[LeaseKeeper]:
    """Renew the lease during the block. If the block does not finish the run, the lease expires."""
    keeper = LeaseKeeper(project, routine, lease, stop)
    threading.Thread(target=keeper.keep_alive, name=f"lease {lease.run_id}", daemon=True).start()
    try:
        yield keeper
    finally:
        keeper.stop_renewing()


def change_under_lease(
    project: Project,
    name: str,
    lease: Lease,
    edit: Edit,
    outage: Deadline | None = None,
) -> None:
    """Push what `edit` does to the transaction or the occurrence. Raises LeaseLost if the lease is gone."""

    def change(tx: Transaction) -> None:
        state = read_state(tx, name)
        occurrence = state.held_by(lease.holder)
        if occurrence is None:
            raise LeaseLost(lease.run_id)
        edit(tx, state, occurrence)
        write_state(tx, name, state)
        if tx.changed or tx.submissions:
            # A push detects a race only on the documents that it writes. The state is written even if it
            # is unchanged, so that the push fails if another runner has taken the lease.
            key = state_key(tx, name)
            tx.put(key, tx.get(key) or {})

    transact_and_land(project.store, project.ledger, change, outage, from_known=True)


def record_if_forgotten(project: Project, routine: Routine, submission: Submission) -> Entry | None:
    """Save as lost a run whose lease vanished with the state refs, and return its line.

    Returns None if another runner has taken the run over or ended it.
    """
    # State refs are seldom deleted, and every other run starts faster without this.
    from runner.occurrences import forgotten

    def change(tx: Transaction) -> Entry | None:
        with service.queue_editor(project).editing(tx, routine.name, routine) as queue:
            return forgotten.skip_if_forgotten(queue, project.ledger, submission)

    return transact_and_land(project.store, project.ledger, change)[0]
