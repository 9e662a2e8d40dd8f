"""This module reads from a ledger line which models its run used, and what another would have cost."""

from collections.abc import Sequence

from runner.agent.prices import Overrides, price_of
from runner.errors import RunnerError
from runner.ledger.entry import Entry
from runner.ledger.rungs import TriedRung, read_tried_rungs
from runner.routine.model_field import EFFORTS, Rung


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
