"""Loads the JSON Schemas, which define the fields, their limits and their defaults.

The schemas use these keywords beside the standard ones:

- `errorMessage` says what a refused value must be.
- `x-as-written` keeps a value as it is, though it reads as a number or a boolean, or as a list's only item.
- `x-commas` lets a text with commas stand for a list.
- `x-links` maps phrases of a description to pages of the manual, for `scripts/field_tables.py`.
- `x-secret` keeps a refused value out of the error message.
- `x-field` names the field at which a rule in `allOf` is reported.
- `x-renamed` maps other products' field names to ours.
- `x-same-as` maps Claude Code's tool names to ours.
- `x-left-out` lists the Claude Code tools that are accepted, but that a run does not get.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from runner.channels.registry import channel_schema, option_schemas
from runner.github.periods import PERIOD_SCHEMA
from runner.github.write_table import write_schemas
from runner.routine.tool_table import tool_name_schema

Schema = dict[str, Any]

_MODEL_ALIASES = {"sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6", "haiku": "claude-haiku-5-5"}


@cache
def routine_schema() -> Schema:
    """Return the schema of a routine's fields. Delivery options, tools and writes come from their tables."""
    schema = _read("schema.json")
    schema["definitions"]["destination"]["properties"] |= option_schemas()
    schema["properties"]["github"]["properties"]["write"]["properties"] = write_schemas()
    schema["properties"]["propose"]["properties"]["close_after"] = PERIOD_SCHEMA
    schema["definitions"]["tool"] = tool_name_schema()
    return _expand_references(schema)


@cache
def config_schema() -> Schema:
    """Return the config's schema. Its `defaults` take every routine field apart from `name` and `after`."""
    schema = _read("config.schema.json")
    schema["properties"]["channels"]["additionalProperties"] = channel_schema()
    schema = _expand_references(schema)
    routine = routine_schema()
    fields = {name: field for name, field in routine["properties"].items() if name not in ("name", "after")}
    schema["properties"]["defaults"] |= {
        "properties": fields,
        "additionalProperties": False,
        "x-renamed": routine["x-renamed"],
    }
    return schema


@cache
def widgets_schema() -> Schema:
    return _expand_references(_read("widgets.schema.json"))


@cache
def case_schema() -> Schema:
    return _expand_references(_read("case.schema.json"))


def defaults_of(schema: Schema) -> dict[str, Any]:
    """Return the default of each of an object's keys, or None for a key that has no default."""
    return {name: field.get("default") for name, field in schema["properties"].items()}


def choices(schema: Schema) -> list[str]:
    """Return the words that a field takes. If it takes other forms too, the words come first in `anyOf`."""
    words: list[str] = (schema["anyOf"][0] if "anyOf" in schema else schema).get("enum", [])
    return words


def model_id(model: str) -> str:
    """Return the API id that an alias such as `sonnet` stands for. Any other name is returned as it is."""
    return _MODEL_ALIASES.get(model.lower(), model)


def built_in_model_names() -> list[str]:
    """Return the aliases, and the ids that they stand for."""
    return [*_MODEL_ALIASES, *_MODEL_ALIASES.values()]


def is_built_in(model: str) -> bool:
    """Return whether one of the aliases stands for this id."""
    return model in _MODEL_ALIASES.values()


def _read(name: str) -> Schema:
    schema: Schema = json.loads(Path(__file__).with_name(name).read_bytes())
    return schema


def _expand_references(schema: Schema) -> Schema:
    """Write out a schema's references, so that each field can be validated on its own."""
    definitions = schema.pop("definitions")

    def expand(node: Any) -> Any:
        if isinstance(node, list):
            return [expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        shared = expand(definitions[node["$ref"].rpartition("/")[2]]) if "$ref" in node else {}
        return shared | {key: expand(value) for key, value in node.items() if key != "$ref"}

    expanded: Schema = expand(schema)
    return expanded
