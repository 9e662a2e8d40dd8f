"""Defines how a caller steers a run, and the result or error that it gets back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from runner.clock import Deadline
from runner.errors import Failed, RunnerError
from runner.ledger.entry import Entry
from runner.ledger.submission import FileChange, Receipt

if TYPE_CHECKING:
    from runner.run.offline import Offline


@dataclass(frozen=True)
class RunOptions:
    """A caller cancels `stop` to end the run early, and is shown each step through `progress`."""

    stop: Deadline = field(default_factory=Deadline)
    progress: Callable[[str], None] = lambda _: None
    record: Path | None = None  # The model's replies are written to this file.
    rehearse: Path | None = None  # The replies in this file are replayed, and no model is called.
    writes_setup_cache: bool = True  # This must be false for a run on code that has not been reviewed.
    # This says whether `stop` ended because the runner is shutting down. The run is then handed over.
    is_shutting_down: Callable[[], bool] = lambda: False
    offline: "Offline | None" = None  # Only an eval's run has this.


class PreflightRed(RunnerError):
    """The run cannot start. It has called no model."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(["PREFLIGHT RED", *(f"- {problem}" for problem in problems)]))
        self.problems = problems


class HandedOver(Failed):
    """The run has not ended. It has given up its lease, so that the next runner resumes it at once."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} is handed over to the next runner")
        self.run_id = run_id


class RunResult(NamedTuple):
    """How a run ended, for whoever started it."""

    entry: Entry
    receipt: Receipt | None  # This is None for a dry run, and for a result that could not be saved.
    response: str | None
    problems: tuple[str, ...]  # These tell the user what stopped the run, its saving or its posts.
    exit_code: int
    files: tuple[FileChange, ...] = ()  # Only a dry run returns its files, since it saves them nowhere.
    calls: tuple[Mapping[str, Any], ...] = ()  # A dry run lists the MCP calls that would await approval.
    writes: tuple[Mapping[str, Any], ...] = ()  # A dry run returns the GitHub writes that it would make.
    proposed: tuple[str, ...] = ()  # A dry run lists the paths that it would propose.
    branch: str | None = None  # The run's proposal was pushed to this branch.
