"""Applies the rules to one routine's occurrences, inside one transaction."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from runner.ledger.bullets import fit_bullet
from runner.ledger.entry import Entry, new_run_id
from runner.ledger.ledger import Ledger
from runner.ledger.submission import FileChange, Submission
from runner.occurrences import overlap, pause_file, rejections, rules, skip_reasons, transitions
from runner.occurrences.catch_up import DueFires, choose_due
from runner.occurrences.checkpoints import delete_checkpoint, read_checkpoint
from runner.occurrences.fire import Fire
from runner.occurrences.model import (
    MAX_QUEUED,
    Occurrence,
    RoutineState,
    State,
    read_state,
    state_key,
    write_state,
)
from runner.occurrences.rules import TimeLimits
from runner.occurrences.skip_reasons import SkipReason
from runner.occurrences.spending import Spending
from runner.outbox.failure_reply import reply_place
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.state.store import Transaction, UnreadableState
from runner.state.tallies import add_to_tally


class SkippedOccurrence(NamedTuple):
    """An occurrence that ended without a result of its own, and the line that says why."""

    occurrence: Occurrence
    reason: SkipReason
    entry: Entry


class RoutineQueue:
    """One routine's queued and leased occurrences, as a transaction sees them.

    Nothing here reaches the remote until the transaction is pushed. `routine` is None when the
    routine's file is gone or broken.
    """

    def __init__(
        self,
        name: str,
        routine: Routine | None,
        *,
        tx: Transaction,
        ledger: Ledger,
        spending: Spending,
        redactor: Redactor,
        limits: TimeLimits,
        now: datetime,
    ) -> None:
        self.name = name
        self.routine = routine
        self.tx = tx
        self.limits = limits
        self.now = now
        self._ledger = ledger
        self._spending = spending
        self.redactor = redactor
        self.state = self._load_state()
        # This collects, by run id, the occurrences that were skipped through this object.
        self.skipped: dict[str, SkippedOccurrence] = {}
        # This collects all that ended through it, with or without a run, and the line of each.
        self.ended: list[tuple[Occurrence, Entry]] = []
        # This collects those that it took over or gave up, if they may have left message batches.
        self.with_stopped_batches: list[Occurrence] = []

    # These methods only answer questions.

    def known_run(self, occurrence_id: str) -> str | None:
        """Return the occurrence's run id, whether it waits, runs or has ended. None means that it is new."""
        occurrence = self.state.find(occurrence_id)
        return occurrence.run_id if occurrence else self.ended_run(occurrence_id)

    def ended_run(self, occurrence_id: str) -> str | None:
        """Return the run id under which the occurrence ended, however long ago that was."""
        run_id = self.state.ended_run(occurrence_id)
        if run_id:
            return run_id
        entry = self._ledger.reader(self.tx.snapshot).find_occurrence(self.name, occurrence_id)
        return entry.run_id if entry else None

    def reason_blocked(self, *, by_hand: bool) -> SkipReason | None:
        return rules.reason_blocked(self.routine, self.state, by_hand=by_hand)

    def may_start(self) -> list[Occurrence]:
        """Return the waiting occurrences that the overlap policy lets start now."""
        if self.routine is None:
            return []
        return overlap.may_start(self.routine, self.state, self.now, self.limits.offer)

    def any_runner_may_start(self) -> list[Occurrence]:
        """Return those that may start now and need no payload, so that any runner can start them."""
        return [
            occurrence
            for occurrence in self.may_start()
            if not occurrence.has_receiver and not self._reason_to_give_up(occurrence)
        ]

    # These methods accept fires.

    def new_occurrence(self, fire: Fire) -> Occurrence:
        """Return an occurrence that is not stored yet. It has neither the fire's text nor its payload."""
        trigger = self.routine.trigger if self.routine and fire.trigger == "event" else None
        return Occurrence(
            run_id=new_run_id(self.now),
            id=fire.occurrence,
            trigger=fire.trigger,
            claimed_at=self.now,
            depth=fire.depth,
            places=fire.places | reply_place(trigger, fire.payload),
            inputs={name: self.redactor.text(value) for name, value in fire.inputs.items()},
            upstream=fire.upstream,
            origins=fire.origins,
        )

    def add(self, occurrences: Sequence[Occurrence]) -> None:
        """Queue new occurrences, or skip them.

        The overlap policy is applied once to them all, so none is skipped or replaced for another of them.
        """
        if not occurrences:
            return
        first = occurrences[0]
        reason = self.reason_blocked(by_hand=first.trigger == "manual") or self._apply_overlap_policy(first)
        for occurrence in occurrences:
            if reason:
                self.skip(occurrence, reason)
            elif len(self.state.queue) >= MAX_QUEUED:
                self.skip(occurrence, skip_reasons.QUEUE_FULL)
            else:
                transitions.queue(self.state, occurrence, self.now)

    def add_until_mended(self, occurrence: Occurrence) -> None:
        """Queue an occurrence of a routine whose file is broken. It waits, as those that came earlier do."""
        if len(self.state.queue) >= MAX_QUEUED:
            self.skip(occurrence, skip_reasons.QUEUE_FULL)
        else:
            transitions.queue(self.state, occurrence, self.now)

    def catch_up(self, unclaimed: Iterable[datetime]) -> DueFires:
        """Claim these scheduled fires, which come oldest first: queue some, and record the rest as missed."""
        assert self.routine
        room = max(1, MAX_QUEUED - len(self.state.queue))
        due = choose_due(unclaimed, self.routine.catch_up, self.now, self.limits.grace, room)
        if due.missed:
            last_missed = self.new_occurrence(Fire.scheduled(self.name, due.missed.last))
            self.skip(last_missed, skip_reasons.missed(due.missed, self.routine.catch_up))
        self.add([self.new_occurrence(Fire.scheduled(self.name, instant)) for instant in due.run])
        self.state.counts_from = due.newest or self.state.counts_from
        return due

    # These methods start runs.

    def try_to_start(self, occurrence: Occurrence) -> str | None:
        """Lease the occurrence, or skip it if it would pass a cap.

        Returns None if it did either, and `skipped` then shows which. Otherwise it returns what the
        occurrence must wait for.
        """
        assert self.routine
        if not any(occurrence is allowed for allowed in self.may_start()):
            return "an earlier run of this routine"
        budget = self.routine.budget.max_cost_usd
        # An occurrence that was started before has its reservation already.
        if not occurrence.ceiling_usd:
            shortfall = self._spending.shortfall(self.name, budget)
            if shortfall and not shortfall.final:
                return f"other runs that hold part of {shortfall.cap}"
            if shortfall:
                self.skip(occurrence, skip_reasons.over_cap(shortfall, budget))
                return None
            self._spending.reserve(self.name, occurrence.run_id, budget)
            occurrence.ceiling_usd = budget
        elif budget:
            occurrence.ceiling_usd = min(occurrence.ceiling_usd, budget)
        occurrence.fingerprint = self.routine.fingerprint
        self._lease(occurrence)
        rejections.forget(self.tx, self.name)
        return None

    def authorise_first_requests(self, occurrence: Occurrence) -> float:
        """Record spend ahead in a new lease, which saves the run a push. Returns how much that was.

        If the runner dies, all of it counts as spent. So this is done only where the model is asked at once.
        """
        routine = self.routine
        assert routine
        has_earlier_steps = routine.gate or routine.setup or routine.trust_spec_parsing
        if routine.command or has_earlier_steps or occurrence.charged_usd:
            return 0.0
        occurrence.charged_usd = self._spending.first_requests_usd(routine, occurrence.ceiling_usd)
        return occurrence.charged_usd

    # These methods end occurrences.

    def finish(self, occurrence: Occurrence, submission: Submission) -> None:
        """End a leased occurrence with its run's own result."""
        transitions.finish(self.state, occurrence, self.now)
        self._record_end(occurrence, submission)

    def skip(self, occurrence: Occurrence, reason: SkipReason, files: tuple[FileChange, ...] = ()) -> None:
        """End an occurrence with a line that says why it has no result.

        The line is charged all that earlier attempts may have spent. If the run is lost, the files of its
        checkpoint, or else `files`, are saved beside its record.
        """
        is_lost = reason.outcome == "lost"
        bullets = skip_reasons.bullets(reason, occurrence)
        entry = Entry(
            ts=self.now,
            routine=self.name,
            status=reason.status,
            bullets=tuple(fit_bullet(self.redactor.text(bullet)) for bullet in bullets),
            run_id=occurrence.run_id,
            outcome=reason.outcome,
            occurrence=occurrence.id,
            trigger=occurrence.trigger,
            failure_kind="hard" if is_lost else None,
            attempt=occurrence.attempt or None,
            started_at=occurrence.started_at,
            cost_usd=occurrence.charged_usd or None,
        )
        checkpoint = read_checkpoint(self.tx, occurrence.run_id) if is_lost else None
        self._note_stopped_batches(occurrence)
        transitions.skip(self.state, occurrence, self.now)
        self._record_end(occurrence, Submission(entry, set_aside=checkpoint.files if checkpoint else files))
        self.skipped[occurrence.run_id] = SkippedOccurrence(occurrence, reason, entry)

    def skip_what_cannot_run(self) -> None:
        """End each waiting occurrence that will never run. `routine` must be the default branch's."""
        for occurrence in self.state.waiting(self.now):
            reason = self._reason_to_give_up(occurrence)
            if reason:
                self.skip(occurrence, reason)

    def skip_all_if_over_cap(self) -> None:
        """Reject the whole queue in one step if nothing is running and a cap leaves no room for a run."""
        if not self.routine or not self.state.queue or self.state.leases:
            return
        budget = self.routine.budget.max_cost_usd
        shortfall = self._spending.shortfall(self.name, budget)
        if shortfall and shortfall.final:
            for occurrence in list(self.state.queue):
                if occurrence.trigger != "manual":
                    self.skip(occurrence, skip_reasons.over_cap(shortfall, budget))

    # `editor` calls these methods before and after each change.

    def prune(self) -> None:
        """Keep the list of recently ended occurrences short."""
        if self.state.needs_pruning:
            ending_now = {submission.entry.run_id for submission in self.tx.submissions}
            self.state.prune_recent(ending_now | self._ledger.parked_run_ids(self.tx.snapshot))

    def save(self) -> None:
        """Offer any free slots to the occurrences that are next, and put the state in the transaction."""
        offer_length = self.limits.offer
        next_in_line = overlap.to_offer(self.routine, self.state, self.now, offer_length)
        offered = {occurrence.run_id for occurrence in next_in_line}
        for occurrence in self.state.queue:
            if overlap.is_absent(occurrence, self.now, offer_length):
                continue
            if occurrence.run_id not in offered:
                occurrence.offered_at = None
            elif occurrence.offered_at is None:
                occurrence.offered_at = self.now
        write_state(self.tx, self.name, self.state)

    def skips_to_post(self) -> Iterator[SkippedOccurrence]:
        """Yield the skipped occurrences to post about, which are the red ones except repeated rejections."""
        for skipped in self.skipped.values():
            reason = skipped.reason
            if reason.outcome == "rejected" and not rejections.note_if_news(
                self.tx, skipped.entry, reason.what_next
            ):
                continue
            if skipped.entry.status == "red":
                yield skipped

    def _load_state(self) -> RoutineState:
        if self.tx.has(state_key(self.tx, self.name)):
            return read_state(self.tx, self.name)
        # The state refs may have been lost, and a pause must outlive that.
        restored = pause_file.restored_states(self._ledger, self.tx, [self.name])
        state = restored.get(self.name, RoutineState())
        if state.unreadable:
            raise UnreadableState(state.unreadable)
        return state

    def _reason_to_give_up(self, occurrence: Occurrence) -> SkipReason | None:
        reason = rules.reason_cannot_run(self.routine, self.state, occurrence)
        return reason or rules.reason_abandoned(self.routine, self.state, occurrence, self.now, self.limits)

    def _apply_overlap_policy(self, newcomer: Occurrence) -> SkipReason | None:
        """End the occurrences that the newcomer replaces, or return why the newcomer itself is skipped."""
        assert self.routine
        # No other run does a reminder's job, so a reminder always waits in the queue.
        if newcomer.trigger == "reminder":
            return None
        decision = overlap.on_arrival(self.routine.overlap, self.state, self.now, self.limits.offer)
        if decision.ahead:
            if decision.action == "skipped":
                return skip_reasons.skipped(decision.ahead)
            return skip_reasons.coalesced(decision.ahead)
        if decision.replaces:
            # No run is stopped for one that a cap would then reject.
            budget = self.routine.budget.max_cost_usd
            owed_usd = sum(old.charged_usd for old in decision.replaces)
            shortfall = self._spending.shortfall(self.name, budget + owed_usd)
            if shortfall and shortfall.final:
                return skip_reasons.over_cap(
                    shortfall._replace(spent_usd=shortfall.spent_usd + owed_usd), budget
                )
        for old in decision.replaces:
            self.skip(old, skip_reasons.replaced(newcomer))
        return None

    def _lease(self, occurrence: Occurrence) -> None:
        """Give the occurrence a new lease. This is where a dead runner's lease is taken over."""
        # A runner whose lease has expired may only be slow. Revoking the lease stops it from carrying on
        # beside the run that now gets its slot.
        for leased in self.state.leases:
            if self.state.state_of(leased, self.now) is State.EXPIRED:
                transitions.revoke(self.state, leased, self.now)
        self._note_stopped_batches(occurrence)
        match self.state.state_of(occurrence, self.now):
            case State.QUEUED:
                transitions.start(self.state, occurrence, self.now, self.limits.lease)
            case State.HANDED_OVER:
                transitions.resume(self.state, occurrence, self.now, self.limits.lease)
            case State.REVOKED:
                transitions.take_over(self.state, occurrence, self.now, self.limits.lease)
            case other:
                raise transitions.IllegalTransition(f"run {occurrence.run_id} is {other.value}, not waiting")

    def _note_stopped_batches(self, occurrence: Occurrence) -> None:
        if occurrence.batch_id or (occurrence.attempt and self.routine and self.routine.batch):
            self.with_stopped_batches.append(occurrence)

    def _record_end(self, occurrence: Occurrence, submission: Submission) -> None:
        """Add the occurrence's line to the transaction, and swap its reservation for what it spent."""
        self.tx.add_line(submission)
        self.ended.append((occurrence, submission.entry))
        delete_checkpoint(self.tx, occurrence.run_id)
        if occurrence.ceiling_usd:
            self._spending.charge(self.name, occurrence.run_id, submission.entry.cost_usd or 0.0)
        add_to_tally(self.tx, self._ledger, submission.entry)
