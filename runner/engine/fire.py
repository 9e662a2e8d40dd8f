"""One request to run a routine."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from runner import clock

TriggerKind = Literal["schedule", "manual", "event", "fire", "reminder", "escalation", "routine"]


@dataclass(frozen=True)
class Fire:
    """`text` and `payload` stay with whatever received them: they are never written to Git."""

    routine: str
    occurrence: str  # The scheduled UTC instant, the event's delivery id, or a new id.
    trigger: TriggerKind
    text: str | None = None
    payload: Any = None
    depth: int = 0  # How many routines fired one another to get here.
    thread: str | None = None  # The routine whose thread a reminder lands in.

    @classmethod
    def scheduled(cls, routine: str, instant: datetime) -> "Fire":
        return cls(routine, clock.iso(instant), "schedule")

    @classmethod
    def manual(cls, routine: str, text: str | None = None, payload: Any = None) -> "Fire":
        return cls(routine, f"manual-{secrets.token_hex(8)}", "manual", text, payload)
