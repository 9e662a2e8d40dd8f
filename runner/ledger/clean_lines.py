"""Reads a ledger line in which nothing needs mending, four times as fast as `Entry.from_json` does.

msgspec checks each value's type while it decodes. It is given types that accept only the values that
`entry_fields` would keep as they are, so it decides nothing: any other line is left to `Entry.from_json`.
"""

import sys
from collections.abc import Callable
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
from msgspec import Meta

from runner.clock import parse_instant
from runner.errors import RunnerError
from runner.frozen import frozen_instance
from runner.ledger import entry_fields
from runner.ledger.entry import VERSION, Entry, Status
from runner.ledger.entry_fields import MAX_BULLET_LENGTH_READ, MAX_BULLETS_READ, MAX_NUMBER, OPTIONAL_FIELDS

# `json` refuses an integer with more digits than this, but msgspec would skip it in an unknown field.
_MAX_LINE_BYTES = sys.int_info.default_max_str_digits

_IN_RANGE = Meta(ge=0, lt=MAX_NUMBER)
_Number = Annotated[int, _IN_RANGE] | Annotated[float, _IN_RANGE]
_Bullet = Annotated[str, Meta(max_length=MAX_BULLET_LENGTH_READ)]

# This gives the type of the values that each function keeps as they are.
_KEPT_BY: dict[Callable[[Any], Any], Any] = {
    entry_fields.read_text: str | None,
    entry_fields.read_texts: tuple[str, ...],
    entry_fields.read_number: _Number | None,
    entry_fields.read_counts: dict[str, _Number] | None,
    entry_fields.read_mapping: dict[str, Any] | None,
    entry_fields.read_mappings: tuple[Annotated[dict[str, Any], Meta(min_length=1)], ...],
}
# These fields still go through their functions.
_NOT_TYPED = frozenset(name for name, read in OPTIONAL_FIELDS.items() if read not in _KEPT_BY)
_TYPES = {
    "v": NotRequired[Literal[VERSION]],
    "ts": str,
    "routine": Annotated[str, Meta(min_length=1)],
    "status": Status,
    "bullets": Annotated[tuple[_Bullet, ...], Meta(max_length=MAX_BULLETS_READ)],
    **{name: NotRequired[_KEPT_BY.get(read, Any)] for name, read in OPTIONAL_FIELDS.items()},
}
_decode = msgspec.json.Decoder(TypedDict("CleanLine", _TYPES)).decode  # type: ignore[operator]


def read_clean_line(line: bytes) -> Entry | None:
    """Return the line's entry, or None if the line is not clean."""
    if len(line) > _MAX_LINE_BYTES:
        return None
    try:
        # msgspec does not check the UTF-8 of a field that it skips, so it is given text.
        fields = _decode(line.decode())
        fields["ts"] = parse_instant(fields["ts"])
    except (ValueError, RecursionError, RunnerError):
        return None
    fields.pop("v", None)
    for name in _NOT_TYPED:
        if name in fields:
            fields[name] = OPTIONAL_FIELDS[name](fields[name])
    return frozen_instance(Entry, fields)
