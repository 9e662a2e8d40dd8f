"""Reduces a routine's newest entries to the little that drift and `routine status` need of them."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from runner.drift.report import Finding
from runner.drift.warnings import findings, is_report
from runner.ledger.entry import Entry, Outcome, Status

RECENT_RUNS = 10
_NOT_A_RESULT = ("skipped", "coalesced", "replaced", "missed", "dispatched")


class Expectations(NamedTuple):
    """All that a routine's settings change in how its entries are read."""

    has_timer: bool = False
    has_tools: bool = True

    def ends_silence(self, entry: Entry) -> bool:
        """A manual or event run does not prove that a schedule works."""
        return is_report(entry) and (not self.has_timer or entry.trigger in (None, "schedule"))


class RecentRuns(NamedTuple):
    """The newest entry of each kind, and what the entries show together."""

    newest: Entry | None = None
    report: Entry | None = None  # This says that the routine ran.
    silence_end: Entry | None = None
    result: Entry | None = None  # A skipped fire is not a result.
    statuses: Sequence[Status] = ()  # These and `outcomes` are of the last few entries, newest first.
    outcomes: Sequence[Outcome | None] = ()
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, entries: Sequence[Entry], expected: Expectations, now: datetime) -> "RecentRuns":
        """The entries must come newest first."""
        return cls(
            newest=next(iter(entries), None),
            report=next(filter(is_report, entries), None),
            silence_end=next(filter(expected.ends_silence, entries), None),
            result=next((entry for entry in entries if entry.outcome not in _NOT_A_RESULT), None),
            statuses=[entry.status for entry in entries[:RECENT_RUNS]],
            outcomes=[entry.outcome for entry in entries[:RECENT_RUNS]],
            findings=tuple(findings(entries, now, has_tools=expected.has_tools)),
        )
