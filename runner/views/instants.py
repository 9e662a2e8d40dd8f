"""Rewrites the ISO 8601 instants in the runner's sentences, for `routine status` and the dashboard."""

import re

from runner.clock import parse_instant
from runner.errors import RunnerError
from runner.views.formatting import moment

# An instant in a command or a path is an identifier, which must stay as it is.
_CODE_OR_INSTANT = re.compile(
    r"`[^`]*`|(?<![\w/-])(?P<instant>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,6})?Z)(?![\w/-]|\.\w)"
)


def with_readable_instants(text: str) -> str:
    """Return the text with each instant written as `moment` writes it."""
    return _CODE_OR_INSTANT.sub(_readable, text)


def _readable(match: re.Match[str]) -> str:
    try:
        return moment(parse_instant(match["instant"])) if match["instant"] else match[0]
    except RunnerError:
        return match[0]
