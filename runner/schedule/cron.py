"""Parses a five-field cron expression into its dates and its wall-clock times."""

from itertools import pairwise
from typing import NamedTuple

from runner.schedule.days import Days, parse_days
from runner.schedule.errors import ScheduleError
from runner.schedule.fields import HOUR, MINUTE, CronField, parse_field

MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Cron(NamedTuple):
    minute: CronField
    hour: CronField
    days: Days

    @property
    def text(self) -> str:
        return f"{self.minute.text} {self.hour.text} {self.days.text}"

    @property
    def follows_clock(self) -> bool:
        """Whether the schedule is an interval, such as `*/5 * * * *`, and not a fixed time of day.

        This matters when daylight saving starts or ends. An interval fires again in a repeated hour, and not
        at all in a skipped one. A fixed time of day fires exactly once.
        """
        return self.minute.is_wildcard or self.hour.is_wildcard

    def seconds(self) -> list[int]:
        """Return the times of day of the fires, in seconds after midnight."""
        return [hour * 3600 + minute * 60 for hour in self.hour.values for minute in self.minute.values]

    def warnings(self) -> tuple[str, ...]:
        steps = (
            _uneven_step(self.minute, cycle=60, unit="minute", period="hour"),
            _uneven_step(self.hour, cycle=24, unit="hour", period="day"),
        )
        return (*filter(None, steps), *self.days.warnings)


def parse_cron(text: str) -> Cron:
    """Read five fields, or a shorthand such as @daily. Raises `ScheduleError` for anything else."""
    text = text.lower()
    if text.startswith("@") and text not in MACROS:
        raise ScheduleError(f"the shorthands are {', '.join(MACROS)}")
    words = MACROS.get(text, text).split()
    if len(words) != 5:
        advice = "; leave out seconds, years and the time zone" if len(words) > 5 else ""
        raise ScheduleError(
            f"cron has five fields (minute, hour, day, month, weekday), and this has {len(words)}{advice}"
        )
    return Cron(parse_field(words[0], MINUTE), parse_field(words[1], HOUR), parse_days(*words[2:]))


def _uneven_step(field: CronField, cycle: int, unit: str, period: str) -> str | None:
    """Return a warning if the field's step does not divide its cycle, as with `*/7` for minutes."""
    if "/" not in field.text or "," in field.text:
        return None
    span, _, step = field.text.partition("/")
    open_ended = span == "*" or span.endswith(f"-{cycle - 1}")
    if not open_ended or cycle % int(step) == 0:
        return None
    gaps = sorted({b - a for a, b in pairwise((*field.values, field.values[0] + cycle))})
    return (
        f"{field.text} starts again each {period}, so fires are {' or '.join(map(str, gaps))} {unit}s apart; "
        f"use a step that divides {cycle}, or list the {unit}s"
    )
