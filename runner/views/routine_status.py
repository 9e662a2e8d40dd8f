"""Works out how each routine is doing: its health, its recent runs and its next fire."""

from datetime import datetime
from typing import Any, NamedTuple

from runner.clock import iso
from runner.drift.decide import Subject
from runner.drift.recent_runs import RECENT_RUNS, Expectations, RecentRuns
from runner.drift.report import RoutineDrift
from runner.ledger.entry import STATUSES, Entry
from runner.ledger.reader import Reader
from runner.renames import workspace_of
from runner.routine.model import Routine

# These are in order from worst to best. Those up to "red" make `routine status` fail.
HEALTH = (
    *("blind", "misconfigured", "stuck", "silent", "tripped", "red"),
    *("held", "amber", "running", "green", "new", "pending", "paused", "disabled"),
)


class RoutineStatus(NamedTuple):
    """One routine's row in `routine status` and on the dashboard."""

    name: str
    routine: Routine | None  # This is None if the routine runs elsewhere or its file is broken.
    drift: RoutineDrift
    recent: RecentRuns
    next_fire: datetime | None
    running: int
    queued: int

    @property
    def last(self) -> Entry | None:
        """The newest result. A skipped fire is not a result."""
        return self.recent.result

    @property
    def health(self) -> str:
        """The word from HEALTH that best describes the routine."""
        if self.drift.state != "ok":
            return self.drift.state
        status = self.last.status if self.last else "new"
        is_held_back = any(finding.kind == "held" for finding in self.drift.findings)
        if is_held_back and status != "red" and not self.running:
            return "held"
        return "running" if self.running and status in ("green", "new") else status

    @property
    def tone(self) -> str:
        """The style to show the health in: "green", "amber", "red", "busy" or "quiet"."""
        if self.drift.failing:
            return "red"
        if self.health == "held":
            return "amber"
        if self.health == "running":
            return "busy"
        return self.health if self.health in STATUSES else "quiet"

    @property
    def is_inactive(self) -> bool:
        """Whether nobody expects the routine to report at present."""
        return self.drift.state in ("paused", "disabled", "pending")

    def to_json(self) -> dict[str, Any]:
        return {
            **self.drift.to_json(),
            "health": self.health,
            "workspace": workspace_of(self.name),
            "next": iso(self.next_fire) if self.next_fire else None,
            "running": self.running,
            "queued": self.queued,
            "last": self.last.to_json() if self.last else None,
            "recent": list(self.recent.statuses),
        }


def status_of(subject: Subject, drift: RoutineDrift, now: datetime) -> RoutineStatus:
    """Return a routine's status, from the drift check's input and its result."""
    state = subject.state
    is_stopped = drift.state in ("disabled", "paused", "tripped", "misconfigured")
    return RoutineStatus(
        name=subject.name,
        routine=subject.routine,
        drift=drift,
        recent=subject.recent,
        next_fire=subject.timer.next_after(now) if subject.timer and not is_stopped else None,
        running=len(state.live_leases(now)) if state else 0,
        queued=len(state.queue) if state else 0,
    )


def status_of_undeclared(reader: Reader, name: str, now: datetime) -> RoutineStatus:
    """Return the status of a routine that is in the ledger, but has no file and is not in the config."""
    recent = RecentRuns.of(reader.recent([name], RECENT_RUNS)[name], Expectations(), now)
    drift = RoutineDrift(
        name,
        state="ok",
        detail="drift does not watch it; list it under routines",
        last_status=recent.report.status if recent.report else None,
    )
    return status_of(Subject(name, recent=recent), drift, now)
