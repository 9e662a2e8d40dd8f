"""Converts between state documents and dataclasses, checking types and keeping unknown keys.

Runners of two releases share the documents during an upgrade, so neither may drop what the other wrote.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from runner.clock import iso

# This is the metadata of a field that is no part of the document.
NOT_STORED = {"stored": False}


def stored_as(key: str) -> dict[str, str]:
    """Return the metadata of a field whose key in the document differs from its name."""
    return {"key": key}


@dataclass
class StateRecord:
    """The base of every dataclass that is stored in a state document."""

    unknown: dict[str, Any] = field(default_factory=dict, kw_only=True, repr=False, metadata=NOT_STORED)


R = TypeVar("R", bound=StateRecord)


def from_document(kind: type[R], document: Any) -> R:
    """Build the record. Raises ValueError, naming the key, if one is missing or has the wrong type."""
    _require(document, dict)
    # The annotation is for mypy, which takes a dataclass's type to be unhashable.
    record_type: type = kind
    stored_fields = _stored_fields(record_type)
    known = {}
    unknown = {}
    for key, value in document.items():
        if key not in stored_fields:
            unknown[key] = value
            continue
        try:
            known[stored_fields[key].name] = _convert(stored_fields[key].type, value)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    for key, stored_field in stored_fields.items():
        if stored_field.is_required and key not in document:
            raise ValueError(f"{key} is missing")
    return kind(**known, unknown=unknown)


def to_document(record: StateRecord, *, omit_empty: bool = False) -> dict[str, Any]:
    document = dict(record.unknown)
    record_type: type = type(record)
    for key, stored_field in _stored_fields(record_type).items():
        value = getattr(record, stored_field.name)
        if value or not omit_empty:
            document[key] = _as_json(value, omit_empty)
    return document


class _StoredField(NamedTuple):
    name: str
    type: Any
    is_required: bool


@cache
def _stored_fields(kind: type) -> dict[str, _StoredField]:
    """Return the dataclass's stored fields, by their keys in the document."""
    hints = get_type_hints(kind)
    stored_fields = {}
    for declared in fields(kind):
        if declared.metadata != NOT_STORED:
            key = declared.metadata.get("key", declared.name)
            is_required = declared.default is MISSING and declared.default_factory is MISSING
            stored_fields[key] = _StoredField(declared.name, hints[declared.name], is_required)
    return stored_fields


def _convert(kind: Any, value: Any) -> Any:
    if kind is Any or type(value) is kind:
        return value
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin in (Union, UnionType):
        (present,) = (each for each in arguments if each is not NoneType)
        return None if value is None else _convert(present, value)
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"expected one of {', '.join(arguments)}")
        return value
    if origin is list:
        return [_convert(arguments[0], item) for item in _require(value, list)]
    if origin is tuple:
        return tuple(_convert(*pair) for pair in zip(arguments, _require(value, list), strict=True))
    if origin in (dict, Mapping):
        return _convert_values(arguments[1], _require(value, dict))
    if kind is datetime:
        instant = datetime.fromisoformat(_require(value, str))
        if instant.tzinfo is None:
            raise ValueError("expected a time with its zone")
        return instant
    if issubclass(kind, StateRecord):
        return from_document(kind, value)
    if kind is float and isinstance(value, int):
        return value
    return _require(value, kind)


def _convert_values(kind: Any, mapping: dict[str, Any]) -> dict[str, Any]:
    # A large fleet's tallies hold many plain values, which are quicker to check together.
    if set(map(type, mapping.values())) == {kind}:
        return dict(mapping)
    return {key: _convert(kind, value) for key, value in mapping.items()}


def _require(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _as_json(value: Any, omit_empty: bool) -> Any:
    if isinstance(value, StateRecord):
        return to_document(value, omit_empty=omit_empty)
    if isinstance(value, datetime):
        return iso(value, "auto")
    if isinstance(value, list | tuple):
        return [_as_json(item, omit_empty) for item in value]
    if isinstance(value, Mapping):
        return {key: _as_json(item, omit_empty) for key, item in value.items()}
    return value
