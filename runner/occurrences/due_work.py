"""Finds the routines in which a tick has something to claim, and claims it in each routine's queue."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from runner.clock import iso, parse_instant
from runner.errors import RunnerError
from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.ledger.reader import Reader
from runner.occurrences import circuit_breaker, idle_cache, pause_file
from runner.occurrences.catch_up import DueFires
from runner.occurrences.due_reminders import deliver_reminders
from runner.occurrences.model import RoutineState, read_states, state_key
from runner.occurrences.queue import RoutineQueue
from runner.outbox.approvals import read_held_runs
from runner.outbox.calls import read_call_groups
from runner.outbox.items import read_items
from runner.outbox.writes import read_write_groups
from runner.routine.definitions import Definitions
from runner.routine.model import Routine
from runner.state.reminders import UNATTACHED, read_reminders
from runner.state.store import Transaction
from runner.state.tallies import tally_key

_LINES_READ = 50


class DueWork(NamedTuple):
    """What a tick has to do, as one snapshot of the remote shows it."""

    # These routines have a due fire, a due reminder, an unfinished occurrence or a trip to lift.
    names: Sequence[str]
    # This maps a routine to an instant. Only its scheduled fires after that instant are caught up.
    catch_up_starts: Mapping[str, datetime]
    # This has the ids of each routine's due reminders.
    reminders: Mapping[str, Sequence[str]]
    problems: Sequence[str]
    # Nothing else falls due before this instant, which is an hour from now at the latest.
    next_fire: datetime
    # This is true if any routine is, or once was, paused or tripped.
    has_pauses: bool


def find_due_work(
    definitions: Definitions, ledger: Ledger, view: Transaction, names: Collection[str], now: datetime
) -> DueWork:
    """Return the work that is due in these routines, or in all if `names` is empty. This changes nothing."""
    fleet = definitions.fleet
    names = set(map(view.names.current, names))
    preload(view, names)
    states = read_states(view, names or None)
    without_state = [name for name in names or fleet.routines if name not in states]
    states |= pause_file.restored_states(ledger, view, without_state)
    reminders, next_fire = _due_reminders(view, names, fleet.broken, now)
    for name in names:
        if not (name in states or fleet.knows(name) or name in reminders or name == UNATTACHED):
            # This raises the error for an unknown name.
            fleet.get(name, pushed=True)

    chosen = sorted(names or {*fleet.routines, *fleet.broken, *states})
    # The members of a broken matrix all have the same problems.
    problems = list(dict.fromkeys(str(problem) for name in chosen for problem in fleet.broken.get(name, ())))
    names_with_work = set(reminders)
    maybe_due: dict[str, RoutineState] = {}
    blank_state = RoutineState()
    for name in chosen:
        routine = fleet.routines.get(name)
        state = states.get(name, blank_state)
        if state.unreadable:
            problems.append(f"{name}: {state.unreadable}")
            names_with_work.discard(name)
            continue
        has_work = state.is_busy or circuit_breaker.was_edited_since_trip(routine, state)
        if has_work and name not in fleet.broken:
            names_with_work.add(name)
        if routine is None:
            continue
        fire = _first_unclaimed_fire(routine, state, now)
        if fire and fire <= now:
            maybe_due[name] = state
        elif fire:
            next_fire = min(next_fire, fire)
        problems += _clock_problems(name, state, now)

    if not names:
        # Reading the outbox finds the items that are damaged, which would otherwise wait for ever unseen.
        read_items(view)
        read_write_groups(view)
        read_call_groups(view)
        read_held_runs(view)
        problems += view.unreadable.values()
    catch_up_starts = _catch_up_starts(definitions, ledger, view, maybe_due, now)
    return DueWork(
        names=sorted({*names_with_work, *catch_up_starts}),
        catch_up_starts=catch_up_starts,
        reminders=reminders,
        problems=problems,
        next_fire=next_fire,
        has_pauses=any(map(pause_file.is_worth_saving, states.values())),
    )


def preload(view: Transaction, names: Collection[str], *other_keys: str) -> None:
    """Fetch in one round trip the documents that a change to these routines will read."""
    keys = [key for name in names for key in (state_key(view, name), tally_key(name))]
    view.preload([*keys, *other_keys])


def lift_trip_if_edited(queue: RoutineQueue) -> circuit_breaker.BreakerChange | None:
    if not circuit_breaker.was_edited_since_trip(queue.routine, queue.state):
        return None
    # The fires that were skipped during the trip are not owed.
    queue.state.resumed_at = queue.now
    return circuit_breaker.reset(queue.state)


def claim(queue: RoutineQueue, work: DueWork) -> DueFires:
    """End what can never run, then claim the routine's due fires and reminders. This starts no run."""
    routine = queue.routine
    state = queue.state
    due = DueFires()
    queue.skip_what_cannot_run()
    start = work.catch_up_starts.get(queue.name)
    if start and routine and routine.timer and not state.paused:
        state.counts_from = max(start, state.counts_from or start)
        due = queue.catch_up(routine.timer.between(state.counts_from, queue.now))
    deliver_reminders(queue, work.reminders.get(queue.name, ()))
    return due


