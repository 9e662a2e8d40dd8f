"""Adds up what the fleet has spent, compares that with its caps, and forecasts the month's total."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.ledger.entry import Entry
from runner.occurrences.caps import FLEET, Cap, Totals, add, caps_on
from runner.renames import workspace_of
from runner.routine.model import Routine
from runner.views.fleet_view import FleetView
from runner.views.formatting import money
from runner.views.refusals import RefusedFire, Spender, first_refusal
from runner.views.run_sums import Period, RunSums, sum_runs

RECENT = timedelta(days=30)
# A rate of spending is averaged over at least this long, so that one busy day is not taken as usual.
_MIN_TREND = timedelta(days=7)
_NEARLY_SPENT = 0.9
_DAY = timedelta(days=1)


@dataclass
class RoutineCost:
    """One routine's spend in a month. The field names are printed as JSON."""

    name: str
    runs: int = 0
    tokens: int = 0
    today_usd: float = 0.0
    month_usd: float = 0.0
    fires_left: int = 0
    forecast_usd: float = 0.0
    estimated: bool = False  # It has no recent run to go by, so its fires count at their full budget.


class CapUse(NamedTuple):
    """How much of one cap is used."""

    cap: Cap
    spent_usd: float
    reserved_usd: float  # Runs that are under way hold this much.
    forecast_usd: float | None  # Only a monthly cap has a forecast.
    refusal: RefusedFire | None  # This is the first fire that the cap is expected to refuse.

    @property
    def share(self) -> float:
        return self.spent_usd / self.cap.usd if self.cap.usd else 1.0

    @property
    def label(self) -> str:
        return f"{self.cap.scope or 'fleet'}, {self.cap.period}"

    @property
    def is_nearly_spent(self) -> bool:
        return self.share >= _NEARLY_SPENT

    @property
    def is_tight(self) -> bool:
        """Whether the cap needs a person's attention."""
        return self.is_nearly_spent or self.will_be_reached or self.refusal is not None

    @property
    def will_be_reached(self) -> bool:
        return (self.forecast_usd or 0.0) > self.cap.usd

    def to_json(self) -> dict[str, Any]:
        figures = {
            "workspace": self.cap.scope or None,
            "period": self.cap.period,
            "cap_usd": self.cap.usd,
            "spent_usd": self.spent_usd,
            "reserved_usd": self.reserved_usd,
            "forecast_usd": self.forecast_usd,
        }
        return _rounded(figures)


class Costs(NamedTuple):
    """The fleet's spend in one month. Days and months are in UTC, as the caps count them."""

    month: date  # This is the month's first day.
    is_current: bool
    routines: list[RoutineCost]  # The most costly comes first.
    days: Mapping[date, float]  # For the current month, this covers at least the last 30 days.
    models: Mapping[str, float]
    caps: list[CapUse]
    # These called a model on one of `days`, by routine. `costs` lists them only if asked to.
    paid_runs: Mapping[str, list[Entry]]

    @property
    def today_usd(self) -> float:
        return sum(routine.today_usd for routine in self.routines)

    @property
    def month_usd(self) -> float:
        return sum(routine.month_usd for routine in self.routines)

    @property
    def forecast_usd(self) -> float:
        return sum(routine.forecast_usd for routine in self.routines)

    @property
    def headline(self) -> str:
        if not self.is_current:
            return f"Spent {money(self.month_usd)} in {self.month:%B %Y}."
        spent = f"Spent {money(self.today_usd)} today and {money(self.month_usd)} in {self.month:%B}"
        return f"{spent}, heading for {money(self.forecast_usd)}."

    def totals(self) -> dict[str, Any]:
        figures = {
            "today_usd": self.today_usd,
            "month_usd": self.month_usd,
            "forecast_usd": self.forecast_usd,
        }
        caps = [use.to_json() for use in self.caps]
        return {"month": f"{self.month:%Y-%m}", **_rounded(figures), "caps": caps}

    def to_json(self) -> dict[str, Any]:
        return self.totals() | {
            "routines": [_rounded(asdict(routine)) for routine in self.routines],
            "models": _rounded(self.models),
            "days": _rounded({day.isoformat(): usd for day, usd in self.days.items()}),
        }


