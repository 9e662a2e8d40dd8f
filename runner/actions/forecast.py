"""Forecasts when a routine will fire, and what a month of it may cost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import islice
from math import inf
from statistics import fmean
from typing import NamedTuple

from runner.ledger.entry import Entry
from runner.renames import Renames
from runner.routine.config import Config, Workspace
from runner.routine.fleet import Fleet
from runner.routine.model import Routine
from runner.schedule.timer import Timer

MONTH = timedelta(days=30)
_FIRES_SHOWN = 3


class Forecast(NamedTuple):
    """A routine's next fires and its monthly cost. `routine plan --json` prints these fields."""

    when: str
    next: list[datetime]
    fires_per_month: int
    max_run_usd: float
    worst_monthly_usd: float | None  # This is None if events fire the routine and no cap limits them.
    likely_monthly_usd: float | None  # This is None if there is no past run to go by.
    likely_basis: str


class History:
    """The last month's runs, from which the cost of a run is estimated."""

    def __init__(self, entries: Iterable[Entry], names: Renames | None = None) -> None:
        """With `names`, a routine as it was before a move still finds its runs."""
        self._current_name = (names or Renames()).current
        self._runs_by_routine: dict[str, list[Entry]] = defaultdict(list)
        costs: dict[str, list[float]] = defaultdict(list)
        for entry in entries:
            if entry.outcome in ("completed", "idle", "failed"):
                self._runs_by_routine[entry.routine].append(entry)
                if entry.model and entry.cost_usd:
                    costs[entry.model].append(entry.cost_usd)
        self._mean_cost_by_model = {model: fmean(amounts) for model, amounts in costs.items()}

    def events(self, routine: Routine) -> int:
        """Return how many of the routine's runs an event started."""
        if not routine.trigger:
            return 0
        return sum(
            entry.trigger == "event" for entry in self._runs_by_routine[self._current_name(routine.name)]
        )

    def cost_of_a_run(self, routine: Routine) -> tuple[float | None, str]:
        """Return the likely cost of one run, or None if it is unknown, and what the estimate is based on."""
        runs = self._runs_by_routine[self._current_name(routine.name)]
        costs = [entry.cost_usd for entry in runs if entry.cost_usd and entry.model == routine.model]
        paid_share = 1.0  # A run that its gate finds idle costs nothing.
        if runs and routine.gate:
            paid_share -= sum(entry.outcome == "idle" for entry in runs) / len(runs)
        if costs:
            return fmean(costs) * paid_share, f"from its own runs on {routine.model}"
        mean_cost = self._mean_cost_by_model.get(routine.model)
        if mean_cost is not None:
            return mean_cost * paid_share, f"from other routines on {routine.model}"
        return None, f"no run on {routine.model} in the last {MONTH.days} days"


def outlook(routine: Routine, fleet: Fleet, config: Config, history: History, now: datetime) -> Forecast:
    """Return the forecast for a routine, under the config's spending caps."""
    timer = routine.timer if routine.enabled else None
    budget = routine.budget.max_cost_usd
    upcoming, fires = _fires(timer, now) if timer else ([], 0)
    upstream = _upstream_fires(routine, fleet, history, now)
    takes_events = routine.enabled and (routine.trigger is not None or upstream.most == inf)
    own_fires = fires
    fires += 0 if upstream.most == inf else int(upstream.most)
    free = Forecast(
        when=_when(routine),
        next=upcoming,
        fires_per_month=fires,
        max_run_usd=budget,
        worst_monthly_usd=0.0,
        likely_monthly_usd=0.0,
        likely_basis="",
    )
    if not budget or not (fires or takes_events):
        return free
    limits = _monthly_caps(routine, config)
    if not takes_events:
        limits.append(fires * budget)
    worst = min(limits, default=None)
    run_cost, basis = history.cost_of_a_run(routine)
    runs = own_fires + history.events(routine) + upstream.likely
    likely = None
    if not runs:
        basis = f"no event in the last {MONTH.days} days"
    elif run_cost is not None:
        likely = round(min(runs * run_cost, runs * budget, *limits), 4)
    if worst is not None:
        worst = round(worst, 4)
    return free._replace(worst_monthly_usd=worst, likely_monthly_usd=likely, likely_basis=basis)


