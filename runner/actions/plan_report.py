"""Writes a plan as text, as Markdown or as JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from runner.actions.forecast import Forecast
from runner.actions.minutes import FleetMinutes, Minutes
from runner.actions.plan import Access, FleetPlan, RoutineChange, Settings
from runner.actions.plan_matrices import MatrixChange
from runner.clock import iso
from runner.ledger.bullets import one_line
from runner.ledger.digest import markdown_text
from runner.ledger.draft import name_some
from runner.renames import base_name, member_part
from runner.routine.config import CONFIG_FILE

Rows = list[tuple[str, str]]  # Each row has a label and a text.
_NO_FIRES = "none"
_MINUTES = "Actions minutes"


def as_json(plan: FleetPlan) -> dict[str, Any]:
    return {
        "ok": plan.ok,
        "base": plan.base,
        "routines": [_change_json(change) for change in plan.routines],
        "matrices": [_matrix_json(matrix) for matrix in plan.matrices],
        "actions_minutes": {
            "before": _minutes_json(plan.minutes_before),
            "after": _minutes_json(plan.minutes_after),
        },
        "config": _settings_json(plan.config),
        "gains": plan.gains,
        "loses": plan.loses,
        "problems": plan.problems,
        "notes": plan.notes,
    }


def as_text(plan: FleetPlan) -> str:
    blocks = [_headline(plan)]
    for title, rows in _sections(plan):
        width = max((len(label) for label, _ in rows), default=0)
        lines = [f"  {label:{width}}  {one_line(text)}" for label, text in rows]
        blocks.append("\n".join([title, *lines]))
    return "\n\n".join(blocks)


def as_markdown(plan: FleetPlan) -> str:
    blocks = ["## Plan", _headline(plan)]
    for title, rows in _sections(plan):
        items = (f"- **{markdown_text(label)}**: {_code(text)}" for label, text in rows)
        blocks += [f"### {markdown_text(title)}", "\n".join(items)]
    return "\n\n".join(blocks)


def _code(text: str) -> str:
    """Return a Markdown code span, in which nothing becomes a link, a mention or markup."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    return f"{fence} {one_line(text)} {fence}" if "`" in text else f"`{one_line(text)}`"


def _headline(plan: FleetPlan) -> str:
    count = len(plan.routines)
    if count == 0:
        changes = "No routine changes"
    elif count == 1:
        changes = "1 routine changes"
    else:
        changes = f"{count} routines change"
    return f"{changes} since {plan.base[:7]}."


def _sections(plan: FleetPlan) -> Iterator[tuple[str, Rows]]:
    """Yield the title and rows of each section. The config comes first, and then any broken routines."""
    config_rows = [("problem", text) for text in plan.problems]
    config_rows += _access_rows(plan.gains, plan.loses) + _setting_rows(plan.config)
    if config_rows:
        yield CONFIG_FILE, config_rows
    matrices = {matrix.name: matrix for matrix in plan.matrices}
    for alike in _grouped(sorted(plan.routines, key=lambda change: not change.problems)):
        change = alike[0]
        matrix = matrices.pop(base_name(change.name), None)
        if matrix:
            yield f"{matrix.name}: matrix", _matrix_rows(matrix)
        origin = f" from {change.moved_from}" if change.change == "moved" else ""
        if len(alike) == 1:
            yield f"{change.name}: {change.change}{origin}", _rows(change, _minutes_rows(plan, change))
        else:
            names = name_some([one.name for one in alike], most=3)
            yield f"{names}: each {change.change}{_unnamed(origin, change)}", _unnamed_rows(change)
    if plan.minutes_after and (plan.routines or plan.config):
        yield (
            "The whole fleet",
            _forecast_rows(_fleet_figures(plan.minutes_before), _fleet_figures(plan.minutes_after)),
        )


def _grouped(changes: list[RoutineChange]) -> list[list[RoutineChange]]:
    """Group the members of a matrix that change in the same way, so that one edit is shown once."""
    groups: dict[object, list[RoutineChange]] = {}
    for change in changes:
        key: object = change.name
        if member_part(change.name):
            key = (base_name(change.name), change.change, tuple(_unnamed_rows(change)))
        groups.setdefault(key, []).append(change)
    return list(groups.values())


def _unnamed_rows(change: RoutineChange) -> Rows:
    return [(label, _unnamed(text, change)) for label, text in _rows(change)]


def _unnamed(text: str, change: RoutineChange) -> str:
    """Return the text with a placeholder for what sets this member's name apart."""
    for name in filter(None, (change.name, change.moved_from)):
        text = re.sub(rf"{re.escape(name)}(?![\w.-])", f"{base_name(name)}.<member>", text)
    return text


def _matrix_rows(matrix: MatrixChange) -> Rows:
    count_before = matrix.members - len(matrix.gained) + len(matrix.lost)
    count = str(matrix.members) if count_before == matrix.members else f"{count_before} -> {matrix.members}"
    rows = [("members", count)]
    for label, names in (("new members", matrix.gained), ("dropped members", matrix.lost)):
        if names:
            rows.append((label, ", ".join(map(member_part, names))))
    costs = (
        {"monthly cost of all": _monthly_cost(forecast)} if forecast else {}
        for forecast in (matrix.before, matrix.after)
    )
    return rows + _forecast_rows(*costs)


def _rows(change: RoutineChange, minutes: Sequence[tuple[str, str]] = ()) -> Rows:
    rows = [("problem", text) for text in change.problems]
    rows += _forecast_rows(_figures(change.before), _figures(change.after))
    rows += minutes
    rows += _access_rows(change.gains, change.loses)
    rows += _setting_rows(change.settings)
    rows += [("edited", part) for part in change.edited]
    return rows


def _access_rows(gains: Access, loses: Access) -> Rows:
    rows = [(f"new {kind}", ", ".join(items)) for kind, items in gains.items()]
    return rows + [(f"dropped {kind}", ", ".join(items)) for kind, items in loses.items()]


def _forecast_rows(before: dict[str, str], after: dict[str, str]) -> Rows:
    """Return a row for each figure of the forecast, or rows for before and after if it changed."""
    rows = []
    for label in before | after:
        old = before.get(label)
        new = after.get(label)
        if old is not None and old != new:
            rows.append((f"{label}, before", old))
            if new:
                rows.append((f"{label}, after", new))
        elif new and new != _NO_FIRES:
            rows.append((label, new))
    return rows


def _figures(forecast: Forecast | None) -> dict[str, str]:
    if forecast is None:
        return {}
    return {
        "fires": forecast.when,
        "next": ", ".join(map(iso, forecast.next)) or _NO_FIRES,
        "monthly cost": _monthly_cost(forecast),
    }


def _monthly_cost(forecast: Forecast) -> str:
    if not forecast.likely_basis:
        return "$0.00"
    if forecast.worst_monthly_usd is None:
        worst = f"no limit (${forecast.max_run_usd:.2f} an event; set budget.monthlyUsd)"
    else:
        worst = f"at most ${forecast.worst_monthly_usd:,.2f}"
    if forecast.likely_monthly_usd is None:
        likely = "likely cost unknown"
    else:
        likely = f"likely ${forecast.likely_monthly_usd:,.2f}"
    cost = f"{worst}, {likely} ({forecast.likely_basis})"
    if forecast.if_cache_holds_usd is None:
        return cost
    return f"{cost}, or ${forecast.if_cache_holds_usd:,.2f} if the cache holds"


def _minutes_rows(plan: FleetPlan, change: RoutineChange) -> Rows:
    def figures(fleet: FleetMinutes | None, name: str) -> dict[str, str]:
        minutes = fleet.routines.get(name) if fleet else None
        return {_MINUTES: _monthly_minutes(minutes)} if minutes else {}

    before = figures(plan.minutes_before, change.moved_from or change.name)
    return _forecast_rows(before, figures(plan.minutes_after, change.name))


def _fleet_figures(fleet: FleetMinutes | None) -> dict[str, str]:
    return (
        {_MINUTES: f"{_monthly_minutes(fleet.total)}, with {fleet.watchdog:,} for the watchdog"}
        if fleet
        else {}
    )


def _monthly_minutes(minutes: Minutes) -> str:
    likely = f", likely {minutes.likely:,}" if minutes.likely > minutes.least else ""
    return f"at least {minutes.least:,} a month{likely}"


def _minutes_json(fleet: FleetMinutes | None) -> dict[str, Any] | None:
    if fleet is None:
        return None
    routines = {name: minutes._asdict() for name, minutes in fleet.routines.items()}
    return fleet.total._asdict() | {"watchdog": fleet.watchdog, "routines": routines}


def _setting_rows(settings: Settings) -> Rows:
    return [
        (key, " -> ".join(json.dumps(value, ensure_ascii=False) for value in pair))
        for key, pair in settings.items()
    ]


def _change_json(change: RoutineChange) -> dict[str, Any]:
    return vars(change) | {
        "before": _forecast_json(change.before),
        "after": _forecast_json(change.after),
        "settings": _settings_json(change.settings),
    }


def _matrix_json(matrix: MatrixChange) -> dict[str, Any]:
    return matrix._asdict() | {"before": _forecast_json(matrix.before), "after": _forecast_json(matrix.after)}


def _forecast_json(forecast: Forecast | None) -> dict[str, Any] | None:
    if forecast is None:
        return None
    return forecast._asdict() | {"next": list(map(iso, forecast.next))}


def _settings_json(settings: Settings) -> dict[str, Any]:
    return {key: {"before": before, "after": after} for key, (before, after) in settings.items()}
