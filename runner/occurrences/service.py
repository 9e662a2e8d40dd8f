"""Opens every transaction that changes occurrences, pauses or spend.

Each function reads the state from the remote, lets the rest of this package change it in memory, and pushes
the new state together with the ledger lines and posts that it implies. The push is atomic, and is a
compare-and-swap. If another runner pushed first, the change is made again on the newer state. That is why
each occurrence is claimed once and ends once, however many runners there are.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from runner.clock import Deadline
from runner.errors import Failed, RunnerError
from runner.git.tree import CommitTree
from runner.ledger.entry import Entry
from runner.ledger.submission import Receipt, Submission
from runner.occurrences import (
    admission,
    circuit_breaker,
    due_work,
    followers,
    forgotten,
    idle_cache,
    pause_file,
    pausing,
    rejections,
    skip_reasons,
    spending,
)
from runner.occurrences.admission import Lease, NotRun, Waiting
from runner.occurrences.caps import CapShortfall
from runner.occurrences.circuit_breaker import BreakerChange
from runner.occurrences.due_work import DueWork
from runner.occurrences.fire import MAX_CHAIN, TOO_DEEP, Fire
from runner.occurrences.followers import PassedResult
from runner.occurrences.kept_results import FinishedAttempt
from runner.occurrences.model import (
    Occurrence,
    RoutineState,
    names_with_state,
    read_state,
    read_states,
    state_key,
    write_state,
)
from runner.occurrences.pausing import Paused, Resumed
from runner.occurrences.queue import RoutineQueue
from runner.occurrences.rules import TimeLimits
from runner.occurrences.skip_reasons import SkipReason
from runner.occurrences.spending import Spending
from runner.occurrences.stopped_batches import clear_stopped_batches
from runner.outbox import service as outbox
from runner.project import Project
from runner.renames import base_name
from runner.routine.event_need import missing_event_problem
from runner.routine.input_filling import input_problems, with_delivery_for
from runner.routine.model import Routine
from runner.state.optional_refs import OptionalRefs
from runner.state.store import Transaction, UnreadableState
from runner.state.transactions import transact_and_land

if TYPE_CHECKING:
    from runner.routine.fleet import Fleet

T = TypeVar("T")
# This is given the queues that a tick has just filled, and names the routines whose runs start first.
Pick = Callable[[Sequence[RoutineQueue]], Sequence[str]]

MAX_OCCURRENCE_LENGTH = 200
_ROUTINES_IN_A_PUSH = 250


class LeaseLost(Failed):
    """The attempt's lease now belongs to another runner, or a newer run has replaced this one."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} was replaced or taken over, so this attempt saved nothing")


class CapRefusal(RunnerError):
    """A cap leaves no room for a dry run."""


@dataclass
class ClaimReport:
    """What `claim_due` did."""

    # These routines now have something queued or leased.
    names: list[str] = field(default_factory=list)
    # There is one receipt for the ledger line of each occurrence that was skipped.
    receipts: list[Receipt] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    # If there was nothing to do, there will be nothing before this instant.
    idle_until: datetime | None = None
    # The caller must run these, which were leased in the push that claimed them.
    leases: list[Lease] = field(default_factory=list)


class QueuedFire(NamedTuple):
    """What `queue_fire` did."""

    run_id: str | None
    # If the fire will not run, this says why.
    refusal: str | None
    # This is true if the same occurrence had been queued before.
    is_repeat: bool


# These functions only read.


def open_queue(project: Project, tx: Transaction, name: str, routine: Routine | None = None) -> RoutineQueue:
    """Return a routine's queue as `tx` sees it. Without `routine`, it is looked up by any of its names."""
    if routine is None:
        name = tx.names.current(name)
        routine = project.fleet.routines.get(name)
    return RoutineQueue(
        name,
        routine,
        tx=tx,
        ledger=project.ledger,
        spending=_spending(project, tx),
        redactor=project.redactor,
        limits=TimeLimits.from_config(project.config),
        now=project.clock(),
    )


