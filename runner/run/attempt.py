"""Holds the state of one attempt at an occurrence. `run.py` takes an attempt through its steps."""

from collections.abc import Iterator
from contextlib import contextmanager

from runner.agent.budget import Meter
from runner.clock import Deadline
from runner.crashes import explain_error
from runner.occurrences.lease import LeaseKeeper
from runner.redact import Redactor
from runner.routine.config import Config
from runner.run.findings import Findings
from runner.run.notes import RunNotes
from runner.run.options import PreflightRed, RunOptions
from runner.run.resume import resumed_files
from runner.run.timeline import Timeline
from runner.run.transcribing import begin_transcript
from runner.run.trust import TrustDecision
from runner.run.verdict import Fault, Verdict, judge
from runner.run.visibility import private_sources
from runner.trust.spec import Rejected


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
        self.deadline = Deadline(seconds_left, options.stop)
        authorise = keeper.authorise if keeper else None
        self.meter = Meter(self.lease.ceiling_usd, config.prices, self.lease.spent_usd, authorise)
        self.transcript = begin_transcript(self.routine, self.lease, redactor)
        self.timeline = Timeline(options.progress, redactor, self.meter, self.transcript)
        self.resumed = resumed_files(self.lease, memory_dir)
        self.notes = RunNotes(self.resumed.notes)
        # The rounds go with the files that they judged, so those after the last checkpoint do not count.
        self.rounds = list(self.lease.checkpoint.rounds) if self.lease.checkpoint else []
        self.findings = Findings()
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
            self._fail(f"Preflight failed: {'; '.join(red.problems)}")
        except Exception as error:
            self._fail(f"The runner failed: {explain_error(error, self.redactor)}")

    def _fail(self, reason: str) -> None:
        self.findings.fail(Fault(self.redactor.text(reason), "hard"))
