"""One line of the ledger."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

Status = Literal["green", "amber", "red"]
Outcome = Literal[
    "completed",
    "idle",
    "failed",
    "skipped",
    "coalesced",
    "replaced",
    "missed",
    "lost",
    "rejected",
    "dispatched",
]
FailureKind = Literal["hard", "soft"]


@dataclass(frozen=True)
class Entry:
    ts: datetime
    routine: str
    status: Status
    bullets: tuple[str, ...]
    link: str | None = None
    detail: str | None = None
    run_id: str | None = None  # Absent only on lines that other tools wrote.
    outcome: Outcome | None = None
    occurrence: str | None = None
    trigger: str | None = None
    failure_kind: FailureKind | None = None
    attempt: int | None = None
    started_at: datetime | None = None
    duration_s: float | None = None
    model: str | None = None
    tokens: Mapping[str, int] | None = None  # input, output, cache_read, cache_write
    cost_usd: float | None = None
    tool_calls: int | None = None
    artifacts: tuple[Mapping[str, str], ...] = ()  # path, blob
    source: str | None = None
    delivery: Mapping[str, Any] | None = None
