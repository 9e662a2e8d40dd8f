"""This module keeps the hard budget: a request's worst case is reserved before the request is sent."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from runner.agent.model import Request, Usage
from runner.agent.prices import Overrides, Price, price_of, price_problem

MIN_REPLY_TOKENS = 256  # A Finish call needs about this many.
USEFUL_REPLY_TOKENS = 2000  # A reply of this length can do some real work.
USUAL_REPLY_TOKENS = 16_000  # The agent's requests allow this many, if the budget does.
_ROUNDING_USD = 1e-9
# A short run's earlier turns and its last prompt cost about this many tokens, or this share of a small cap.
_SHORT_RUN_TOKENS = 50_000
_SHORT_RUN_SHARE = 0.3


class OverBudget(Exception):
    """What is left does not cover the request's worst case."""


@dataclass(frozen=True, eq=False)
class Reservation:
    """Money that is set aside for one request, until the request is charged."""

    request: Request  # Its max_tokens is cut to fit the budget.
    usd: float


class Meter:
    """One run's spend, shared by its agent, sub-agents, web tools and classifier.

    `spent_usd` starts at what earlier attempts spent. Before each request, `authorise` is called with all
    that is spent or reserved, and may raise to stop the request.
    """

    def __init__(
        self,
        cap_usd: float,
        prices: Overrides,
        spent_usd: float = 0,
        authorise: Callable[[float], None] | None = None,
    ) -> None:
        self.cap_usd = cap_usd
        self.spent_usd = spent_usd
        self.assumed_usd = 0.0  # This part of the spend is a worst case, since its bill is not known.
        self.tokens = {"input": 0, "output": 0, "cache_read": 0, "cache_write": 0}
        self._prices = prices
        self._authorise = authorise
        self._held_usd = 0.0
        self._in_flight: list[Reservation] = []
        self._changed = threading.Condition()

    @property
    def overrun_usd(self) -> float:
        """The spend past the cap. Only a search that outgrows its reserve, or too high a bill, causes any."""
        return max(0.0, self.spent_usd - self.cap_usd)

    @property
    def left_usd(self) -> float:
        return self.cap_usd - self._committed_usd() - self._held_usd - _ROUNDING_USD

    def price(self, model: str) -> Price:
        return price_of(model, self._prices)

    def worst_case(self, request: Request) -> float:
        """Return the most that the request can cost, in USD."""
        price = self.price(request.model)
        input_rate, output_rate = price.max_rates(request.input_bound)
        output_tokens = request.max_tokens * request.passes
        return (
            request.input_bound * input_rate + output_tokens * output_rate + request.searches * price.search
        )

    def longest_reply(self, request: Request, after_usd: float = 0) -> int:
        """Return the largest max_tokens that fits, once `after_usd` more has been spent."""
        spare_usd = self.left_usd - after_usd - self.worst_case(replace(request, max_tokens=0))
        _, output_rate = self.price(request.model).max_rates(request.input_bound)
        return _tokens_for(spare_usd, output_rate * request.passes)

    def spare_input(self, request: Request, more: int) -> int:
        """Return how many input tokens, up to `more`, could be added to the request within the budget."""
        input_rate, output_rate = self.price(request.model).max_rates(request.input_bound + more)
        spare_usd = self.left_usd - request.input_bound * input_rate - request.max_tokens * output_rate
        return min(more, _tokens_for(spare_usd, input_rate))

    @contextmanager
    def holding_back(self, usd: float) -> Iterator[None]:
        """Keep `usd` out of reach of every request that is made inside the block."""
        with self._changed:
            self._held_usd += usd
        try:
            yield
        finally:
            with self._changed:
                self._held_usd -= usd

    def reserve(self, request: Request, *, all_in: bool = False) -> Reservation:
        """Set aside the request's worst case, shortening its reply to fit. Raises OverBudget.

        If little is left, this first waits for the requests in flight, which usually cost less than was
        reserved. Unless `all_in` is set, the reply gets only about half of the tokens that would fit, so that
        there is money to ask again if it is lost.
        """
        with self._changed:
            self._changed.wait_for(
                lambda: not self._in_flight or self.longest_reply(request) >= USEFUL_REPLY_TOKENS
            )
            longest = self.longest_reply(request)
            if longest < min(MIN_REPLY_TOKENS, request.max_tokens):
                raise OverBudget
            share = longest if all_in else max(USEFUL_REPLY_TOKENS, longest // 2)
            fitted = replace(request, max_tokens=min(request.max_tokens, longest, share))
            reservation = Reservation(fitted, self.worst_case(fitted))
            self._in_flight.append(reservation)
            committed_usd = self._committed_usd()
        # Authorising may be a slow push, during which other threads must be able to charge their replies.
        try:
            if self._authorise:
                self._authorise(committed_usd)
        except BaseException:
            with self._changed:
                self._in_flight.remove(reservation)
                self._changed.notify_all()
            raise
        return reservation

    def charge(self, reservation: Reservation, usage: Usage | None, *, exact: bool = True) -> float:
        """Replace a reservation with what the request cost, and return that. With no usage, it costs it all.

        `exact` is false if the usage is only an upper bound, as it is for a reply that broke off.
        """
        cost = self.price(reservation.request.model).cost(usage) if usage else reservation.usd
        with self._changed:
            self.spent_usd += cost
            self._in_flight.remove(reservation)
            if usage and exact:
                for kind in self.tokens:
                    self.tokens[kind] += getattr(usage, kind)
            else:
                self.assumed_usd += cost
            self._changed.notify_all()
        return cost

    def out_of_budget_message(self) -> str:
        """Return the sentence that explains why a run ended at its budget."""
        assumed = (
            f" (${self.assumed_usd:.4f} of it for replies with no known bill)" if self.assumed_usd else ""
        )
        return (
            f"Reached the budget of ${self.cap_usd:g}: ${self.spent_usd:.4f} is spent{assumed},"
            " and the next request might not fit in the rest"
        )

    def _committed_usd(self) -> float:
        return self.spent_usd + sum(reservation.usd for reservation in self._in_flight)


def opening_usd(model: str, prices: Overrides, cap_usd: float) -> float:
    """Return what a short run has spent or reserved at its highest, as `Meter.reserve` shares the cap out.

    It is nothing for a model with no known price, since preflight refuses that.
    """
    if price_problem(model, prices):
        return 0.0
    input_rate, output_rate = price_of(model, prices).max_rates(_SHORT_RUN_TOKENS)
    input_usd = min(_SHORT_RUN_TOKENS * input_rate, cap_usd * _SHORT_RUN_SHARE)
    return input_usd + min(USUAL_REPLY_TOKENS * output_rate, (cap_usd - input_usd) / 2)


def _tokens_for(usd: float, rate: float) -> int:
    """Return how many tokens `usd` buys, at `rate` USD for each."""
    if usd < 0:
        return 0
    return int(min(usd / rate, sys.maxsize)) if rate else sys.maxsize
