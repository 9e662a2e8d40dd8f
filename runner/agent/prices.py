"""This module finds what a model costs, in the config's `prices` or else in genai-prices' table."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from runner import clock
from runner.agent.model import Usage
from runner.errors import RunnerError
from runner.routine.problems import did_you_mean
from runner.routine.schemas import built_in_model_names

# This is the config's `prices`: for each model, USD per million tokens of each kind.
Overrides = Mapping[str, Mapping[str, float]]

_CACHE_WRITE_PREMIUM = 1.25
_HOUR_CACHE_WRITE_PREMIUM = 2.0
_REGIONAL_PREMIUM = 1.1
BATCH_SHARE = 0.5
_SEARCH_USD = 0.01
_DEFAULT_CONTEXT_WINDOW = 200_000


class Rates(NamedTuple):
    """The USD for one token of each kind."""

    input: float
    output: float
    cache_read: float
    cache_write: float


class Price(NamedTuple):
    """What a model costs."""

    # Each tier has a prompt length, and the rates for every token of a longer prompt. The lengths ascend.
    tiers: tuple[tuple[int, Rates], ...]
    context_window: int = _DEFAULT_CONTEXT_WINDOW
    regional_premium: float = 1.0
    search: float = _SEARCH_USD

    def cost(self, usage: Usage) -> float:
        rates = self._tiers_reached(usage.prompt)[-1]
        counts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
        tokens_usd = sum(count * rate for count, rate in zip(counts, rates, strict=True))
        hour_surcharge = max(0, rates.input * _HOUR_CACHE_WRITE_PREMIUM - rates.cache_write)
        tokens_usd += usage.hour_cache_write * hour_surcharge
        if usage.batched:
            tokens_usd *= BATCH_SHARE
        premium = self.regional_premium if usage.regional else 1
        return tokens_usd * premium + usage.searches * self.search

    def cost_of_totals(self, tokens: Mapping[str, float]) -> float:
        """Price a line's `tokens`. They are sums over many requests, and not one long, dearer prompt."""
        _, rates = self.tiers[0]
        return sum(tokens.get(kind, 0) * rate for kind, rate in zip(Rates._fields, rates, strict=True))

    def max_rates(self, input_bound: int) -> tuple[float, float]:
        """Return the most that an input token and an output token can cost, whatever the cache and region."""
        tiers = self._tiers_reached(input_bound)
        input_rate = max(max(rates.input, rates.cache_read, rates.cache_write) for rates in tiers)
        output_rate = max(rates.output for rates in tiers)
        return input_rate * self.regional_premium, output_rate * self.regional_premium

    def _tiers_reached(self, prompt_tokens: int) -> list[Rates]:
        return [rates for start, rates in self.tiers if start == 0 or prompt_tokens > start]


def price_of(model: str, overrides: Overrides) -> Price:
    """Return the model's price. Raises RunnerError if it has none, since no budget could then be kept."""
    configured = overrides.get(model)
    if configured:
        rates = Rates(
            input=configured["input"] / 1e6,
            output=configured["output"] / 1e6,
            cache_read=configured.get("cacheRead", configured["input"]) / 1e6,
            cache_write=configured.get("cacheWrite", configured["input"] * _CACHE_WRITE_PREMIUM) / 1e6,
        )
        return Price(tiers=((0, rates),))
    listed = _listed_price(model)
    if listed:
        return listed
    hint = did_you_mean(model, [*built_in_model_names(), *overrides])
    raise RunnerError(
        f"the model {model} has no known price{hint}, so its budget cannot be kept; check the id, or add"
        f' "prices": {{"{model}": {{"input": 3, "output": 15}}}} to routines.config.json,'
        " with its USD per million tokens"
    )


def price_problem(model: str, overrides: Overrides) -> str | None:
    """Return the message for a model that has no known price, or None."""
    try:
        price_of(model, overrides)
    except RunnerError as error:
        return str(error)
    return None


@cache
def _listed_price(model: str) -> Price | None:
    # The table is slow to load, and a command that prices no model must not wait for it.
    from genai_prices.data_snapshot import get_snapshot

    is_bedrock_id = "anthropic." in model
    try:
        _, info = get_snapshot().find_provider_model(
            model, None, "aws" if is_bedrock_id else "anthropic", None
        )
    except LookupError:
        return None
    table = vars(info.get_prices(clock.now()))
    input_price = table.get("input_mtok")
    output_price = table.get("output_mtok")
    if not (input_price and output_price):
        return None
    # These are in the order of Rates. Each is a plain number, or has a base and tiers.
    prices = (
        input_price,
        output_price,
        table.get("cache_read_mtok") or input_price,
        table.get("cache_write_mtok") or input_price,
    )
    starts = {0}
    for price in prices:
        starts.update(tier.start for tier in getattr(price, "tiers", ()))
    tiers = []
    for start in sorted(starts):
        tiers.append((start, Rates(*(_rate_at(price, start) for price in prices))))
    return Price(
        tiers=tuple(tiers),
        context_window=info.context_window or _DEFAULT_CONTEXT_WINDOW,
        # Bedrock's ids name their region, so its prices already hold the premium.
        regional_premium=1.0 if is_bedrock_id else _REGIONAL_PREMIUM,
    )


def _rate_at(price: Any, start: int) -> float:
    """Return the USD for one token in the tier that begins at `start`."""
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    per_million = reached[-1] if reached else getattr(price, "base", price)
    return float(per_million) / 1e6
