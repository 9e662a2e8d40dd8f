"""The minute and hour fields of an English schedule."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from runner.schedule.errors import ScheduleError
from runner.schedule.fields import MONTH_NAMES, spell
from runner.schedule.phrase import Phrase, several

_CLOCK = r"[0-9]{1,2}(?::[0-9]{2}(?::00)?)?(?:[ap]m)?"
_MARKED_CLOCK = r"[0-9]{1,2}(?::[0-9]{2}(?::00)?(?:[ap]m)?|[ap]m)"
_BARE_HOUR = rf"[0-9]{{1,2}}(?! (?:of )?(?:{'|'.join(name[:3] for name in MONTH_NAMES)}))"
_OFFSETS = {"half past": 30, "quarter past": 15}
_NAMED_INTERVALS = {
    r"every half(?: an)?[ -]hour|half[ -]hourly": 30,
    r"every quarter(?: of an)?[ -]hour": 15,
    r"every other hour": 120,
    r"hourly|every hour|once (?:an|per|every) hour": 60,
    r"every minute|once (?:a|per) minute": 1,
}
_TIMES_A_DAY = {"once": 1, "twice": 2, "thrice": 3}
_PARTS_OF_DAY = {
    "morning": range(12),
    "afternoon": range(12, 19),
    "evening": range(16, 24),
    "night": (*range(18, 24), *range(7)),
}


class Times(NamedTuple):
    minute: str
    hour: str
    past_midnight: bool = False  # Some fires fall on the date after the one that a person would name.


def take_interval(phrase: Phrase) -> Times | None:
    """Read "every 2 hours", with any minutes past the hour and any window."""
    minutes = _take_length(phrase)
    if minutes is None:
        return None
    offsets, window = _take_offsets(phrase), _take_window(phrase)
    if minutes % 60 and (60 % minutes or offsets):
        raise ScheduleError(f"cron cannot keep fires {minutes} minutes apart; use a step that divides 60")
    if minutes < 60:
        step = "*" if minutes == 1 else f"*/{minutes}"
        return Times(step, "*") if not window else _within(window, step, range(0, 60, minutes), 1)
    hours, marks = minutes // 60, offsets or [window[0] % 60 if window else 0]
    if window:
        return _within(window, spell(set(marks)), marks, hours)
    if 24 % hours:
        raise ScheduleError(f"cron cannot keep fires {hours} hours apart; use a step that divides 24")
    return Times(spell(set(marks)), {1: "*", 24: "0"}.get(hours, f"*/{hours}"))


def take_clock_times(phrase: Phrase) -> tuple[Times | None, bool]:
    """Read "at 9am and 5pm". Also says whether the words imply every day, as "every morning" does."""
    phrase.refuse(
        rf"{_MARKED_CLOCK}(?: to | ?- ?){_CLOCK}", "a window needs an interval, such as 'every hour'"
    )
    count = phrase.take(
        r"(once|twice|thrice|[0-9]{1,2}(?= ?x| times))(?: ?x| times)? (?:(?:a|per) day|daily)"
    )
    part = phrase.take(rf"(?:in the |at )?({'|'.join(_PARTS_OF_DAY)})(?:s|ly)?")
    half = part[1] if part else None
    named = [
        _minute_of_day(found[2], half) + _OFFSETS[found[1]]
        for found in phrase.take_all(rf"(?:a )?({'|'.join(_OFFSETS)}) ({_CLOCK})")
    ]
    lists = phrase.take_all(rf"{several(_MARKED_CLOCK)}|at {_BARE_HOUR}(?: and (?:at )?{_BARE_HOUR})*")
    if len(lists) + len(named) > 1:
        raise ScheduleError("list the times together; different times on different days need two routines")
    words = [word for found in lists for word in re.findall(_CLOCK, found[0])]
    if any(word.endswith("pm") for word in words) and (unclear := next(filter(_is_unmarked, words), None)):
        raise ScheduleError(f"{unclear} could be morning or evening; add am or pm")
    times = {*named, *(_minute_of_day(word, half) for word in words)}
    if (
        count
        and (wanted := int(_TIMES_A_DAY.get(count[1], count[1]))) != len(times)
        and (times or wanted != 1)
    ):
        raise ScheduleError(
            f"{count[0]!r} needs that many times of day, such as 'twice a day at 9am and 5pm'"
        )
    if not times:
        if half:
            raise ScheduleError(f"say when in the {half}, such as 'at 7am' or 'at 21:30'")
        return None, bool(count)
    hours, minutes = {time // 60 for time in times}, {time % 60 for time in times}
    if len(hours) * len(minutes) != len(times):
        raise ScheduleError(
            "one cron cannot hold those times; give them the same minutes, or use two routines"
        )
    return Times(spell(minutes), spell(hours), half == "night" and min(hours) < 12), True


def _take_length(phrase: Phrase) -> int | None:
    """The interval in minutes."""
    if found := phrase.take(
        r"(?:once )?every ([0-9]{1,4})(?:nd|rd|th)? ?(?:(h|hrs?|hours?)|m|mins?|minutes?)"
    ):
        if not int(found[1]):
            raise ScheduleError("an interval must be above zero")
        return int(found[1]) * (60 if found[2] else 1)
    return next((minutes for pattern, minutes in _NAMED_INTERVALS.items() if phrase.take(pattern)), None)


def _take_offsets(phrase: Phrase) -> list[int]:
    if phrase.take("on the hour"):
        return [0]
    if phrase.take("on the half[ -]hour"):
        return [30]
    if found := phrase.take(rf"at (?:a )?({'|'.join(_OFFSETS)})(?: the hour)?"):
        return [_OFFSETS[found[1]]]
    numbers = several("[0-9]{1,2}")
    found = phrase.take(
        rf"at (?:{several(':[0-9]{2}')}|minutes? {numbers}|{numbers}(?: min(?:ute)?s?)? past(?: the hour)?)"
    )
    return sorted({int(number) for number in re.findall("[0-9]+", found[0])}) if found else []


def _take_window(phrase: Phrase) -> tuple[int, int] | None:
    """Its start and end, in minutes after the midnight before it starts."""
    found = phrase.take(rf"between ({_CLOCK}) and ({_CLOCK})") or phrase.take(
        rf"(?:from |between )?({_CLOCK})(?: to | ?- ?)({_CLOCK})"
    )
    if not found:
        return None
    first, last = found.groups()
    if first.isdigit() and last.isdigit() and int(first) < 13 <= int(last):
        first = first.zfill(2) + ":00"  # "9 to 17" can only be the 24-hour clock.
    start, end = _minute_of_day(first, None), _minute_of_day(last, None)
    if (_is_unmarked(last) and end <= start) or (
        _is_unmarked(first) and last.endswith("pm") and start + 720 < end
    ):
        raise ScheduleError(f"{found[0]!r} can be read in two ways; add am or pm to both times")
    return start, end if end > start else end + 1440


def _within(window: tuple[int, int], minute: str, marks: Sequence[int], every_hours: int) -> Times:
    """The hours whose fires lie in the window. A fire on its very end is left out if need be."""
    start, end = window
    first_hour = start // 60 + (start % 60 > max(marks))
    fires = {
        hour: [fire for mark in marks if start <= (fire := hour * 60 + mark) <= end]
        for hour in range(first_hour, end // 60 + 1, every_hours)
    }
    hours = [hour for hour, inside in fires.items() if len(inside) == len(marks)]
    if not hours or any(inside not in ([], [end]) for hour, inside in fires.items() if hour not in hours):
        raise ScheduleError("one cron cannot hold that window; start and end it on the hour")
    return Times(minute, spell({hour % 24 for hour in hours}), hours[-1] >= 24)


def _is_unmarked(word: str) -> bool:
    """Whether nothing in it tells morning from evening."""
    return not word.endswith("m") and not word.startswith("0") and int(word.partition(":")[0]) <= 12


def _minute_of_day(word: str, part_of_day: str | None) -> int:
    hour, minute, *_ = *map(int, re.findall("[0-9]+", word)), 0
    half = word[-2:] if word.endswith("m") else None
    if minute > 59 or not (1 <= hour <= 12 if half else hour <= 23):
        raise ScheduleError(f"{word} is not a time of day")
    if _is_unmarked(word):
        half = _implied_half(word, hour, part_of_day)
    if half:
        hour = hour % 12 + (12 if half == "pm" else 0)
    if part_of_day and hour not in _PARTS_OF_DAY[part_of_day]:
        raise ScheduleError(f"{word} is not in the {part_of_day}")
    return hour * 60 + minute


def _implied_half(word: str, hour: int, part_of_day: str | None) -> str | None:
    if part_of_day == "night":
        return "pm" if 6 <= hour < 12 else "am"
    if part_of_day:
        return "am" if part_of_day == "morning" else "pm"
    if ":" in word and hour >= 7:  # 9:30 is read on the 24-hour clock, but 5:30 too often means 17:30.
        return None
    raise ScheduleError(f"{word} could be morning or evening; add am or pm, or write it like 05:30 or 17:30")
