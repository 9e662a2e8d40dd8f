"""This module says how much of a run's money one rung of a ladder may spend."""

from collections.abc import Sequence

from runner.agent.budget import Meter
from runner.routine.model_field import Rung


def money_share(rungs_left: Sequence[Rung], meter: Meter) -> float:
    """Return the share of what is left that the first of these rungs may spend. The last may spend it all.

    A cheaper model needs less than an equal share. It still gets half of one, since the classifier and
    searches cost the same on every rung.
    """
    equal_share = 1 / len(rungs_left)
    rates = [meter.price(rung.model).max_rates(0)[1] for rung in rungs_left]
    by_price = rates[0] / sum(rates) if any(rates) else equal_share
    return min(max(by_price, equal_share / 2), equal_share)