def busy_queues(project: Project, view: Transaction, names: Collection[str] = ()) -> list[RoutineQueue]:
    """Return the queues that have unfinished occurrences, among these routines or among all."""
    states = read_states(view, names or None)
    return [open_queue(project, view, name) for name, state in states.items() if state.is_busy]


def shortfall(project: Project, view: Transaction, name: str, usd: float) -> CapShortfall | None:
    """Return the cap that a run of this routine could pass by spending `usd`, if there is one."""
    return _spending(project, view).shortfall(name, usd)


# These functions accept fires and start runs.


def admit(project: Project, routine: Routine, fire: Fire) -> Lease | Waiting | NotRun:
    """Claim a fire, and lease it if it may start now.

    This is safe to repeat from anywhere: an occurrence is claimed once, and has at most one live lease.
    """
    if not 0 < len(fire.occurrence) <= MAX_OCCURRENCE_LENGTH:
        raise RunnerError(f"an occurrence's id must have 1 to {MAX_OCCURRENCE_LENGTH} characters")
    return _change_queue(project, routine, lambda queue: admission.admit(queue, fire))


def admit_next(project: Project, routine: Routine, *, from_known: bool = False) -> Lease | NotRun | None:
    """Lease the routine's next occurrence that needs no payload. Returns None if none can start."""
    return _change_queue(project, routine, admission.admit_next, from_known=from_known)


def withdraw(project: Project, routine: Routine, fire: Fire) -> NotRun | None:
    """Skip a fire that is still queued. Returns None if it has started or ended."""
    return _change_queue(project, routine, lambda queue: admission.withdraw(queue, fire))


def line_up(project: Project, routine: Routine, fires: Sequence[Fire]) -> list[Waiting | NotRun]:
    """Claim a receiver's fires in order and in one push. The receiver later dispatches those that wait."""
    return _change_queue(project, routine, lambda queue: admission.line_up(queue, fires))


def reject(project: Project, fire: Fire, reason: SkipReason) -> None:
    """Record that a fire will not run, unless its occurrence is known already."""

    def change(tx: Transaction) -> None:
        with _editing(project, tx, fire.routine) as queue:
            if not queue.known_run(fire.occurrence):
                queue.skip(queue.new_occurrence(fire), reason)

    _transact(project, change)


def queue_fire(project: Project, fire: Fire) -> QueuedFire:
    """Queue a fire that an agent asks for, for any tick to run."""

    def change(tx: Transaction) -> QueuedFire:
        earlier_run = open_queue(project, tx, fire.routine).known_run(fire.occurrence)
        if earlier_run:
            return QueuedFire(earlier_run, refusal=None, is_repeat=True)
        refusal = enqueue(tx, project, fire)
        run_id = open_queue(project, tx, fire.routine).known_run(fire.occurrence)
        return QueuedFire(run_id, refusal, is_repeat=False)

    return _transact(project, change)


def enqueue(tx: Transaction, project: Project, fire: Fire) -> str | None:
    """Queue a fire inside an open transaction, or return why it will not run.

    The fire's text is stored in Git, so it must be the runner's or an agent's, and never an event's.
    """
    assert fire.payload is None, "a payload stays with its receiver, which calls dispatch"
    if fire.depth > MAX_CHAIN:
        return TOO_DEEP
    routine = project.fleet.routines.get(fire.routine)
    if routine is None:
        return f"there is no valid routine named {fire.routine!r}"
    refused_inputs = input_problems(routine, fire.inputs)
    if refused_inputs:
        return refused_inputs[0]
    needs_event = missing_event_problem(routine, fire.text, fire.inputs)
    if needs_event:
        return needs_event
    state = read_states(tx, [routine.name]).get(routine.name)
    if state and state.unreadable:
        return state.unreadable
    with _editing(project, tx, routine.name, routine) as queue:
        if queue.known_run(fire.occurrence):
            return None
        occurrence = queue.new_occurrence(fire)
        occurrence.text = fire.text and project.redactor.text(fire.text)
        queue.add([occurrence])
    skipped = queue.skipped.get(occurrence.run_id)
    return skipped.reason.why if skipped else None


