"""Reads and writes JSON as JavaScript does, because a spec's signature covers `JSON.stringify`'s output."""

import json
import math
import re
from typing import Any

MAX_DEPTH = 32

_MAX_EXACT_INTEGER = 2**53  # A JavaScript number holds every whole number below this exactly.
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")


class NotPlainJson(ValueError):
    """The text is not JSON that every parser reads alike. The message quotes none of it."""

    line: int | None = None


def parse(text: str) -> Any:
    """Parse JSON with numbers as doubles. Raises NotPlainJson if two parsers could read it differently."""
    try:
        value = json.loads(
            text,
            object_pairs_hook=_object_without_duplicates,
            parse_int=_number,
            parse_float=_number,
            parse_constant=_number,
        )
    except json.JSONDecodeError as error:
        refusal = NotPlainJson(f"is not valid JSON ({error.msg.removesuffix(' at')})")
        refusal.line = error.lineno
        raise refusal from None
    except RecursionError:
        raise NotPlainJson(f"is nested more than {MAX_DEPTH} deep") from None
    _check_depth(value, MAX_DEPTH)
    return value


def stringify(value: Any) -> str:
    """Return what `JSON.stringify` would, with no spaces and with the keys in the order given."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{stringify(key)}:{stringify(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(stringify, value)) + "]"
    if isinstance(value, float):
        return _format_number(value)
    # Half a surrogate pair is written as its escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def in_javascript_order(value: Any) -> Any:
    """Reorder keys as a JavaScript object does, with those such as "2" first and in rising order."""
    if isinstance(value, list):
        return list(map(in_javascript_order, value))
    if not isinstance(value, dict):
        return value
    indexes = sorted(filter(_is_array_index, value), key=int)
    return {key: in_javascript_order(value[key]) for key in dict.fromkeys([*indexes, *value])}


def _is_array_index(key: str) -> bool:
    return bool(_ARRAY_INDEX.fullmatch(key)) and int(key) < 2**32 - 1


def _format_number(number: float) -> str:
    """Write a number as JavaScript does. Python has the same digits, but uses exponents differently."""
    from decimal import Decimal  # Every run loads this module, and few have a spec.

    shortest = Decimal(repr(number + 0.0)).normalize()  # Adding 0.0 turns -0.0 into 0.0.
    return format(shortest, "f" if -7 < shortest.adjusted() < 21 else "e")


def _object_without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise NotPlainJson("has a duplicate key")
    return fields


def _number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise NotPlainJson("has a number that JSON cannot hold")
    return int(number) if number.is_integer() and abs(number) < _MAX_EXACT_INTEGER else number


def _check_depth(value: Any, levels_left: int) -> None:
    if isinstance(value, dict | list):
        if not levels_left:
            raise NotPlainJson(f"is nested more than {MAX_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, levels_left - 1)
