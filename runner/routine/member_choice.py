"""Narrows a fire of a whole matrix to the members that its inputs name."""

from collections.abc import Mapping, Sequence

from runner.renames import base_name
from runner.routine.input_filling import BadInputs
from runner.routine.model import Routine


def matching_members(routines: Sequence[Routine], given: Mapping[str, object]) -> list[Routine]:
    """Return the routines whose matrix values are not contradicted by the given inputs."""
    return [routine for routine in routines if _has_values(routine, given)]


def choose_members(routines: Sequence[Routine], given: Mapping[str, object]) -> list[Routine]:
    """Return the matching routines of one file, or raise BadInputs if there is none."""
    chosen = matching_members(routines, given)
    if chosen:
        return chosen
    first = routines[0]
    keys = " and ".join(key for key in first.matrix if key in given)
    if len(routines) == 1:
        raise BadInputs(f"{first.name} has its own {keys}, which no fire can change; leave that out")
    raise BadInputs(f"{base_name(first.name)} has no member with that {keys}; {first.path} lists the values")


def _has_values(routine: Routine, given: Mapping[str, object]) -> bool:
    asked = {key: routine.inputs[key].normalise(given[key]) for key in routine.matrix if key in given}
    return asked.items() <= routine.matrix.items()
