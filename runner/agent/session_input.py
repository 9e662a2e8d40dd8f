"""This module holds what an agent session is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runner.agent.budget import Meter
from runner.agent.model import Model
from runner.agent.prompt import PromptContext
from runner.agent.session_types import CheckFailure, ClaimedDigest, SessionStep
from runner.agent.tools.tool import Tool
from runner.clock import Deadline
from runner.ledger.rounds import CheckRound
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.transcript.writer import TranscriptWriter


@dataclass(frozen=True)
class SessionInput:
    """Everything that `run_session` needs."""

    routine: Routine
    prompt_context: PromptContext
    model: Model
    meter: Meter
    # These come from the toolbox. The session adds Finish, Checkpoint and the tools that call the model.
    tools: Sequence[Tool]
    deadline: Deadline
    redactor: Redactor
    transcript: TranscriptWriter
    # This is the routine's limit, less the calls of earlier attempts.
    max_tool_calls: int
    # Sub-agents and web tools call this from other threads.
    on_step: Callable[[SessionStep], None]
    # This saves the run's files together with the agent's marker.
    on_checkpoint: Callable[[str], None]
    # This is the id of the classifier's model, or None if runs are not reviewed.
    compliance: str | None
    # This checks the work behind a green or amber claim.
    on_finish: Callable[[ClaimedDigest], Sequence[CheckFailure]] = lambda claim: ()
    # This returns a text for each file that `on_finish` last checked, by which `done_when` is judged.
    describe_files: Callable[[], Sequence[str]] = lambda: ()
    # This is given all the granted tools, and returns those that the agent gets. An eval replaces some.
    adapt_tools: Callable[[Sequence[Tool]], list[Tool]] = list
    # This starts with the rounds of earlier attempts, and the session adds its own.
    rounds: list[CheckRound] = field(default_factory=list)
    # This is the rung's number, if the routine has a ladder. `routine` then has that rung's model and share.
    rung: int | None = None
