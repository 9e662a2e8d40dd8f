"""This is the agent loop: ask the model, run the tools that it calls, and repeat until it is done."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.agent.answer import CUT_OFF, answer_calls
from runner.agent.budget import USEFUL_REPLY_TOKENS, USUAL_REPLY_TOKENS, OverBudget
from runner.agent.budgeted_model import BudgetedModel
from runner.agent.call_summary import summarise_calls
from runner.agent.calls import CallLog, CallOutcome
from runner.agent.conversation import Conversation
from runner.agent.model import BlankTextRefused, Block, Busy, ContextFull, ModelError, Reply
from runner.agent.notices import Notices
from runner.agent.on_demand import ToolsOnDemand
from runner.agent.results import ResultSizer
from runner.agent.session_types import SessionEnded, SessionStep, StepKind
from runner.agent.tools.tool import Tool
from runner.routine.model import Routine

_LONG_REPLY_TOKENS = 32_000
_MAX_EARLIER_CALLS_BYTES = 8000
_MIN_EARLIER_CALLS_BYTES = 2000
_MIN_BYTES_WORTH_COUNTING = 12_000  # A smaller request is not sent to the provider for a token count.

_MALFORMED = "Your last reply did not match a tool's schema and was dropped. Try again."


class Loop:
    """One agent's exchange with the model.

    The routine's own agent is done when its Finish call succeeds, and a sub-agent when it answers in text.
    `opening` returns the first message. When the context has filled, the loop starts a new conversation,
    and passes `opening` a summary of the calls so far.
    """

    def __init__(
        self,
        *,
        routine: Routine,
        model: BudgetedModel,
        tools: Sequence[Tool],
        log: CallLog,
        system: str,
        opening: Callable[[str], str],
        is_sub_agent: bool = False,
    ) -> None:
        self._routine = routine
        self._model = model
        self.on_demand = ToolsOnDemand(tools, routine.instruction)
        self._tools = {tool.name: tool for tool in self.on_demand.listed} | self.on_demand.deferred
        self._log = log
        self._system = system
        self._opening = opening
        self._is_sub_agent = is_sub_agent
        self._first_own_call = len(log.details)
        self._notices = Notices(routine, model.meter, model.deadline, log, is_sub_agent=is_sub_agent)
        self._results = ResultSizer(model.meter)
        self._was_cut_off = False
        self._unread: list[tuple[Block, CallOutcome]] = []  # No reply has followed these results yet.
        self.turns = 0
        self.thinking_tokens = 0
        self._conversation = self._new_conversation(earlier_calls="")
        self._count_if_tight()

    @property
    def was_hurried(self) -> bool:
        """Whether the agent has been told that a limit is near."""
        return self._notices.has_warned_of_limit

    def run(self) -> str:
        """Return the text of the last reply. Raises SessionEnded at a limit or a fault."""
        while self.turns < self._routine.max_turns:
            self._notices.warn_of_limits(self._conversation, self.turns)
            reply = self._ask()
            if reply and self._act(reply):
                return reply.text
        raise SessionEnded("turns", f"Reached the limit of {self.turns} turns before finishing")

    def finishing_usd(self) -> float:
        """Return the most that one more short exchange can cost."""
        request = self._conversation.request(USEFUL_REPLY_TOKENS // 2)
        with_a_result = replace(request, input_bound=request.input_bound + USEFUL_REPLY_TOKENS)
        return self._model.meter.worst_case(with_a_result)

    def _ask(self) -> Reply | None:
        """Take one turn. Return None if the request had to be mended and must be sent again."""
        started = time.monotonic()
        request = self._conversation.request(_LONG_REPLY_TOKENS if self._was_cut_off else USUAL_REPLY_TOKENS)
        # The timeline numbers only the turns of the routine's own agent.
        run_turn = self._log.turn if self._is_sub_agent else self._log.turn + 1
        try:
            reply = self._model.ask(
                request, turn=run_turn, all_in=self._was_cut_off, subtask=self._is_sub_agent
            )
        except OverBudget:
            if not self._notices.context_limit.would_shrink(self._conversation):
                raise SessionEnded("cost", self._model.meter.out_of_budget_message()) from None
            self._restart()
            return None
        except ModelError as error:
            self._recover_from(error)
            return None
        self.turns += 1
        self.thinking_tokens += reply.usage.thinking if reply.usage else 0
        self._unread = []
        self._log.turn = run_turn
        self._was_cut_off = reply.stop_reason == "max_tokens"
        self._notices.note_reply(reply, seconds=time.monotonic() - started)
        self._report("model", "sub-agent" if self._is_sub_agent else None)
        return reply

    def _act(self, reply: Reply) -> bool:
        """Respond to a reply, and return whether the agent is done."""
        if reply.stop_reason == "refusal":
            why = f": {self._model.safe_line(reply.refusal)}" if reply.refusal else ""
            raise SessionEnded("refusal", f"{self._routine.model} refused the request{why}")
        is_malformed = reply.stop_reason == "schema_enforcement_failed"
        self._conversation.add_assistant(reply, keep=not is_malformed)
        if reply.stop_reason == "model_context_window_exceeded":
            self._restart()
        elif is_malformed:
            self._conversation.add_user_text(_MALFORMED)
        elif reply.calls:
            return self._run_tools(self.on_demand.unwrapped(reply))
        elif reply.stop_reason == "max_tokens":
            self._conversation.add_user_text(CUT_OFF)
        elif reply.stop_reason != "pause_turn":
            if self._is_sub_agent:
                return True
            self._ask_for_finish(reply)
        return False

    def _run_tools(self, reply: Reply) -> bool:
        """Run the reply's calls and add their results. Return whether the agent has finished."""
        answer = answer_calls(reply, self._tools, self._log)
        if answer.finished:
            return True
        self._unread = list(zip(reply.calls, answer.outcomes, strict=True))
        if self._notices.must_clear_context(self._conversation, self._results.most_bytes(answer.outcomes)):
            self._restart()
        else:
            self._results.add(reply.calls, answer.outcomes, self._conversation)
        return False

    def _ask_for_finish(self, reply: Reply) -> None:
        """Remind an agent that stopped without calling Finish. The second time, the session ends."""
        was_asked = self._notices.has_asked_for_finish
        if not reply.text and (self.turns == 1 or was_asked):
            raise SessionEnded("empty", f"{self._routine.model} gave an empty reply")
        if was_asked:
            raise SessionEnded("no_finish", "The agent stopped without calling Finish, even when asked to")
        self._notices.ask_for_finish(self._conversation)

    def _recover_from(self, error: ModelError) -> None:
        """Change the conversation so that the API will take it, or raise SessionEnded."""
        if isinstance(error, BlankTextRefused) and self._conversation.drop_blank_text():
            return
        # Servers word their refusal of an image in many ways, so any failure is tried once without them.
        note = f"[No image of this reply is shown, since the request failed: {self._model.safe_line(error)}]"
        if not isinstance(error, Busy) and self._conversation.withdraw_images(note):
            self._report("notice", note)
            return
        if not isinstance(error, ContextFull) or not self._conversation.has_reply:
            raise SessionEnded("api_error", self._model.safe_line(error)) from error
        self._results.halve()
        self._unread = []  # They may be what made the request too large.
        self._restart()

    def _restart(self) -> None:
        """Replace a full context with a new conversation that lists the calls made so far."""
        self._report("restart", "The context filled; going on from the instruction and the checkpoint")
        self._notices.forget_warnings()
        own_calls = self._log.details[self._first_own_call :]
        max_bytes = min(_MAX_EARLIER_CALLS_BYTES, self._results.max_bytes // 2)
        earlier = self._conversation
        # On a tight budget, the summary must leave room for some work.
        opening = replace(earlier.request(USEFUL_REPLY_TOKENS), input_bound=earlier.opening_tokens)
        affordable_bytes = self._model.meter.spare_input(opening, 4 * max_bytes) // 4
        summary = summarise_calls(own_calls, max(affordable_bytes, min(max_bytes, _MIN_EARLIER_CALLS_BYTES)))
        self._conversation = self._new_conversation(summary)
        self._conversation.follow(earlier)
        self._count_if_tight()
        self.on_demand.forget_loaded()
        self._results.carry_over(self._unread, self._conversation)

    def _new_conversation(self, earlier_calls: str) -> Conversation:
        system = self._sendable(self._system)
        opening = self._sendable(self._opening(earlier_calls))
        self._log.note_shown(f"{system}\n{opening}")
        return Conversation(self._routine.rungs[0], system, self.on_demand, opening)

    def _count_if_tight(self) -> None:
        """Counting bytes as tokens gives several times too many, so on a tight budget the provider counts."""
        request = self._conversation.request(USEFUL_REPLY_TOKENS)
        is_tight = self._model.meter.worst_case(request) > self._model.meter.left_usd / 2
        if is_tight and request.input_bound > _MIN_BYTES_WORTH_COUNTING:
            tokens = self._model.count(request)
            if tokens:
                self._conversation.use_estimate(tokens)

    def _sendable(self, text: str) -> str:
        """Return the text without credentials, and without lone surrogates, which no request can carry."""
        return self._model.redactor.credentials(text).encode(errors="replace").decode()

    def _report(self, kind: StepKind, note: str | None) -> None:
        self._log.on_step(SessionStep(kind, self._log.turn, note=note))
