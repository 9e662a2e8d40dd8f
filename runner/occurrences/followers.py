"""Passes the end of an occurrence on to the routines that follow it, in the transaction that ends it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from runner.ledger.entry import Entry
from runner.occurrences import joins
from runner.occurrences.fire import Fire, is_for_all_members
from runner.occurrences.model import Occurrence, UpstreamResult
from runner.occurrences.queue import RoutineQueue
from runner.renames import Renames, base_name, member_part
from runner.routine.model import Routine

if TYPE_CHECKING:  # An idle tick reads no routine, and starts faster without the parser.
    from runner.routine.fleet import Fleet

# Another run answers for a fire that ended in one of these ways, and that run's result counts instead.
_NOT_RESULTS = ("missed", "coalesced", "replaced")


class PassedResult(NamedTuple):
    result: UpstreamResult
    depth: int  # This is the ended occurrence's own, which `Fire` explains.


def results_to_pass_on(queue: RoutineQueue, fleet: "Fleet") -> list[PassedResult]:
    """Return the result of each occurrence that has ended in the queue, if any routine follows this one.

    The routine's state remembers their origins, so this comes before the queue is saved.
    """
    if not fleet.dependencies.followers_of(fleet.former.current(queue.name)):
        return []
    return [
        PassedResult(_result(queue, fleet, occurrence, entry), occurrence.depth)
        for occurrence, entry in queue.ended
        if entry.outcome not in _NOT_RESULTS
    ]


def receive(queue: RoutineQueue, fleet: "Fleet", sender: str, passed: PassedResult) -> None:
    """Give a follower's queue a result of the routine `sender`, and queue the fire that it completes."""
    result, depth = passed
    names = fleet.former
    upstream = set(map(names.first, fleet.dependencies.upstream_of(names.current(queue.name))))
    fired = joins.add_result(queue.state.rounds, upstream, names.first(sender), result)
    if fired is None:
        return
    # The depth does not grow, since `after` has no cycle. It still ends a loop that agents' fires close.
    occurrence = queue.new_occurrence(Fire(queue.name, f"after-{result.run_id}", "after", depth=depth))
    occurrence.upstream = {name: success.run_id for name, success in sorted(fired.results.items())}
    occurrence.origins = joins.origins_of(fired)
    if queue.routine:
        queue.add([occurrence])
    else:
        queue.add_until_mended(occurrence)


def _result(queue: RoutineQueue, fleet: "Fleet", occurrence: Occurrence, entry: Entry) -> UpstreamResult:
    names = fleet.former
    name = names.current(queue.name)
    # If its file has been broken since the run started, only the queue has the routine.
    own_origins = _origins_of_fire(name, fleet.routines.get(name, queue.routine), occurrence, names)
    if own_origins is not None:
        queue.state.origins = own_origins
    # A run that someone asks for takes the origins of the routine's last fire, and so can mend that round.
    # A rerun brings those of the event that it repeats.
    chain = [name, *fleet.dependencies.all_upstream_of([name])]
    origins = _blank_origins(fleet, chain) | (occurrence.origins or queue.state.origins)
    if _is_fork(fleet, name):
        origins[names.first(name)] = occurrence.run_id
    return UpstreamResult(occurrence.run_id, entry.status, str(entry.outcome), origins)


def _origins_of_fire(
    name: str, routine: Routine | None, occurrence: Occurrence, names: Renames
) -> dict[str, str] | None:
    """Return what the fire has in common with other routines' fires, or None if it was for this one alone."""
    if occurrence.trigger == "after":
        return occurrence.origins
    if occurrence.trigger == "schedule" and routine and routine.timer:
        return {routine.timer.key: occurrence.id}
    return origins_of_request(name, occurrence.trigger, occurrence.id, names)


def origins_of_request(name: str, trigger: str, occurrence_id: str, names: Renames) -> dict[str, str] | None:
    """Return the origins of an event, or of a request for all of a matrix. Any other fire gives None."""
    if trigger == "event" or (member_part(name) and is_for_all_members(occurrence_id)):
        return {_key_of_file(name, names): occurrence_id}
    return None


def _blank_origins(fleet: "Fleet", chain: Iterable[str]) -> dict[str, str]:
    """Return an empty value for every origin that a run at the end of this chain could have.

    Without them, a run that one cause started would agree with a run that another started.
    """
    names = fleet.former
    keys = []
    for name in chain:
        routine = fleet.routines.get(name)
        if routine and routine.timer:
            keys.append(routine.timer.key)
        if routine and (routine.trigger or routine.matrix):
            keys.append(_key_of_file(name, names))
        if _is_fork(fleet, name):
            keys.append(names.first(name))
    return dict.fromkeys(keys, "")


def _key_of_file(name: str, names: Renames) -> str:
    return f"all of {base_name(names.first(name))}"


def _is_fork(fleet: "Fleet", name: str) -> bool:
    """Return whether a run of the routine can lead to a join by two ways. Only then is it an origin."""
    return len(fleet.dependencies.followers_of(name)) > 1
