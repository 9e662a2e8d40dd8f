"""Defines `Timer`, which says when a routine fires. Every instant that it takes or returns is in UTC."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from runner.clock import iso
from runner.schedule.cron import Cron, parse_cron
from runner.schedule.days import ONE_DAY, Days
from runner.schedule.errors import ScheduleError
from runner.schedule.zones import canonical_zone, fixed_instant, steady_midnight, timestamps, zone_of

__all__ = ["ScheduleError", "Timer", "canonical_zone", "parse_at", "parse_schedule"]

MAX_SCHEDULE_LENGTH = 500

# Fires are looked for only between these instants, which are well inside what datetime can hold.
_MIN_INSTANT = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_INSTANT = datetime(9900, 1, 1, tzinfo=UTC)
_ONE_HOUR = timedelta(hours=1)
_LOOKS_LIKE_CRON = re.compile(r"[@*]|.*\*|[0-9?][^ :]* [0-9?][^ :]*(?: [0-9?l]|$)|[0-9,/-]+$", re.IGNORECASE)


class Timer(NamedTuple):
    """A timer has either a cron expression (`rule`) in a time zone, or a single instant (`at`)."""

    timezone: str
    rule: Cron | None = None
    at: datetime | None = None
    warnings: tuple[str, ...] = ()

    @property
    def cron(self) -> str | None:
        """The five fields of the cron expression, in numbers, with Sunday as 0."""
        return self.rule.text if self.rule else None

    @property
    def portable_cron(self) -> str | None:
        """The expression without L, W and #, for other schedulers. It may match more days than ours."""
        rule = self.rule
        return f"{rule.minute.text} {rule.hour.text} {rule.days.portable}" if rule else None

    @property
    def key(self) -> str:
        """A string that changes whenever the schedule does."""
        return f"at {iso(self.at)}" if self.at else f"{self.cron} {self.timezone}"

    def next_after(self, instant: datetime) -> datetime | None:
        return next(self.after(instant), None)

    def latest_at(self, instant: datetime) -> datetime | None:
        """Return the newest fire at or before the instant."""
        if not self.rule:
            return self.at if self.at and self.at <= instant else None
        timestamp = instant.timestamp()
        day = self.rule.days.on_or_before(self._date_of(instant))
        while day and day >= _MIN_INSTANT.date():
            fires = self._fires_on(self.rule, day)
            passed = bisect_right(fires, timestamp)
            if passed:
                return datetime.fromtimestamp(fires[passed - 1], UTC)
            day = self.rule.days.on_or_before(day - ONE_DAY)
        return None

    def between(self, after: datetime, until: datetime) -> Iterator[datetime]:
        """Yield the fires later than `after`, up to and including `until`."""
        return takewhile(lambda fire: fire <= until, self.after(after))

    def count_between(self, after: datetime, before: datetime) -> int:
        """Return how many fires are later than `after` and earlier than `before`."""
        return _count_between(self, after, before)

    def after(self, instant: datetime) -> Iterator[datetime]:
        """Yield every fire later than the instant, in order."""
        if not self.rule:
            if self.at and self.at > instant:
                yield self.at
            return
        timestamp = instant.timestamp()
        day = self.rule.days.on_or_after(self._date_of(instant))
        while day and day < _MAX_INSTANT.date():
            fires = self._fires_on(self.rule, day)
            for fire in fires[bisect_right(fires, timestamp) :]:
                # A skipped hour before midnight can push a fire onto the next day's first fire. Remembering
                # the last fire keeps it from being yielded twice.
                timestamp = fire
                yield datetime.fromtimestamp(fire, UTC)
            day = self.rule.days.on_or_after(day + ONE_DAY)

    def shortest_gap(self) -> timedelta | None:
        """Return the least time between two fires by the wall clock, which ignores clock changes."""
        if not self.rule:
            return None
        same_day, overnight = _gaps(self.rule)
        if same_day <= overnight:
            return same_day
        return min(same_day, overnight + self.rule.days.shortest_gap() - ONE_DAY)

    def breaks_floor(self, floor: timedelta) -> bool:
        """Return whether any two fires are less than `floor` apart."""
        # Most schedules fire at one minute past the hour, and so are an hour apart or more.
        if self.rule is None or (len(self.rule.minute.values) == 1 and floor <= _ONE_HOUR):
            return False
        # The times of day usually decide it, which saves a search of the calendar.
        if min(_gaps(self.rule)) >= floor:
            return False
        return (self.shortest_gap() or floor) < floor

    def describe(self) -> str:
        """Return the schedule in English."""
        # Only commands that show a schedule need this module, so the others start without it.
        from runner.schedule.describe import describe

        if self.at:
            return f"Once, on {self.local(self.at):%Y-%m-%d at %H:%M} ({self.timezone})"
        return f"{describe(self.rule)} ({self.timezone})" if self.rule else "Never"

    def local(self, instant: datetime) -> datetime:
        """Return the instant in this timer's time zone."""
        return instant.astimezone(zone_of(self.timezone))

    def _date_of(self, instant: datetime) -> date:
        return self.local(min(max(instant, _MIN_INSTANT), _MAX_INSTANT)).date()

    def _fires_on(self, rule: Cron, day: date) -> list[int]:
        """Return the fires on a local date, in order, as Unix times."""
        return timestamps(day, rule.seconds(), zone_of(self.timezone), follow_clock=rule.follows_clock)


