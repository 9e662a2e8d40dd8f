"""Answers a fire: it gets a lease, it waits, or it is not run.

Each function changes one routine's queue in memory. It is called inside a transaction, and is called
again if another runner changed the queue first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from runner.clock import parse_instant
from runner.errors import Failed
from runner.ledger.entry import Entry
from runner.ledger.rungs import TriedRung, read_tried_rungs
from runner.occurrences import overlap, rules, skip_reasons
from runner.occurrences.checkpoints import Checkpoint, read_checkpoint
from runner.occurrences.fire import Fire
from runner.occurrences.model import Occurrence
from runner.occurrences.queue import RoutineQueue


@dataclass(frozen=True)
class Lease:
    """The right to make one attempt at an occurrence, with what earlier attempts have used and left."""

    run_id: str
    fire: Fire
    attempt: int
    started_at: datetime
    # Every write of this attempt is conditional on the stored occurrence still having this token.
    holder: str
    # All attempts at the occurrence may together spend at most this much.
    ceiling_usd: float
    spent_usd: float = 0.0
    # This attempt may spend this much more before it must record anything on the remote.
    authorised_usd: float = 0.0
    tool_calls: int = 0
    elapsed_s: float = 0.0
    checkpoint: Checkpoint | None = None
    rungs: Sequence[TriedRung] = ()  # These have given way. Any checkpoint is of the rung after them.
    # If `after` fired it, this has the id of the run that it follows, by routine.
    upstream: Mapping[str, str] = field(default_factory=dict)


class LeaseLost(Failed):
    """The attempt's lease now belongs to another runner, or a newer run has replaced this one."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} was replaced or taken over, so this attempt saved nothing")


class Waiting(NamedTuple):
    """The occurrence is claimed but cannot start yet. Admit it again later."""

    run_id: str
    reason: str


class NotRun(NamedTuple):
    """There is nothing to run, because the occurrence had ended already or has just been skipped."""

    # The outcome is "duplicate", or one of the ledger's outcomes.
    outcome: str
    reason: str
    run_id: str | None = None
    exit_code: int = 0
    # If this call skipped the occurrence, this is the line that it saved.
    entry: Entry | None = None


def admit(queue: RoutineQueue, fire: Fire) -> Lease | Waiting | NotRun:
    """Claim the fire if it is new, and lease it if it may start."""
    occurrence = queue.state.find(fire.occurrence)
    if occurrence:
        return _readmit(queue, occurrence, fire)
    if fire.trigger == "schedule":
        return _admit_scheduled(queue, fire)
    run_id = queue.ended_run(fire.occurrence)
    if run_id:
        return _duplicate(fire, run_id)
    occurrence = queue.new_occurrence(fire)
    occurrence.has_receiver = _has_content(fire) or fire.trigger == "manual"
    queue.add([occurrence])
    return _if_skipped(queue, occurrence.run_id) or _start_or_wait(queue, occurrence, fire)


def admit_next(queue: RoutineQueue) -> Lease | NotRun | None:
    """Lease the next occurrence that needs no payload. Returns None if none can start."""
    for occurrence in queue.any_runner_may_start():
        answer = _start_or_wait(queue, occurrence, occurrence.as_fire(queue.name))
        if not isinstance(answer, Waiting):
            return answer
    return None


def withdraw(queue: RoutineQueue, fire: Fire) -> NotRun | None:
    """Skip a fire that is still queued. Returns None if it has started or ended."""
    occurrence = queue.state.find(fire.occurrence)
    if occurrence is None or occurrence.attempt:
        return None
    queue.skip(occurrence, skip_reasons.WITHDRAWN)
    return _if_skipped(queue, occurrence.run_id)


def line_up(queue: RoutineQueue, fires: Sequence[Fire]) -> list[Waiting | NotRun]:
    """Claim a receiver's fires in order, without starting any. Returns an answer for each."""
    run_ids = []
    for fire in fires:
        run_id = queue.known_run(fire.occurrence)
        if run_id is None:
            occurrence = queue.new_occurrence(fire)
            occurrence.has_receiver = True
            queue.add([occurrence])
            run_id = occurrence.run_id
        run_ids.append(run_id)
    queue.skip_all_if_over_cap()

    answers: list[Waiting | NotRun] = []
    for fire, run_id in zip(fires, run_ids, strict=True):
        if queue.state.find(fire.occurrence):
            answers.append(Waiting(run_id, "its turn"))
        elif run_id in queue.skipped:
            skipped = queue.skipped[run_id]
            answers.append(NotRun(skipped.reason.outcome, skipped.reason.why, run_id, entry=skipped.entry))
        else:
            answers.append(_duplicate(fire, run_id))
    return answers


