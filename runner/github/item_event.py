"""Makes the event that an existing issue, pull request or workflow run would have sent.

GitHub keeps no copy of an event where a user could fetch it. But an event holds the same objects that the
REST API returns, so it can be put together again.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from runner.errors import RunnerError
from runner.events.github_events import actions_wanted
from runner.events.trigger import Trigger

if TYPE_CHECKING:
    from runner.github.api import GitHub

_ITEM_NAMES = {"issues": "an issue", "pull_request": "a pull request", "workflow_run": "a workflow run"}


def can_make_event(trigger: Trigger | None) -> bool:
    """Return whether the trigger has an event that needs only the item, and no comment or other text."""
    return bool(trigger and not trigger.command and _ITEM_NAMES.keys() & trigger.github)


def item_names(trigger: Trigger) -> str:
    """Name the kinds of item that the trigger has an event for."""
    return " or ".join(name for event, name in _ITEM_NAMES.items() if event in trigger.github)


def make_event(github: GitHub, trigger: Trigger, number: int) -> dict[str, Any]:
    """Return the trigger's event for an issue's or a pull request's number, or a workflow run's id.

    Raises RunnerError.
    """
    event = None
    if "workflow_run" in trigger.github:
        event = _workflow_run_event(github, number)
    if event is None and {"issues", "pull_request"} & {*trigger.github}:
        event = _item_event(github, trigger, number)
    if event is None:
        raise RunnerError(
            f"{number} is not the number of {item_names(trigger)} in {github.repository};"
            " check it, and that the GitHub token can see the repository"
        )
    return {**event, "repository": github.call("GET")}


def _workflow_run_event(github: GitHub, run_id: int) -> dict[str, Any] | None:
    run = github.get_if_present(f"/actions/runs/{run_id}")
    if run is None:
        return None
    workflow = {"id": run["workflow_id"], "name": run.get("name"), "path": run["path"]}
    return {"action": "completed", "workflow_run": run, "workflow": workflow, "sender": run.get("actor")}


def _item_event(github: GitHub, trigger: Trigger, number: int) -> dict[str, Any] | None:
    issue = github.get_if_present(f"/issues/{number}")
    if issue is None:
        return None
    name = "pull_request" if "pull_request" in issue else "issues"
    if name not in trigger.github:
        raise RunnerError(
            f"#{number} is {_ITEM_NAMES[name]}, and the routine fires on {', '.join(trigger.event_names())};"
            " give another number"
        )
    actions = actions_wanted(trigger, name) or ["opened"]
    event = {"action": "opened" if "opened" in actions else actions[0], "sender": issue["user"]}
    if trigger.label:
        event["label"] = {"name": trigger.label}
    if name == "issues":
        return {**event, "issue": issue}
    return {**event, "number": number, "pull_request": github.call("GET", f"/pulls/{number}")}
