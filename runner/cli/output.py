"""Printing that leaks no secret and lets no text drive the terminal."""

import json
import os
import re
from functools import cache
from typing import Any

import click

from runner.redact import Redactor

# A CI runner obeys a log line that starts with "::" or holds "##[".
_WORKFLOW_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=\[)", re.MULTILINE)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")


@cache
def _redactor() -> Redactor:
    return Redactor.for_environment(os.environ)


def printable(text: str) -> str:
    """The text with secrets masked and control characters spelled out."""
    return _WORKFLOW_COMMAND.sub(r"\g<0> ", _redactor().shown(text))


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(_redactor().json(value), indent=2))
