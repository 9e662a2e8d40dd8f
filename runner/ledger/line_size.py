"""Keeps a ledger line short, since every reader of the ledger pays for its length."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.ledger.entry import Entry, dump_json

MAX_LINE_BYTES = 16_000

# The appender adds the line's id, and a count for each later month.
_MAX_ENTRY_BYTES = MAX_LINE_BYTES - 1000
_FREE_TEXT = (
    "notes",
    "delivery",
    "github",
    "calls",
    "trust",
    "tokens",
    "batch",
    "model",
    "rungs",
    "mcp",
    "trigger",
)
_LAST_RESORT = ("link", "detail", "occurrence", "bullets")


def fitted(entry: Entry) -> Entry:
    """Return the entry, cut as little as will make it fit. Its list of files is cut before its texts."""
    if _fits(entry):
        return entry
    count = entry.artifact_count or len(entry.artifacts) or None
    short = replace(entry, artifacts=(), artifact_count=count)
    for names in (_FREE_TEXT, _LAST_RESORT):
        for length in (2000, 500, 200, 50, 20):
            if not _fits(short):
                short = replace(short, **{name: _clipped(getattr(short, name), length) for name in names})
    room = _MAX_ENTRY_BYTES - _size(replace(short, artifacts=entry.artifacts[:1]))
    listed = []
    for artifact in entry.artifacts:
        room -= len(dump_json(dict(artifact)))
        if room < 0:
            break
        listed.append(artifact)
    return replace(short, artifacts=tuple(listed), artifact_count=count if len(listed) != count else None)


def _clipped(value: Any, length: int) -> Any:
    """Cut texts to that length, and lists and mappings to a quarter as many items."""
    if isinstance(value, str):
        return value if len(value) <= length else f"{value[: length - 1]}…"
    if isinstance(value, Mapping):
        items = list(value.items())[: length // 4]
        return {_clipped(key, length): _clipped(item, length) for key, item in items}
    if isinstance(value, list | tuple):
        return tuple(_clipped(item, length) for item in value[: length // 4])
    return value


def _fits(entry: Entry) -> bool:
    return _size(entry) <= _MAX_ENTRY_BYTES


def _size(entry: Entry) -> int:
    return len(dump_json(entry.to_json()))
