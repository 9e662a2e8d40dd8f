"""This module tells child processes which time zone a routine is in."""

from pathlib import Path

SYSTEM_ZONES = Path("/usr/share/zoneinfo")


def tz_value(zone: str, system_zones: Path = SYSTEM_ZONES) -> str:
    """Return the value of TZ for an IANA zone.

    On a machine without that zone's file, such as a slim container, programs would silently take its name
    for UTC. They then get the zone's present rule in POSIX form, which is the last line of our own copy.
    """
    if zone == "UTC" or (system_zones / zone).is_file():
        return zone
    from importlib import resources  # It is slow to import, and most machines have the file.

    definition = (resources.files("tzdata.zoneinfo") / zone).read_bytes()
    return definition.split(b"\n")[-2].decode()
