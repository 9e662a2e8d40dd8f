"""Completes routine names and run ids in a shell. It never asks the remote, and never shows an error."""

from collections.abc import Iterable
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from runner.cli.opening import open_definitions, open_last_fetched_view
from runner.errors import RunnerError
from runner.ledger.bullets import one_line

_MAX_RUNS = 200


def routine_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Offer the names of the checkout's routines, with their descriptions."""
    with suppress(RunnerError, OSError):
        definitions = open_definitions()
        listed = [entry.name for entry in definitions.config.listed]
        descriptions = dict.fromkeys([*definitions.fleet.broken, *definitions.fleet.matrices, *listed], "")
        for name, routine in definitions.fleet.routines.items():
            descriptions[name] = routine.description or ""
        return _matching(sorted(descriptions.items()), typed)
    return []


def run_ids(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Offer the newest runs that this clone has fetched, and routine names, which stand for a newest run."""
    # `tick` loads this module, and starts faster without the views.
    from runner.views.runs import list_runs

    names = routine_names(context, parameter, typed) if typed else []
    with suppress(RunnerError, OSError):
        runs = list_runs(open_last_fetched_view(), limit=_MAX_RUNS)
        choices = [(run.run_id or "", f"{run.status} {run.routine}") for run in runs]
        return _matching(choices, typed) + names
    return names


def _matching(choices: Iterable[tuple[str, str]], typed: str) -> list[CompletionItem]:
    return [
        CompletionItem(value, help=one_line(description) or None)
        for value, description in choices
        if value and value.startswith(typed) and value.isprintable()
    ]
