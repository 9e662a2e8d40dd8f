"""Checks the schema's rules that span several fields, such as that `at` excludes `schedule`.

The rules ask only which keys are there, and whether a value is one that they name. Routines that differ in
everything else get the same answer, so the validator is asked once for them all.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from runner.routine.schema_check import is_valid
from runner.routine.schemas import Schema, routine_schema

RULES: list[Schema] = routine_schema()["allOf"]

_Outline = tuple[tuple[str, Any], ...]


def broken_rules(fields: Mapping[str, Any]) -> list[Schema]:
    return _broken_by(_outline(fields))


def _words_in(part: Any) -> Iterator[Any]:
    """Yield every key and every plain value in a part of the schema."""
    if isinstance(part, dict):
        yield from _words_in([*part, *part.values()])
    elif isinstance(part, list):
        for item in part:
            yield from _words_in(item)
    else:
        yield part


_WORDS = frozenset(_words_in(RULES))


def _outline(fields: Mapping[str, Any]) -> _Outline:
    """Return the fields that a rule names, with None for each value that no rule could tell from another."""
    outline: list[tuple[str, Any]] = []
    for key, value in fields.items():
        if key not in _WORDS:
            continue
        if isinstance(value, dict):
            outline.append((key, _outline(value)))
        else:
            outline.append((key, value if isinstance(value, str | bool) and value in _WORDS else None))
    return tuple(outline)


@lru_cache(maxsize=256)
def _broken_by(outline: _Outline) -> list[Schema]:
    return [rule for rule in RULES if not is_valid(rule, _as_fields(outline))]


def _as_fields(outline: _Outline) -> dict[str, Any]:
    return {key: _as_fields(value) if isinstance(value, tuple) else value for key, value in outline}