def _due_reminders(
    view: Transaction, names: Collection[str], broken: Collection[str], now: datetime
) -> tuple[dict[str, list[str]], datetime]:
    """Return each routine's due reminder ids, and when to look again.

    The reminders of a broken routine wait until its file is mended.
    """
    due: dict[str, list[str]] = {}
    look_again = now + idle_cache.MAX_IDLE
    for reminder in read_reminders(view):
        if (names and reminder.routine not in names) or reminder.routine in broken:
            continue
        if reminder.due > now:
            return due, min(reminder.due, look_again)
        due.setdefault(reminder.routine, []).append(reminder.id)
    return due, look_again


def _first_unclaimed_fire(routine: Routine, state: RoutineState, now: datetime) -> datetime | None:
    """Return the next scheduled fire that the state has not claimed, or None if the routine will not fire.

    If no fire was ever claimed, the state cannot tell. The result is then `now`, so the caller looks further.
    """
    if not routine.enabled or not routine.timer or state.paused:
        return None
    return routine.timer.next_after(state.counts_from) if state.counts_from else now


def _clock_problems(name: str, state: RoutineState, now: datetime) -> list[str]:
    if not state.counts_from or not state.is_ahead_of(now):
        return []
    return [
        f"{name}: fires are claimed up to {iso(state.counts_from)}, which is in the future here; "
        f"if another machine's clock was wrong, run `routine resume {name}`"
    ]


def _catch_up_starts(
    definitions: Definitions,
    ledger: Ledger,
    view: Transaction,
    states: Mapping[str, RoutineState],
    now: datetime,
) -> dict[str, datetime]:
    """Return, for each of these routines, the instant after which its scheduled fires are owed.

    Git's history is read even for a routine that has state, because it may have been disabled and enabled
    again between two ticks.
    """
    if not states:
        return {}
    # An idle tick never gets here, and starts faster without the code that reads history.
    from runner.routine.history import enabled_since

    claimed_until = [state.counts_from for state in states.values() if state.counts_from]
    all_have_state = len(claimed_until) == len(states)
    horizon = min(claimed_until) if all_have_state else None
    routines = [definitions.fleet.routines[name] for name in states]
    enabled_at = enabled_since(definitions, ledger.remote, routines, now, horizon)
    # A committer's clock may have been ahead of ours.
    starts = {name: min(instant, now) for name, instant in enabled_at.items()}
    if not all_have_state:
        reader = ledger.reader(view.snapshot)
        for name, state in states.items():
            if state.counts_from is None:
                candidates = (starts[name], _newest_fire_in_ledger(reader, name), state.resumed_at)
                starts[name] = max(instant for instant in candidates if instant)
    return starts


def _newest_fire_in_ledger(reader: Reader, name: str) -> datetime | None:
    # Runs can end out of order, so the newest line need not be for the newest fire.
    scheduled = (entry for entry in reader.newest_first(name) if entry.trigger in (None, "schedule"))
    return max(map(_fire_of_line, islice(scheduled, _LINES_READ)), default=None)


def _fire_of_line(entry: Entry) -> datetime:
    try:
        return parse_instant(entry.occurrence) if entry.occurrence else entry.ts
    except RunnerError:
        return entry.ts