@lru_cache(maxsize=16384)
def parse_schedule(text: str, timezone: str = "UTC") -> Timer:
    """Read five-field cron, a shorthand such as @daily, or plain English."""
    zone = canonical_zone(timezone)
    if len(text) > MAX_SCHEDULE_LENGTH:
        raise ScheduleError(
            f"a schedule is at most {MAX_SCHEDULE_LENGTH} characters, and this has {len(text)}"
        )
    words = " ".join(text.split())
    try:
        expression = words
        notes: tuple[str, ...] = ()
        if not _LOOKS_LIKE_CRON.match(words):
            # A fleet that uses only cron starts faster without the English parser.
            from runner.schedule.english import to_cron

            expression, notes = to_cron(words, zone)
        rule = parse_cron(expression)
    except ScheduleError as error:
        raise ScheduleError(f"cannot use the schedule {words!r}: {error}") from None
    return Timer(zone, rule, warnings=(*notes, *rule.warnings()))


def parse_at(text: str, timezone: str = "UTC") -> Timer:
    """Read one instant. With no offset of its own it is a wall-clock time in that zone."""
    # Few routines have an `at`, so commands start without this module.
    from runner.schedule.instants import parse_date_and_time

    zone = canonical_zone(timezone)
    written = parse_date_and_time(text)
    if not _MIN_INSTANT.year < written.year < _MAX_INSTANT.year:
        raise ScheduleError(f"the year in {text!r} is out of range; write it like 2027-03-14 09:30")
    if written.tzinfo:
        instant = written.astimezone(UTC)
    else:
        instant = fixed_instant(written.replace(tzinfo=zone_of(zone)))
    return Timer(zone, at=instant.replace(microsecond=0))


@lru_cache(maxsize=16384)
def _count_between(timer: Timer, after: datetime, before: datetime) -> int:
    rule = timer.rule
    days = _fire_days(rule.days, timer.timezone, after, before) if rule else None
    if rule is None or days is None:
        return sum(fire < before for fire in timer.between(after, before))
    seconds = rule.seconds()
    start = after.timestamp()
    end = before.timestamp()
    ends = {*days[:1], *days[-1:]}  # Only the first and the last day can be cut short.
    on_ends = sum(start < midnight + second < end for midnight in ends for second in seconds)
    return on_ends + (len(days) - len(ends)) * len(seconds)


@lru_cache(maxsize=1024)
def _fire_days(days: Days, timezone: str, after: datetime, before: datetime) -> list[int] | None:
    """Return the Unix time at which each matching day starts, or None if the clocks change on any of them."""
    zone = zone_of(timezone)
    midnights = []
    day = days.on_or_after(after.astimezone(zone).date())
    while day and day <= before.astimezone(zone).date():
        midnight = steady_midnight(day, zone)
        if midnight is None:
            return None
        midnights.append(midnight)
        day = days.on_or_after(day + ONE_DAY)
    return midnights


def _gaps(rule: Cron) -> tuple[timedelta, timedelta]:
    """Return the shortest gap within a day, and the gap from one day's last fire to the next day's first."""
    seconds = rule.seconds()
    within = min((b - a for a, b in pairwise(seconds)), default=None)
    overnight = ONE_DAY - timedelta(seconds=seconds[-1] - seconds[0])
    same_day = timedelta.max if within is None else timedelta(seconds=within)
    return same_day, overnight
