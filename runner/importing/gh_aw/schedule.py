"""Turns a schedule into cron. Where the original lets its compiler pick a time, one is picked by name."""

import hashlib
import re

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MINUTES_IN_DAY = 24 * 60
_CRON = re.compile(r"[0-9*][0-9*/,-]*(?: [\w*/,-]+){4}")
_INTERVAL = re.compile(
    r"every ([1-9][0-9]?) ?(mo(?:nths?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)"
)
_CALENDAR = re.compile(
    r"(?P<period>daily|weekly|bi-weekly|tri-weekly)(?: on (?P<day>[a-z]+))?"
    r"(?: (?:around|at) (?P<time>.+)| between (?P<start>.+) and (?P<end>.+))?"
)
_TIME = re.compile(
    r"(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9]))? ?(?P<half>am|pm)?"
    r"(?: utc(?P<sign>[+-])(?P<offset_hours>[0-9]{1,2})(?::(?P<offset_minutes>[0-5][0-9]))?)?"
)


def to_cron(text: str, name: str) -> str | None:
    """Return the cron line, in UTC, for the routine of that name. Return None if the text is no schedule."""
    text = " ".join(text.lower().split())
    if _CRON.fullmatch(text):
        return text
    # Routines of different names get different times, so that they do not all start at once.
    spread = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4])
    on_weekdays = text.endswith(" on weekdays")
    text = text.removesuffix(" on weekdays").replace("hourly", "every 1h")
    interval = _INTERVAL.fullmatch(text)
    calendar = _CALENDAR.fullmatch(text)
    if interval:
        return _interval_cron(int(interval[1]), interval[2], spread, on_weekdays)
    return _calendar_cron(calendar, spread, on_weekdays) if calendar else None


def _interval_cron(count: int, unit: str, spread: int, on_weekdays: bool) -> str | None:
    every = "*" if count == 1 else f"*/{count}"
    weekdays = "1-5" if on_weekdays else "*"
    if unit.startswith("h"):
        return f"{spread % 60} {every} * * {weekdays}"
    if unit.startswith("m") and not unit.startswith("mo"):
        return f"{every} * * * {weekdays}"
    if on_weekdays:
        return None
    if unit.startswith("mo"):
        return f"0 0 1 {every} *"
    if unit.startswith("d"):
        return f"0 0 {every} * *"
    return "0 0 * * 0" if count == 1 else f"0 0 */{7 * count} * *"


def _calendar_cron(match: re.Match[str], spread: int, on_weekdays: bool) -> str | None:
    minutes = _minute_of_day(match, spread)
    period = match["period"]
    if minutes is None or (match["day"] and (period != "weekly" or match["day"] not in _DAYS)):
        return None
    # An offset from UTC can move the time into the day before or after.
    day_shift, minutes = divmod(minutes, _MINUTES_IN_DAY)
    time = f"{minutes % 60} {minutes // 60}"
    if period == "daily":
        weekdays = f"{1 + day_shift}-{5 + day_shift}" if on_weekdays else "*"
        return f"{time} * * {weekdays}"
    if on_weekdays:
        return None
    if period == "weekly":
        day = _DAYS.index(match["day"]) if match["day"] else spread // _MINUTES_IN_DAY
        return f"{time} * * {(day + day_shift) % 7}"
    return f"{time} */{14 if period == 'bi-weekly' else 21} * *"


def _minute_of_day(match: re.Match[str], spread: int) -> int | None:
    if match["time"]:
        return _read_time(match["time"])
    if not match["start"]:
        return spread % _MINUTES_IN_DAY
    # An offset that is given only after the end holds for the start too.
    _, utc, offset = match["end"].partition(" utc")
    start = _read_time(match["start"] if "utc" in match["start"] else match["start"] + utc + offset)
    end = _read_time(match["end"])
    if start is None or end is None:
        return None
    return start + spread % ((end - start) % _MINUTES_IN_DAY or 1)


def _read_time(text: str) -> int | None:
    """Return a time as minutes after midnight in UTC, which may lie outside that day."""
    time = _TIME.fullmatch(text.replace("midnight", "0:00").replace("noon", "12:00"))
    if not time or int(time["hour"]) > (12 if time["half"] else 23) or int(time["offset_hours"] or 0) > 14:
        return None
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "pm" else 0)
    offset = int(time["offset_hours"] or 0) * 60 + int(time["offset_minutes"] or 0)
    return hour * 60 + int(time["minute"] or 0) + (offset if time["sign"] == "-" else -offset)
