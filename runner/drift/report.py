"""Holds what a drift check found, and gives its exit code, its text and its JSON."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from runner.ledger.bullets import one_line

State = Literal[
    "blind",
    "misconfigured",
    "incomplete",
    "silent",
    "stuck",
    "tripped",
    "pending",
    "paused",
    "disabled",
    "ok",
]

_EXIT_CODES = {"blind": 2, "misconfigured": 2, "incomplete": 1, "silent": 1, "stuck": 1, "tripped": 1}


class Finding(NamedTuple):
    """Something odd in a routine that does report. It fails only a strict check."""

    kind: Literal["red_streak", "missed", "hollow", "cost_jump", "held"]
    detail: str


class RoutineDrift(NamedTuple):
    """What the check found for one routine."""

    name: str
    state: State
    detail: str
    last_status: str | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def failing(self) -> bool:
        return self.state in _EXIT_CODES

    @property
    def incident(self) -> str:
        """A key for alerts. It stays the same while the problem lasts, even as the detail changes."""
        return f"drift/{self.name}/{self.state}"

    def exit_code(self, strict: bool = False) -> int:
        if self.failing:
            return _EXIT_CODES[self.state]
        return 1 if strict and self.findings else 0

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": self.state,
            "detail": self.detail,
            "lastStatus": self.last_status,
            "findings": [finding._asdict() for finding in self.findings],
        }


class DriftReport(NamedTuple):
    """What the check found for the whole fleet."""

    results: tuple[RoutineDrift, ...] = ()
    blind: tuple[str, ...] = ()  # These are the reasons why the fleet could not be checked.
    notes: tuple[str, ...] = ()  # These fail nothing. One example is a damaged line that was skipped.

    @property
    def failing(self) -> list[RoutineDrift]:
        return [result for result in self.results if result.failing]

    def exit_code(self, strict: bool = False) -> int:
        if self.blind:
            return 2
        return max((result.exit_code(strict) for result in self.results), default=0)

    def to_json(self, strict: bool = False) -> dict[str, Any]:
        return {
            "ok": not self.exit_code(strict),
            "results": [result.to_json() for result in self.results],
            "blind": list(self.blind),
            "notes": list(self.notes),
        }

    def lines(self) -> Iterator[str]:
        """Yield a line for each routine, finding and note. Routines with problems come first."""
        width = max((len(result.state) for result in self.results), default=0)
        for result in sorted(self.results, key=lambda result: (-result.exit_code(), not result.findings)):
            text = one_line(f"{result.name}: {result.detail}")
            yield f"{result.state:{width}}  {text}"
            for finding in result.findings:
                yield " " * width + f"    warning: {one_line(finding.detail)}"
        yield from (f"note: {note}" for note in self.notes)

    def summary(self, strict: bool = False) -> str:
        if self.blind:
            return f"Cannot check: {'; '.join(self.blind)}"
        if not self.results:
            return "Nothing to check: there are no routine files, and the config lists no routines."
        noun = "routine" if len(self.results) == 1 else "routines"
        states = [result.state for result in self.failing]
        counts = [f"{states.count(state)} {state}" for state in _EXIT_CODES if state in states]
        warned = sum(bool(result.findings) for result in self.results)
        if warned:
            hint = "" if strict else " (--strict fails on them)"
            counts.append(f"{warned} with warnings{hint}")
        return f"{len(self.results)} {noun} checked: {', '.join(counts) or 'no drift'}."
