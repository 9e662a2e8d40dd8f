"""This module runs the tool calls of a session and its sub-agents, and keeps their log."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from runner import background
from runner.agent.media.image import Image
from runner.agent.model import Block
from runner.agent.session_types import SessionEnded, SessionStep, ToolCall, check_time
from runner.agent.sizes import clip, one_line
from runner.agent.tools.tool import Confirmation, Tool, ToolDenied, ToolFailed, images_of
from runner.clock import Deadline
from runner.redact import Redactor
from runner.transcript.writer import TranscriptWriter

_MAX_SHOWN_BYTES = 200_000
_MAX_PARALLEL_CALLS = 8
_MAX_FAILURE_LINES = 5
_MAX_LINE_LENGTH = 300
_GRACE_SECONDS = 2.0  # Tools watch the deadline too, and this gives them time to clean up.


class CallOutcome(NamedTuple):
    """How a tool call went. `text` is its result, or the reason why it failed."""

    text: str
    ok: bool = True
    denied: bool = False
    only_confirms: bool = False  # The result was a Confirmation.
    images: tuple[Image, ...] = ()


class LoggedCall(NamedTuple):
    """A call with its arguments and result, clipped. It stays in memory and is never saved."""

    tool: str
    arguments: str
    outcome: CallOutcome
    read_only: bool


class CallLog:
    """Runs tool calls within the run's limits, and remembers them. Sub-agents share their caller's log.

    `stated_limit` is the routine's `max_tool_calls`. It is used only in the message for reaching it.
    """

    def __init__(
        self,
        *,
        calls_left: int,
        stated_limit: int,
        deadline: Deadline,
        redactor: Redactor,
        on_step: Callable[[SessionStep], None],
        transcript: TranscriptWriter,
    ) -> None:
        self.calls_left = calls_left
        self.deadline = deadline
        self.on_step = on_step
        self._stated_limit = stated_limit
        self._redactor = redactor
        self._transcript = transcript
        self.turn = 0  # This counts the turns of the routine's own agent.
        self.calls: list[ToolCall] = []  # These go into the run's record.
        self.details: list[LoggedCall] = []  # The classifier gets these, and so does a restarted context.
        self._shown: list[str] | None = None

    def keep_shown_text(self) -> list[str]:
        """Return a list that from now on receives each prompt and tool result that the agent is shown."""
        if self._shown is None:
            self._shown = []
        return self._shown

    def note_shown(self, text: str) -> None:
        if self._shown is not None:
            self._shown.append(text)

    def run(self, calls: Sequence[Block], tools: Mapping[str, Tool]) -> list[CallOutcome]:
        """Run the calls in order, except that neighbours which only read run side by side.

        Raises SessionEnded at the deadline or at the limit on tool calls.
        """
        outcomes = []
        for batch in _batches(calls, tools):
            check_time(self.deadline)
            allowed = batch[: max(0, self.calls_left)]
            self.calls_left -= len(allowed)
            running = [background.start(partial(call_tool, call, tools)) for call in allowed]
            for call, future in zip(allowed, running, strict=True):
                tool = tools.get(call["name"])
                if not background.done_in_time(future, self.deadline, _GRACE_SECONDS):
                    self._record(call, tool, CallOutcome("It was still running at the deadline.", ok=False))
                    check_time(self.deadline)
                outcomes.append(self._record(call, tool, future.result()))
            if len(allowed) < len(batch):
                message = f"Reached the limit of {self._stated_limit} tool calls before finishing"
                raise SessionEnded("tool_calls", message)
        return outcomes

    def transcribe(self, call: Block, outcome: CallOutcome) -> None:
        self._transcript.add(
            "call",
            tool=call["name"],
            input=call["input"],
            ok=outcome.ok,
            denied=outcome.denied or None,
            result=outcome.text,
            images=len(outcome.images) or None,
        )

    def _record(self, call: Block, tool: Tool | None, outcome: CallOutcome) -> CallOutcome:
        """Log a call, and return its outcome with the secrets masked. `tool` is None if not granted."""
        outcome = outcome._replace(text=self._masked(tool, outcome.text))
        self.transcribe(call, outcome)
        if outcome.ok:
            self.note_shown(clip(outcome.text, _MAX_SHOWN_BYTES))

        arguments = call["input"]
        name = one_line(self._redactor.text(call["name"]), 200)
        given_path = arguments.get("file_path", arguments.get("path"))
        path = one_line(self._redactor.text(given_path), 300) if isinstance(given_path, str) else None
        record = ToolCall(tool=name, path=path, ok=outcome.ok, denied=outcome.denied)
        self.calls.append(record)
        masked_arguments = self._redactor.json(arguments)
        has_failed = not (outcome.ok or outcome.denied)
        step = SessionStep(
            "tool",
            self.turn,
            *record,
            note=_timeline_note(call, tool, outcome),
            command=_first_line(masked_arguments.get("command")) if name == "Bash" else None,
            failure=_last_lines(self._redactor.text(outcome.text)) if has_failed else (),
        )
        self.on_step(step)

        arguments_json = json.dumps(masked_arguments, ensure_ascii=False)
        detail = LoggedCall(
            tool=name,
            arguments=clip(arguments_json, 2000),
            outcome=outcome._replace(text=clip(outcome.text, 1000), images=()),
            read_only=bool(tool and tool.read_only),
        )
        self.details.append(detail)
        return outcome

    def _masked(self, tool: Tool | None, result: str) -> str:
        if tool and tool.shows_files:
            return self._redactor.known(result)
        return self._redactor.credentials(result)


def call_tool(call: Block, tools: Mapping[str, Tool]) -> CallOutcome:
    """Run one tool_use block. Any failure but SessionEnded becomes an outcome that the model is shown."""
    try:
        tool = tools.get(call["name"])
        if tool is None:
            raise ToolDenied(f"{call['name']} is not granted. Your tools are {', '.join(tools)}.")
        result = tool.call(call["input"])
        return CallOutcome(result, only_confirms=isinstance(result, Confirmation), images=images_of(result))
    except ToolFailed as error:
        return CallOutcome(str(error), ok=False, denied=isinstance(error, ToolDenied))
    except SessionEnded:
        raise
    except Exception as error:  # Arguments that a tool did not foresee must not end the run.
        return CallOutcome(f"{type(error).__name__}: {error}", ok=False)


def _timeline_note(call: Block, tool: Tool | None, outcome: CallOutcome) -> str | None:
    """Return why a call was denied, or which of a tool's actions it was. Neither holds a result."""
    if outcome.denied:
        return one_line(outcome.text, 300)
    action: str | None = call["input"].get("action")
    return action if tool and tool.logs_action and outcome.ok else None


def _first_line(command: object) -> str | None:
    if not isinstance(command, str):
        return None
    first, _, rest = command.strip().partition("\n")
    is_cut = rest or len(first) > _MAX_LINE_LENGTH
    return f"{first[:_MAX_LINE_LENGTH]} …" if is_cut else first


def _last_lines(text: str) -> tuple[str, ...]:
    lines = [line for line in text.splitlines() if line.strip()]
    return tuple(line[:_MAX_LINE_LENGTH] for line in lines[-_MAX_FAILURE_LINES:])


def _batches(calls: Sequence[Block], tools: Mapping[str, Tool]) -> Iterator[list[Block]]:
    """Yield the calls in order, in groups that may run side by side."""

    def only_reads(call: Block) -> bool:
        return call["name"] in tools and tools[call["name"]].read_only

    for is_read_only, group in groupby(calls, only_reads):
        neighbours = list(group)
        size = _MAX_PARALLEL_CALLS if is_read_only else 1
        for start in range(0, len(neighbours), size):
            yield neighbours[start : start + size]
