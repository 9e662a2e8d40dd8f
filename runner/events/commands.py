"""Reads a command, such as `/triage now`, from a comment, a review or a description on GitHub."""

import re
from collections.abc import Mapping
from typing import Any

from runner.events.paths import text_at
from runner.events.places import DESCRIPTIONS


def command_args(name: str, payload: Any) -> str | None:
    """Return what follows `/name` in the event's own text, or None if it does not start that way.

    Letter case is ignored, as it is in a workflow's condition.
    """
    # The event of a comment has its item's description too, and that is not what was just written.
    keys = payload.keys() if isinstance(payload, Mapping) else ()
    post = next((key for key in ("comment", "review", *DESCRIPTIONS) if key in keys), "comment")
    body = text_at(f"{post}.body", payload)
    command = re.match(rf"/{re.escape(name)}(?:[ \t\r\n]|\Z)", body, re.IGNORECASE | re.ASCII)
    return body[command.end() :].strip() if command else None


def with_command(name: str | None, payload: Any) -> Any:
    """Return the payload with `command.name` and `command.args` added, if it holds that command."""
    args = command_args(name, payload) if name else None
    if args is None or not isinstance(payload, Mapping):
        return payload
    return {**payload, "command": {"name": name, "args": args}}
