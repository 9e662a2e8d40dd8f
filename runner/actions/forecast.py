"""Forecasts when a routine will fire, and what a month of it may cost."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import islice
from math import inf
from typing import NamedTuple

from runner.actions.run_costs import MONTH, History
from runner.routine.config import Config, Workspace
from runner.routine.fleet import Fleet
from runner.routine.model import Routine
from runner.schedule.timer import Timer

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
    # This is the likely cost if batches hit the prompt cache. It is None unless that is lower.
    if_cache_holds_usd: float | None = None


def outlook(routine: Routine, fleet: Fleet, config: Config, history: History, now: datetime) -> Forecast:
    """Return the forecast for a routine, under the config's spending caps."""
    timer = routine.timer if routine.enabled else None
    budget = routine.budget.max_cost_usd
    upcoming, fires = fires_of(timer, now) if timer else ([], 0)
    upstream = upstream_fires(routine, fleet, history, now)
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
    run_cost, basis, unassured_saving = history.cost_of_a_run(routine)
    runs = own_fires + history.events(routine) + upstream.likely
    likely = None
    if_cache_holds = None
    if not runs:
        basis = f"no event in the last {MONTH.days} days"
    elif run_cost is not None:
        likely = round(min(runs * run_cost, runs * budget, *limits), 4)
        if_cache_holds = _if_lower(round(runs * (run_cost - unassured_saving), 4), likely)
    if worst is not None:
        worst = round(worst, 4)
    return free._replace(
        worst_monthly_usd=worst,
        likely_monthly_usd=likely,
        likely_basis=basis,
        if_cache_holds_usd=if_cache_holds,
    )


def _if_lower(usd: float | None, likely_usd: float | None) -> float | None:
    return usd if usd is not None and likely_usd is not None and usd < likely_usd else None


def outlook_of_all(
    members: Sequence[Routine], fleet: Fleet, config: Config, history: History, now: datetime
) -> Forecast:
    """Return the forecast for all the members of a matrix together. They share the spending caps."""
    forecasts = [outlook(member, fleet, config, history, now) for member in members]
    caps = _monthly_caps(members[0], config)

    def total(amounts: list[float | None]) -> float | None:
        return None if None in amounts else round(min([sum(filter(None, amounts)), *caps]), 4)

    # One member whose cost is unknown makes the sum unknown, and its reason is then the sum's.
    reasons = [forecast.likely_basis for forecast in forecasts if forecast.likely_monthly_usd is None]
    basis = reasons[0] if reasons else f"the sum of {len(members)} members"
    likely = total([forecast.likely_monthly_usd for forecast in forecasts])
    lowest = total([forecast.if_cache_holds_usd or forecast.likely_monthly_usd for forecast in forecasts])
    return forecasts[0]._replace(
        fires_per_month=sum(forecast.fires_per_month for forecast in forecasts),
        max_run_usd=round(sum(forecast.max_run_usd for forecast in forecasts), 4),
        worst_monthly_usd=total([forecast.worst_monthly_usd for forecast in forecasts]),
        likely_monthly_usd=likely,
        if_cache_holds_usd=_if_lower(lowest, likely),
        likely_basis=forecasts[0].likely_basis and basis,
    )


class MonthlyFires(NamedTuple):
    most: float  # This is infinite if events cause them.
    likely: int


def upstream_fires(routine: Routine, fleet: Fleet, history: History, now: datetime) -> MonthlyFires:
    """Return how often `after` fires the routine in a month: as often as its rarest upstream runs."""
    upstream_of = fleet.dependencies.upstream_of
    runs: dict[str, MonthlyFires] = {}

    def through_after(name: str) -> MonthlyFires:
        counts = [runs[other] for other in upstream_of(name)] or [MonthlyFires(0, 0)]
        return MonthlyFires(min(count.most for count in counts), min(count.likely for count in counts))

    chain = {name: upstream_of(name) for name in fleet.dependencies.all_upstream_of([routine.name])}
    for name in TopologicalSorter(chain).static_order():
        other = fleet.routines.get(name)
        if other is None or not other.enabled:
            runs[name] = MonthlyFires(0, 0)
            continue
        timed = fires_of(other.timer, now)[1] if other.timer else 0
        followed = through_after(name)
        most = inf if other.trigger else timed + followed.most
        runs[name] = MonthlyFires(most, timed + history.events(other) + followed.likely)
    return through_after(routine.name) if routine.enabled else MonthlyFires(0, 0)


@lru_cache(maxsize=1024)
def fires_of(timer: Timer, now: datetime) -> tuple[list[datetime], int]:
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
