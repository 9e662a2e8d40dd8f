"""Builds a routine's strip: its recent runs in a row, with a gap for each fire that has no ledger line."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from runner.clock import parse_instant
from runner.drift.warnings import is_report
from runner.errors import RunnerError
from runner.ledger.entry import Entry
from runner.occurrences.model import RoutineState
from runner.schedule.timer import Timer
from runner.views.fleet_view import FleetView
from runner.views.formatting import moment, result_of
from runner.views.run import Unfinished

LENGTH = 30
# A long silence is cut to this many gaps, so that the runs before it stay in view.
_MAX_GAP = 10
_SECOND = timedelta(seconds=1)


class Slot(NamedTuple):
    """One mark in a strip."""

    at: datetime
    kind: str  # The CSS class is a status, "idle", "skipped", "gap", "due" or "busy".
    label: str
    run_id: str | None = None


class Watch(NamedTuple):
    """The period in which each of a schedule's fires should have a ledger line."""

    timer: Timer
    since: datetime
    until: datetime
    overdue_at: datetime  # A fire after this is within the grace period, and shows as due and not as a gap.


def strip(entries: Sequence[Entry], unfinished: Sequence[Unfinished], watch: Watch | None) -> list[Slot]:
    """Return the slots, oldest first. Gaps are shown only if there is a `watch`."""
    slots = [*map(_slot, entries), *map(_unfinished_slot, unfinished)]
    if watch:
        slots += _gaps(fires_of(watch.timer, entries, unfinished), watch)
    return sorted(slots, key=lambda slot: slot.at)[-LENGTH:]


def fires_of(timer: Timer, entries: Sequence[Entry], unfinished: Sequence[Unfinished]) -> list[datetime]:
    """Return the scheduled fires that these runs were for, oldest first."""
    runs = [(entry.trigger, entry.occurrence, entry.ts) for entry in entries]
    runs += [(run.occurrence.trigger, run.occurrence.id, run.occurrence.claimed_at) for run in unfinished]
    fires = [_fire_of(timer, trigger, occurrence, at) for trigger, occurrence, at in runs]
    return sorted(fire for fire in fires if fire)


def watches(view: FleetView, histories: Mapping[str, Sequence[Entry]]) -> dict[str, Watch]:
    """Return, for each scheduled routine in `histories`, the period in which fires should have ledger lines.

    No line is expected before a routine got its schedule or was resumed, or after it was stopped.
    """
    now = view.now
    definitions = view.definitions
    declared = map(definitions.fleet.routines.get, histories)
    routines = [routine for routine in declared if routine and routine.timer and routine.enabled]
    oldest = {name: entries[-1].ts for name, entries in histories.items() if entries}
    horizon = min([now - timedelta(days=LENGTH), *oldest.values()])
    enabled = view.enabled_since(routines, horizon) if routines else {}
    grace = timedelta(minutes=definitions.config.grace_minutes)
    overdue_at = now - min(grace, now - horizon)
    by_routine = {}
    for routine in routines:
        name = routine.name
        state = view.states.get(name) or RoutineState()
        stop = state.paused or (state.tripped if state.is_tripped(routine.fingerprint) else None)
        since = max(filter(None, (enabled[name], state.resumed_at, oldest.get(name))))
        assert routine.timer
        by_routine[name] = Watch(routine.timer, since, until=stop.at if stop else now, overdue_at=overdue_at)
    return by_routine


def _unfinished_slot(run: Unfinished) -> Slot:
    at = run.occurrence.claimed_at
    return Slot(at, run.tone, f"{moment(at)}: {run.state}", run.occurrence.run_id)


def _slot(entry: Entry) -> Slot:
    kind: str = entry.status
    if entry.outcome == "idle" and kind == "green":
        kind = "idle"
    elif not is_report(entry) and kind != "red":
        kind = "skipped"
    return Slot(entry.ts, kind, f"{moment(entry.ts)}: {result_of(entry)}", entry.run_id)


def _fire_of(timer: Timer, trigger: str | None, occurrence: str | None, at: datetime) -> datetime | None:
    """Return the scheduled fire that a run was for. If its line names none, the latest one is assumed."""
    if trigger not in (None, "schedule"):
        return None
    with suppress(RunnerError):
        return parse_instant(occurrence or "")
    return timer.latest_at(at)


def _gaps(answered: list[datetime], watch: Watch) -> Iterator[Slot]:
    """Walk back through the schedule, and yield a slot for each fire that is not in `answered`."""
    fire = watch.timer.latest_at(watch.until)
    in_a_row = 0
    shown = 0
    while fire and fire >= watch.since and shown < LENGTH:
        while answered and answered[-1] > fire:
            answered.pop()
        if answered and answered[-1] == fire:
            in_a_row = 0
        elif in_a_row == _MAX_GAP:
            # The rest of this silence is skipped, back to the previous run.
            fire = watch.timer.latest_at(answered[-1]) if answered else None
            in_a_row = 0
            continue
        else:
            in_a_row += 1
            shown += 1
            if fire > watch.overdue_at:
                yield Slot(fire, "due", f"{moment(fire)}: due, and not yet run")
            else:
                yield Slot(fire, "gap", f"{moment(fire)}: did not run")
        fire = watch.timer.latest_at(fire - _SECOND)
