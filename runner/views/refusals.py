"""Predicts the first fire that a cap will refuse.

A run starts only if its whole budget fits under the cap, so a cap stops the fleet before it is spent.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from runner.routine.model import Routine
from runner.schedule.timer import Timer

_ROUNDING_USD = 1e-9


class Spender(NamedTuple):
    """A routine that is expected to fire, and what one of its runs usually costs."""

    routine: Routine
    usual_usd: float

    @property
    def budget_usd(self) -> float:
        return self.routine.budget.max_cost_usd


class RefusedFire(NamedTuple):
    routine: str
    budget_usd: float
    at: datetime | None  # This is None for a fire from an event or another routine, which may come any time.
    is_certain: bool  # The cap has no room for it already, whatever the runs before it cost.


def first_refusal(
    spenders: Sequence[Spender], left_usd: float, now: datetime, end: datetime
) -> RefusedFire | None:
    """Return the first fire before `end` whose budget will not fit in what is left under a cap."""
    paying = [spender for spender in spenders if spender.budget_usd]
    left_now = left_usd + _ROUNDING_USD
    for spender in paying:
        routine = spender.routine
        if (routine.trigger or routine.after) and spender.budget_usd > left_now:
            return RefusedFire(routine.name, spender.budget_usd, at=None, is_certain=True)
    # Walking through a month of fires is slow, and is needless if even the last of them leaves ample room.
    usual_usd = sum(spender.usual_usd * _count_fires(spender, now, end) for spender in paying)
    if usual_usd + max((spender.budget_usd for spender in paying), default=0.0) < left_usd:
        return None
    left = left_now
    for fire, due in _fires(paying, now, end):
        for spender in due:
            budget = spender.budget_usd
            if budget > left:
                return RefusedFire(spender.routine.name, budget, at=fire, is_certain=budget > left_now)
            left -= spender.usual_usd
    return None


def _count_fires(spender: Spender, now: datetime, end: datetime) -> int:
    timer = spender.routine.timer
    return timer.count_between(now, end) if timer else 0


def _fires(
    spenders: Sequence[Spender], now: datetime, end: datetime
) -> Iterator[tuple[datetime, list[Spender]]]:
    """Yield the scheduled fires in order. Many routines share a schedule, so each one is walked once."""
    by_timer: dict[Timer, list[Spender]] = defaultdict(list)
    for spender in spenders:
        if spender.routine.timer:
            by_timer[spender.routine.timer].append(spender)

    def fires_of(timer: Timer) -> Iterator[tuple[datetime, list[Spender]]]:
        due = by_timer[timer]
        return ((fire, due) for fire in timer.between(now, end) if fire < end)

    return heapq.merge(*map(fires_of, by_timer), key=lambda pair: pair[0])
