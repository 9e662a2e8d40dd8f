"""Says why a routine with `after` has not fired: what holds it back, or what it still waits for."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, NamedTuple

from runner.ledger.draft import name_some

if TYPE_CHECKING:
    from runner.occurrences.model import RoutineState, UpstreamResult
    from runner.routine.fleet import Fleet


class Hindrance(NamedTuple):
    """What keeps a follower from firing."""

    detail: str
    # This is false if it only waits for results that may still come.
    is_held_back: bool


def hindrances(fleet: "Fleet", states: Mapping[str, "RoutineState"]) -> dict[str, Hindrance]:
    """Return the hindrance of each follower that has one."""
    found: dict[str, Hindrance] = {}
    # A follower comes after its upstream routines in this order, so it is known which of those are held back.
    for name in TopologicalSorter(fleet.dependencies.upstream_by_follower).static_order():
        hindrance = _hindrance(name, fleet, states, found)
        if hindrance:
            found[name] = hindrance
    return found


def _hindrance(
    name: str, fleet: "Fleet", states: Mapping[str, "RoutineState"], found: Mapping[str, Hindrance]
) -> Hindrance | None:
    rounds = [round_ for round_ in states[name].rounds if not round_.is_past] if name in states else []
    newest_results = {other: result for round_ in rounds for other, result in round_.results.items()}
    open_round = rounds[-1].results if rounds else {}
    causes = []
    awaited = []
    for upstream in fleet.dependencies.upstream_of(name):
        stored_name = fleet.former.first(upstream)
        result = newest_results.get(stored_name)
        if result and not result.is_success and (result.status == "red" or stored_name in open_round):
            causes.append(_describe_result(upstream, result))
        elif stored_name not in open_round:
            awaited.append(upstream)
            why = _why_stopped(upstream, fleet, states.get(upstream), found.get(upstream))
            if why:
                causes.append(f"{upstream} is {why}")
    if causes:
        return Hindrance(f"it is held back, as {name_some(causes, 3)}", is_held_back=True)
    if rounds and awaited:
        return Hindrance(f"it waits for {name_some(awaited)}", is_held_back=False)
    return None


def _describe_result(name: str, result: "UpstreamResult") -> str:
    ending = "red" if result.outcome == "failed" else result.outcome
    return f"run {result.run_id} of {name} was {ending}"


def _why_stopped(
    name: str, fleet: "Fleet", state: "RoutineState | None", hindrance: Hindrance | None
) -> str | None:
    """Return the word for why no result of the routine is to be expected, or None if one is."""
    routine = fleet.routines.get(name)
    if routine is None:
        return "not valid"
    if not routine.enabled:
        return "disabled"
    if state and state.paused:
        return "paused"
    if state and state.is_tripped(routine.fingerprint):
        return "tripped"
    is_busy = state is not None and state.is_busy
    return "held back" if hindrance and hindrance.is_held_back and not is_busy else None
