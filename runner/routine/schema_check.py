"""Checks what a person wrote against a schema.

Values are normalised first, so that `yes` counts as true and `a, b` as a list. Then they are validated.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from runner.routine.problems import FileReport, Where, dotted, letters, nearest
from runner.routine.restrictions import is_restriction, not_enforced
from runner.routine.schemas import Schema, choices
from runner.routine.valid_values import VALID_VALUES, schema_digest, value_digest

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_COMMENT_KEYS = ("$comment", "//")
_LIST_ITEM = re.compile(r"(?:\{[^{}]*+\}|[^,])++")  # A comma inside a glob's braces does not end an item.
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,18}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?")
_MAX_REMEMBERED_VALUES = 256
_MAX_REMEMBERED_LENGTH = 1000


class CheckedFields(NamedTuple):
    valid: dict[str, Any]  # These values are normalised.
    invalid: set[str]


class _SchemaChecker:
    """Validates values against one schema. It remembers the valid ones, since routines repeat each other."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._digest = schema_digest(schema)
        self._accepts: Callable[[Any], bool] | None = None
        # Values are remembered by their repr, because lists are not hashable and 1 equals True.
        self._known_valid = {repr(schema["default"])} if "default" in schema else set()

    def is_valid(self, value: Any) -> bool:
        key = repr(value)
        if key in self._known_valid:
            return True
        digest = value_digest(self._digest, key)
        if not VALID_VALUES.has(digest):
            if not self._passes(value):
                return False
            VALID_VALUES.add(digest)
        if len(key) <= _MAX_REMEMBERED_LENGTH and len(self._known_valid) < _MAX_REMEMBERED_VALUES:
            self._known_valid.add(key)
        return True

    def _passes(self, value: Any) -> bool:
        if self._accepts is None:
            # A command that has nothing new to check starts faster without jsonschema.
            from runner.routine.validator import check_for

            self._accepts = check_for(self._schema)
        return self._accepts(value)


# The key is the id of the schema. Each checker keeps its schema alive, so no id is used twice.
_checkers: dict[int, _SchemaChecker] = {}


def is_valid(schema: Schema, value: Any) -> bool:
    """Return whether the value satisfies the schema, which must be a part of one in `schemas`."""
    if id(schema) not in _checkers:
        _checkers[id(schema)] = _SchemaChecker(schema)
    return _checkers[id(schema)].is_valid(value)


def check_fields(
    data: Mapping[str, Any], schema: Schema, report: FileReport, where: Where = ()
) -> CheckedFields:
    """Check each key of an object on its own, and add what is wrong to `report`.

    `where` is the object's position in its file. A key that has no default may be null, meaning "not set".
    """
    checked = CheckedFields({}, set())
    for key, value in _normalise_object(data, schema, report, where).items():
        field = schema["properties"][key]
        is_unset = value is None and "default" not in field
        if is_unset or is_valid(field, value):
            checked.valid[key] = value
        else:
            # This import is here for the same reason as the one in `_SchemaChecker`.
            from runner.routine.validator import report_errors

            report_errors(value, field, report, (*where, key))
            checked.invalid.add(key)
    return checked


@lru_cache(maxsize=1024)
def suggest_key(key: str, known: tuple[str, ...]) -> str | None:
    """Return the known key that `key` is probably a misspelling of.

    A known key with a word added, such as schedule_note, is the user's own key and not a misspelling.
    """
    sorted_letters = sorted(letters(key))
    for name in known:
        if len(name) == len(key) and sorted(letters(name)) == sorted_letters:
            return name
    return nearest(key, [name for name in known if not key.startswith((f"{name}_", f"{name}-"))])


def _normalise(value: Any, schema: Schema, report: FileReport, where: Where) -> Any:
    types = schema.get("type", "")
    if "array" in types and _is_single_item(value, schema, types):
        value = _as_list(value, schema)
    elif isinstance(value, dict) and schema.get("x-sentence") and len(value) == 1:
        # YAML reads a sentence with a colon as a key and its value.
        [(start, rest)] = value.items()
        if isinstance(rest, str):
            value = f"{start}: {rest}"
    if isinstance(value, str):
        return _normalise_text(value, schema, types)
    if isinstance(value, list) and "items" in schema:
        item_schema = schema["items"]
        return [_normalise(item, item_schema, report, (*where, index)) for index, item in enumerate(value)]
    if isinstance(value, dict) and "object" in types:
        return _normalise_object(value, schema, report, where)
    return value


def _is_single_item(value: Any, schema: Schema, types: str | list[str]) -> bool:
    """Return whether the value stands for a list, in a field that takes either."""
    if not isinstance(types, list) or schema.get("x-as-written"):
        return False
    if isinstance(value, str):
        return not ("boolean" in types and value.lower() in _BOOLEANS)
    return isinstance(value, dict) and "object" in types


def _as_list(value: Any, schema: Schema) -> list[Any]:
    if schema.get("x-commas"):
        return [item.strip() for item in _LIST_ITEM.findall(value) if item.strip()]
    return [value]


def _normalise_text(text: str, schema: Schema, types: str | list[str]) -> Any:
    """Convert text to the field's type. For example, `no` is false for `enabled` and text for `title`."""
    if schema.get("x-as-written"):
        return text
    if "boolean" in types:
        return _BOOLEANS.get(text.lower(), text)
    if ("number" in types or "integer" in types) and _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    known = choices(schema)
    if text not in known:
        for choice in known:
            if letters(choice) == letters(text):
                return choice
    return text


def _normalise_object(
    data: Mapping[str, Any], schema: Schema, report: FileReport, where: Where
) -> dict[str, Any]:
    """Normalise the values of the known keys. Unknown keys are reported and left out."""
    properties = schema.get("properties", {})
    normalised = {}
    for key, value in data.items():
        field = properties.get(key, schema.get("additionalProperties"))
        if field:
            normalised[key] = _normalise(value, field, report, (*where, key))
        elif key not in _COMMENT_KEYS:
            _report_unknown(key, value, schema, report, (*where, key))
    return normalised


def _report_unknown(key: str, value: Any, schema: Schema, report: FileReport, where: Where) -> None:
    known = schema["properties"]
    our_name = schema.get("x-renamed", {}).get(key)
    suggestion = suggest_key(key, tuple(known))
    parents = [name for name, field in known.items() if key in field.get("properties", ())]
    if our_name:
        report.error(where, f"{key} is another product's field; use {our_name} instead")
    elif f"{key}Env" in known:
        report.error(where, f"{dotted(where)} would put a secret in the file; name its variable in {key}Env")
    elif suggestion:
        report.error(where, f"unknown key {dotted(where)}; did you mean {suggestion}?")
    elif parents:
        report.error(where, f"{key} has no effect here; put it inside {parents[0]}")
    elif schema.get("additionalProperties") is False:
        report.error(where, f"unknown key {dotted(where)}; use only {', '.join(known)}")
    elif is_restriction(key, value):
        report.error(where, not_enforced(dotted(where)))
    elif "after" in known and key.lower().startswith("depend"):
        report.warn(where, f"unknown key {key} is ignored; use `after` to follow another routine")
    else:
        report.warn(where, f"unknown key {dotted(where)} is ignored; remove it unless another tool reads it")
