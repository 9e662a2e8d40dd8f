"""Reads a length of time, such as `2d`, for the fields that say when a post is closed."""

_HOURS = {"h": 1, "d": 24, "w": 7 * 24}

PERIOD_SCHEMA = {
    "description": "It is closed this long after the routine last wrote to it, as in `12h`, `2d` or `1w`.",
    "type": "string",
    "pattern": r"^[1-9][0-9]{0,3}[hdw]$(?!\n)",
    "errorMessage": "must be a number of hours, days or weeks, such as 12h, 2d or 1w",
}


def period_hours(text: str) -> int:
    """Return the hours in a text that `PERIOD_SCHEMA` accepts."""
    return int(text[:-1]) * _HOURS[text[-1]]