@dataclass
class _RecentCosts:
    """What one routine's recent runs have cost. Its forecast is based on this."""

    first: datetime
    runs: int = 0
    runs_usd: float = 0.0
    unscheduled_usd: float = 0.0


class _MonthSums:
    """Adds up the cost of runs, for the month that begins at `start`."""

    def __init__(self, start: datetime, end: datetime, now: datetime) -> None:
        self.start = start
        self.end = end
        self.is_current = now < self.end
        self._today = now.astimezone(UTC).date()
        until = min(self.end, _midnight(self._today) + _DAY)
        # Early in the current month, the forecast and the daily figures need the previous month's runs too.
        self.since = min(start, until - RECENT) if self.is_current else start
        self.usd_by_day = [0.0] * (until - self.since).days
        self._month_days = range((start - self.since).days, (end - self.since).days)
        self._today_number = (_midnight(self._today) - self.since).days
        self.rows: dict[str, RoutineCost] = {}
        self.recent: dict[str, _RecentCosts] = {}
        self.models: dict[str, float] = defaultdict(float)
        self.daily: Totals = {}
        self.monthly: Totals = {}

    def add(self, sums: RunSums, *, is_visible: bool) -> None:
        """Count runs toward the caps and, if they are visible, toward their routine, days and models."""
        in_month = {day: usd for day, usd in sums.usd_by_day.items() if day in self._month_days}
        month_usd = sum(in_month.values())
        today_usd = sum(usd for day, usd in in_month.items() if day >= self._today_number)
        # A moved routine's run counts for the workspace that it ran in.
        add(self.monthly, sums.ran_as, month_usd)
        add(self.daily, sums.ran_as, today_usd)
        if not is_visible:
            return
        row = self.row(sums.routine)
        row.runs += sums.runs
        row.tokens += sums.tokens
        row.today_usd += today_usd
        row.month_usd += month_usd
        row.forecast_usd += month_usd
        for day, usd in sums.usd_by_day.items():
            if day < len(self.usd_by_day):
                self.usd_by_day[day] += usd
        for model, usd in sums.usd_by_model.items():
            self.models[model] += usd
        if sums.first_report:
            recent = self.recent.setdefault(sums.routine, _RecentCosts(sums.first_report))
            recent.first = min(recent.first, sums.first_report)
            recent.runs += sums.reports
            recent.runs_usd += sums.reports_usd
            recent.unscheduled_usd += sums.unscheduled_usd

    def row(self, name: str) -> RoutineCost:
        if name not in self.rows:
            self.rows[name] = RoutineCost(name)
        return self.rows[name]


def costs(
    view: FleetView,
    month: date | None = None,
    *,
    with_paid_runs: bool = False,
    after_reading: Callable[[str], None] = lambda name: None,
) -> Costs:
    """Return the spend in this month so far, or in the past month that holds the date `month`.

    `after_reading` is called with each name in the ledger, while the reader still has its newest runs.
    Raises RunnerError for a month in the future.
    """
    now = view.now
    start, end = month_bounds(month or now.astimezone(UTC).date(), now)
    sums = _MonthSums(start, end, now)
    runs: list[Entry] = []
    period = Period(sums.since, start, end)
    for run_sums in sum_runs(view, period, runs if with_paid_runs else None, after_reading):
        sums.add(run_sums, is_visible=view.sees(run_sums.routine))
    days = {(sums.since + number * _DAY).date(): usd for number, usd in enumerate(sums.usd_by_day)}
    paid_runs = defaultdict(list)
    for run in runs:
        if run.cost_usd and run.model and run.ts.date() in days and view.sees(run.routine):
            paid_runs[run.routine].append(run)
    active = _active_routines(view) if sums.is_current else ()
    spenders = [_spender(routine, sums.recent.get(routine.name)) for routine in active]
    for spender in spenders:
        name = spender.routine.name
        _add_forecast(sums.row(name), spender, sums.recent.get(name), now, sums.end)
    rows = [row for row in sums.rows.values() if row.runs or row.forecast_usd]
    rows.sort(key=lambda row: (-row.month_usd, -row.forecast_usd, row.name))
    by_spend = sorted(sums.models, key=lambda model: -sums.models[model])
    models = {model: sums.models[model] for model in by_spend if sums.models[model]}
    caps = list(_cap_uses(view, sums, rows, spenders)) if sums.is_current else []
    return Costs(start.date(), sums.is_current, rows, days, models, caps, paid_runs)


