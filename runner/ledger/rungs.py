"""What a ledger line says of each rung of a ladder that its run tried."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, get_args

# A rung passed, or its work failed, or it reached a limit, or its model could not be used.
RungEnding = Literal["passed", "failed", "limit", "unavailable"]


class TriedRung(NamedTuple):
    """One rung's part of a run. Its cost includes its searches and its classifier."""

    model: str
    effort: str | None
    ended: RungEnding
    cost_usd: float
    duration_s: float = 0.0
    turns: int = 0
    tool_calls: int = 0
    reason: str | None = None  # This says why the run went on to the next rung.
    acted_with: tuple[str, ...] = ()  # Its calls of these tools may have changed something outside the run.

    @property
    def label(self) -> str:
        return f"{self.model} ({self.effort})" if self.effort else self.model

    def to_json(self) -> dict[str, Any]:
        fields = {**self._asdict(), "acted_with": list(self.acted_with) or None}
        return {name: value for name, value in fields.items() if value is not None}


def read_tried_rungs(stored: Iterable[Mapping[str, Any]]) -> list[TriedRung]:
    """Return the rungs of a line or a lease. A field that is damaged counts as absent."""
    rungs = []
    for fields in stored:
        ended = _typed(fields, "ended", str)
        acted_with = _typed(fields, "acted_with", list) or ()
        rungs.append(
            TriedRung(
                model=_typed(fields, "model", str) or "unknown",
                effort=_typed(fields, "effort", str),
                ended=ended if ended in get_args(RungEnding) else "failed",
                cost_usd=_typed(fields, "cost_usd", int, float) or 0.0,
                duration_s=_typed(fields, "duration_s", int, float) or 0.0,
                turns=_typed(fields, "turns", int) or 0,
                tool_calls=_typed(fields, "tool_calls", int) or 0,
                reason=_typed(fields, "reason", str),
                acted_with=tuple(map(str, acted_with)),
            )
        )
    return rungs


def _typed(fields: Mapping[str, Any], name: str, *types: type) -> Any:
    value = fields.get(name)
    return value if isinstance(value, types) else None
