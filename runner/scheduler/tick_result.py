"""Holds what a tick did. An idle tick loads this module, and so it imports little."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runner.ledger.entry import Entry
from runner.ledger.ledger import describe_landing
from runner.run.options import RunResult

if TYPE_CHECKING:
    from runner.occurrences.finish import KeptResultsReport


@dataclass
class TickResult:
    """The runs that a tick made, and all that it has to tell the user."""

    runs: list[RunResult] = field(default_factory=list)
    # These are the lines of the occurrences that ended without a run in this tick.
    ended: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    # This is false if the tick was stopped, or could not save something.
    completed: bool = True
    # These routines have a kept result that could not be published, so the tick starts none of their runs.
    held_back: set[str] = field(default_factory=set)
    # The tick committed so many lines that were parked or deferred before it.
    landed_count: int = 0

    @property
    def landing_notes(self) -> list[str]:
        return describe_landing(self.landed_count)

    @property
    def exit_code(self) -> int:
        has_failed_run = any(run.exit_code for run in self.runs)
        has_red_line = any(entry.status == "red" for entry in self.ended)
        return int(has_failed_run or has_red_line or bool(self.problems) or not self.completed)

    def fail(self, problem: str) -> None:
        self.problems.append(problem)
        self.completed = False

    def add(self, other: "TickResult") -> None:
        self.runs += other.runs
        self.ended += other.ended
        self.problems += other.problems
        self.messages += other.messages
        self.completed &= other.completed
        self.landed_count += other.landed_count

    def add_kept_results(self, report: "KeptResultsReport") -> None:
        self.messages += report.messages
        for name, failure in report.failures.items():
            self.fail(str(failure))
            self.held_back.add(name)
