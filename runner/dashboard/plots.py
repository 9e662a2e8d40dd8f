"""Computes the figures for the dashboard's plots. The templates draw them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from statistics import median
from typing import NamedTuple

from runner.ledger.entry import Entry
from runner.occurrences.caps import FLEET
from runner.routine.model import Routine
from runner.views.cost import Costs
from runner.views.formatting import duration, moment, money

# A limit is drawn only if it is at most this many times the tallest bar. A higher one would flatten the bars.
_MAX_LIMIT_RATIO = 4
_HEADROOM = 1.18
_MAX_SPREADS = 10


class Bar(NamedTuple):
    value: float
    label: str
    kind: str = "plain"  # The CSS class is "plain", "forecast" or a run's status.
    at: datetime | None = None  # Only a run's bar has an instant. The others stand for UTC days.


class Plot(NamedTuple):
    """A bar chart, which may have a line across it at a cap or a budget."""

    title: str
    bars: Sequence[Bar]
    ends: tuple[str, str]  # These label the left and the right end of the axis.
    caption: str
    limit: float | None
    limit_label: str

    @property
    def tallest(self) -> float:
        return max(bar.value for bar in self.bars)

    @property
    def shows_limit(self) -> bool:
        return bool(self.limit and self.limit <= self.tallest * _MAX_LIMIT_RATIO)

    @property
    def top(self) -> float:
        """The value at the top edge of the plot."""
        drawn_limit = self.limit if self.limit and self.shows_limit else 0
        return max(self.tallest, drawn_limit) * _HEADROOM


class Spread(NamedTuple):
    """How long a routine's recent runs took, as shares of its time limit."""

    name: str
    shares: Sequence[float]  # The newest run comes first.
    usual: str
    longest: str
    limit: str


def spend_plots(spend: Costs) -> list[Plot]:
    """Return the plots of daily spend and of the month's running total, leaving out an empty one."""
    plots = (_daily_plot(spend), _running_total_plot(spend))
    return [plot for plot in plots if plot.tallest]


def run_plots(entries: Sequence[Entry], routine: Routine | None) -> list[Plot]:
    """Return plots of each run's duration and cost, against the routine's budget."""
    max_seconds = routine.budget.max_runtime_minutes * 60 if routine else None
    max_usd = routine.budget.max_cost_usd if routine else None
    durations = [(run, run.duration_s) for run in reversed(entries) if run.duration_s is not None]
    costs = [(run, run.cost_usd) for run in reversed(entries) if run.cost_usd is not None]
    plots = (
        _run_plot("Duration of each run", durations, duration, max_seconds),
        _run_plot("Cost of each run", costs, money, max_usd),
    )
    return [plot for plot in plots if plot]


def spreads(histories: Mapping[str, Sequence[Entry]], routines: Mapping[str, Routine]) -> list[Spread]:
    """Return the spreads of the routines that have come nearest to their time limit."""
    candidates = []
    for name in histories.keys() & routines.keys():
        limit = routines[name].budget.max_runtime_minutes * 60
        durations = [run.duration_s for run in histories[name] if run.duration_s and run.outcome != "idle"]
        if durations:
            spread = Spread(
                name,
                shares=[min(1.0, seconds / limit) for seconds in durations],
                usual=duration(median(durations)),
                longest=duration(max(durations)),
                limit=duration(limit),
            )
            candidates.append(spread)
    return sorted(candidates, key=lambda spread: (-max(spread.shares), spread.name))[:_MAX_SPREADS]


def _run_plot(
    title: str, runs: Sequence[tuple[Entry, float]], format_value: Callable[[float], str], limit: float | None
) -> Plot | None:
    highest = max((value for _, value in runs), default=0)
    if not highest:
        return None
    bars = [
        Bar(value, f"{moment(run.ts)}: {format_value(value)}, {run.status}", run.status, run.ts)
        for run, value in runs
    ]
    times = [run.ts for run, _ in runs]
    return Plot(
        title,
        bars,
        ends=(_day_label(times[0]), _day_label(times[-1])),
        caption=f"highest {format_value(highest)}",
        limit=limit,
        limit_label=f"budget {format_value(limit)}" if limit else "",
    )


def _daily_plot(spend: Costs) -> Plot:
    limit, limit_label = _fleet_cap(spend, "daily")
    return Plot(
        "Spend each day",
        bars=[Bar(usd, f"{_day_label(day)}: {money(usd)}") for day, usd in spend.days.items()],
        ends=(_day_label(min(spend.days)), "today"),
        caption=f"highest {money(max(spend.days.values()))}",
        limit=limit,
        limit_label=limit_label,
    )


def _running_total_plot(spend: Costs) -> Plot:
    next_month = (spend.month + timedelta(days=31)).replace(day=1)
    last_day = next_month - timedelta(days=1)
    limit, limit_label = _fleet_cap(spend, "monthly")
    return Plot(
        f"{spend.month:%B}, running total",
        bars=list(_running_totals(spend, today=max(spend.days), last_day=last_day)),
        ends=(_day_label(spend.month), _day_label(last_day)),
        caption=f"heading for {money(spend.forecast_usd)}",
        limit=limit,
        limit_label=limit_label,
    )


def _running_totals(spend: Costs, today: date, last_day: date) -> Iterator[Bar]:
    """Yield a bar for each day of the month. After today, the bars rise evenly to the forecast."""
    total = 0.0
    for offset in range(last_day.day):
        day = spend.month + timedelta(days=offset)
        if day <= today:
            total += spend.days[day]
            yield Bar(total, f"{_day_label(day)}: {money(total)}")
        else:
            progress = (day - today) / (last_day - today)
            likely = total + (spend.forecast_usd - total) * progress
            yield Bar(likely, f"{_day_label(day)}: about {money(likely)}", "forecast")


def _fleet_cap(spend: Costs, period: str) -> tuple[float | None, str]:
    """Return the fleet's cap for the period, if it has one, and a label for it."""
    for use in spend.caps:
        if use.cap.scope == FLEET and use.cap.period == period:
            return use.cap.usd, f"cap {money(use.cap.usd)}"
    return None, f"no {period} cap"


def _day_label(day: date) -> str:
    return f"{day.day} {day:%b}"
