"""Recognises `/eval` in a comment on a pull request, without loading the code that runs an eval."""

from collections.abc import Iterable
from typing import Any

from runner.events.paths import text_at
from runner.github.pull_head import fired_pull
from runner.own_post_marks import is_marked
from runner.routine.model import Routine

COMMAND = "eval"
MAX_COMMENT_MINUTES = 110


def is_taken_by_a_routine(routines: Iterable[Routine]) -> bool:
    """Return whether `/eval` is a routine's own command, in which case it only fires that routine."""
    return any(routine.trigger and routine.trigger.command == COMMAND for routine in routines)


def names_in(payload: Any) -> list[str] | None:
    """Return the routines that a new `/eval` comment names, or None if the event is no such comment."""
    body = text_at("comment.body", payload)
    command, *names = body.partition("\n")[0].split() or [""]
    is_new = text_at("action", payload) == "created" and not is_marked(body)
    if command.lower() == f"/{COMMAND}" and is_new and "issue" in payload and fired_pull(payload):
        return names
    return None
