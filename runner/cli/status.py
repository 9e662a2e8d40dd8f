"""`routine status` shows the fleet, problems first."""

import gc
from collections.abc import Iterator
from datetime import datetime

import click

from runner.cli.opening import open_fleet_view
from runner.cli.output import json_option, local_option, print_json
from runner.cli.table import Cell, paint, print_painted, table, wrapped
from runner.errors import RunnerError
from runner.routine.definitions import Definitions
from runner.views.concerns import Concern
from runner.views.formatting import money, relative
from runner.views.instants import with_readable_instants
from runner.views.overview import Overview, Standing, overview
from runner.views.routine_status import RoutineStatus

_MARKS = {"green": ".", "amber": "!", "red": "x"}


@click.command("status")
@local_option
@json_option
def command(local: bool, as_json: bool) -> int:
    """Show the fleet, problems first.

    RECENT is a routine's last ten lines, oldest first: . green, ! amber, x red.

    Exit 0: nothing is red. 1: a routine is red, broken or has drifted. 2: could not check, or
    something is blind.
    """
    gc.disable()  # Nearly all that is read is needed until the end, so looking for garbage only takes time.
    view = open_fleet_view(local=local)
    fleet = overview(view)
    fleet.concerns.extend(_stale_workflows(view.definitions))
    if as_json:
        print_json(fleet.to_json())
    else:
        print_painted(paint(fleet.headline, "strong"), *_concerns(fleet), *_routines(fleet), *_footer(fleet))
    if any(concern.kind == "blind" for concern in fleet.concerns):
        return 2
    return int(not fleet.ok)


def _stale_workflows(definitions: Definitions) -> list[Concern]:
    """Return a concern if the fleet runs on Actions, and its workflows do not match its routines."""
    workflows = definitions.tree.files(".github/workflows") if definitions.config.install else []
    if not any("/routine" in file.path for file in workflows):
        return []
    # Other fleets do not wait for the workflow generator to load.
    from runner.actions.sync import compare, describe_stale

    try:
        changes = compare(definitions).changes
    except RunnerError as error:
        return [Concern("amber", "workflows", routine=None, detail=str(error))]
    return [Concern("amber", "workflows", routine=None, detail=describe_stale(changes))] if changes else []


def _concerns(fleet: Overview) -> Iterator[str]:
    if fleet.concerns:
        yield ""
    width = max((len(concern.label) for concern in fleet.concerns), default=0) + 2
    for concern in fleet.concerns:
        label = paint(concern.label, concern.level) + " " * (width - len(concern.label))
        subject = paint(f"{concern.routine}:") if concern.routine else ""
        first, *rest = wrapped(f"{subject} {with_readable_instants(concern.detail)}", width)
        yield label + paint(subject, "strong") + first.removeprefix(subject)
        yield from (" " * width + line for line in rest)
        if concern.run_id:
            yield " " * width + paint(f"routine show {concern.run_id}", "quiet")


def _routines(fleet: Overview) -> Iterator[str]:
    if fleet.routines:
        yield ""
        headings = ("STATE", "ROUTINE", "RECENT", "LAST", "NEXT", "MONTH", "LATEST")
        spent = {cost.name: cost.month_usd for cost in fleet.costs.routines}
        standings = fleet.standings()
        rows = (_cells(row, standings[row.name], spent.get(row.name), fleet.now) for row in fleet.routines)
        yield from table(headings, rows, right={"MONTH"}, spare=("NEXT", "RECENT"))


def _cells(
    row: RoutineStatus, standing: Standing, month_usd: float | None, now: datetime
) -> list[str | Cell]:
    queued = f" +{row.queued} queued" if row.queued else ""
    return [
        Cell(standing.label + queued, standing.tone),
        row.name,
        "".join(_MARKS[status] for status in reversed(row.recent.statuses)) or "-",
        relative(row.last.ts, now) if row.last else "never",
        relative(row.next_fire, now) if row.next_fire else "-",
        money(month_usd) if month_usd else "-",
        with_readable_instants(_latest(row)),
    ]


def _latest(row: RoutineStatus) -> str:
    if row.is_inactive:
        return row.drift.detail
    return row.last.bullets[0] if row.last and row.last.bullets else ""


def _footer(fleet: Overview) -> Iterator[str]:
    if fleet.routines or fleet.costs.month_usd:
        yield from ("", fleet.costs.headline)
    yield from (paint(f"note: {note}") for note in fleet.notes)
