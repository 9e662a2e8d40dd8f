"""Builds frozen dataclasses quickly, for those that a large fleet has many thousands of."""

from typing import Any, TypeVar

T = TypeVar("T")


def frozen_instance(kind: type[T], fields: dict[str, Any]) -> T:
    """Return the same as `kind(**fields)`, with no check of the names. The instance keeps the dict.

    The class's own `__init__` makes a call for every field, even one that is left at its default. A field
    that is not given must have a plain default, which the class itself then supplies.
    """
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", fields)
    return instance
