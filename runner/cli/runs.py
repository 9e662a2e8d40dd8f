"""`routine runs` lists the newest runs."""

import click

from runner.cli.completion import routine_names
from runner.cli.opening import open_fleet_view
from runner.cli.output import json_option, local_option, print_json, say, say_notes
from runner.cli.table import Cell, print_painted, table
from runner.clock import parse_instant
from runner.ledger.entry import Entry
from runner.views.formatting import duration, money, result_of
from runner.views.runs import USUAL_COUNT, list_runs

_HEADINGS = ("ENDED (UTC)", "STATUS", "ROUTINE", "TOOK", "COST", "RUN", "FIRST BULLET")


@click.command("runs")
@click.argument("name", required=False, shell_complete=routine_names)
@click.option("--failed", is_flag=True, help="Only red runs.")
@click.option("--since", metavar="ISO", help="Only runs from this date or instant on.")
@click.option("--limit", "-n", type=click.IntRange(min=1), default=USUAL_COUNT, show_default=True)
@local_option
@json_option
def command(name: str | None, failed: bool, since: str | None, limit: int, local: bool, as_json: bool) -> int:
    """List the newest runs, of the fleet or of one routine. A deleted routine's are still here."""
    start = parse_instant(since) if since else None
    view = open_fleet_view(local=local)
    runs = list_runs(view, name, status="red" if failed else None, since=start, limit=limit)
    parked = {entry.run_id for entry in view.parked}
    notes = view.damage()
    if as_json:
        listed = [{**run.to_json(), "parked": run.run_id in parked} for run in runs]
        print_json({"ok": True, "runs": listed, "notes": notes})
        return 0
    if runs:
        rows = (_row(run, run.run_id in parked) for run in runs)
        print_painted(*table(_HEADINGS, rows, right={"TOOK", "COST"}, spare=("TOOK", "COST")))
    else:
        what = "red runs" if failed else "runs"
        of_routine = f" of {name}" if name else ""
        period = f" since {since}" if since else ""
        say(f"No {what}{of_routine}{period}.")
    say_notes(notes)
    return 0


def _row(run: Entry, is_parked: bool) -> list[str | Cell]:
    result = f"{result_of(run)}, parked" if is_parked else result_of(run)
    return [
        f"{run.ts:%Y-%m-%d %H:%M}",
        Cell(result, run.status),
        run.routine,
        "-" if run.duration_s is None else duration(run.duration_s),
        money(run.cost_usd) if run.cost_usd else "-",
        Cell(run.run_id or "-", "quiet"),
        run.bullets[0] if run.bullets else "",
    ]
