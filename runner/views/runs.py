"""Finds runs: lists the newest ones, or looks one up by its id."""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import reduce
from itertools import count, islice, takewhile

from runner.errors import RunnerError
from runner.ledger.entry import Entry, Status, UnreadableData, month_of_run
from runner.renames import base_name
from runner.routine.problems import did_you_mean
from runner.views.fleet_view import FleetView
from runner.views.run import Run, Unfinished

USUAL_COUNT = 50
_START_OF_TIME = datetime.min.replace(tzinfo=UTC)


def list_runs(
    view: FleetView,
    name: str | None = None,
    *,
    status: Status | None = None,
    since: datetime | None = None,
    limit: int = USUAL_COUNT,
) -> list[Entry]:
    """Return the runs of a routine, a matrix or the fleet, newest first. Parked runs are included.

    Raises RunnerError if no routine has that name.
    """
    since = since or _START_OF_TIME
    names = view.reported if name is None else _names_meant(view, name)
    landed = _newest_landed(view, names, status=status, since=since, limit=limit)
    landed_ids = {entry.run_id for entry in landed}

    def is_wanted(entry: Entry) -> bool:
        is_named = name is None or entry.routine in names
        return is_named and status in (None, entry.status) and entry.ts >= since

    # A run may have several parked lines. Only the first is listed.
    parked_by_id = {entry.run_id: entry for entry in reversed(view.parked)}
    parked = [entry for entry in parked_by_id.values() if entry.run_id not in landed_ids and is_wanted(entry)]
    return sorted([*parked, *landed], key=lambda entry: entry.ts, reverse=True)[:limit]


def _names_meant(view: FleetView, name: str) -> list[str]:
    """Return the name, and for a matrix those of the members that have run, even if they are gone now."""
    is_matrix = view.sees(name) and name in view.definitions.fleet.matrices
    members = _members_with_runs(view, name)
    if not (is_matrix or members):
        view.check_name(name)
    return [name, *members]


def _members_with_runs(view: FleetView, name: str) -> list[str]:
    with_runs = dict.fromkeys([*view.reported, *(entry.routine for entry in view.parked)])
    members = [other for other in with_runs if base_name(other) == name != other]
    if not members:  # This is the usual case, and needs no routine's file to be read.
        return []
    fleet = view.definitions.fleet
    # An agent that runs elsewhere may have any name, so a dot alone does not make it a member of `name`.
    if name in fleet.routines or (not fleet.knows(name) and name in view.reported):
        return []
    return members


def _newest_landed(
    view: FleetView, names: list[str], *, status: Status | None, since: datetime, limit: int
) -> list[Entry]:
    # Once this heap is full, no routine's ledger needs to be read further back than its oldest run.
    heap: list[tuple[datetime, int, Entry]] = []
    tie_breaker = count(0, -1)
    for name in names:
        earliest = heap[0][0] if len(heap) == limit else since
        for entry in islice(_runs_since(view, name, earliest, status), limit):
            push = heapq.heappush if len(heap) < limit else heapq.heappushpop
            push(heap, (entry.ts, next(tie_breaker), entry))
    return [entry for _, _, entry in sorted(heap, reverse=True)]


def _runs_since(view: FleetView, name: str, earliest: datetime, status: Status | None) -> Iterator[Entry]:
    if status:
        return view.reader.with_status(name, status, earliest)
    return takewhile(lambda entry: entry.ts >= earliest, view.reader.newest_first(name))


def unfinished_runs(view: FleetView) -> Iterator[Unfinished]:
    """Yield the runs that are running, stuck or queued."""
    for name, state in view.states.items():
        for lease in state.leases:
            yield Unfinished(name, lease, "running" if lease.is_live(view.now) else "stuck")
        for occurrence in state.queue:
            yield Unfinished(name, occurrence, "queued")


def find_run(view: FleetView, id_or_name: str) -> Run | Unfinished:
    """Return the run with this id, or the newest run of the routine with this name.

    Raises RunnerError if there is none.
    """
    wanted = id_or_name.strip()
    is_matrix = not month_of_run(wanted) and _members_with_runs(view, wanted)
    if is_matrix or any(entry.routine == wanted for entry in view.parked):
        wanted = list_runs(view, wanted, limit=1)[0].run_id or wanted
    if not month_of_run(wanted) and view.sees(wanted):
        newest = next(view.reader.newest_first(wanted), None)
        if newest:
            return whole_run(view, newest)
        for run in unfinished_runs(view):
            if run.routine == wanted:
                return run
    # Unfinished runs are tried first, because looking for an id that the ledger lacks reads all of it.
    for run in unfinished_runs(view):
        if run.occurrence.run_id == wanted:
            return run
    landed = view.reader.find(wanted)
    if landed and view.sees(landed.routine):
        return whole_run(view, landed)
    parked = [entry for entry in view.parked if entry.run_id == wanted]
    if parked:
        return Run(reduce(Entry.amended, parked), record={}, parked=True)
    # The run's own line may be among the damaged ones.
    raise RunnerError("; ".join([_not_found_message(view, wanted), *view.damage()[-1:]]))


def _not_found_message(view: FleetView, wanted: str) -> str:
    fleet = view.definitions.fleet
    names = list(filter(view.sees, (*fleet.routines, *fleet.matrices, *fleet.broken)))
    if wanted in names:
        why = f", and its file is not valid: {fleet.broken[wanted][0]}" if wanted in fleet.broken else ""
        return f"there is no run of {wanted} yet{why}"
    hint = did_you_mean(wanted, names)
    where = " on the remote" if view.snapshot else ""
    return f"there is no run {wanted}, nor a routine of that name{where}{hint}; see `routine runs`"


def whole_run(view: FleetView, entry: Entry) -> Run:
    """Return a ledger entry together with its run record, or with the reason why that cannot be read."""
    try:
        return Run(entry, view.reader.record(entry) or {}, record_commit=view.reader.record_commit(entry))
    except UnreadableData as error:
        return Run(entry, record={}, record_problem=str(error))