def month_bounds(day: date, now: datetime) -> tuple[datetime, datetime]:
    """Return the start of the day's month and of the next. Raises RunnerError for a month in the future."""
    start = _midnight(day.replace(day=1))
    if start > now:
        raise RunnerError(f"{start:%Y-%m} has not begun; name this month or an earlier one")
    return start, (start + timedelta(days=31)).replace(day=1)


def _active_routines(view: FleetView) -> Iterator[Routine]:
    for name, routine in view.definitions.fleet.routines.items():
        state = view.states.get(name)
        stopped = state and (state.paused or state.is_tripped(routine.fingerprint))
        if view.sees(name) and routine.enabled and not stopped:
            yield routine


def _spender(routine: Routine, recent: _RecentCosts | None) -> Spender:
    budget = routine.budget.max_cost_usd
    return Spender(routine, usual_usd=min(recent.runs_usd / recent.runs, budget) if recent else budget)


def _add_forecast(
    row: RoutineCost, spender: Spender, recent: _RecentCosts | None, now: datetime, end: datetime
) -> None:
    """Assume that each remaining fire costs what recent runs did, and that events keep their recent rate."""
    timer = spender.routine.timer
    row.fires_left = timer.count_between(now, end) if timer else 0
    row.estimated = bool(not recent and spender.budget_usd and row.fires_left)
    row.forecast_usd += row.fires_left * spender.usual_usd
    if recent:
        observed = max(now - recent.first, _MIN_TREND)
        row.forecast_usd += recent.unscheduled_usd * ((end - now) / observed)


def _cap_uses(
    view: FleetView, sums: _MonthSums, rows: Iterable[RoutineCost], spenders: Sequence[Spender]
) -> Iterator[CapUse]:
    """Yield the use of each visible cap. A view of one workspace does not show the fleet's caps."""
    config = view.definitions.config
    today = view.now.astimezone(UTC).date()
    to_come: Totals = {}
    reserved: Totals = {}
    for row in rows:
        add(to_come, row.name, row.forecast_usd - row.month_usd)
    for name, state in view.states.items():
        add(reserved, name, sum(lease.ceiling_usd for lease in state.leases))
    names = (f"{scope}/" for scope in (FLEET, *config.workspaces))
    for cap in dict.fromkeys(cap for name in names for cap in caps_on(name, config)):
        if view.is_whole or (cap.scope and view.sees(f"{cap.scope}/")):
            totals = sums.daily if cap.period == "daily" else sums.monthly
            in_ledger = totals.get(cap.scope, 0.0)
            # The stored total may be higher, because a dry run spends but leaves no line.
            spent = max(in_ledger, view.spend.spent(cap, today.isoformat()))
            forecast = spent + to_come.get(cap.scope, 0.0) if cap.period == "monthly" else None
            covered = [one for one in spenders if cap.scope in (FLEET, workspace_of(one.routine.name))]
            end = _midnight(today) + _DAY if cap.period == "daily" else sums.end
            refusal = first_refusal(covered, cap.usd - spent, view.now, end)
            yield CapUse(cap, spent, reserved.get(cap.scope, 0.0), forecast, refusal)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _rounded(figures: Mapping[str, Any]) -> dict[str, Any]:
    return {name: round(value, 9) if isinstance(value, float) else value for name, value in figures.items()}
