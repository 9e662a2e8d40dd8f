"""Finds the errors in a routine's `trigger` that its schema cannot express."""

from collections.abc import Mapping, Sequence
from typing import Any

from runner.events.changed_paths import EVENTS_WITH_PATHS, is_path_pattern
from runner.events.filters import FilterError, parse_filter
from runner.events.places import DEFAULT_PLACES
from runner.events.trigger import Trigger
from runner.routine.problems import FileReport


def check_trigger(trigger: Trigger, connectors: Mapping[str, Mapping[str, Any]], report: FileReport) -> None:
    for index, text in enumerate(trigger.filters):
        try:
            parse_filter(text)
        except FilterError as error:
            report.error(("trigger", "filter", index), str(error))
    follows_runs = "workflow_run" in trigger.github
    if follows_runs and not trigger.workflows:
        message = "workflow_run needs the workflows to follow; add their names, as in `workflows: [CI]`"
        report.error(("trigger", "github"), message)
    if trigger.workflows and not follows_runs:
        message = "trigger.workflows has no effect without `github: workflow_run`; add that, or remove this"
        report.error(("trigger", "workflows"), message)
    if trigger.places != DEFAULT_PLACES and not trigger.command:
        report.error(("trigger", "places"), "trigger.places has no effect without `command`; remove it")
    _check_events_for_keys(trigger, report)
    _check_paths(trigger.paths, report)
    if (trigger.reaction or trigger.replies) and not trigger.github:
        key = "reaction" if trigger.reaction else "replies"
        report.error(
            ("trigger", key), f"trigger.{key} needs an event of GitHub's; add `github`, `command` or `label`"
        )
    if trigger.bots and not trigger.github:
        message = "trigger.bots has no effect on a connector that takes every sender"
        report.error(("trigger", "bots"), f"{message}; add `github`, `command` or `label`, or remove it")
    if (trigger.command or "").lower() in ("approve", "reject"):
        message = f"/{trigger.command} is kept for deciding on a run's approval; choose another name"
        report.error(("trigger", "command"), message)
    connector = connectors.get(trigger.connector or "")
    if trigger.github and connector and not delivers_github_events(connector):
        message = f"the connector {trigger.connector} does not deliver GitHub's own payloads"
        report.error(
            ("trigger", "connector"), f"{message}; name one with the scheme github and no translator"
        )


def _check_events_for_keys(trigger: Trigger, report: FileReport) -> None:
    """Report each key that none of the trigger's events gives anything to act on."""
    on_pulls = any(event.startswith(("pull_request", "issue_comment")) for event in trigger.github)
    on_issues = any(event in ("issues", "issue_comment") for event in trigger.github)
    has_files = not trigger.is_request and any(event in EVENTS_WITH_PATHS for event in trigger.github)
    for key, is_idle, needed in (
        ("skip_roles", trigger.skip_roles and not trigger.github, "of GitHub's"),
        ("paths", trigger.paths and not has_files, "`push` or `pull_request` in `github`"),
        ("forks", trigger.forks and not on_pulls, "on a pull request"),
        ("lock", trigger.lock and not on_issues, "on an issue"),
    ):
        if is_idle:
            message = f"trigger.{key} has no effect without an event {needed}; add one, or remove this"
            report.error(("trigger", key), message)


def _check_paths(patterns: Sequence[str], report: FileReport) -> None:
    for index, pattern in enumerate(patterns):
        if not is_path_pattern(pattern):
            remedy = "use only names, `*`, and `**` between slashes, as in docs/** or **/*.md"
            report.error(("trigger", "paths", index), f"trigger.paths cannot have {pattern!r}; {remedy}")
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        report.error(("trigger", "paths"), 'trigger.paths only leaves files out; put "**" first')


def delivers_github_events(connector: Mapping[str, Any]) -> bool:
    return connector["scheme"] == "github" and not connector.get("translator")
