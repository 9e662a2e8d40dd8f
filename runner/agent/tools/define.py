"""Builds a tool's schema and the check of its arguments from one short description."""

from collections.abc import Callable, Mapping
from typing import Any

from runner.agent.tools.tool import Tool, ToolFailed
from runner.errors import RunnerError

Arguments = Mapping[str, Any]
# A type (list means a list of strings), or the strings to choose from.
Kind = type | tuple[str, ...]

_SCHEMAS: Mapping[type, Mapping[str, Any]] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    bool: {"type": "boolean"},
    dict: {"type": "object"},
    list: {"type": "array", "items": {"type": "string"}},
}


def define(
    name: str,
    description: str,
    call: Callable[[Arguments], str],
    required: Mapping[str, Kind],
    optional: Mapping[str, Kind] | None = None,
    *,
    read_only: bool = False,
) -> Tool:
    kinds = {**required, **(optional or {})}

    def checked(arguments: Arguments) -> str:
        given = {key: value for key, value in arguments.items() if value is not None}
        for key, kind in kinds.items():
            if (key in given or key in required) and not _fits(given.get(key), kind):
                raise ToolFailed(f"{name} needs `{key}` to be {_describe(kind)}")
        try:
            return call(given)
        except OSError as error:
            raise ToolFailed(f"{name} failed: {error.strerror}") from error
        except UnicodeEncodeError as error:
            raise ToolFailed(f"{name} was given text that is not valid Unicode") from error
        except RunnerError as error:
            raise ToolFailed(str(error)) from error

    properties = {key: _schema(kind) for key, kind in kinds.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return Tool(name, description, schema, checked, read_only)


def _schema(kind: Kind) -> Mapping[str, Any]:
    return {"enum": list(kind)} if isinstance(kind, tuple) else _SCHEMAS[kind]


def _fits(value: object, kind: Kind) -> bool:
    if isinstance(kind, tuple):
        return value in kind
    if isinstance(value, list):
        return kind is list and all(isinstance(item, str) for item in value)
    return type(value) is kind


def _describe(kind: Kind) -> str:
    return f"one of {', '.join(kind)}" if isinstance(kind, tuple) else f"of type {_SCHEMAS[kind]['type']}"
