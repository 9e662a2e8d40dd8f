"""Puts a routine's inputs in the form that starts its workflow, and reads what was entered there."""

from collections.abc import Mapping
from typing import Any

from runner.actions.render import FormText
from runner.routine.inputs import Input

# The runner's own fields have these names.
_RESERVED = ("text", "tick", "member")
_PREFIX = "input-"


def input_fields(inputs: Mapping[str, Input]) -> dict[str, dict[str, Any]]:
    """Return the form's fields for a routine's inputs.

    None is marked as required, since GitHub would then refuse the watchdog's request for a tick.
    """
    return {_field_name(name): _field(name, declared) for name, declared in _asked_for(inputs).items()}


def entered_inputs(inputs: Mapping[str, Input], form: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values in a submitted form, by input. A field that was left empty gives no value."""
    entered = {name: form.get(_field_name(name)) for name in _asked_for(inputs)}
    return {name: value for name, value in entered.items() if value not in (None, "")}


def _asked_for(inputs: Mapping[str, Input]) -> dict[str, Input]:
    """Leave out each input that has only one value, as one from a matrix has."""
    return {name: declared for name, declared in inputs.items() if declared.choices != (declared.default,)}


def _field_name(name: str) -> str:
    """Return the input's own name, unless the form needs that for another field. GitHub ignores case."""
    is_taken = name.lower() in _RESERVED or name.lower().startswith(_PREFIX)
    return _PREFIX + name if is_taken else name


def _field(name: str, declared: Input) -> dict[str, Any]:
    """Return one field. It is plain text if a menu or a box to tick could not give every value."""
    label = declared.description or name
    fits = all(value and FormText.allows(value) for value in declared.own_values)
    field: dict[str, Any] = {"type": "string"}
    if declared.choices and fits:
        field = {"type": "choice", "options": [FormText(choice) for choice in declared.choices]}
    elif declared.type != "string" and fits:
        field = {"type": declared.type}
    elif not declared.is_free:
        label += f" (one of {', '.join(filter(None, declared.own_values))})"
    if declared.default is None:
        label += " (required)"
    elif fits:
        is_box = field["type"] == "boolean"
        field["default"] = declared.default == "true" if is_box else FormText(declared.default)
    return {"description": FormText.made_safe(label), **field}
