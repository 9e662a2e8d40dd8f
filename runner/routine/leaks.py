"""Finds credentials that were pasted into a file meant for Git."""

import re

from runner.redact import find_token
from runner.routine.problems import FileReport, line_at

_MIN_TOKEN_LENGTH = 15
_MAX_REPORTED = 20
# This turns every character that is no space into an x.
_WORDS_AS_X = bytes(ord(" ") if chr(code).isspace() else ord("x") for code in range(256))
_LONG_WORD = re.compile(b"x" * _MIN_TOKEN_LENGTH + b"x*")


def report_leaks(text: str, report: FileReport) -> None:
    """Add an error to `report` for each line that holds what looks like a credential."""
    # Apart from a PEM key, a credential is one long word. Searching only those is much faster.
    if not find_token(_long_words(text)) and "-----BEGIN" not in text:
        return
    start = 0
    for _ in range(_MAX_REPORTED):
        token = find_token(text[start:])
        if not token:
            return
        message = "this looks like a secret's value; revoke it, and name an environment variable instead"
        report.error(line_at(text, start + token.start()), message)
        start += token.end()


def _long_words(text: str) -> str:
    """Return the words that are long enough to hold a credential. Splitting the text would take longer."""
    outline = text.encode("ascii", errors="replace").translate(_WORDS_AS_X)
    return " ".join([text[word.start() : word.end()] for word in _LONG_WORD.finditer(outline)])
