"""Shares an eval's money among the runs that go side by side, so that together they never pass its limit."""

import threading
from collections.abc import Callable

from runner.occurrences.caps import dollars
from runner.occurrences.spending import CapRefusal

_ROUNDING_USD = 1e-9


class OutOfMoney(Exception):
    """No further run may start. The message says which limit was reached."""


class Allowance:
    """A run takes the most that it may spend before it starts, and gives back the rest when it ends."""

    def __init__(self, limit_usd: float) -> None:
        self.spent_usd = 0.0
        self._limit_usd = limit_usd
        self._taken_usd = 0.0
        self._running = 0
        self._changed = threading.Condition()

    def take(self, wanted_usd: float, least_usd: float, reserve: Callable[[float], None]) -> float:
        """Wait until `wanted_usd` is free, and return it. If no run is left to wait for, return what is left.

        `reserve` holds the amount against the fleet's caps, or raises CapRefusal. Raises OutOfMoney.
        """
        with self._changed:
            while True:
                self._changed.wait_for(
                    lambda: not self._running or wanted_usd <= self._free_usd + _ROUNDING_USD
                )
                usd = wanted_usd if wanted_usd <= self._free_usd + _ROUNDING_USD else self._free_usd
                if usd < wanted_usd and usd <= least_usd:
                    raise OutOfMoney(self.limit_reached)
                try:
                    reserve(usd)
                except CapRefusal as refusal:
                    if not self._running:
                        raise OutOfMoney(str(refusal)) from None
                    self._changed.wait()
                else:
                    self._running += 1
                    self._taken_usd += usd
                    return usd

    def give_back(self, taken_usd: float, spent_usd: float) -> None:
        with self._changed:
            self._running -= 1
            self._taken_usd -= taken_usd
            self.spent_usd += spent_usd
            self._changed.notify_all()

    @property
    def limit_reached(self) -> str:
        return f"Too little is left of the limit of {dollars(self._limit_usd)} for another run"

    @property
    def _free_usd(self) -> float:
        return self._limit_usd - self.spent_usd - self._taken_usd
