"""What a model costs: the config's `prices`, or else the table that genai-prices ships."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from runner import clock
from runner.agent.model import Usage
from runner.errors import RunnerError

Overrides = Mapping[str, Mapping[str, float]]

_CACHE_WRITE_PREMIUM = 1.25
_REGIONAL_PREMIUM = 1.1
_SEARCH_USD = 0.01
_USUAL_CONTEXT = 200_000


class Rates(NamedTuple):
    """USD for one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True)
class Price:
    tiers: tuple[tuple[int, Rates], ...]  # Rates for every token of a prompt longer than that. Ascending.
    context_window: int = _USUAL_CONTEXT
    regional_premium: float = 1.0
    search: float = _SEARCH_USD

    def cost(self, usage: Usage) -> float:
        rates = self._reached(usage.prompt)[-1]
        counts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
        tokens = sum(count * rate for count, rate in zip(counts, rates, strict=True))
        return tokens * (self.regional_premium if usage.regional else 1) + usage.searches * self.search

    def dearest(self, input_bound: int) -> tuple[float, float]:
        """The most that one input token and one output token can cost, whatever the cache and region."""
        reached = self._reached(input_bound)
        inward = max(max(rates.input, rates.cache_read, rates.cache_write) for rates in reached)
        return inward * self.regional_premium, max(rates.output for rates in reached) * self.regional_premium

    def _reached(self, prompt: int) -> list[Rates]:
        return [rates for start, rates in self.tiers if start == 0 or prompt > start]


def price_of(model: str, overrides: Overrides) -> Price:
    if given := overrides.get(model):
        fresh = given["input"]
        write = given.get("cacheWrite", fresh * _CACHE_WRITE_PREMIUM)
        rates = (fresh, given["output"], given.get("cacheRead", fresh), write)
        return Price(((0, Rates(*(rate / 1e6 for rate in rates))),))
    if listed := _listed(model):
        return listed
    raise RunnerError(
        f"the model {model} has no known price, so its budget cannot be kept; check the id, or add"
        f' "prices": {{"{model}": {{"input": 3, "output": 15}}}} to routines.config.json,'
        " with its USD per million tokens"
    )


def price_problem(model: str, overrides: Overrides) -> str | None:
    try:
        price_of(model, overrides)
    except RunnerError as error:
        return str(error)
    return None


@cache
def _listed(model: str) -> Price | None:
    from genai_prices.data_snapshot import get_snapshot

    # Bedrock's ids name their region, so its prices already hold the premium.
    provider, premium = ("aws", 1.0) if "anthropic." in model else ("anthropic", _REGIONAL_PREMIUM)
    try:
        _, info = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return None
    table = vars(info.get_prices(clock.now()))
    fresh, output = table.get("input_mtok"), table.get("output_mtok")
    if not (fresh and output):
        return None
    columns = (fresh, output, table.get("cache_read_mtok") or fresh, table.get("cache_write_mtok") or fresh)
    starts = sorted({0, *(tier.start for column in columns for tier in getattr(column, "tiers", ()))})
    tiers = tuple((start, Rates(*(_rate(column, start) for column in columns))) for start in starts)
    return Price(tiers, info.context_window or _USUAL_CONTEXT, premium)


def _rate(column: Any, start: int) -> float:
    passed = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= start]
    return float(passed[-1] if passed else getattr(column, "base", column)) / 1e6
