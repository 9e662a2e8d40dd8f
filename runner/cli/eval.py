"""`routine eval` runs a routine on its cases, or saves a run as a case."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from runner.atomic import write_file
from runner.cli.completion import routine_names
from runner.cli.opening import checkout_root
from runner.cli.output import json_option, print_json, say
from runner.cli.table import Cell, print_painted, table
from runner.evals import report
from runner.evals.allowance import Allowance
from runner.evals.results import EvalResult
from runner.evals.service import case_from_run, open_checkout, plan_eval, run_eval
from runner.process import stop_on_signals


@click.command()
@click.argument("name", shell_complete=routine_names)
@click.option("--against", metavar="REV", help="Run the routine as REV has it too, and compare the two.")
@click.option(
    "--model", metavar="M", help="Use this model, or a ladder like haiku,sonnet, for the checkout's version."
)
@click.option(
    "--repeat", metavar="N", type=click.IntRange(min=1), help="Runs of each case: 1, or 3 with --against."
)
@click.option("--max-cost", metavar="USD", type=float, help="Never spend more than this in all.")
@click.option("--save", metavar="RUN_ID", help="Make a case from that run's transcript, and run nothing.")
@json_option
def command(
    name: str,
    against: str | None,
    model: str | None,
    repeat: int | None,
    max_cost: float | None,
    save: str | None,
    as_json: bool,
) -> int:
    """Run a routine on the cases in evals/NAME/, as your checkout has it. Nothing is saved or posted.

    Exit 0: all passed. 1: a case failed, or with --against only that it is worse. 2: could not check.
    """
    if save is not None:
        if any(option is not None for option in (against, model, repeat, max_cost)):
            raise click.UsageError("--save runs nothing, so it goes only with --json")
        return _save(name, save, as_json)
    if max_cost is not None and not max_cost > 0:
        raise click.UsageError("--max-cost must be a number of dollars above 0")
    project = open_checkout()
    plan = plan_eval(project, name, against=against, model=model, repeat=repeat)
    say(report.announcement(plan, max_cost), err=as_json)
    with stop_on_signals() as stop, _progress_bar(plan.runs) as advance:
        result = run_eval(project, plan, Allowance(max_cost or math.inf), stop, advance)
    if as_json:
        print_json(report.as_json(result))
    else:
        _show(result)
    return result.exit_code


def _save(name: str, run_id: str, as_json: bool) -> int:
    case = case_from_run(open_checkout(), name, run_id)
    lines = [
        f"This goes into {case.path}, as plain text that every reader of the repository will see:",
        *(f"  - {content}" for content in case.contents),
        "Known secrets are masked. Read it before you commit it, and take out whatever is private.",
    ]
    say("\n".join(lines), err=as_json)
    write_file(checkout_root() / case.path, case.text.encode())
    if as_json:
        print_json({"ok": True, "routine": name, "path": case.path, "contents": case.contents})
    else:
        say(f"created {case.path}\nSay under `expect` what a good run does, then run `routine eval {name}`.")
    return 0


@contextmanager
def _progress_bar(runs: int) -> Iterator[Callable[[], None]]:
    """Yield a function that counts one run. The bar is drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    # Output in a pipe does not wait for these.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(), MofNCompleteColumn(), "runs", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=runs)
        yield lambda: progress.advance(task)


def _show(result: EvalResult) -> None:
    headings = report.headings(result)
    rows: list[list[str | Cell]] = []
    for case, (name, passed, *figures) in zip((*result.cases, None), report.rows(result), strict=True):
        score = result.score(case)
        rows.append([name, Cell(passed, "green" if 0 < score.passes == score.runs else "red"), *figures])
    print_painted("", *table(headings, rows, right=headings[1:]))
    for lines in filter(None, (report.failures(result), report.conclusion(result))):
        say("\n".join(["", *lines]))
