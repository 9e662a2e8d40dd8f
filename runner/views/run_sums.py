"""Adds up the runs of each routine."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from runner.drift.warnings import is_report
from runner.ledger.entry import Entry
from runner.ledger.rungs import read_tried_rungs
from runner.occurrences.spending import charged_parked_runs, lost_runs
from runner.views.fleet_view import FleetView


class Period(NamedTuple):
    """The month that is added up, and the earlier midnight from which runs are read."""

    since: datetime
    start: datetime
    end: datetime


@dataclass
class RunSums:
    """The sums of some runs of one routine, which it made under one name."""

    routine: str
    ran_as: str
    usd_by_day: dict[int, float] = field(default_factory=dict)  # A key counts the days from `Period.since`.

    # These are of the month alone.
    runs: int = 0
    tokens: int = 0
    usd_by_model: dict[str, float] = field(default_factory=dict)

    # These are of the runs that reported, in all of the period.
    reports: int = 0
    first_report: datetime | None = None
    reports_usd: float = 0.0
    unscheduled_usd: float = 0.0

    def add(self, entries: Iterable[Entry], period: Period) -> None:
        since, start, end = period
        for entry in entries:
            ts = entry.ts
            usd = entry.cost_usd or 0.0
            has_reported = is_report(entry)
            if usd:
                day = (ts - since).days
                self.usd_by_day[day] = self.usd_by_day.get(day, 0.0) + usd
            if has_reported:
                self.reports += 1
                if self.first_report is None or ts < self.first_report:
                    self.first_report = ts
                self.reports_usd += usd
                if entry.trigger not in (None, "schedule", "manual"):
                    self.unscheduled_usd += usd
            if start <= ts < end:
                if has_reported or usd:
                    self.runs += 1
                self.tokens += sum((entry.tokens or {}).values())
                gave_way_usd = self._charge_earlier_rungs(entry) if entry.rungs else 0.0
                self._charge_model(entry.model or "unknown", max(0.0, usd - gave_way_usd))

    def _charge_earlier_rungs(self, entry: Entry) -> float:
        """Charge the models of a ladder that gave way to the next, and return what they cost."""
        gave_way = [rung for rung in read_tried_rungs(entry.rungs) if rung.reason]
        for rung in gave_way:
            self._charge_model(rung.model, rung.cost_usd)
        return sum(rung.cost_usd for rung in gave_way)

    def _charge_model(self, model: str, usd: float) -> None:
        self.usd_by_model[model] = self.usd_by_model.get(model, 0.0) + usd


def sum_runs(
    view: FleetView, period: Period, read: list[Entry] | None, after_reading: Callable[[str], None]
) -> list[RunSums]:
    """Return the sums of the runs that the caps count: landed, parked and lost ones, visible or not.

    Each run is also appended to `read`, if that is given.
    """
    parked = charged_parked_runs(view.parked)
    parked_ids: dict[str, list[str]] = defaultdict(list)
    for run_id, entry in parked.items():
        parked_ids[entry.routine].append(run_id)

    def add_up(entries: Iterable[Entry]) -> list[RunSums]:
        runs = list(entries)
        if read is not None:
            read.extend(runs)
        return _add_up(runs, period)

    reader = view.reader
    all_sums: list[RunSums] = []
    for name, runs in reader.since_by_routine(period.since):
        if name in parked_ids:
            runs = [run for run in runs if run.run_id not in parked_ids[name]]
        all_sums += add_up(runs)
        after_reading(name)
    all_sums += add_up(entry for entry in parked.values() if entry.ts >= period.since)
    if view.tallies:
        usd_in_lines = _usd_by_name_and_day(all_sums, period)
        all_sums += add_up(lost_runs(view.tallies, usd_in_lines, reader.names, period.since))
    return all_sums


def _add_up(entries: Iterable[Entry], period: Period) -> list[RunSums]:
    by_names: dict[tuple[str, str], RunSums] = {}
    for (routine, ran_as), group in groupby(entries, attrgetter("routine", "ran_as")):
        names = (routine, ran_as or routine)
        by_names.setdefault(names, RunSums(*names)).add(group, period)
    return list(by_names.values())


def _usd_by_name_and_day(all_sums: Sequence[RunSums], period: Period) -> dict[str, dict[str, float]]:
    first_day = period.since.toordinal()
    numbers = {number for sums in all_sums for number in sums.usd_by_day}
    days = {number: date.fromordinal(first_day + number).isoformat() for number in numbers}
    totals: dict[str, dict[str, float]] = defaultdict(dict)
    for sums in all_sums:
        usd_by_day = totals[sums.ran_as]
        for number, usd in sums.usd_by_day.items():
            day = days[number]
            usd_by_day[day] = usd_by_day.get(day, 0.0) + usd
    return totals
