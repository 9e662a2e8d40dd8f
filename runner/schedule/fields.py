"""One field of a cron expression, read as Debian cron reads it."""

import re
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from runner.schedule.errors import ScheduleError

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAY_NAMES = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")

_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>[0-9]{1,4}))?", re.ASCII)


class Kind(NamedTuple):
    label: str
    low: int
    high: int
    names: tuple[str, ...] = ()


MINUTE = Kind("minute", 0, 59)
HOUR = Kind("hour", 0, 23)
DAY = Kind("day of the month", 1, 31)
MONTH = Kind("month", 1, 12, MONTH_NAMES)
WEEKDAY = Kind("day of the week", 0, 7, WEEKDAY_NAMES)


class Field(NamedTuple):
    text: str  # In numbers, with Sunday as 0.
    values: tuple[int, ...]

    @property
    def wild(self) -> bool:
        """Debian cron looks only at the first character, so `*/2` is a wildcard too."""
        return self.text.startswith("*")


@lru_cache(maxsize=4096)
def parse_field(text: str, kind: Kind) -> Field:
    terms = [_parse_term(term, kind) for term in text.split(",")]
    values = {value for term in terms for value in term.values}
    spelling = ",".join(dict.fromkeys(term.text for term in terms))
    if kind is WEEKDAY:
        values = {value % 7 for value in values}
        spelling = spelling if spelling.startswith("*") else spell(values)
    return Field(spelling, tuple(sorted(values)))


def spell(values: set[int]) -> str:
    """Write values as a cron list, with a range for three or more in a row."""
    runs = groupby(enumerate(sorted(values)), key=lambda pair: pair[1] - pair[0])
    spans = [[value for _, value in run] for _, run in runs]
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 2 else ",".join(map(str, span)) for span in spans)


def parse_value(word: str, kind: Kind) -> int:
    if word.isdigit() and len(word) < 5 and kind.low <= int(word) <= kind.high:
        return int(word)
    for index, name in enumerate(kind.names):
        if len(word) >= 3 and name.startswith(word):
            return kind.low + index
    names = f" or a name such as {kind.names[1][:3].upper()}" if kind.names else ""
    raise ScheduleError(f"the {kind.label} cannot be {word!r}; use {kind.low} to {kind.high}{names}")


def _parse_term(term: str, kind: Kind) -> Field:
    found = _TERM.fullmatch(term)
    if not found:
        raise ScheduleError(f"the {kind.label} cannot be {term!r}; use *, a value, a range or a step")
    step = int(found["step"] or 1)
    if not 1 <= step <= kind.high + 1:
        raise ScheduleError(
            f"the step in {term!r} does not fit the {kind.label}, which runs from {kind.low} to {kind.high} "
            "and then starts again; use a smaller step above zero, or list the values"
        )
    stride = f"/{step}" if step > 1 else ""
    if not found["first"]:
        return Field(f"*{stride}", tuple(range(kind.low, kind.high + 1, step)))
    first = parse_value(found["first"], kind)
    last = parse_value(found["last"], kind) if found["last"] else kind.high if found["step"] else first
    if first <= last:
        spelling = f"{first}-{last}{stride}" if first < last else str(first)
        return Field(spelling, tuple(range(first, last + 1, step)))
    if stride:
        raise ScheduleError(f"the range in {term!r} runs backwards and has a step; list the values instead")
    wrapped = {*range(first, kind.high + 1), *range(kind.low, last + 1)}
    return Field(spell(wrapped), tuple(wrapped))
