"""Reduces a routine's newest entries to the little that drift and `routine status` need of them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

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

    def to_summary(self) -> list[Any]:
        """Return it in the form that is cached. The four entries are usually one, which is kept once."""
        kinds = (self.newest, self.report, self.silence_end, self.result)
        distinct = {id(entry): entry and vars(entry) for entry in kinds}
        indexes = [list(distinct).index(id(entry)) for entry in kinds]
        return [list(distinct.values()), indexes, self.statuses, self.outcomes, self.findings]

    @classmethod
    def from_summary(cls, summary: Sequence[Any]) -> "RecentRuns":
        distinct, indexes, statuses, outcomes, found = summary
        entries = [fields and _entry_of(fields) for fields in distinct]
        newest, report, silence_end, result = (entries[index] for index in indexes)
        return cls(newest, report, silence_end, result, statuses, outcomes, tuple(map(Finding._make, found)))


def _entry_of(fields: dict[str, Any]) -> Entry:
    entry = Entry.from_json(fields)
    return replace(entry, ran_as=fields["ran_as"]) if fields.get("ran_as") else entry
