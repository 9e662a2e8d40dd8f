"""The project's one JSON Schema validator, and the plain words for what it finds.

jsonschema takes longer to import than most commands take to run, so `schema_check` imports this module
only when there is a new value to check.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any, cast

from jsonschema import Draft7Validator, ValidationError, validators

from runner.routine.problems import OPT_IN, FileReport, Where, did_you_mean, dotted
from runner.routine.schemas import Schema, choices

_MAX_ERRORS = 100
_MAX_SHOWN_LENGTH = 60
_TYPE_WORDS = {
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a plain number such as 10 or 0.5",
    "array": "a list",
    "object": "a mapping of keys to values",
}
_BOUND_WORDS = {
    "exclusiveMinimum": "must be above {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "minItems": "must list at least {}",
    "maxItems": "must list at most {}",
    "minLength": "must not be empty",
    "maxLength": "must be at most {} characters long",
}


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    """Compile a schema's pattern so that `$` means the very end. Python's `$` allows a last line break."""
    return re.compile(re.sub(r"(?<!\\)\$", r"\\Z", pattern))


def _check_pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _compile(pattern).search(value):
        yield ValidationError("the text does not match the pattern")


def _check_properties(validator: Any, properties: Schema, value: Any, schema: Schema) -> Any:
    if isinstance(value, dict):
        properties = {
            key: field
            for key, field in properties.items()
            if key in value and not check_for(field)(value[key])
        }
    return _STANDARD["properties"](validator, properties, value, schema) if properties else None


def _check_items(validator: Any, item_schema: Schema, value: Any, schema: Schema) -> Any:
    if isinstance(value, list) and all(map(check_for(item_schema), value)):
        return None
    return _STANDARD["items"](validator, item_schema, value, schema)


# jsonschema builds a validator for each property and item that it checks, which takes longer than checking.
# So kept validators are asked first, and the standard keywords are left only to describe what is wrong.
_STANDARD: Mapping[str, Any] = Draft7Validator.VALIDATORS
_KEYWORDS = {"pattern": _check_pattern, "properties": _check_properties, "items": _check_items}
Validator = validators.extend(Draft7Validator, _KEYWORDS)  # type: ignore[no-untyped-call]
# The key is the id of the schema. Each validator keeps its schema alive, so no id is used twice.
_checks: dict[int, Callable[[Any], bool]] = {}


def check_for(schema: Schema) -> Callable[[Any], bool]:
    """Return a function that says whether a value satisfies the schema, which must have no `$ref`."""
    if id(schema) not in _checks:
        _checks[id(schema)] = Validator(schema).is_valid
    return _checks[id(schema)]


def report_errors(value: Any, schema: Schema, report: FileReport, where: Where) -> None:
    """Add an error to `report` for each way in which the value at `where` breaks the schema."""
    errors = []
    for error in islice(Validator(schema).iter_errors(value), _MAX_ERRORS):
        error_where = (*where, *error.absolute_path)
        errors.append((error_where, _message(error, dotted(error_where))))
    for error_where, message in dict.fromkeys(errors):
        report.error(error_where, message)


def _message(error: ValidationError, name: str) -> str:
    schema = cast(Schema, error.schema)
    value = cast(Any, error.instance)
    is_text = isinstance(value, str)
    if error.validator in ("type", "required") and error.path and isinstance(error.path[-1], int):
        name = f"item {error.path[-1] + 1} of {name}"
    if value is None:
        return f"{name} has no value; give one, or remove it"
    if error.validator == "required":
        missing = [key for key in schema["required"] if key not in value]
        return f"{name} needs {' and '.join(missing)}"
    if is_text and value.endswith("\n") and Draft7Validator(schema).is_valid(value):
        return f"{name} must not end in a line break; write it on one line"
    if value == "Workflow" and name.endswith("tools"):
        return f"the Workflow tool {OPT_IN}"
    if is_text and "x-same-as" in schema and "(" in value:
        return f"{name}: the runner cannot limit a tool as {_shown(value)} does; name the whole tool, or none"
    if schema.get("x-secret") or error.validator == "oneOf":
        return f"{name} {schema['errorMessage']}"
    hint = did_you_mean(value, choices(schema)) if is_text else ""
    return f"{name} {_requirement(error, schema)}, not {_shown(value)}{hint}"


def _requirement(error: ValidationError, schema: Schema) -> str:
    """Return what the value must be, as words that follow the field's name."""
    if "enum" in schema:
        return f"must be one of {', '.join(schema['enum'])}"
    if error.validator == "type" and "null" not in schema["type"]:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        cause = "has a colon or starts with {" if isinstance(error.instance, dict) else "starts with ["
        advice = f" (quote it if it {cause})" if types == ["string"] else ""
        return f"must be {' or '.join(_TYPE_WORDS[name] for name in types)}{advice}"
    if str(error.validator) in _BOUND_WORDS:
        return _BOUND_WORDS[str(error.validator)].format(error.validator_value)
    return str(schema["errorMessage"])


def _shown(value: Any) -> str:
    """Return the value as a message shows it. A long value is only described."""
    if isinstance(value, list):
        return f"a list of {len(value):,}"
    if isinstance(value, dict):
        return "a mapping"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_SHOWN_LENGTH else f"a value of {len(text):,} characters"
