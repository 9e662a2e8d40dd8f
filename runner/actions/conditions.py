"""Builds the `if:` of a routine's job, so that an event which cannot fire the routine starts no machine.

The condition only saves time and money, since the job checks the event again. GitHub evaluates it, so no
text of the event reaches a script.
"""

import json
import re
from collections.abc import Collection

from runner.events.filters import values_passing
from runner.events.places import DESCRIPTIONS
from runner.events.trigger import Trigger

_RUN = "github.event.workflow_run"
_CONCLUSIONS = [
    "success",
    "failure",
    "neutral",
    "cancelled",
    "skipped",
    "timed_out",
    "action_required",
    "stale",
    "startup_failure",
]
_PLAIN_TEXT = re.compile(r"[\w ./:-]+", re.ASCII)


def job_condition(trigger: Trigger) -> list[str]:
    """Return expressions of which one must hold for the job to start. With none, every event starts it."""
    started_otherwise = "github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'"
    if trigger.command:
        return [started_otherwise, *command_condition(trigger.command, trigger.places)]
    if trigger.label:
        return [started_otherwise, f"github.event.label.name == {_literal(trigger.label)}"]
    if "workflow_run" in trigger.github:
        return ["github.event_name != 'workflow_run'", _run_condition(trigger)]
    return []


def command_condition(name: str, places: Collection[str] = ()) -> list[str]:
    """Return expressions of which one holds if the event's text starts with `/name`.

    In the JSON of the text, the name is followed by a space, the closing quote, or a line break's backslash.
    """
    posts = ["comment", "review", *(place for place in DESCRIPTIONS if place in places)]
    body = f"toJSON({' || '.join(f'github.event.{post}.body' for post in posts)})"
    return [f"""startsWith({body}, '"/{name}{after}')""" for after in (" ", '"', "\\")]


def _run_condition(trigger: Trigger) -> str:
    condition = f"{_RUN}.head_repository.full_name == github.repository"
    # Most runs of a workflow succeed, and most routines follow only those that do not.
    passing = values_passing(trigger.filters, "workflow_run.conclusion", [*_CONCLUSIONS, None])
    if passing is None:
        return condition
    return f"({condition} && contains(fromJSON('{json.dumps(passing)}'), {_RUN}.conclusion))"


def _literal(text: str) -> str:
    """Return text as an expression, in ASCII that can neither end its quotes nor open another expression."""
    if _PLAIN_TEXT.fullmatch(text):
        return f"'{text}'"
    escaped = re.sub(r"['${}]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text))
    return f"fromJSON('{escaped}')"
