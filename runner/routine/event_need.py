"""Decides whether a routine can do its job in a run that has no event."""

from collections.abc import Mapping

from runner.errors import RunnerError
from runner.events.templates import REPOSITORY, placeholder_paths
from runner.routine.model import Routine


def missing_event_problem(routine: Routine, text: str | None, inputs: Mapping[str, object]) -> str | None:
    """Return why a fire with this text and these inputs, but no event, would only waste its budget."""
    need = _expected_write(routine)
    # A text or an input may say what the event would have, and a schedule's runs never have an event.
    if not (need or text or inputs or routine.timer):
        need = _event_placeholder(routine)
    if need is None:
        return None
    return (
        f"{routine.name} {need}, and this run has no event; give it one with "
        f"`routine run {routine.name} --payload event.json --dry-run`, or use `routine rerun RUN_ID`"
    )


def check_run_without_event(routine: Routine, text: str | None, inputs: Mapping[str, object]) -> None:
    """Raise RunnerError if the routine needs an event."""
    problem = missing_event_problem(routine, text, inputs)
    if problem:
        raise RunnerError(problem)


def _expected_write(routine: Routine) -> str | None:
    for name in routine.expected_writes:
        if name in routine.github.writes_to_fired_item:
            return f"expects {name} on the item that fired it"
    return None


def _event_placeholder(routine: Routine) -> str | None:
    if routine.command or not routine.trigger:
        return None
    known = {REPOSITORY, *(f"inputs.{name}" for name in routine.inputs)}
    for path in placeholder_paths(routine.instruction):
        if path not in known:
            return f"fills {{{{{path}}}}} from its event"
    return None
