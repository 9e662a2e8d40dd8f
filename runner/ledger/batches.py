"""Reads a line's `batch`, which says what the Message Batches API did for a run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from runner.ledger.entry_fields import MAX_NUMBER


class BatchUse(NamedTuple):
    turns: int
    saved_usd: float  # This is negative if cache misses made the run dearer.
    waited_s: float


def read_batch_use(field: Mapping[str, Any] | None) -> BatchUse | None:
    """Return None if the field is absent or its figures are unusable, since anyone may edit a line."""
    match field:
        case {
            "turns": int(turns),
            "saved_usd": int() | float() as saved,
            "waited_s": int() | float() as waited,
        } if abs(saved) < MAX_NUMBER and abs(waited) < MAX_NUMBER:
            return BatchUse(turns, saved, waited)
    return None
