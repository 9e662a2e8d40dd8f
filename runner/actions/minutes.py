"""Counts the minutes that GitHub bills for a month of a fleet's jobs. Each is billed in whole minutes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

from runner.actions.forecast import fires_of, upstream_fires
from runner.actions.run_costs import History
from runner.actions.triggers import schedule_of
from runner.ledger.entry import Entry
from runner.routine.config import Config
from runner.routine.fleet import Fleet
from runner.routine.watchdog_schedule import watchdog_timers
from runner.schedule.timer import ScheduleError, Timer, parse_schedule

# A job's checkout, install and saving are assumed to take this long.
_SECONDS_AROUND_A_RUN = 30


class Minutes(NamedTuple):
    """A month's billed minutes. `routine plan --json` prints these fields."""

    least: int  # This is one minute for each job.
    likely: int


class FleetMinutes(NamedTuple):
    """What one version of the fleet bills. The total includes the watchdog."""

    total: Minutes
    watchdog: int
    routines: Mapping[str, Minutes]


def fleet_minutes(
    fleet: Fleet, config: Config, history: History, runs: Iterable[Entry], now: datetime
) -> FleetMinutes | None:
    """Return None if the fleet has no workflows. `runs` are the last month's."""
    if not config.install:
        return None
    try:
        watchdog = sum(_jobs_of(timer, now) for timer in watchdog_timers(config, fleet.routines.values()))
    except ScheduleError:  # No workflow can be written, and `routine validate` says why.
        return None
    past_jobs: dict[str, list[int]] = defaultdict(list)
    for run in runs:
        if run.duration_s is not None:
            past_jobs[run.routine].append(math.ceil((run.duration_s + _SECONDS_AROUND_A_RUN) / 60))
    routines = {}
    for name, routine in fleet.routines.items():
        jobs = upstream_fires(routine, fleet, history, now).likely
        if routine.enabled and routine.timer:
            jobs += _jobs_of(routine.timer, now)
        if routine.enabled and routine.trigger and not routine.trigger.connector:
            jobs += history.events(routine)
        routines[name] = Minutes(jobs, round(jobs * fmean(past_jobs[name] or [1])))
    total = Minutes(
        least=watchdog + sum(minutes.least for minutes in routines.values()),
        likely=watchdog + sum(minutes.likely for minutes in routines.values()),
    )
    return FleetMinutes(total, watchdog, routines)


def _jobs_of(timer: Timer, now: datetime) -> int:
    """Return how many jobs a timer starts in a month. GitHub's cron may be wider than the timer itself."""
    if timer.rule:
        timer = parse_schedule(schedule_of(timer)["cron"], timer.timezone)
    return fires_of(timer, now)[1]
