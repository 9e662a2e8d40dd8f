"""Defines a routine's `inputs`, and which values each of them takes.

Every value is kept as text, which is how a form, a command line and an environment variable all carry it.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from runner.events.templates import NUMBER

MAX_VALUE_LENGTH = 8192
# This finds `{{inputs.NAME}}`, and captures the name.
PLACEHOLDER = re.compile(r"\{\{ *+inputs\.([\w-]++) *+\}\}")

_BOOLEANS = {"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_MAX_CHOICES_SHOWN = 20


@dataclass(frozen=True)
class Input:
    """A value that each run may be given. One whose `default` is None must be given."""

    type: Literal["string", "number", "boolean"] = "string"
    default: str | None = None
    choices: tuple[str, ...] = ()
    description: str | None = None

    @property
    def own_values(self) -> tuple[str, ...]:
        """These values are written in the routine's file, and so are trusted as the file is."""
        defaults = () if self.default is None else (self.default,)
        booleans = ("true", "false") if self.type == "boolean" else ()
        return tuple(dict.fromkeys((*defaults, *(self.choices or booleans))))

    @property
    def is_free(self) -> bool:
        """Whether it takes values that the file does not list."""
        return not self.choices and self.type != "boolean"

    def normalise(self, value: object) -> str:
        return _normalise(value, self.type)

    def problem_with(self, value: str) -> str | None:
        """Return the end of a sentence that says what the value must be, or None if it will do."""
        if len(value) > MAX_VALUE_LENGTH:
            return f"has {len(value):,} characters, past the limit of {MAX_VALUE_LENGTH:,}"
        if _UNPRINTABLE.search(value):
            return "must be plain text, with no control character"
        if value == "" == self.default:
            return None
        if self.choices and value not in self.choices:
            more = ", …" if self.choices[_MAX_CHOICES_SHOWN:] else ""
            return f"must be one of {', '.join(self.choices[:_MAX_CHOICES_SHOWN])}{more}"
        if self.type == "number" and not NUMBER.fullmatch(value):
            return "must be a number, such as 12 or 0.5"
        if self.type == "boolean" and value not in _BOOLEANS.values():
            return "must be true or false"
        return None


def read_inputs(inputs: Mapping[str, Mapping[str, Any] | None] | None) -> dict[str, Input]:
    return {name: _read_input(settings or {}) for name, settings in (inputs or {}).items()}


def variable_name(name: str) -> str:
    """Return the environment variable in which scripts get the input."""
    return f"ROUTINE_INPUT_{name.upper().replace('-', '_')}"


def with_defaults(inputs: Mapping[str, Input], given: Mapping[str, object]) -> dict[str, str]:
    """Return the value of each input that has one. Nothing is checked, and unknown names are left out."""
    values = {}
    for name, declared in inputs.items():
        if name in given:
            values[name] = declared.normalise(given[name])
        elif declared.default is not None:
            values[name] = declared.default
    return values


def fill(text: str, values: Mapping[str, str]) -> str:
    """Fill the placeholders of these inputs in one pass, so that no value is read as a template."""
    return PLACEHOLDER.sub(lambda placeholder: values.get(placeholder[1], placeholder[0]), text)


def _read_input(settings: Mapping[str, Any]) -> Input:
    kind = settings.get("type", "string")
    default = settings.get("default")
    return Input(
        type=kind,
        default=None if default is None else _normalise(default, kind),
        choices=tuple(dict.fromkeys(_normalise(choice, kind) for choice in settings.get("choices", ()))),
        description=settings.get("description", "").strip() or None,
    )


def _normalise(value: object, kind: str) -> str:
    """Return a value as text. A number or a boolean from JSON is spelled as JSON does."""
    text = value if isinstance(value, str) else json.dumps(value)
    if kind == "string":
        return text.replace("\r\n", "\n")
    text = text.strip()
    return _BOOLEANS.get(text.lower(), text) if kind == "boolean" else text
