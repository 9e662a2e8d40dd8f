"""The entry points through which other packages accept fires, start runs, and pause routines.

Each function reads the state from the remote, lets the rest of this package change it in memory, and pushes
the new state together with the ledger lines and posts that it implies. The push is atomic, and is a
compare-and-swap. If another runner pushed first, the change is made again on the newer state. That is why
each occurrence is claimed once and ends once, however many runners there are.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from runner.errors import RunnerError
from runner.ledger.submission import Submission
from runner.occurrences import (
    admission,
    due_work,
    idle_cache,
    pause_file,
    rejections,
    spending,
)
from runner.occurrences.admission import Lease, NotRun, Waiting
from runner.occurrences.breaker_alerts import BreakerAlerts
from runner.occurrences.caps import CapShortfall
from runner.occurrences.claiming import Claimer, ClaimReport, Pick
from runner.occurrences.editor import QueueEditor
from runner.occurrences.fire import Fire
from runner.occurrences.model import (
    read_states,
)
from runner.occurrences.queue import RoutineQueue
from runner.occurrences.rules import TimeLimits
from runner.occurrences.skip_reasons import SkipReason
from runner.occurrences.spending import Spending
from runner.outbox import service as outbox
from runner.project import Project
from runner.routine.model import Routine
from runner.state.store import Transaction
from runner.state.transactions import transact_and_land

if TYPE_CHECKING:
    from runner.occurrences.pausing import Paused, Resumed

T = TypeVar("T")

MAX_OCCURRENCE_LENGTH = 200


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


def admit(
    project: Project, routine: Routine, fire: Fire, *, from_known: bool = False
) -> Lease | Waiting | NotRun:
    """Claim a fire, and lease it if it may start now.

    This is safe to repeat from anywhere: an occurrence is claimed once, and has at most one live lease.
    """
    if not 0 < len(fire.occurrence) <= MAX_OCCURRENCE_LENGTH:
        raise RunnerError(f"an occurrence's id must have 1 to {MAX_OCCURRENCE_LENGTH} characters")
    return _change_queue(project, routine, lambda queue: admission.admit(queue, fire), from_known=from_known)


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
        with queue_editor(project).editing(tx, fire.routine) as queue:
            if not queue.known_run(fire.occurrence):
                queue.skip(queue.new_occurrence(fire), reason)

    _transact(project, change)


def queue_fire(project: Project, fire: Fire) -> QueuedFire:
    """Queue a fire that an agent asks for, for any tick to run."""

    def change(tx: Transaction) -> QueuedFire:
        earlier_run = open_queue(project, tx, fire.routine).known_run(fire.occurrence)
        if earlier_run:
            return QueuedFire(earlier_run, refusal=None, is_repeat=True)
        refusal = queue_editor(project).enqueue(tx, fire)
        run_id = open_queue(project, tx, fire.routine).known_run(fire.occurrence)
        return QueuedFire(run_id, refusal, is_repeat=False)

    return _transact(project, change)


def mark_payloads_held(project: Project, keys: Collection[tuple[str, str]]) -> None:
    """Note that a receiver still holds these occurrences' payloads, so that they are not given up as lost.

    Each key is a routine's name and an occurrence's id.
    """

    def change(tx: Transaction) -> None:
        for name in {name for name, _ in keys}:
            with queue_editor(project).editing(tx, name) as queue:
                for occurrence in queue.state.waiting(queue.now):
                    if (name, occurrence.id) in keys:
                        occurrence.offered_at = queue.now

    _transact(project, change)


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
    if work.names:
        claimer = Claimer(
            work,
            report,
            store=project.store,
            ledger=project.ledger,
            editor=queue_editor(project),
            alerts=breaker_alerts(project),
        )
        claimer.claim_all(pick)
    return report


# These functions count a dry run, which has no lease and no line, toward the caps.


def reserve_for_dry_run(project: Project, routine: Routine, run_id: str, usd: float) -> bool:
    """Reserve `usd`. Returns False if no cap covers the routine, and raises CapRefusal if one has no room."""
    known = project.remote.known()
    if known and not _spending(project, project.store.view(known)).caps_on(routine.name):
        return False
    length = timedelta(minutes=routine.budget.max_runtime_minutes, seconds=project.config.lease_seconds)

    def change(tx: Transaction) -> bool:
        return _spending(project, tx).reserve_for_dry_run(routine.name, run_id, usd, project.clock() + length)

    return project.store.transact(change, from_known=True)


def charge_dry_run(project: Project, routine: Routine, run_id: str, usd: float) -> None:
    _transact(project, lambda tx: _spending(project, tx).charge_dry_run(routine.name, run_id, usd))


# These functions pause and resume a routine. A tick does neither, and starts faster without `pausing`.


def pause(project: Project, name: str, reason: str | None = None, *, by_run: str | None = None) -> "Paused":
    """Stop the fires of a routine, or of all the members of a matrix.

    If an agent asks, `by_run` is its run, and an earlier pause stays as it is.
    """
    from runner.occurrences import pausing

    safe_reason = project.redactor.text(reason or "")
    editor = queue_editor(project)
    paused = _transact(
        project, lambda tx: pausing.pause(tx, editor, project.fleet, name, safe_reason, by_run)
    )
    return paused._replace(messages=tuple(pause_file.save(project.ledger, project.store)))


def resume(project: Project, name: str) -> "Resumed":
    """Lift a pause or a trip. Fires count from now on, so none that fell in between is caught up."""
    from runner.occurrences import pausing

    editor = queue_editor(project)
    alerts = breaker_alerts(project)
    was, breaker_change = _transact(
        project, lambda tx: pausing.resume(tx, editor, alerts, project.fleet, name)
    )
    if breaker_change:
        return pausing.Resumed(was, tuple(alerts.announce(name, breaker_change)))
    return pausing.Resumed(was, tuple(pause_file.save(project.ledger, project.store)))


# These functions give the rest of this package the parts of a project that it uses.


def queue_editor(project: Project) -> QueueEditor:
    return QueueEditor(
        definitions=project.definitions,
        remote=project.remote,
        env=project.env,
        open_queue=partial(open_queue, project),
        remote_fleet=project.remote_fleet,
        stage_run_posts=partial(outbox.stage_run_posts, project),
    )


def breaker_alerts(project: Project) -> BreakerAlerts:
    return BreakerAlerts(
        project.definitions,
        stage_alert=partial(outbox.stage_alert, project),
        save_pauses=partial(pause_file.save, project.ledger, project.store),
        send_staged=partial(outbox.send_staged_alerts, project),
    )


def _spending(project: Project, tx: Transaction) -> Spending:
    return Spending(tx, project.ledger, project.definitions, project.remote_config, project.clock)


def _transact(project: Project, change: Callable[[Transaction], T]) -> T:
    result, _ = transact_and_land(project.store, project.ledger, change)
    return result


def _change_queue(
    project: Project, routine: Routine, edit: Callable[[RoutineQueue], T], *, from_known: bool = False
) -> T:
    """Apply `edit` to one routine's queue in a transaction of its own, and return what it returned."""

    def change(tx: Transaction) -> tuple[T, list[Submission]]:
        due_work.preload(tx, [routine.name], spending.KEY)
        with queue_editor(project).editing(tx, routine.name, routine) as queue:
            result = edit(queue)
        return result, rejections.lines_to_land_now(tx)

    result, lines = project.store.transact(change, project.ledger.saving_updates, from_known=from_known)
    if lines:
        project.ledger.land(lines)
    return result