def _admit_scheduled(queue: RoutineQueue, fire: Fire) -> Lease | Waiting | NotRun:
    """Claim a scheduled fire, and the unclaimed ones before it.

    The state records only the instant up to which all fires are claimed. Claiming this fire alone would
    therefore lose the earlier ones.
    """
    routine = queue.routine
    assert routine
    instant = parse_instant(fire.occurrence)
    claimed_until = queue.state.counts_from
    is_claimed = instant <= claimed_until if claimed_until else bool(queue.ended_run(fire.occurrence))
    if is_claimed:
        reason = f"the fire at {fire.occurrence} is accounted for already"
        return NotRun("duplicate", reason, queue.ended_run(fire.occurrence))
    # The scheduled fires of a paused or disabled routine get no line in the ledger.
    if queue.state.paused or not routine.enabled:
        blocked = queue.reason_blocked(by_hand=False)
        assert blocked
        return NotRun("skipped", f"{blocked.why}. {blocked.what_next}")

    unclaimed = routine.timer.between(claimed_until, instant) if routine.timer and claimed_until else ()
    earlier = (other for other in unclaimed if other < instant)
    queue.catch_up(chain(earlier, [instant]))
    occurrence = queue.state.find(Fire.scheduled(queue.name, instant).occurrence)
    if occurrence:
        return _start_or_wait(queue, occurrence, fire)
    # This fire is the newest, so it was the last one to be skipped.
    not_run = _if_skipped(queue, list(queue.skipped)[-1])
    assert not_run
    return not_run


def _readmit(queue: RoutineQueue, occurrence: Occurrence, fire: Fire) -> Lease | Waiting | NotRun:
    """Answer a fire that was claimed before, as when its receiver asks again or an event is redelivered."""
    if occurrence.is_live(queue.now):
        return Waiting(occurrence.run_id, "the runner that holds this occurrence")
    reason = rules.reason_cannot_run(queue.routine, queue.state, occurrence)
    if reason:
        queue.skip(occurrence, reason)
    elif occurrence.has_receiver and not _is_from_receiver(occurrence, fire):
        return Waiting(occurrence.run_id, "whatever has this occurrence's payload")
    return _if_skipped(queue, occurrence.run_id) or _start_or_wait(queue, occurrence, fire)


def _start_or_wait(queue: RoutineQueue, occurrence: Occurrence, fire: Fire) -> Lease | Waiting | NotRun:
    waits_for = queue.try_to_start(occurrence)
    if waits_for:
        if occurrence.has_receiver and overlap.is_absent(occurrence, queue.now, queue.limits.offer):
            # Its receiver has just asked for it, so it is not absent after all.
            occurrence.offered_at = queue.now
        return Waiting(occurrence.run_id, waits_for)
    not_run = _if_skipped(queue, occurrence.run_id)
    if not_run:
        return not_run
    assert occurrence.holder and occurrence.started_at
    # A run by hand with no text or payload needs its terminal only to start. Later, any tick can resume it.
    occurrence.has_receiver = occurrence.has_receiver and _has_content(fire)
    spent_usd = occurrence.charged_usd
    authorised_usd = queue.authorise_first_requests(occurrence)
    return Lease(
        run_id=occurrence.run_id,
        # Every attempt has the inputs that were stored, whoever asks for it.
        fire=replace(fire, inputs=occurrence.inputs),
        attempt=occurrence.attempt,
        started_at=occurrence.started_at,
        holder=occurrence.holder,
        ceiling_usd=occurrence.ceiling_usd,
        spent_usd=spent_usd,
        authorised_usd=authorised_usd,
        tool_calls=occurrence.tool_calls,
        elapsed_s=occurrence.elapsed_s,
        checkpoint=read_checkpoint(queue.tx, occurrence.run_id),
        rungs=read_tried_rungs(occurrence.rungs),
        upstream=occurrence.upstream,
    )


def _if_skipped(queue: RoutineQueue, run_id: str) -> NotRun | None:
    """Return the answer for a run that this transaction has skipped, or None if it has not."""
    if run_id not in queue.skipped:
        return None
    occurrence, reason, entry = queue.skipped[run_id]
    exit_code = 2 if occurrence.trigger == "manual" else int(reason.status == "red")
    return NotRun(reason.outcome, ". ".join(entry.bullets[1:]), run_id, exit_code, entry)


def _duplicate(fire: Fire, run_id: str) -> NotRun:
    return NotRun("duplicate", f"run {run_id} has dealt with {fire.occurrence} already", run_id)


def _is_from_receiver(occurrence: Occurrence, fire: Fire) -> bool:
    is_waiting_terminal = fire.trigger == "manual" and not occurrence.attempt
    return _has_content(fire) or is_waiting_terminal


def _has_content(fire: Fire) -> bool:
    """Return whether the fire has a text or a payload, neither of which is stored in Git."""
    return fire.text is not None or fire.payload is not None
