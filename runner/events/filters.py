"""Event filters: one comparison of a path with a literal. There is nothing to evaluate or escape from."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.events.paths import MISSING, PATH, look_up

_COMPARISON = re.compile(rf"({PATH})\s*(==|!=)\s*(.*)", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_UNQUOTED = re.compile(r"true|false|null|-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")


class FilterError(RunnerError):
    """The text is not a filter."""


class Filter(NamedTuple):
    path: str
    equal: bool
    literal: str | float | bool | None

    def holds(self, payload: Any) -> bool:
        """Types are not coerced: 1 is neither "1" nor true. A missing path counts as null."""
        value = look_up(self.path, payload)
        value = None if value is MISSING else value
        same = value == self.literal and isinstance(value, bool) == isinstance(self.literal, bool)
        return same == self.equal


def parse_filter(text: str) -> Filter:
    if comparison := _COMPARISON.fullmatch(text.strip()):
        path, operator, literal = comparison.groups()
        if _QUOTED.fullmatch(literal):
            return Filter(path, operator == "==", re.sub(r"""\\(['"\\])""", r"\1", literal[1:-1]))
        if _UNQUOTED.fullmatch(literal):
            return Filter(path, operator == "==", json.loads(literal))
    raise FilterError(f"cannot read the filter {text[:200]!r}; {_remedy(text, comparison is not None)}")


def first_failing(filters: Sequence[str], payload: Any) -> str | None:
    """The first filter that turns the event away, or None if all hold."""
    return next((text for text in filters if not parse_filter(text).holds(payload)), None)


def _remedy(text: str, compares: bool) -> str:
    if re.search(r"&&|\|\||\s(?:and|or)\s", text, re.IGNORECASE):
        return "a filter is one comparison, so give a list of filters that must all hold"
    if compares and "===" not in text and "!==" not in text:
        return "compare with text in straight quotes, a number, true, false or null"
    return "write path == literal or path != literal, as in issue.state == 'open'"
