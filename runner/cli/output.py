"""Prints text and JSON, so that no secret leaks and no text can control a terminal or a CI runner."""

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import click

from runner.redact import Redactor

# A CI runner obeys a log line that starts with "::" or holds "##[".
_WORKFLOW_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=\[)", re.MULTILINE)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
local_option = click.option(
    "--local", is_flag=True, help="Read this checkout instead of the remote. It shows no pauses or leases."
)


@cache
def _redactor() -> Redactor:
    return Redactor.for_environment(os.environ)


def printable(text: str) -> str:
    """Return the text with secrets masked and control characters spelled out."""
    return _WORKFLOW_COMMAND.sub(r"\g<0> ", _redactor().shown(text))


def say(text: str = "", *, err: bool = False) -> None:
    """Print the text safely, on stdout or with `err` on stderr."""
    click.echo(printable(text), err=err)


def say_notes(notes: Iterable[str]) -> None:
    """Print notes on stderr, where they stay out of an answer that is piped."""
    for note in notes:
        say(f"note: {note}", err=True)


def print_json(value: Any) -> None:
    """Print a value as JSON, with secrets masked."""
    click.echo(json.dumps(_redactor().json(value), indent=2))
