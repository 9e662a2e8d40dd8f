"""Dotted paths into an event's payload, as filters and templates write them."""

from collections.abc import Mapping
from typing import Any

PATH = r"[\w$@-]++(?:\.[\w$@-]++)*+"
MISSING: Any = object()


def look_up(path: str, payload: Any) -> Any:
    """The value at a path, or MISSING. `event` names the root, unless the payload has a key of that name."""
    steps = path.split(".")
    if steps[0] == "event" and not (isinstance(payload, Mapping) and "event" in payload):
        del steps[0]
    value = MISSING if payload is None else payload
    for step in steps:
        if isinstance(value, Mapping):
            value = value.get(step, MISSING)
        elif isinstance(value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value
