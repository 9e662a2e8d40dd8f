"""Sums up the whole fleet: what needs attention, how each routine is doing, and what has been spent."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from runner.clock import iso
from runner.state.reminders import UNATTACHED
from runner.views.concerns import Concern, find_concerns
from runner.views.cost import Costs, costs
from runner.views.fleet_view import FleetView
from runner.views.formatting import counted
from runner.views.routine_status import HEALTH, RoutineStatus, status_of, status_of_undeclared


class Standing(NamedTuple):
    """The word that is shown beside a routine's name, and its tone."""

    label: str
    tone: str


class Overview(NamedTuple):
    """What `routine status` and the dashboard's front page show. The worst comes first in each list."""

    now: datetime
    concerns: list[Concern]
    routines: list[RoutineStatus]
    costs: Costs
    notes: Sequence[str]

    @property
    def ok(self) -> bool:
        return not any(concern.level == "red" for concern in self.concerns)

    @property
    def headline(self) -> str:
        names = {row.name for row in self.routines}
        total = counted(len(names), "routine")
        troubled = len(names & {concern.routine for concern in self.concerns})
        if troubled:
            verb = "needs" if troubled == 1 else "need"
            return f"{troubled:,} of {total} {verb} attention"
        if self.concerns:
            return "The fleet needs attention"
        if names:
            return f"Nothing needs attention in {total}"
        return "No routines yet: `routine new NAME` makes one"

    def standings(self) -> dict[str, Standing]:
        """Return each routine's worst concern, or else its health, so the words add up to the headline."""
        worst = {item.routine: Standing(item.label, item.level) for item in reversed(self.concerns)}
        return {row.name: worst.get(row.name, Standing(row.health, row.tone)) for row in self.routines}

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "now": iso(self.now),
            "attention": [concern._asdict() for concern in self.concerns],
            "routines": [row.to_json() for row in self.routines],
            "cost": self.costs.totals(),
            "notes": list(self.notes),
        }


def overview(view: FleetView) -> Overview:
    """Return the overview of the routines that the view can see."""
    # If no routine is declared, the fleet is whatever reports with `routine-digest`.
    undeclared = set() if view.declared else set(view.reported) - {UNATTACHED}
    rows = []

    def read_newest_runs(name: str) -> None:
        view.survey.read_runs(name)
        if name in undeclared:
            rows.append(status_of_undeclared(view.reader, name, view.now))

    # Each routine's lines are parsed once, and are not kept while the rest of the fleet is read.
    spend = costs(view, after_reading=read_newest_runs)
    report, subjects = view.judge_drift()
    missing = view.missing_runs()
    for subject, drift in zip(subjects, report.results, strict=True):
        rows.append(status_of(subject, drift, view.now))
    rows.sort(key=lambda row: (HEALTH.index(row.health), row.name))
    # What is said of the whole fleet may name routines that a partial view must not see.
    blind = report.blind if view.is_whole else ()
    notes = report.notes if view.is_whole else ()
    concerns = find_concerns(view, rows, spend, blind, missing)
    troubled = {concern.routine for concern in concerns}
    rows.sort(key=lambda row: row.name not in troubled)
    return Overview(view.now, concerns, rows, spend, notes)
