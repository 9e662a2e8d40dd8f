"""Looks up time zones, and works out what a wall-clock time means when the clocks change."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache, lru_cache
from pathlib import Path

from runner.schedule.errors import ScheduleError

_EPOCH = date(1970, 1, 1)
_ONE_MINUTE = timedelta(minutes=1)
# These names are in the database, but have no summer time. A routine that used one would be an hour out for
# half of the year.
_FIXED_OFFSETS = {"est": "America/New_York", "mst": "America/Denver"}
_ABBREVIATIONS = {
    **_FIXED_OFFSETS,
    **dict.fromkeys(("et", "edt", "eastern"), "America/New_York"),
    **dict.fromkeys(("ct", "cst", "cdt", "central"), "America/Chicago"),
    **dict.fromkeys(("mt", "mdt", "mountain"), "America/Denver"),
    **dict.fromkeys(("pt", "pst", "pdt", "pacific"), "America/Los_Angeles"),
    "bst": "Europe/London",
    "cest": "Europe/Berlin",
    "ist": "Asia/Kolkata",
    "jst": "Asia/Tokyo",
    "aest": "Australia/Sydney",
}
# The database has zones for Christmas Island and Easter Island, but in a schedule these words are holidays.
_HOLIDAYS = ("christmas", "easter")


@lru_cache(maxsize=1024)
def canonical_zone(name: str) -> str:
    """Return the IANA spelling of a zone that is given in any letter case, or raise `ScheduleError`."""
    wanted = name.strip().lower().replace(" ", "_")
    if wanted in ("utc", "z"):
        return "UTC"
    if wanted in _zone_names() and wanted not in _FIXED_OFFSETS:
        return _zone_names()[wanted]
    raise ScheduleError(f"{name!r} is not a usable time zone; use an IANA name such as {_suggest(wanted)}")


def names_a_zone(word: str) -> bool:
    return word in _ABBREVIATIONS or word in _zone_names()


def zone_called(words: str, preferred: str) -> str | None:
    """Return the zone that people mean by lower-case words such as "new york time" or "pt", if any."""
    name = re.sub(r"(?: standard| daylight| summer)? time(?: ?zone)?$", "", words).replace(" ", "_")
    # Some cities have two names in the database, so the `preferred` one is tried first.
    if name == preferred.lower().rpartition("/")[2]:
        return preferred
    if name in _HOLIDAYS:
        return None
    return _ABBREVIATIONS.get(name) or _zone_names().get(name) or _cities().get(name)


@cache
def zone_of(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    # A fleet that uses only UTC starts faster without the time zone database.
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def timestamps(day: date, seconds: list[int], zone: tzinfo, *, follow_clock: bool) -> list[int]:
    """Return the Unix times at which the given seconds after midnight come on a day, in order.

    `follow_clock` says what happens on a day when the clocks change: see `Cron.follows_clock`.
    """
    start = steady_midnight(day, zone)
    if start is not None:
        return [start + second for second in seconds]
    midnight = datetime.combine(day, time(), zone)
    wall_times = [midnight + timedelta(seconds=second) for second in seconds]
    if follow_clock:
        existing = filter(_exists, wall_times)
        instants = [wall_time.replace(fold=fold) for wall_time in existing for fold in (0, 1)]
    else:
        instants = [fixed_instant(wall_time) for wall_time in wall_times]
    return sorted({int(instant.timestamp()) for instant in instants})


@lru_cache(maxsize=4096)
def steady_midnight(day: date, zone: tzinfo) -> int | None:
    """Return the Unix time at which a day starts, or None if the clocks change on that day."""
    offset = datetime.combine(day, time(), zone).utcoffset() or timedelta()
    if offset != datetime.combine(day, time(23, 59, 59, fold=1), zone).utcoffset():
        return None
    return int((day - _EPOCH - offset).total_seconds())


def fixed_instant(wall_time: datetime) -> datetime:
    """Return the first instant at which the clock shows this time, or the end of the jump that skips it."""
    while not _exists(wall_time):
        wall_time = wall_time.replace(second=0, microsecond=0) + _ONE_MINUTE
    return wall_time.astimezone(UTC)


def _exists(wall_time: datetime) -> bool:
    return wall_time == wall_time.astimezone(UTC).astimezone(wall_time.tzinfo)


@cache
def _zone_names() -> dict[str, str]:
    """Return the IANA names, by their lower-case spelling."""
    # A fleet that uses only UTC starts faster without this import.
    import tzdata  # type: ignore[import-untyped]

    # tzdata's index is one file, whereas zoneinfo.available_timezones() opens hundreds.
    names = Path(tzdata.__file__).with_name("zones").read_text(encoding="ascii").split()
    return {name.lower(): name for name in names}


@cache
def _cities() -> dict[str, str]:
    return {key.rpartition("/")[2]: name for key, name in _zone_names().items() if "/" in key}


def _suggest(wanted: str) -> str:
    # Only a mistake needs difflib, so commands start without it.
    from difflib import get_close_matches

    known = {**_cities(), **_zone_names(), **_ABBREVIATIONS}
    near = get_close_matches(wanted[:64], known, n=1, cutoff=0.75)
    return known[near[0]] if near else "Europe/London"
