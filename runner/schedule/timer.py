"""When a routine fires. Every instant, in and out, is UTC."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise, takewhile

from runner.clock import iso
from runner.schedule.cron import Cron, parse_cron
from runner.schedule.days import ONE_DAY
from runner.schedule.errors import ScheduleError
from runner.schedule.zones import canonical_zone, fixed_instant, timestamps, zone_of

__all__ = ["ScheduleError", "Timer", "canonical_zone", "parse_at", "parse_schedule"]

MAX_LENGTH = 500

# Fires are sought only here, well inside what datetime can hold.
_FIRST = datetime(1970, 1, 1, tzinfo=UTC)
_LAST = datetime(9900, 1, 1, tzinfo=UTC)
_LOOKS_LIKE_CRON = re.compile(r"[@*]|.*\*|[0-9?][^ :]* [0-9?][^ :]*(?: [0-9?l]|$)|[0-9,/-]+$", re.IGNORECASE)


@dataclass(frozen=True)
class Timer:
    """A cron expression in a time zone, or one instant."""

    timezone: str
    rule: Cron | None = None
    at: datetime | None = None
    warnings: tuple[str, ...] = ()

    @property
    def cron(self) -> str | None:
        """Five fields, in numbers, with Sunday as 0."""
        return self.rule.text if self.rule else None

    @property
    def portable_cron(self) -> str | None:
        """For schedulers without L, W and #: it fires whenever this does, and perhaps on other days."""
        rule = self.rule
        return f"{rule.minute.text} {rule.hour.text} {rule.days.portable}" if rule else None

    @property
    def key(self) -> str:
        """Changes when the schedule does."""
        return f"at {iso(self.at)}" if self.at else f"{self.cron} {self.timezone}"

    def next_after(self, instant: datetime) -> datetime | None:
        return next(self.after(instant), None)

    def latest_at(self, instant: datetime) -> datetime | None:
        """The newest fire at or before that instant."""
        if not self.rule:
            return self.at if self.at and self.at <= instant else None
        moment, day = instant.timestamp(), self.rule.days.on_or_before(self._date_of(instant))
        while day and day >= _FIRST.date():
            fires = self._fires_on(self.rule, day)
            if passed := bisect_right(fires, moment):
                return datetime.fromtimestamp(fires[passed - 1], UTC)
            day = self.rule.days.on_or_before(day - ONE_DAY)
        return None

    def between(self, after: datetime, until: datetime) -> Iterator[datetime]:
        """The fires later than `after`, up to and including `until`."""
        return takewhile(lambda fire: fire <= until, self.after(after))

    def after(self, instant: datetime) -> Iterator[datetime]:
        """Every later fire, in order."""
        if not self.rule:
            yield from [self.at] if self.at and self.at > instant else []
            return
        moment, day = instant.timestamp(), self.rule.days.on_or_after(self._date_of(instant))
        while day and day < _LAST.date():
            fires = self._fires_on(self.rule, day)
            for fire in fires[bisect_right(fires, moment) :]:
                moment = fire  # A skipped hour before midnight can push a fire onto the next day's first.
                yield datetime.fromtimestamp(fire, UTC)
            day = self.rule.days.on_or_after(day + ONE_DAY)

    def shortest_gap(self) -> timedelta | None:
        """The least time between two fires by the wall clock, so leaving clock changes aside."""
        if not self.rule:
            return None
        same_day, overnight = _gaps(self.rule)
        if same_day <= overnight:
            return same_day
        return min(same_day, overnight + self.rule.days.shortest_gap() - ONE_DAY)

    def breaks_floor(self, floor: timedelta) -> bool:
        """Whether `shortest_gap()` is under the floor. Seldom needs to search the calendar."""
        return (
            self.rule is not None and min(_gaps(self.rule)) < floor and (self.shortest_gap() or floor) < floor
        )

    def describe(self) -> str:
        from runner.schedule.describe import describe

        if self.at:
            return f"Once, on {self.local(self.at):%Y-%m-%d at %H:%M} ({self.timezone})"
        return f"{describe(self.rule)} ({self.timezone})" if self.rule else "Never"

    def local(self, instant: datetime) -> datetime:
        return instant.astimezone(zone_of(self.timezone))

    def _date_of(self, instant: datetime) -> date:
        return self.local(min(max(instant, _FIRST), _LAST)).date()

    def _fires_on(self, rule: Cron, day: date) -> list[int]:
        return timestamps(day, rule.seconds(), zone_of(self.timezone), follow_clock=rule.follows_clock)


@lru_cache(maxsize=16384)
def parse_schedule(text: str, timezone: str = "UTC") -> Timer:
    """Read five-field cron, a shorthand such as @daily, or plain English."""
    zone = canonical_zone(timezone)
    if len(text) > MAX_LENGTH:
        raise ScheduleError(f"a schedule is at most {MAX_LENGTH} characters, and this has {len(text)}")
    words = " ".join(text.split())
    try:
        expression, notes = words, tuple[str, ...]()
        if not _LOOKS_LIKE_CRON.match(words):
            from runner.schedule.english import to_cron

            expression, notes = to_cron(words, zone)
        rule = parse_cron(expression)
    except ScheduleError as error:
        raise ScheduleError(f"cannot use the schedule {words!r}: {error}") from None
    return Timer(zone, rule, warnings=(*notes, *rule.warnings()))


def parse_at(text: str, timezone: str = "UTC") -> Timer:
    """Read one instant. With no offset of its own it is a wall-clock time in that zone."""
    from runner.schedule.instants import parse_date_and_time

    zone = canonical_zone(timezone)
    written = parse_date_and_time(text)
    if not _FIRST.year < written.year < _LAST.year:
        raise ScheduleError(f"the year in {text!r} is out of range; write it like 2027-03-14 09:30")
    instant = (
        written.astimezone(UTC) if written.tzinfo else fixed_instant(written.replace(tzinfo=zone_of(zone)))
    )
    return Timer(zone, at=instant.replace(microsecond=0))


def _gaps(rule: Cron) -> tuple[timedelta, timedelta]:
    """The shortest gap within a day, and the gap from one day's last fire to the next day's first."""
    seconds = rule.seconds()
    within = min((b - a for a, b in pairwise(seconds)), default=None)
    overnight = ONE_DAY - timedelta(seconds=seconds[-1] - seconds[0])
    return timedelta.max if within is None else timedelta(seconds=within), overnight
