"""Pauses and resumes a routine, or all the members of a matrix, inside a transaction."""

from typing import NamedTuple

from runner.occurrences import circuit_breaker, due_work
from runner.occurrences.breaker_alerts import BreakerAlerts
from runner.occurrences.circuit_breaker import BreakerChange
from runner.occurrences.editor import QueueEditor
from runner.occurrences.model import Pause, names_with_state
from runner.occurrences.queue import RoutineQueue
from runner.renames import base_name
from runner.routine.fleet import Fleet
from runner.state.store import Transaction

_MAX_REASON_LENGTH = 150


class Paused(NamedTuple):
    # This is false if the routine was paused already.
    changed: bool
    # This many queued occurrences were recorded as skipped.
    dropped: int
    # These runs were under way, and carry on.
    running: tuple[str, ...]
    messages: tuple[str, ...] = ()


class Resumed(NamedTuple):
    # The routine was "paused", "tripped" or "ahead of the clock". None means that there was nothing to lift.
    was: str | None
    messages: tuple[str, ...]


def pause(
    tx: Transaction, editor: QueueEditor, fleet: Fleet, name: str, reason: str, by_run: str | None
) -> Paused:
    """Pause the routine and skip what it has queued. If an agent asks, `by_run` is its run."""
    paused = []
    for member in _with_members(tx, fleet, name):
        with editor.editing(tx, member) as queue:
            paused.append(_pause_one(queue, reason, by_run))
    return Paused(
        changed=any(one.changed for one in paused),
        dropped=sum(one.dropped for one in paused),
        running=tuple(run_id for one in paused for run_id in one.running),
    )


def resume(
    tx: Transaction, editor: QueueEditor, alerts: BreakerAlerts, fleet: Fleet, name: str
) -> tuple[str | None, BreakerChange | None]:
    """Lift a pause or a trip. Returns `Resumed.was`, and the change to announce if a trip was lifted."""
    was = None
    any_change = None
    for member in _with_members(tx, fleet, name):
        with editor.editing(tx, member) as queue:
            was = _resume_one(queue) or was
            breaker_change = circuit_breaker.reset(queue.state)
            alerts.stage(queue, breaker_change)
        any_change = breaker_change or any_change
    return was, any_change


def _with_members(tx: Transaction, fleet: Fleet, name: str) -> list[str]:
    """Return the name and, for a matrix, those of its members. A routine with a broken file counts too.

    A matrix keeps a pause under its own name as well, which a member that is added later starts with.
    """
    if not fleet.knows(name):
        fleet.get(name, pushed=True)  # This raises the error for an unknown name.
    # The file does not show the members that were taken out of it, nor any at all while it is broken.
    with_state = [other for other in names_with_state(tx) if base_name(other) == name]
    names = list(dict.fromkeys([*fleet.with_members([name]), *with_state]))
    due_work.preload(tx, names)
    return names


def _pause_one(queue: RoutineQueue, reason: str, by_run: str | None) -> Paused:
    state = queue.state
    earlier = state.paused
    one_line = " ".join(reason.split())[:_MAX_REASON_LENGTH] or None
    if earlier is None:
        state.paused = Pause(queue.now, one_line, by_run)
    elif not by_run:
        # A person confirms the earlier pause, so no agent may lift it from now on.
        state.paused = Pause(earlier.at, one_line or earlier.reason)
    if queue.routine:
        queue.skip_what_cannot_run()
    running = tuple(lease.run_id for lease in state.live_leases(queue.now))
    return Paused(changed=earlier is None, dropped=len(queue.skipped), running=running)


def _resume_one(queue: RoutineQueue) -> str | None:
    """Let scheduled fires count from now. Returns what had stopped them, as `Resumed.was` has it."""
    state = queue.state
    now = queue.now
    is_ahead = state.is_ahead_of(now)
    if state.tripped:
        was = "tripped"
    elif state.paused:
        was = "paused"
    elif is_ahead:
        was = "ahead of the clock"
    else:
        return None
    # A clock that is only a little behind must not hand back fires that were claimed already.
    state.counts_from = now if is_ahead else max(now, state.counts_from or now)
    state.paused = None
    state.resumed_at = now
    return was
