"""Collects what the steps of an attempt find out, and turns it into evidence for the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from runner.agent.budget import Meter
from runner.agent.session_types import ClaimedDigest, Session
from runner.clock import Deadline
from runner.routine.model import Routine
from runner.run import scripts, unpublished
from runner.run.changes import Changes
from runner.run.nested import FetchedCommit
from runner.run.verdict import Evidence, Fault

if TYPE_CHECKING:
    from runner.github.writes.action import StagedWrite
    from runner.github.writes.stager import WriteStager
    from runner.run.open_proposals import OpenProposals
    from runner.run.upstream import UpstreamRun

_ENDINGS_AT_A_LIMIT = ("cost", "turns", "tool_calls")


@dataclass
class Findings:
    """Each step of an attempt fills in its part of this."""

    source: str | None = None  # This is the commit that the attempt works on.
    fetched: tuple[FetchedCommit, ...] = ()  # These are the commits of other repositories that it reads.
    upstream: Sequence["UpstreamRun"] = ()  # These are the runs that it follows.
    pull_request: tuple[int, str] | None = None  # It works on this pull request, at this commit.
    prompt: str | None = None  # This is the hash of what its agent is asked to do.
    not_started: tuple[str, ...] = ()  # These are the problems that preflight found.
    idle: bool = False
    fault: Fault | None = None
    claim: ClaimedDigest | None = None
    session: Session | None = None
    changes: Changes = field(default_factory=Changes)
    unmet: list[str] = field(default_factory=list)  # These `expect` globs match nothing that was written.
    cited: list[str] = field(default_factory=list)  # The digest names these files, which do not exist.
    github: "WriteStager | None" = None  # Preflight sets this, if the routine has a `github` field.
    unstaged: list[str] = field(
        default_factory=list
    )  # `expect` asks for these writes, which were not staged.
    own_writes: "list[StagedWrite]" = field(default_factory=list)  # The runner staged these after the work.
    expiries: list[Mapping[str, Any]] = field(default_factory=list)  # These close its pull requests later.
    proposals: "OpenProposals | None" = None  # This is set if an agent started from them.
    open_proposals: str = ""  # The agent is told this and the next.
    rejected_proposals: str = ""
    proposal_notes: list[str] = field(default_factory=list)
    pushed_proposals: list[dict[str, str | None]] = field(default_factory=list)  # The record keeps these.
    calls: list[Mapping[str, Any]] = field(default_factory=list)  # These MCP calls need approval.
    warnings: list[str] = field(default_factory=list)  # Whoever started the run is told these.
    proposal_problem: str | None = None
    link: str | None = None  # This is the address of the proposal's pull request.
    branch: str | None = None  # The proposal was pushed to this branch.
    descriptions: list[str] = field(default_factory=list)  # An eval's judge is shown these files and writes.

    @property
    def writes(self) -> tuple[dict[str, Any], ...]:
        """The GitHub writes that have been staged so far, in their stored form."""
        return tuple(map(asdict, self.github.staged)) if self.github else ()

    @property
    def final_writes(self) -> tuple[dict[str, Any], ...]:
        """All the run's GitHub writes as they are to be made, in their stored form."""
        staged = self.github.with_footer() if self.github else []
        return tuple(map(asdict, [*staged, *self.own_writes]))

    @property
    def uploaded_paths(self) -> set[str]:
        return {upload["path"] for upload in self.github.uploads} if self.github else set()

    @property
    def has_push(self) -> bool:
        return any(write.action == "push" for write in self.github.staged) if self.github else False

    def fail(self, fault: Fault) -> None:
        """Record a fault. Only the first is kept, since it is the cause and later ones follow from it."""
        self.fault = self.fault or fault

    def evidence(self, routine: Routine, meter: Meter) -> Evidence:
        session = self.session
        changes = self.changes
        calls = session.calls if session else []
        return Evidence(
            by_agent=not routine.command,
            idle=self.idle,
            fault=self.fault,
            effort=_effort(session, meter),
            produced=[change.path for change in changes.produced],
            unmet=self.unmet,
            expected_but_discarded=changes.described_discards(self.unmet),
            unstaged=self.unstaged,
            has_writes=bool(self.writes or self.calls or changes.patched),
            cited_but_missing=self.cited,
            has_unchanged=bool(changes.unchanged),
            unpublishable=unpublished.unpublishable(changes, routine.budget.max_files),
            in_submodule=changes.in_submodule,
            undone=changes.undone,
            undeleted=changes.undeleted,
            left_by_gate=changes.left_by_gate,
            with_setup_edits=changes.with_setup_edits,
            unsaved_edits=changes.unsaved_edits,
            ignored=changes.ignored,
            in_gate_folder=changes.in_gate_folder,
            withheld=changes.withheld,
            discarded=changes.described_discards(),
            denied=list(dict.fromkeys(call.tool for call in calls if call.denied)),
            review=session.review if session else None,
            proposal_notes=self.proposal_notes,
            proposal_problem=self.proposal_problem,
            overrun_usd=meter.overrun_usd,
        )


def session_fault(session: Session, deadline: Deadline) -> Fault | None:
    """Return the fault that ended the agent's session, or None if the agent called Finish."""
    if session.ending == "finished":
        return None
    if session.ending == "stopped":
        return scripts.stopped("The agent", deadline)
    if session.ending in _ENDINGS_AT_A_LIMIT:
        return Fault(session.detail, "hard", over_budget=True)
    return Fault(session.detail, "hard" if session.ending == "api_error" else "soft")


def _effort(session: Session | None, meter: Meter) -> str:
    spend = f"${meter.spent_usd:.4f} of ${meter.cap_usd:.4f}"
    if session:
        return f"Turns: {session.turns}; tool calls: {len(session.calls)}; spent {spend}"
    return f"Spent {spend}" if meter.spent_usd else "No model was called, and nothing was spent"
