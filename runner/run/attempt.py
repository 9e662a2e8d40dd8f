"""Holds the state of one attempt at an occurrence. `run.py` takes an attempt through its steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from runner.agent.batch_policy import BatchPolicy
from runner.agent.budget import Meter
from runner.agent.mcp.server_log import without_server_log
from runner.agent.model import Model
from runner.agent.session_types import LastingCall
from runner.agent.tools.tool import Tool
from runner.clock import Deadline
from runner.crashes import explain_error
from runner.ledger.rungs import TriedRung
from runner.occurrences.lease import LeaseKeeper
from runner.redact import Redactor
from runner.routine.config import Config
from runner.routine.model_field import Rung
from runner.run.findings import Findings
from runner.run.notes import RunNotes
from runner.run.options import PreflightRed, RunOptions
from runner.run.resume import ResumedFiles, resumed_files
from runner.run.timeline import Timeline
from runner.run.transcribing import begin_transcript
from runner.run.trust import TrustDecision
from runner.run.verdict import Fault, Verdict, judge
from runner.run.visibility import private_sources
from runner.trust.spec import Rejected


class GateResult(NamedTuple):
    """What a gate that found work has printed, and whether it left files too."""

    output: bytes
    left_files: bool


class Attempt:
    """What one attempt may use, what it has used, and what its steps have found.

    `trust` supplies the routine and the lease, with any lower budget that a trust spec sets. `keeper` renews
    that lease, and is None in a dry run.
    """

    def __init__(
        self,
        trust: TrustDecision,
        keeper: LeaseKeeper | None,
        options: RunOptions,
        *,
        config: Config,
        redactor: Redactor,
        memory_dir: str,
        is_ci_job: bool = False,
    ) -> None:
        self.trust = trust
        self.routine = trust.routine
        self.lease = trust.lease
        self.keeper = keeper
        self.options = options
        self.redactor = redactor
        seconds_left = self.routine.budget.max_runtime_minutes * 60 - self.lease.elapsed_s
        self.run_deadline = Deadline(seconds_left, options.stop)
        self.deadline = Deadline(parent=self.run_deadline)  # An early rung of a ladder shortens this one.
        authorise = keeper.authorise if keeper else None
        self.meter = Meter(self.lease.ceiling_usd, config.prices, self.lease.spent_usd, authorise)
        self.batch_policy = BatchPolicy(config.prices)
        self.transcript = begin_transcript(self.routine, self.lease, redactor)
        self.timeline = Timeline(options.progress, redactor, self.meter, self.transcript)
        self.resumed = resumed_files(self.lease, memory_dir)
        self.notes = RunNotes(self.resumed.notes)
        # The rounds go with the files that they judged, so those after the last checkpoint do not count.
        self.rounds = list(self.lease.checkpoint.rounds) if self.lease.checkpoint else []
        self.findings = Findings()
        # The rungs of a ladder share what follows.
        self.tried_rungs = list(self.lease.rungs)
        self.lasting_calls: list[LastingCall] = []
        self.gate_result: GateResult | None = None
        self.model: Model | None = None  # A recording goes on from one rung to the next.
        self.routines_tool: Tool | None = None  # Its limit on changes is the run's.
        self._has_transcript_for_log = is_ci_job and keeper is not None and bool(config.transcripts.readers)

    @property
    def reads_private_data(self) -> bool:
        """Whether the run was given anything that readers of the repository may not see."""
        fire = self.lease.fire
        has_event = fire.payload is not None or fire.text is not None
        return bool(has_event or private_sources(self.routine) or self.findings.fetched)

    @property
    def hides_script_output(self) -> bool:
        """Whether scripts' output stays out of a CI job's log, which others can read, for the transcript."""
        return self._has_transcript_for_log and self.reads_private_data

    @property
    def tool_calls(self) -> int:
        """The number of tool calls that this attempt and earlier ones have made."""
        return self.lease.tool_calls + self.timeline.tool_calls

    @property
    def rung_tool_calls(self) -> int:
        """The number of those calls that the current rung has made."""
        return self.tool_calls - sum(rung.tool_calls for rung in self.tried_rungs)

    @property
    def turns(self) -> int:
        """The number of the agent's turns, on this rung and on those that gave way."""
        session = self.findings.session
        return sum(rung.turns for rung in self.tried_rungs) + (session.turns if session else 0)

    @property
    def elapsed_s(self) -> float:
        return round(self.lease.elapsed_s + self.timeline.elapsed_s, 2)

    @property
    def rungs_left(self) -> tuple[Rung, ...]:
        """The current rung and those above it. The ladder may have been shortened between attempts."""
        rungs = self.routine.rungs
        return rungs[len(self.tried_rungs) :] or rungs[-1:]

    def start_again(self, failed: TriedRung) -> None:
        """Forget all that the current rung has made, found and staged, and go on to the next."""
        found = self.findings
        self.tried_rungs.append(failed)
        self.lease = replace(self.lease, checkpoint=None)
        self.deadline = Deadline(parent=self.run_deadline)
        self.resumed = ResumedFiles(notes=[], outputs=[])
        self.notes = RunNotes(())
        self.rounds = []
        self.findings = Findings(
            source=found.source,
            pull_request=found.pull_request,
            fetched=found.fetched,
            upstream=found.upstream,
            warnings=found.warnings,
        )

    def verdict(self) -> Verdict:
        """Judge what has been found so far."""
        return judge(self.findings.claim, self.findings.evidence(self.routine, self.meter))

    @contextmanager
    def faults_recorded(self) -> Iterator[None]:
        """Turn any error in the block into a fault, so that the run still gets a ledger line."""
        try:
            yield
        except Rejected as rejection:
            self._fail(f"The trust spec was rejected: {rejection}")
        except PreflightRed as red:
            self.findings.not_started = tuple(red.problems)
            for problem in red.problems:
                self.transcript.add("step", name="preflight", text=problem, ok=False)
            self._fail(f"Preflight failed: {'; '.join(map(without_server_log, red.problems))}")
        except Exception as error:
            self._fail(f"The runner failed: {explain_error(error, self.redactor)}")

    def _fail(self, reason: str) -> None:
        self.findings.fail(Fault(self.redactor.text(reason), "hard"))
