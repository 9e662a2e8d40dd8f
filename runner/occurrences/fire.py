"""Defines a fire, which is one request to run a routine."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from runner import clock
from runner.errors import RunnerError
from runner.ledger.entry import repeated_run, rerun_occurrence

MAX_TEXT_LENGTH = 65_536
MAX_CHAIN = 3
_ALL_MEMBERS = "-all"
TOO_DEEP = f"routines may fire one another only {MAX_CHAIN} deep"

TriggerKind = Literal["schedule", "manual", "event", "fire", "reminder", "escalation", "routine", "after"]
# These fires are queued by another routine's run.
FROM_ROUTINES = ("after", "escalation", "routine")


def for_all_members(occurrence: str) -> str:
    """Return the id that the members of a matrix share when one request fires them all.

    A routine that follows the matrix can then tell a new round from a second try of one member.
    """
    return occurrence + _ALL_MEMBERS


def is_for_all_members(occurrence: str) -> bool:
    return occurrence.endswith(_ALL_MEMBERS)


@dataclass(frozen=True)
class Fire:
    """A request to run a routine. Its `text` and `payload` stay with its receiver.

    They reach Git only in the run's encrypted transcript.

    Temporal's histories store a fire under these field names.
    """

    routine: str
    # This is the occurrence's id: the scheduled UTC instant, the event's delivery id, or a random one.
    occurrence: str
    trigger: TriggerKind
    text: str | None = None
    payload: Any = None
    # This many routines fired one another to get here.
    depth: int = 0
    # A reminder is posted where the run that set it posted. This has each channel's `options` and `thread`.
    places: dict[str, dict[str, Any]] = field(default_factory=dict)
    # These are the values given for the routine's inputs. They are stored in Git with the occurrence.
    inputs: dict[str, str] = field(default_factory=dict)
    # Only a rerun has the next three. It takes `upstream` and `origins`, which `Occurrence` explains, from
    # the first run. It may have a fork's files only at `fork_commit`, where the first run had them.
    upstream: dict[str, str] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    fork_commit: str | None = None

    @property
    def rerun_of(self) -> str | None:
        return repeated_run(self.trigger, self.occurrence)

    def repeated(self, run_id: str) -> "Fire":
        """Return a new fire by hand, which repeats the run that this one started."""
        return replace(self, occurrence=rerun_occurrence(run_id), trigger="manual")

    @classmethod
    def scheduled(cls, routine: str, instant: datetime) -> "Fire":
        return cls(routine, clock.iso(instant), "schedule")

    @classmethod
    def manual(
        cls, routine: str, text: str | None = None, payload: Any = None, inputs: dict[str, str] | None = None
    ) -> "Fire":
        if text and len(text) > MAX_TEXT_LENGTH:
            raise RunnerError(f"the text has {len(text):,} characters, past the limit of {MAX_TEXT_LENGTH:,}")
        return cls(routine, f"manual-{secrets.token_hex(8)}", "manual", text, payload, inputs=inputs or {})