def claim_due(project: Project, names: Collection[str] = (), pick: Pick | None = None) -> ClaimReport:
    """Queue the due fires and reminders of these routines, or of all. `project` must be as the remote has it.

    The routines that `pick` names also get a lease, if all the work can be claimed in one push.
    """
    assert project.snapshot
    local_dir = project.repository.local_dir
    now = project.clock()
    idle_until = None if names else idle_cache.idle_until(local_dir, project.snapshot, now)
    if idle_until:
        return ClaimReport(idle_until=idle_until)
    view = project.store.view(project.snapshot)
    work = due_work.find_due_work(project.definitions, project.ledger, view, names, now)
    report = ClaimReport(problems=list(work.problems), idle_until=None if work.names else work.next_fire)
    if work.has_pauses:
        report.messages += pause_file.save(project.ledger, project.store, view)
    if not (names or work.names or report.problems or report.messages):
        idle_cache.note_idle(local_dir, project.snapshot, now, work.next_fire)
    if len(work.names) > _ROUTINES_IN_A_PUSH:
        pick = None
    for start in range(0, len(work.names), _ROUTINES_IN_A_PUSH):
        _claim_batch(project, work.names[start : start + _ROUTINES_IN_A_PUSH], work, report, pick)
    return report


def mark_payloads_held(project: Project, keys: Collection[tuple[str, str]]) -> None:
    """Note that a receiver still holds these occurrences' payloads, so that they are not given up as lost.

    Each key is a routine's name and an occurrence's id.
    """

    def change(tx: Transaction) -> None:
        for name in {name for name, _ in keys}:
            with _editing(project, tx, name) as queue:
                for occurrence in queue.state.waiting(queue.now):
                    if (name, occurrence.id) in keys:
                        occurrence.offered_at = queue.now

    _transact(project, change)


# These functions act for a run, and only while it holds its lease.


