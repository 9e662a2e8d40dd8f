"""These types describe what an agent session reports on the way, and how it ends.

Every run loads them, even one without an agent, so this module imports no other of its package.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from runner.clock import Deadline
from runner.ledger.entry import Status

Ending = Literal[
    "finished", "no_finish", "empty", "refusal", "cost", "turns", "tool_calls", "stopped", "api_error"
]
StepKind = Literal["model", "tool", "retry", "notice", "restart", "finish", "review"]


class SessionStep(NamedTuple):
    """One event for the run's timeline.

    Of a tool's arguments and result it holds only a path or an action, and `command` and `failure`.
    """

    kind: StepKind
    turn: int
    tool: str | None = None
    path: str | None = None
    ok: bool | None = None
    denied: bool | None = None
    note: str | None = None
    # These may quote whatever the run has read, so the timeline keeps them only if none of that is private.
    command: str | None = None  # This is the first line of a shell command.
    failure: tuple[str, ...] = ()  # These are the last lines of a failed call's result.


class ToolCall(NamedTuple):
    """What the run's record keeps of one tool call."""

    tool: str
    path: str | None
    ok: bool
    denied: bool


class LastingCall(NamedTuple):
    """A call that may have changed something outside the run. It stays in memory and is never saved."""

    tool: str
    summary: str


class ClaimedProposal(NamedTuple):
    """One of several pull requests that an agent asks for."""

    key: str
    title: str
    paths: tuple[str, ...]


class ClaimedDigest(NamedTuple):
    """What the agent says of its own run. The verdict checks it against the evidence."""

    status: Status
    bullets: tuple[str, ...]
    response: str | None = None
    title: str | None = None  # The run's posts and a new pull request get this title.
    proposals: tuple[ClaimedProposal, ...] = ()


class CheckFailure(NamedTuple):
    """Something that a check at Finish found, and that would make the run red."""

    reason: str  # This goes into the record.
    advice: str = ""  # The agent is told this, and it is never saved. It is empty if nothing can be mended.


class ConditionReview(NamedTuple):
    """The classifier's view of one sentence of `done_when`."""

    sentence: str
    met: bool | None  # This is None if the classifier could not tell.
    reason: str

    @property
    def unmet_heading(self) -> str:
        return f'`done_when` is not met: "{self.sentence}"'


class ClassifierReview(NamedTuple):
    """The compliance classifier's view of whether the agent really did the job."""

    verdict: Literal["done", "not_done", "unknown"]
    reason: str
    conditions: tuple[ConditionReview, ...] = ()

    @property
    def objections(self) -> tuple[str, ...]:
        """A line for each sentence of `done_when` that is not met."""
        unmet = [condition for condition in self.conditions if condition.met is False]
        return tuple(f"{condition.unmet_heading} ({condition.reason})" for condition in unmet)


class Session(NamedTuple):
    """The result of a session. There is a claim only if the agent finished."""

    claim: ClaimedDigest | None
    ending: Ending
    detail: str  # This sentence says why the session ended. It is empty if the agent finished.
    turns: int
    calls: list[ToolCall]
    review: ClassifierReview | None
    is_model_unavailable: bool = False  # The session ended for a reason that another model need not share.
    was_hurried: bool = False  # The agent was told that a limit was near.
    lasting_calls: Sequence[LastingCall] = ()
    thinking_tokens: int = 0
    mcp: Mapping[str, Any] | None = None  # This is the `mcp` field of the ledger's line.


class SessionEnded(Exception):
    """The session cannot go on. This may come from inside a tool, since a sub-agent has the same limits."""

    def __init__(self, ending: Ending, detail: str) -> None:
        super().__init__(detail)
        self.ending = ending


def check_time(deadline: Deadline) -> None:
    """Raise SessionEnded if the run is out of time or was told to stop."""
    reason = deadline.reason
    if reason:
        raise SessionEnded("stopped", reason)
