"""Works out which other routines a run can queue a fire for."""

from runner.routine.config import Config
from runner.routine.escalation import escalation_target
from runner.routine.fleet import Fleet


def routines_started_by(name: str, fleet: Fleet, config: Config) -> set[str]:
    """Return the routine's followers, the one that it escalates to, and those that its agent may fire."""
    started = set(fleet.dependencies.followers_of(name))
    routine = fleet.routines.get(name)
    if routine is None:
        return started
    target = escalation_target(routine, config, fleet.routines)
    if target:
        started.add(target)
    if "Routines" in routine.usable_tools:
        started.update(
            other.name for other in fleet.routines.values() if other.workspace == routine.workspace
        )
    return started - {name}


def may_start_others(name: str, fleet: Fleet, config: Config) -> bool:
    """The Routines tool always counts, so that adding a routine does not outdate this one's workflow."""
    return "Routines" in fleet.routines[name].usable_tools or bool(routines_started_by(name, fleet, config))


def is_started_by_others(name: str, fleet: Fleet, config: Config) -> bool:
    return any(name in routines_started_by(other, fleet, config) for other in fleet.routines)
