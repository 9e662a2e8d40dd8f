"""Applies `trigger.paths` to the files that a push or a pull request changes."""

import re
from collections.abc import Sequence

from runner import globs

EVENTS_WITH_PATHS = ("push", "pull_request")
# The workflow has the patterns too, so they may use only what means the same to GitHub as to a glob.
_SEGMENT = re.compile(r"\*\*|(?!.*\*\*)[^?+!$\[\]{}\\\x00-\x1f]+")


def is_path_pattern(pattern: str) -> bool:
    segments = pattern.removeprefix("!").split("/")
    return all(_SEGMENT.fullmatch(segment) and segment not in (".", "..") for segment in segments)


def is_wanted_path(patterns: Sequence[str], path: str) -> bool:
    """The last pattern that matches the path decides, and one that starts with `!` leaves it out."""
    for pattern in reversed(patterns):
        if globs.matches([pattern.removeprefix("!")], path):
            return not pattern.startswith("!")
    return False
