"""Decides whether a run that is started by hand has the event that its routine needs, and gets it one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.errors import RunnerError
from runner.events.templates import REPOSITORY, placeholder_paths
from runner.github.item_event import can_make_event, item_names, make_event
from runner.github.items import fired_item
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
        f"{how_to_try(routine)}, or use `routine rerun RUN_ID`"
    )


def how_to_try(routine: Routine) -> str:
    """Return the command that tries the routine on an event, and what to put into it."""
    run = f"routine run {routine.name}"
    if not (routine.trigger and can_make_event(routine.trigger)):
        return f"`{run} --payload event.json --dry-run`, where event.json is a webhook's body"
    return f"`{run} --on NUMBER --dry-run`, where NUMBER is that of {item_names(routine.trigger)}"


def event_for_item(routine: Routine, number: int, env: Mapping[str, str], remote_url: str) -> dict[str, Any]:
    """Return the routine's event for an item that is on GitHub. Raises RunnerError."""
    from runner.github.api import GitHub  # Most commands start faster without GitHub's client.

    if not (routine.trigger and can_make_event(routine.trigger)):
        raise RunnerError(
            "--on needs a trigger on a label, `issues`, `pull_request` or `workflow_run`, and"
            f" {routine.name} has none; use --payload, with a file that holds the event"
        )
    github = GitHub.find(env, remote_url)
    if github is None:
        raise RunnerError("the remote is not on GitHub, so --on cannot read from it; use --payload")
    token = env.get(routine.github.token_env, "").strip() or github.token
    if not token:
        raise RunnerError(
            "--on reads from GitHub, and GITHUB_TOKEN is not set; run `export GITHUB_TOKEN=$(gh auth token)`"
        )
    return make_event(replace(github, token=token), routine.trigger, number)


def check_event_names_item(routine: Routine, event: Any) -> None:
    """Raise RunnerError if the routine must write to its event's item, and this event has none."""
    need = _expected_write(routine)
    if need and fired_item(event) is None:
        remedy = "use --on NUMBER" if can_make_event(routine.trigger) else "use a webhook's whole body"
        raise RunnerError(
            f"{routine.name} {need}, and the payload names none; add `repository.full_name` and a number"
            f" such as `issue.number`, or {remedy}"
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
