"""This module reads from a ledger line which models its run used, and what another would have cost."""

from collections.abc import Mapping, Sequence

from runner.agent.prices import Overrides, Price, price_of
from runner.errors import RunnerError
from runner.ledger.batches import read_batch_use
from runner.ledger.entry import Entry
from runner.ledger.rungs import TriedRung, read_tried_rungs
from runner.routine.model_field import EFFORTS, Rung

_WORST_BATCH_HIT_RATE = 0.3  # Anthropic gives 30% to 98% for a batch's hits in the prompt cache.


def rung_of(past: Entry | TriedRung) -> Rung:
    """Return the model and the effort of a run, or of one rung of it."""
    return Rung(past.model or "unknown", next((effort for effort in EFFORTS if effort == past.effort), None))


def is_run_of(ladder: Sequence[Rung], entry: Entry) -> bool:
    """Return whether the run went up this ladder, as far as it went."""
    tried = [rung_of(rung) for rung in read_tried_rungs(entry.rungs)]
    return bool(tried) and tried == list(ladder[: len(tried)])


def repriced_usd(entry: Entry, model: str, prices: Overrides) -> float | None:
    """Scale a run's cost by what its tokens cost on each model, or return None if that is unknown."""
    try:
        old_usd = price_of(rung_of(entry).model, prices).cost_of_totals(entry.tokens or {})
        new_usd = price_of(model, prices).cost_of_totals(entry.tokens or {})
    except RunnerError:
        return None
    return (entry.cost_usd or 0.0) * new_usd / old_usd if old_usd else None


def least_batch_saving_usd(tokens: Mapping[str, float], price: Price) -> float:
    """Return what batches would save on these tokens at the worst rate of cache hits. It may be negative."""
    missed = tokens.get("cache_read", 0) * (1 - _WORST_BATCH_HIT_RATE)
    misses_usd = price.cost_of_totals({"cache_write": missed, "cache_read": -missed})
    return (price.cost_of_totals(tokens) - misses_usd) / 2


def batched_usd(entry: Entry, prices: Overrides, *, cache_holds: bool = False) -> float | None:
    """Return what an unbatched run would have cost in batches, or None if that is unknown.

    The worst rate of cache hits is assumed. With `cache_holds`, the cache hits as often as it did in the run.
    """
    try:
        price = price_of(rung_of(entry).model, prices)
    except RunnerError:
        return None
    tokens = entry.tokens or {}
    listed_usd = price.cost_of_totals(tokens)
    if not listed_usd:
        return None
    # A run goes back to ordinary requests where batches would be dearer.
    share_saved = 0.5 if cache_holds else max(0.0, least_batch_saving_usd(tokens, price)) / listed_usd
    usd = entry.cost_usd or 0.0
    # The cost is above the tokens' price if it includes searches, and below it if cheaper rungs used some.
    return usd - share_saved * min(usd, listed_usd)


def unbatched_usd(entry: Entry) -> float | None:
    """Return what a batched run would have cost without batches, or None if that is unknown."""
    use = read_batch_use(entry.batch)
    return max(0.0, (entry.cost_usd or 0.0) + use.saved_usd) if use else None