def outlook_of_all(
    members: Sequence[Routine], fleet: Fleet, config: Config, history: History, now: datetime
) -> Forecast:
    """Return the forecast for all the members of a matrix together. They share the spending caps."""
    forecasts = [outlook(member, fleet, config, history, now) for member in members]
    caps = _monthly_caps(members[0], config)

    def total(amounts: list[float | None]) -> float | None:
        return None if None in amounts else round(min([sum(filter(None, amounts)), *caps]), 4)

    return forecasts[0]._replace(
        fires_per_month=sum(forecast.fires_per_month for forecast in forecasts),
        max_run_usd=round(sum(forecast.max_run_usd for forecast in forecasts), 4),
        worst_monthly_usd=total([forecast.worst_monthly_usd for forecast in forecasts]),
        likely_monthly_usd=total([forecast.likely_monthly_usd for forecast in forecasts]),
        likely_basis=forecasts[0].likely_basis and f"the sum of {len(members)} members",
    )


class _MonthlyFires(NamedTuple):
    most: float  # This is infinite if events cause them.
    likely: int


def _upstream_fires(routine: Routine, fleet: Fleet, history: History, now: datetime) -> _MonthlyFires:
    """Return how often `after` fires the routine in a month: as often as its rarest upstream runs."""
    upstream_of = fleet.dependencies.upstream_of
    runs: dict[str, _MonthlyFires] = {}

    def through_after(name: str) -> _MonthlyFires:
        counts = [runs[other] for other in upstream_of(name)] or [_MonthlyFires(0, 0)]
        return _MonthlyFires(min(count.most for count in counts), min(count.likely for count in counts))

    chain = {name: upstream_of(name) for name in fleet.dependencies.all_upstream_of([routine.name])}
    for name in TopologicalSorter(chain).static_order():
        other = fleet.routines.get(name)
        if other is None or not other.enabled:
            runs[name] = _MonthlyFires(0, 0)
            continue
        timed = _fires(other.timer, now)[1] if other.timer else 0
        followed = through_after(name)
        most = inf if other.trigger else timed + followed.most
        runs[name] = _MonthlyFires(most, timed + history.events(other) + followed.likely)
    return through_after(routine.name) if routine.enabled else _MonthlyFires(0, 0)


@lru_cache(maxsize=1024)
def _fires(timer: Timer, now: datetime) -> tuple[list[datetime], int]:
    """Return the next few fires, and the number of fires in a month.

    The month starts with the next fire, so that a rare routine does not look free.
    """
    upcoming = list(islice(timer.after(now), _FIRES_SHOWN))
    end = upcoming[0] + MONTH - timedelta(seconds=1) if upcoming else now
    return upcoming, sum(1 for _ in timer.between(now, end))


def _monthly_caps(routine: Routine, config: Config) -> list[float]:
    """Return the most that each cap of the fleet or the workspace lets a month cost."""
    scopes = (config, config.workspaces.get(routine.workspace or "", Workspace()))
    monthly = [scope.monthly_usd for scope in scopes if scope.monthly_usd]
    daily = [scope.daily_usd * MONTH.days for scope in scopes if scope.daily_usd]
    return monthly + daily


def _when(routine: Routine) -> str:
    causes = []
    if routine.timer:
        causes.append(routine.timer.describe())
    if routine.trigger:
        causes.append("on events")
    if routine.after:
        causes.append(f"after {', '.join(routine.after)}")
    when = ", and ".join(causes) or "by hand only"
    return when if routine.enabled else f"disabled ({when})"
