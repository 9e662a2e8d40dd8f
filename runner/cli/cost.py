"""`routine cost` shows the spend against the caps, and the forecast."""

from datetime import datetime

import click

from runner.cli.opening import open_fleet_view
from runner.cli.output import json_option, local_option, print_json, say_notes
from runner.cli.table import Cell, paint, print_painted, table
from runner.model_credentials import batch_problem
from runner.views.cost import CapUse, Costs, RoutineCost, costs
from runner.views.fleet_view import FleetView
from runner.views.formatting import money
from runner.views.ladders import LadderUse, ladder_use
from runner.views.savings import Saving, savings

_BREAKDOWNS = ("routine", "model", "day", "outcome")
_FIGURES = {"RUNS", "TOKENS", "TODAY", "MONTH", "A RUN", "FORECAST", "SPENT", "RESERVED", "LIMIT", "USED"}


@click.command("cost")
@click.option("--month", type=click.DateTime(["%Y-%m"]), metavar="YYYY-MM", help="A past month.")
@click.option("--by", type=click.Choice(_BREAKDOWNS), default="routine", show_default=True)
@local_option
@json_option
def command(month: datetime | None, by: str, local: bool, as_json: bool) -> int:
    """Show this month's spend against the caps, and the forecast. Days and months are UTC's.

    With --by outcome, show what became of the pull requests and issues of the last 90 days, or of --month.
    """
    if by == "outcome":
        # The other breakdowns start faster without the GitHub client.
        from runner.cli.cost_by_outcome import show_outcomes

        show_outcomes(open_fleet_view(local=local), month, as_json=as_json)
        return 0
    view = open_fleet_view(local=local)
    spend = costs(view, month.date() if month else None, with_paid_runs=True)
    ladders, possible_savings = _advice(view, spend)
    if as_json:
        advice = {
            "ladders": [ladder.to_json() for ladder in ladders],
            "savings": [saving._asdict() for saving in possible_savings],
        }
        print_json({"ok": True, **spend.to_json(), **advice, "notes": view.damage()})
    else:
        breakdown = _routine_table(spend) if by == "routine" else _totals_table(spend, by)
        print_painted(paint(spend.headline, "strong"), *_cap_table(spend), *breakdown)
        if by != "day" and (ladders or possible_savings):
            print_painted(*_ladder_table(ladders), *_saving_lines(possible_savings))
        say_notes(view.damage())
    return 0


def _advice(view: FleetView, spend: Costs) -> tuple[list[LadderUse], list[Saving]]:
    """Return how each ladder has done, and what would save money, with the largest saving first."""
    definitions = view.definitions
    on_actions = dict.fromkeys(definitions.config.actions["modelEnv"], "1")
    can_batch = not (batch_problem(view.env) or batch_problem(on_actions))
    ladders = []
    found = []
    for name, routine in definitions.fleet.routines.items():
        runs = spend.paid_runs.get(name, [])
        ladders.append(ladder_use(routine, runs, definitions.config.prices))
        if spend.is_current:
            found += savings(routine, runs, definitions.config.prices, can_batch=can_batch)
    return list(filter(None, ladders)), sorted(found, key=lambda saving: -saving.usd)


def _ladder_table(ladders: list[LadderUse]) -> list[str]:
    rows = [
        (ladder.routine, use.rung, f"{use.tried:,}", f"{use.sufficed:,}", _money_or_dash(use.cost_usd))
        for ladder in ladders
        for use in ladder.rungs
    ]
    if not rows:
        return []
    lines = table(
        ("LADDER", "RUNG", "TRIED", "SUFFICED", "SPENT"), rows, right={"TRIED", "SUFFICED", "SPENT"}
    )
    return ["", *lines, "", *(paint(ladder.summary) for ladder in ladders)]


def _saving_lines(possible: list[Saving]) -> list[str]:
    if not possible:
        return []
    heading = paint("What would have saved money in the last 30 days", "strong")
    return ["", heading, *(paint(f"  {saving.summary}") for saving in possible)]


def _cap_table(spend: Costs) -> list[str]:
    if not spend.caps:
        return []
    headings = ("CAP", "LIMIT", "SPENT", "USED", "RESERVED", "FORECAST")
    lines = ["", *table(headings, map(_cap_row, spend.caps), right=_FIGURES)]
    in_ledger = {"daily": spend.today_usd, "monthly": spend.month_usd}
    if any(round(use.spent_usd - in_ledger[use.cap.period], 4) > 0 for use in spend.caps):
        lines += ["", "The caps also count dry runs and evals, which the other figures leave out."]
    return lines


def _cap_row(use: CapUse) -> list[str | Cell]:
    return [
        use.label,
        money(use.cap.usd),
        money(use.spent_usd),
        Cell(f"{use.share:.0%}", "amber" if use.is_nearly_spent else None),
        _money_or_dash(use.reserved_usd),
        Cell(_money_or_dash(use.forecast_usd), "amber" if use.will_be_reached else None),
    ]


def _totals_table(spend: Costs, by: str) -> list[str]:
    """Return the table of spend by "model" or by "day"."""
    totals = spend.models if by == "model" else {day.isoformat(): usd for day, usd in spend.days.items()}
    rows = [(key, _money_or_dash(usd)) for key, usd in totals.items()]
    return ["", *table((by.upper(), "SPENT"), rows, right=_FIGURES)] if rows else []


def _routine_table(spend: Costs) -> list[str]:
    if not spend.routines:
        return []
    headings = ["ROUTINE", "RUNS", "TOKENS", "A RUN", "MONTH"]
    if spend.is_current:
        headings += ["TODAY", "FORECAST"]
    rows = [_routine_row(cost)[: len(headings)] for cost in spend.routines]
    lines = ["", *table(headings, rows, right=_FIGURES)]
    if any(cost.estimated for cost in spend.routines):
        lines += ["", "* No recent run to go by, so each fire counts at its full budget."]
    return lines


def _routine_row(cost: RoutineCost) -> list[str]:
    usd_per_run = cost.month_usd / cost.runs if cost.runs else 0
    footnote = "*" if cost.estimated else ""
    return [
        cost.name,
        f"{cost.runs:,}",
        f"{cost.tokens:,}",
        _money_or_dash(usd_per_run),
        _money_or_dash(cost.month_usd),
        _money_or_dash(cost.today_usd),
        footnote + _money_or_dash(cost.forecast_usd),
    ]


def _money_or_dash(usd: float | None) -> str:
    return money(usd) if usd else "-"