def change_under_lease(
    project: Project,
    name: str,
    lease: Lease,
    edit: Callable[[Transaction, RoutineState, Occurrence], None],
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


def finish(
    project: Project,
    routine: Routine | None,
    attempt: FinishedAttempt,
    submission: Submission,
    outage: Deadline | None,
) -> tuple[Receipt, list[str]]:
    """End a run in one push: save its result, release its lease, charge its spend and fill the outbox.

    The first try lands the result in that same push. Later ones park it first, so that a branch which is busy
    or closed cannot keep the run from ending.

    Returns the result's receipt, and messages for the log. Raises LeaseLost if the lease is gone.
    """
    entry = submission.entry
    try_numbers = count(1)

    def change(tx: Transaction) -> tuple[BreakerChange | None, list[Submission], OptionalRefs]:
        with _editing(project, tx, entry.routine, routine) as queue:
            occurrence = queue.state.held_by(attempt.holder)
            if occurrence is None:
                raise LeaseLost(str(entry.run_id))
            queue.finish(occurrence, replace(submission, writes=(), calls=(), approval=()))
            breaker_change = circuit_breaker.count_result(
                queue.state,
                entry,
                attempt.fingerprint,
                failed=attempt.counts_to_trip,
                limit=project.config.pause_after_failures,
                now=queue.now,
            )
            _stage_breaker_alert(project, queue, breaker_change)
            if breaker_change == "tripped" and occurrence.trigger != "manual":
                queue.skip_what_cannot_run()
        outbox.stage_run_writes(tx, submission, project.clock())
        is_repeat = rejections.note_if_repeated_spec(tx, entry)
        if routine and not is_repeat:
            _stage_posts(project, tx, routine, occurrence, replace(submission, entry=entry))
        outbox.hold_for_approval(project, tx, routine, submission)
        can_wait = is_repeat and not rejections.lines_to_land_now(tx)
        project.transcripts.add_to_push(tx, attempt.transcripts)
        project.transcripts.expire(tx)
        if next(try_numbers) == 1 and not can_wait:
            _land_in_same_push(project, tx, attempt)
        return breaker_change, [] if can_wait else tx.submissions, tx.optional

    breaker_change, lines, optional = project.store.transact(
        change, project.ledger.saving_updates, outage, from_known=True
    )
    messages = project.transcripts.after_push(attempt.transcripts, optional.failure)
    if lines:
        receipt = project.ledger.land(lines)[0]
    else:
        receipt = Receipt(
            entry, "parked", project.ledger.local_layout().lines_path(entry), is_left_parked=True
        )
    return receipt, messages + _announce_breaker_change(project, entry.routine, breaker_change)


def _land_in_same_push(project: Project, tx: Transaction, attempt: FinishedAttempt) -> None:
    updates = project.ledger.landing_updates(tx.submissions, tx.snapshot)
    if updates:
        tx.land_lines(updates)
        if attempt.on_landing:
            attempt.on_landing(tx)


def record_if_forgotten(project: Project, routine: Routine, submission: Submission) -> Entry | None:
    """Save as lost a run whose lease vanished with the state refs, and return its line.

    Returns None if another runner has taken the run over or ended it.
    """

    def change(tx: Transaction) -> Entry | None:
        with _editing(project, tx, routine.name, routine) as queue:
            return forgotten.skip_if_forgotten(queue, project.ledger, submission)

    return _transact(project, change)


# These functions count a dry run, which has no lease and no line, toward the caps.


def reserve_for_dry_run(project: Project, routine: Routine, run_id: str, usd: float) -> bool:
    """Reserve `usd`. Returns False if no cap covers the routine, and raises CapRefusal if one has no room."""
    length = timedelta(minutes=routine.budget.max_runtime_minutes, seconds=project.config.lease_seconds)

    def change(tx: Transaction) -> bool:
        spend = _spending(project, tx)
        if not spend.caps_on(routine.name):
            return False
        cap_shortfall = spend.shortfall(routine.name, usd)
        if cap_shortfall and cap_shortfall.final:
            reason = skip_reasons.over_cap(cap_shortfall, usd)
            raise CapRefusal(f"{reason.why}. {reason.what_next}")
        if cap_shortfall:
            raise CapRefusal(f"Other runs hold part of {cap_shortfall.cap}. Try again when they have ended")
        spend.reserve_for_dry_run(routine.name, run_id, usd, until=project.clock() + length)
        return True

    return _transact(project, change)


def charge_dry_run(project: Project, routine: Routine, run_id: str, usd: float) -> None:
    def change(tx: Transaction) -> None:
        # A reservation that is no longer there has lapsed, and was charged in full.
        if run_id in spending.stored_spend(tx).dry_runs:
            _spending(project, tx).charge(routine.name, run_id, usd)

    _transact(project, change)


# These functions pause and resume a routine.


def pause(project: Project, name: str, reason: str | None = None, *, by_run: str | None = None) -> Paused:
    """Stop the fires of a routine, or of all the members of a matrix.

    If an agent asks, `by_run` is its run, and an earlier pause stays as it is.
    """
    safe_reason = project.redactor.text(reason or "")

    def change(tx: Transaction) -> list[Paused]:
        results = []
        for one in _names_to_pause(project, tx, name):
            with _editing(project, tx, one) as queue:
                results.append(pausing.pause(queue, safe_reason, by_run))
        return results

    paused = _transact(project, change)
    return Paused(
        changed=any(one.changed for one in paused),
        dropped=sum(one.dropped for one in paused),
        running=tuple(run_id for one in paused for run_id in one.running),
        messages=tuple(pause_file.save(project.ledger, project.store)),
    )


def resume(project: Project, name: str) -> Resumed:
    """Lift a pause or a trip. Fires count from now on, so none that fell in between is caught up."""

    def change(tx: Transaction) -> tuple[str | None, BreakerChange | None]:
        was = None
        any_change = None
        for one in _names_to_pause(project, tx, name):
            with _editing(project, tx, one) as queue:
                was = pausing.resume(queue) or was
                breaker_change = circuit_breaker.reset(queue.state)
                _stage_breaker_alert(project, queue, breaker_change)
            any_change = breaker_change or any_change
        return was, any_change

    was, breaker_change = _transact(project, change)
    if breaker_change:
        messages = _announce_breaker_change(project, name, breaker_change)
    else:
        messages = pause_file.save(project.ledger, project.store)
    return Resumed(was, tuple(messages))


def _transact(project: Project, change: Callable[[Transaction], T]) -> T:
    result, _ = transact_and_land(project.store, project.ledger, change)
    return result


def _change_queue(
    project: Project, routine: Routine, edit: Callable[[RoutineQueue], T], *, from_known: bool = False
) -> T:
    """Apply `edit` to one routine's queue in a transaction of its own, and return what it returned."""

    def change(tx: Transaction) -> tuple[T, list[Submission]]:
        due_work.preload(tx, [routine.name], spending.KEY)
        with _editing(project, tx, routine.name, routine) as queue:
            result = edit(queue)
        return result, rejections.lines_to_land_now(tx)

    result, lines = project.store.transact(change, project.ledger.saving_updates, from_known=from_known)
    if lines:
        project.ledger.land(lines)
    return result


@contextmanager
def _editing(
    project: Project, tx: Transaction, name: str, routine: Routine | None = None
) -> Iterator[RoutineQueue]:
    """Give the block a routine's queue. Afterwards, save it, post its red skips and tell its followers."""
    queue = open_queue(project, tx, name, routine)
    queue.prune()
    yield queue
    results = followers.results_to_pass_on(queue, _fleet_for_after(project, tx)) if queue.ended else []
    queue.save()
    for occurrence in queue.with_stopped_batches:
        tx.after_saving.append(partial(clear_stopped_batches, project.env, occurrence))
    if results:
        _tell_followers(project, tx, queue.name, results)
    for skipped in queue.skips_to_post():
        if queue.routine:
            _stage_posts(project, tx, queue.routine, skipped.occurrence, Submission(skipped.entry))


def _tell_followers(project: Project, tx: Transaction, sender: str, results: Sequence[PassedResult]) -> None:
    """Give these results of the routine `sender` to each enabled routine that follows it."""
    fleet = _fleet_for_after(project, tx)
    valid_routines = project.remote_fleet(tx.snapshot).routines
    routines = {}
    for follower in fleet.dependencies.followers_of(fleet.former.current(sender)):
        routine = fleet.routines.get(follower)
        if routine is None or routine.enabled:
            # A checkout may be too old to know of the follower's move, but its first name is always right.
            routines[tx.names.current(fleet.former.first(follower))] = valid_routines.get(follower)
    states = read_states(tx, routines)
    for name, routine in routines.items():
        # A damaged document stops only its own routine, and drift reports it.
        if name in states and states[name].unreadable:
            continue
        with _editing(project, tx, name, routine) as queue:
            for passed in results:
                followers.receive(queue, fleet, sender, passed)


def _fleet_for_after(project: Project, tx: Transaction) -> "Fleet":
    """Return the fleet that says what follows what. A broken file counts there as it last was valid."""
    fleet = project.remote_fleet(tx.snapshot)
    tree = project.tree
    commit = tree.commit if isinstance(tree, CommitTree) else tx.snapshot.refs.get(tx.snapshot.default_branch)
    if not fleet.unresolved_paths or commit is None:
        return fleet
    # A fleet with no broken file never gets here, and starts faster without the code that reads history.
    from runner.routine.last_valid import fleet_with_last_valid_files

    return fleet_with_last_valid_files(project.remote, commit, project.config_path, fleet.unresolved_paths)


def _spending(project: Project, tx: Transaction) -> Spending:
    return Spending(tx, project.ledger, project.definitions, project.remote_config, project.clock)


def _claim_batch(
    project: Project, names: Sequence[str], work: DueWork, report: ClaimReport, pick: Pick | None = None
) -> None:
    """Claim the due work of these routines in one push, and add what happened to `report`."""

    def change(tx: Transaction) -> tuple[list[tuple[RoutineQueue, BreakerChange | None]], list[Lease]]:
        due_work.preload(tx, names, spending.KEY)
        changed = []
        for name in names:
            with _editing(project, tx, name) as queue:
                breaker_change = due_work.lift_trip_if_edited(queue)
                _stage_breaker_alert(project, queue, breaker_change)
                due_work.claim(queue, work)
            changed.append((queue, breaker_change))
        leases = []
        for name in pick([queue for queue, _ in changed]) if pick else ():
            with _editing(project, tx, name) as queue:
                answer = admission.admit_next(queue)
            if isinstance(answer, Lease):
                leases.append(answer)
        return changed, leases

    try:
        (changed, leases), receipts = transact_and_land(
            project.store, project.ledger, change, from_known=True
        )
    except UnreadableState as error:
        if (
            pick
        ):  # The fault may lie only in starting a run, which must not keep the fires from being claimed.
            _claim_batch(project, names, work, report)
            return
        if len(names) == 1:
            report.problems.append(f"{names[0]}: {error}")
            return
        # Halving the batch finds the routine that needs the damaged document, and claims for all the others.
        middle = len(names) // 2
        _claim_batch(project, names[:middle], work, report)
        _claim_batch(project, names[middle:], work, report)
        return
    report.receipts += receipts
    report.leases += leases
    for queue, breaker_change in changed:
        report.messages += _announce_breaker_change(project, queue.name, breaker_change)
        if queue.state.is_busy:
            report.names.append(queue.name)


def _stage_posts(
    project: Project,
    tx: Transaction,
    routine: Routine,
    occurrence: Occurrence,
    submission: Submission,
) -> None:
    """Put an ended occurrence's posts in the outbox, and queue the routine that it escalates to."""
    entry = submission.entry

    def escalate(target: str, text: str) -> str | None:
        fire = Fire(target, f"escalation-{entry.run_id}", "escalation", text, depth=occurrence.depth + 1)
        return enqueue(tx, project, fire)

    # A skipped occurrence and a kept result come here with the routine as its file has it.
    routine = with_delivery_for(routine, occurrence.inputs)
    outbox.stage_run_posts(project, tx, routine, submission, places=occurrence.places, escalate=escalate)


def _stage_breaker_alert(project: Project, queue: RoutineQueue, change: BreakerChange | None) -> None:
    """Put the alert in the same transaction as the trip or recovery, so that a crash cannot lose it."""
    if change is None:
        return
    incident = circuit_breaker.trip_incident(project.storage.names, queue.name)
    text = circuit_breaker.describe_change(queue.name, change, project.config.pause_after_failures)
    outbox.stage_alert(project, queue.tx, incident, text, queue.routine, starts=change == "tripped")


def _announce_breaker_change(project: Project, name: str, change: BreakerChange | None) -> list[str]:
    """Copy a pushed trip or recovery to the ledger's branch, and send its alert. Returns messages."""
    if change is None:
        return []
    messages = []
    if change == "tripped":
        messages.append(circuit_breaker.describe_change(name, change, project.config.pause_after_failures))
    messages += pause_file.save(project.ledger, project.store)
    messages += outbox.send_staged_alerts(project)
    return messages


def _names_to_pause(project: Project, tx: Transaction, name: str) -> list[str]:
    """Return the name and, for a matrix, those of its members. A routine with a broken file counts too.

    A matrix keeps a pause under its own name as well, which a member that is added later starts with.
    """
    if not project.fleet.knows(name):
        project.fleet.get(name, pushed=True)  # This raises the error for an unknown name.
    # The file does not show the members that were taken out of it, nor any at all while it is broken.
    with_state = [other for other in names_with_state(tx) if base_name(other) == name]
    names = list(dict.fromkeys([*project.fleet.with_members([name]), *with_state]))
    due_work.preload(tx, names)
    return names
