"""Chooses when the watchdog runs. Each job is billed, so it runs when there is something to check.

The default is a set of hours of the week, in UTC. It depends on the routines and the config, and never on
the date, so that the workflow does not go out of date by itself.
"""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import groupby, pairwise

from runner.routine.config import Config
from runner.routine.model import Routine
from runner.schedule.timer import ScheduleError, Timer, parse_schedule
from runner.schedule.zones import zone_of

MINUTE = 17  # GitHub's cron is busiest, and drops the most, at the start of the hour.
MAX_GAP_HOURS = 12

_HOURS_IN_WEEK = 7 * 24
# A routine's own job gets this long to start, before the watchdog starts another.
_CATCH_UP_MINUTES = 30
# The watchdog comes at most this long after a fire: the time above, the wait for its minute, and summer time.
_MAX_CATCH_UP_MINUTES = _CATCH_UP_MINUTES + 60 + 60
# The check for drift may wait this long for a job that runs anyway.
_DRIFT_SLACK_HOURS = 2
_WINTER_AND_SUMMER = (datetime(2027, 1, 15, tzinfo=UTC), datetime(2027, 7, 15, tzinfo=UTC))


def watchdog_timers(config: Config, routines: Iterable[Routine]) -> list[Timer]:
    """Return the watchdog's schedule. No two of these timers fire at the same time."""
    if config.actions["watchdog"]:
        return [parse_schedule(config.actions["watchdog"])]
    hours = _hours_of_week(config, [routine for routine in routines if routine.enabled])
    days_by_hours: dict[str, list[int]] = {}
    for day, of_day in groupby(sorted(hours), key=lambda hour: hour // 24):
        days_by_hours.setdefault(_field([hour % 24 for hour in of_day], 24), []).append(day)
    return [parse_schedule(f"{MINUTE} {text} * * {_field(days, 7)}") for text, days in days_by_hours.items()]


def next_watchdog(config: Config, routines: Iterable[Routine], after: datetime) -> datetime | None:
    """Return the watchdog's first fire after that instant, or None if its schedule cannot be read."""
    try:
        timers = watchdog_timers(config, routines)
    except ScheduleError:  # `routine validate` reports it, and nothing else needs to stop.
        return None
    return min(filter(None, (timer.next_after(after) for timer in timers)), default=None)


def _hours_of_week(config: Config, routines: list[Routine]) -> set[int]:
    """Return the hours in which the watchdog runs. Hour 0 is the first of Sunday."""
    timers = {routine.timer for routine in routines if routine.timer}
    is_grace_short = config.grace_minutes < _MAX_CATCH_UP_MINUTES
    if is_grace_short and any(routine.timer and routine.catch_up == "none" for routine in routines):
        return set(range(_HOURS_IN_WEEK))  # Such a routine's fire is missed unless the watchdog comes soon.
    fires = {minute for timer in timers for minute in _minutes_of_week(timer)}
    hours = {_first_hour_from(minute + _CATCH_UP_MINUTES) for minute in fires}
    for overdue in sorted({_first_hour_from(minute + config.grace_minutes) for minute in fires}):
        soon = {(overdue + wait) % _HOURS_IN_WEEK for wait in range(_DRIFT_SLACK_HOURS + 1)}
        if hours.isdisjoint(soon):
            hours.add(overdue)
    return _with_gaps_filled(hours or {0}, _longest_gap(config))


def _minutes_of_week(timer: Timer) -> Iterator[int]:
    """Yield the minutes of the week, in UTC, at which the timer may fire. They may lie outside the week."""
    if timer.at:
        yield (timer.at.isoweekday() * 24 + timer.at.hour) * 60 + timer.at.minute
    if timer.rule:
        offset = _standard_offset_minutes(timer.timezone)
        times = [second // 60 - offset for second in timer.rule.seconds()]
        # A date in the month can fall on any day of the week.
        for day in timer.rule.days.weekly or range(7):
            yield from (day * 24 * 60 + minute for minute in times)


@cache
def _standard_offset_minutes(timezone: str) -> int:
    """Return the offset from UTC that gives the later instant, so that the watchdog is never too early."""
    offsets = (day.astimezone(zone_of(timezone)).utcoffset() or timedelta() for day in _WINTER_AND_SUMMER)
    return min(offsets) // timedelta(minutes=1)


def _first_hour_from(minute_of_week: int) -> int:
    """Return the first hour whose job would start at or after that minute."""
    return math.ceil((minute_of_week - MINUTE) / 60) % _HOURS_IN_WEEK


def _longest_gap(config: Config) -> int:
    """Return the most hours between two jobs. A routine with `maxAgeHours` can fall silent at any time."""
    ages = [entry.max_age_hours for entry in config.listed if entry.max_age_hours]
    return max(1, int(min([MAX_GAP_HOURS, *(age / 4 for age in ages)])))


def _with_gaps_filled(hours: set[int], longest: int) -> set[int]:
    """Return the hours, with as few more as leave no longer gap."""
    filled = set(hours)
    for start, end in pairwise([*sorted(hours), min(hours) + _HOURS_IN_WEEK]):
        parts = math.ceil((end - start) / longest)
        filled.update((start + (end - start) * part // parts) % _HOURS_IN_WEEK for part in range(1, parts))
    return filled


def _field(values: list[int], count: int) -> str:
    """Return a cron field for these of `count` possible values."""
    return "*" if len(values) == count else ",".join(map(str, values))
