"""Provides the functions with which `Routine`, in model.py, declares its fields."""

import dataclasses
import posixpath
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

# Such a function is given the routine. It returns a phrase for each thing that the field gives it access to.
DescribeAccess = Callable[[Any], Iterable[str]]


class RoutineField(NamedTuple):
    """Says how one attribute of a routine is read from its file, and how commands show it."""

    keys: tuple[str, ...]  # These are the frontmatter keys that the value comes from.
    convert: Callable[[Any], Any] | None  # This is None if parse.py works the value out.
    listed: bool
    to_json: Callable[[Any], dict[str, Any]] | None
    access: Mapping[str, DescribeAccess]

    def as_json(self, attribute: str, routine: object) -> dict[str, Any]:
        """Return the attribute as commands show it. Most attributes give one entry, under their own name."""
        if self.to_json:
            return self.to_json(routine)
        return {attribute: _json_value(getattr(routine, attribute))}


def from_key(
    key: str,
    convert: Callable[[Any], Any] = lambda value: value,
    *,
    listed: bool = False,
    to_json: Callable[[Any], dict[str, Any]] | None = None,
    access: Mapping[str, DescribeAccess] | None = None,
) -> Any:
    """Declare an attribute that is read from one frontmatter key.

    - `convert` is given the validated value, or the schema's default, or None if there is neither.
    - `listed` puts the attribute in `routine list --json`.
    - `to_json` is given the routine, and returns what to show in place of the plain value.
    - `access` tells `routine plan` what the value lets a run use, by kind, such as "network" or "secrets".
      The plan lists those as gained or lost. It shows any other change of the value as a changed setting.
    """
    return dataclasses.field(metadata={"field": RoutineField((key,), convert, listed, to_json, access or {})})


def computed(
    *keys: str,
    listed: bool = False,
    to_json: Callable[[Any], dict[str, Any]] | None = None,
    access: Mapping[str, DescribeAccess] | None = None,
) -> Any:
    """Declare an attribute that parse.py works out from `keys`. The options are those of `from_key`."""
    return dataclasses.field(metadata={"field": RoutineField(keys, None, listed, to_json, access or {})})


def declared_fields(model: "type[DataclassInstance]") -> Mapping[str, RoutineField]:
    """Return the declaration of each of a dataclass's attributes, by the attribute's name."""
    return {field.name: field.metadata["field"] for field in dataclasses.fields(model)}


def trimmed(text: str | None) -> str | None:
    return text.strip() if text else None


def unique(items: Iterable[str] | None) -> tuple[str, ...]:
    """Return the items in their order, without repeats."""
    return tuple(dict.fromkeys(items)) if items else ()


def normalised_paths(paths: Iterable[str] | None) -> tuple[str, ...]:
    return unique(posixpath.normpath(path.strip()) for path in paths or ())


def _json_value(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, tuple):
        return [_json_value(item) for item in value]
    return value
