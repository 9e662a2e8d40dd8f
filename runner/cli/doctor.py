"""`routine doctor` tries this machine's set-up, and prints a line for each part."""

from collections.abc import Iterable

import click

from runner.cli.opening import open_diagnoses
from runner.cli.output import json_option, print_json, say
from runner.doctor.diagnosis import Diagnosis

_STATE_WORDS = {"ok": "ok", "failed": "FAILED", "skipped": "skipped"}


@click.command()
@json_option
def command(as_json: bool) -> int:
    """Try the model, the sandbox, the remote, tokens, channels and workflows, and say what to mend.

    It posts nothing, commits nothing and spends under a cent. Exit 1 if a part fails.
    """
    return exit_code(show_diagnoses(open_diagnoses(), as_json))


def exit_code(diagnoses: Iterable[Diagnosis]) -> int:
    return int(any(diagnosis.state == "failed" for diagnosis in diagnoses))


def show_diagnoses(diagnoses: Iterable[Diagnosis], as_json: bool) -> list[Diagnosis]:
    """Print each diagnosis as it comes, or all of them as JSON, and return them."""
    shown = []
    for diagnosis in diagnoses:
        shown.append(diagnosis)
        if not as_json:
            say(f"{_STATE_WORDS[diagnosis.state]:8} {diagnosis.part}: {diagnosis.detail}")
    failed = [diagnosis.part for diagnosis in shown if diagnosis.state == "failed"]
    if as_json:
        print_json({"ok": not failed, "parts": [diagnosis._asdict() for diagnosis in shown]})
    else:
        say(f"\nTo mend: {', '.join(failed)}." if failed else "\nNothing needs mending.")
    return shown
