"""Finds the dates on which a cron expression fires. This is the only module that imports croniter.

croniter is given no time zone, because it fires twice in a repeated hour. It is given lists and no ranges,
because it reads `1-1` as every day.
This module itself decides whether both the day and the weekday must match.
"""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from runner.schedule.errors import ScheduleError
from runner.schedule.fields import DAY, MONTH, WEEKDAY, CronField, parse_field, parse_value

ONE_DAY = timedelta(days=1)

_MONTH_LENGTHS = (0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_FULL_CALENDAR_CYCLE = (date(2024, 1, 1), date(2053, 1, 1))  # Weekdays and leap years repeat every 28 years.
_NEAREST_WEEKDAY = re.compile(r"(l|[1-9]|1[0-9]|2[0-8])w")
_NTH_WEEKDAY = re.compile(r"(?P<day>[a-z0-9]+?)(?:#(?P<nth>[1-5])|l)")


class Days(NamedTuple):
    """The dates that the last three fields of a cron expression match."""

    text: str  # These are the three fields, as one string.
    portable: str  # This is `text` without L, W and #. It may match more dates.
    # These are for croniter. A date matches if it matches all three fields of any pattern.
    patterns: tuple[str, ...]
    weekly: tuple[int, ...]  # These are the weekdays, if neither the day nor the month is restricted.
    warnings: tuple[str, ...]

    def on_or_after(self, day: date) -> date | None:
        return self._nearest(day, 1)

    def on_or_before(self, day: date) -> date | None:
        return self._nearest(day, -1)

    def shortest_gap(self) -> timedelta:
        if self.weekly:
            return ONE_DAY * min(b - a for a, b in pairwise((*self.weekly, self.weekly[0] + 7)))
        return _shortest_gap(self)

    def _nearest(self, day: date, direction: int) -> date | None:
        """Return the nearest matching date. `direction` is 1 to look forward, and -1 to look back."""
        if day.isoweekday() in self.weekly:
            return day
        if self.weekly:  # This is the usual case, and it need not pay for importing croniter.
            away = min((weekday - day.isoweekday()) * direction % 7 for weekday in self.weekly)
            return day + ONE_DAY * (away * direction)
        candidates = filter(None, (_search(pattern, day, direction) for pattern in self.patterns))
        return min(candidates, key=lambda candidate: abs(candidate - day), default=None)


@lru_cache(maxsize=4096)
def parse_days(day_text: str, month_text: str, weekday_text: str) -> Days:
    """Read the last three fields of a cron expression, which must be in lower case."""
    day, day_pattern, portable_day = _parse_day("*" if day_text == "?" else day_text)
    month = parse_field(month_text, MONTH)
    weekday, weekday_pattern, portable_weekday = _parse_weekday("*" if weekday_text == "?" else weekday_text)
    has_nth_weekday = portable_weekday != weekday.text
    if ("W" in day.text and weekday.text != "*") or (has_nth_weekday and day.text != "*"):
        raise ScheduleError("with W, # or a last weekday in one day field, the other day field must be *")
    # In cron, a date needs to match only one of the two day fields, unless one of them is a wildcard.
    must_match_both = day.is_wildcard or weekday.is_wildcard
    months = _as_list(month)
    patterns = [f"{day_pattern} {months} {weekday_pattern if must_match_both else '*'}"]
    if "L" not in day.text and day.values[0] > max(_MONTH_LENGTHS[number] for number in month.values):
        if must_match_both:
            raise ScheduleError(
                f"it never fires: month {month.text} has no day {day.text}; L is the last day"
            )
        patterns = []
    if not must_match_both:
        patterns.append(f"* {months} {weekday_pattern}")
    is_weekly = day.text == month.text == "*" and not has_nth_weekday
    return Days(
        text=f"{day.text} {month.text} {weekday.text}",
        portable=f"{portable_day} {month.text} {portable_weekday}",
        patterns=tuple(patterns),
        weekly=weekday.values if is_weekly else (),
        warnings=_warnings(day, month, weekday),
    )


def _parse_day(text: str) -> tuple[CronField, str, str]:
    """Return the day field, its spelling for croniter, and its spelling without L and W."""
    if text == "lw":
        return CronField("LW", ()), "31w", "26-31"  # croniter moves day 31 back to the end of a short month.
    if _NEAREST_WEEKDAY.fullmatch(text):
        number = int(text[:-1])
        return CronField(text.upper(), (number,)), text, f"{max(1, number - 2)}-{number + 2}"
    terms = text.split(",")
    if set(terms) == {"l"}:
        return CronField("L", ()), "l", "28-31"
    field = parse_field(",".join(term for term in terms if term != "l"), DAY)
    if "l" in terms and field.text != "*":
        return field._replace(text=f"{field.text},L"), f"{_as_list(field)},l", f"{field.text},28-31"
    return field, _as_list(field), field.text


def _parse_weekday(text: str) -> tuple[CronField, str, str]:
    """Return the weekday field, its spelling for croniter, and its spelling without L and #."""
    terms = [_NTH_WEEKDAY.fullmatch(term) for term in text.split(",")]
    if not all(terms):
        if any(terms):
            raise ScheduleError(f"{text!r} mixes plain weekdays with # or L; use one kind")
        field = parse_field(text, WEEKDAY)
        return field, _as_list(field), field.text
    pairs = sorted({(parse_value(term["day"], WEEKDAY) % 7, term["nth"] or "") for term in terms if term})
    plain = parse_field(",".join(str(day) for day, _ in pairs), WEEKDAY)
    spelling = ",".join(f"{day}#{nth}" if nth else f"{day}L" for day, nth in pairs)
    pattern = ",".join(f"{day}#{nth}" if nth else f"l{day}" for day, nth in pairs)
    return plain._replace(text=spelling), pattern, plain.text


def _as_list(field: CronField) -> str:
    return "*" if field.text == "*" else ",".join(map(str, field.values))


def _warnings(day: CronField, month: CronField, weekday: CronField) -> tuple[str, ...]:
    warnings = []
    if not day.is_wildcard and not weekday.is_wildcard:
        warnings.append(
            f"it fires on day {day.text} of the month and also on weekday {weekday.text}, not only when both "
            "match; for the first Monday of a month write `* * 1#1` as the last three fields"
        )
    if "/" in day.text and day.is_wildcard:
        warnings.append(
            f"{day.text} starts again on the 1st of each month, so the gaps are uneven; list the days"
        )
    for field, label, cycle in ((month, "year", 12), (weekday, "week", 7)):
        if field.text.startswith("*/") and "," not in field.text and cycle % int(field.text[2:]):
            warnings.append(
                f"{field.text} starts again each {label}, so the gaps are uneven; list the values"
            )
    shortest = min(28 if number == 2 else _MONTH_LENGTHS[number] for number in month.values)
    if len(month.values) > 1 and "L" not in day.text and day.values[0] > shortest:
        warnings.append(
            f"some months have no day {day.values[0]} and are skipped; L is the last day of a month"
        )
    return tuple(warnings)


@lru_cache(maxsize=8192)
def _search(pattern: str, day: date, direction: int) -> date | None:
    # Most schedules never get here, and commands start faster without croniter.
    from croniter import CroniterBadDateError, croniter

    # Firing at noon and starting from midnight makes `day` itself a candidate in both directions.
    start = datetime.combine(day if direction > 0 else day + ONE_DAY, time())
    iterator = croniter(f"0 12 {pattern}", start, day_or=False, max_years_between_matches=50)
    try:
        fire: datetime = iterator.get_next(datetime) if direction > 0 else iterator.get_prev(datetime)
    except CroniterBadDateError:
        return None
    return fire.date()


@lru_cache(maxsize=4096)
def _shortest_gap(days: Days) -> timedelta:
    start, end = _FULL_CALENDAR_CYCLE
    shortest = end - start
    day = days.on_or_after(start)
    while day and day < end and shortest > ONE_DAY:
        following = days.on_or_after(day + ONE_DAY)
        shortest = min(shortest, (following or date.max) - day)
        day = following
    return shortest
