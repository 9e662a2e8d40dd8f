"""This module decides, turn by turn, whether a batch is worth its risk. It does no I/O.

A batch halves every price, but may miss the prompt cache. One miss pays to write the whole history again,
which in a long run costs more than several turns save. So the policy compares what the run has paid with what
ordinary requests would have cost, and batches a turn only if the run can afford for that turn to miss.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from runner.agent.model import Request, Usage
from runner.agent.prices import Overrides, Price, price_of
from runner.agent.sizes import USUAL_BYTES_PER_TOKEN

MAX_COST_RATIO = 1.1  # Cache misses never make a run dearer than this many times its unbatched cost.
_MAX_FAILURES = 2
_SLOW_SECONDS = 240  # The usual cache lasts five minutes, so it may not outlast a batch that takes this long.
_TURNS_TO_REPAY_HOUR_CACHE = 5


class BatchChoice(NamedTuple):
    """How to send one turn."""

    why_not: str | None = None  # If this is set, the turn is an ordinary request.
    hour_cache: bool = False


@dataclass
class _Cached:
    """What the turns so far have put in the cache, for one model, system prompt and set of tools."""

    opening_tokens: int  # A new conversation shares at most this many tokens with an earlier one.
    last: Usage  # This is the last turn, as an ordinary request would have been billed for it.
    lasts_an_hour: bool


class BatchPolicy:
    """One attempt's account of its turns. They come one at a time, since a sub-agent blocks its caller."""

    def __init__(self, prices: Overrides) -> None:
        self._batched_turns = 0
        self._waited_seconds = 0.0
        self._prices = prices
        self._paid_usd = 0.0
        self._unbatched_usd = 0.0
        self._cached: dict[tuple[str, str, int], _Cached] = {}
        self._slowest_seconds = 0.0
        self._failures = 0
        # These start as if one read had hit, so that one early miss does not end the batching.
        self._reads = 1.0
        self._hits = 1.0

    def summary(self) -> dict[str, float] | None:
        """Return the figures for the run's line, or None if no batch was tried."""
        if not self._waited_seconds:
            return None
        return {
            "turns": self._batched_turns,
            "saved_usd": round(self._unbatched_usd - self._paid_usd, 9),
            "waited_s": round(self._waited_seconds, 1),
        }

    def choose(self, request: Request, seconds_left: float) -> BatchChoice:
        """Say how to send the turn. The run may spend `seconds_left` more in waiting for batches."""
        if self._failures >= _MAX_FAILURES:
            return BatchChoice("batches have failed")
        # A batch that has to be cancelled is free, but the cache may have expired during the wait.
        if seconds_left <= 2 * self._slowest_seconds:
            return BatchChoice("time is short")
        cached = self._cached.get(_prefix_of(request))
        if cached is None:
            return BatchChoice()
        price = price_of(request.model, self._prices)
        cached_tokens = self._cached_tokens(request)
        new_tokens = max(0, request.input_bound - cached_tokens) // USUAL_BYTES_PER_TOKEN
        turn = replace(cached.last, cache_read=cached_tokens, cache_write=new_tokens)
        spare_usd = MAX_COST_RATIO * self._unbatched_usd - self._paid_usd
        hit_rate = self._hits / self._reads

        def can_afford_miss(usd: float, tokens: int, hour_cache: bool) -> bool:
            size = max(request.input_bound, tokens)  # This decides the price's tier.
            all_read = Usage(cache_read=size, regional=turn.regional)
            loss_usd = _batch_usd(price, all_read, hit_rate=0, hour_cache=hour_cache) - price.cost(all_read)
            return loss_usd * tokens / size <= usd

        if self._slowest_seconds > _SLOW_SECONDS and not cached.lasts_an_hour:
            # This turn will miss. Writing the dearer cache pays only if the turns after it are batched too.
            hit_rate = 0
            spare_after_usd = spare_usd + price.cost(turn) - _batch_usd(price, turn, 0, hour_cache=True)
            if (
                seconds_left > _TURNS_TO_REPAY_HOUR_CACHE * self._slowest_seconds
                and can_afford_miss(spare_usd, turn.cache_read, hour_cache=True)
                and can_afford_miss(spare_after_usd, turn.prompt, hour_cache=True)
            ):
                return BatchChoice(hour_cache=True)
        if _batch_usd(price, turn, hit_rate, cached.lasts_an_hour) >= price.cost(turn):
            return BatchChoice("cache misses make a batch dearer")
        if not can_afford_miss(spare_usd, turn.cache_read, cached.lasts_an_hour):
            return BatchChoice("one cache miss would cost more than batches have saved")
        return BatchChoice(hour_cache=cached.lasts_an_hour)

    def note_wait(self, seconds: float) -> None:
        """Count the time that a batch took, whatever became of it."""
        self._waited_seconds += seconds
        self._slowest_seconds = max(self._slowest_seconds, seconds)

    def note_failure(self, *, is_final: bool = False) -> None:
        """Count a batch that gave no reply. After one that `is_final`, no other is tried."""
        self._failures += _MAX_FAILURES if is_final else 1

    def note_turn(self, request: Request, usage: Usage) -> None:
        """Count a turn that was answered, in a batch or not."""
        cached = self._cached.get(_prefix_of(request))
        cacheable = usage.cache_read + usage.cache_write
        readable = min(self._cached_tokens(request), cacheable)
        read = max(readable, usage.cache_read)
        unbatched = replace(
            usage, cache_read=read, cache_write=cacheable - read, hour_cache_write=0, batched=False
        )
        price = price_of(request.model, self._prices)
        self._paid_usd += price.cost(usage)
        self._unbatched_usd += price.cost(unbatched)
        self._batched_turns += usage.batched
        if usage.batched and cached and readable:
            has_expired = self._slowest_seconds > _SLOW_SECONDS and not cached.lasts_an_hour
            if not has_expired:
                self._reads += 1
                self._hits += min(1, usage.cache_read / readable)
        opening_tokens = cached.opening_tokens if cached else cacheable
        self._cached[_prefix_of(request)] = _Cached(opening_tokens, unbatched, usage.hour_cache_write > 0)

    def _cached_tokens(self, request: Request) -> int:
        """Return the most of this prompt that an ordinary request would read from the cache."""
        cached = self._cached.get(_prefix_of(request))
        if cached is None:
            return 0
        if any(message["role"] == "assistant" for message in request.messages):
            return cached.last.cache_read + cached.last.cache_write
        return cached.opening_tokens


def _prefix_of(request: Request) -> tuple[str, str, int]:
    return request.model, request.system, len(request.tools)


def _batch_usd(price: Price, turn: Usage, hit_rate: float, hour_cache: bool) -> float:
    """Return the cost in a batch of an ordinary request's usage, if only this share of its reads hit."""
    missed = round(turn.cache_read * (1 - hit_rate))
    written = turn.cache_write + missed
    return price.cost(
        replace(
            turn,
            cache_read=turn.cache_read - missed,
            cache_write=written,
            hour_cache_write=written if hour_cache else 0,
            batched=True,
        )
    )
