"""This module tells an agent that a limit is near, so that it can save its work before the run ends."""

from runner.agent.budget import USEFUL_REPLY_TOKENS, Meter
from runner.agent.calls import CallLog
from runner.agent.context_limit import ContextLimit
from runner.agent.conversation import Conversation
from runner.agent.model import Reply, Usage
from runner.agent.session_types import SessionStep
from runner.agent.sizes import USUAL_BYTES_PER_TOKEN
from runner.clock import Deadline
from runner.routine.model import Routine

_ASK_FOR_FINISH = (
    "You stopped without calling Finish. Do any work that is left, then call it."
    " Nobody has seen your text: put what should be posted in `response`."
)


class Notices:
    """The notices that one loop gives its agent. Each is given once."""

    def __init__(
        self, routine: Routine, meter: Meter, deadline: Deadline, log: CallLog, *, is_sub_agent: bool
    ) -> None:
        self._max_turns = routine.max_turns
        self._price = meter.price(routine.model)
        self._meter = meter
        self.context_limit = ContextLimit(meter, routine.model)
        self._deadline = deadline
        self._log = log
        self._is_sub_agent = is_sub_agent
        self._seconds_at_start = deadline.remaining()
        self._slowest_reply_seconds = 0.0
        self._last_reply: Reply | None = None
        self.has_warned_of_limit = False
        self._has_warned_of_context = False
        self._is_history_too_dear = False
        self.has_asked_for_finish = False

    def note_reply(self, reply: Reply, *, seconds: float) -> None:
        """Remember a reply and how long it took, as a guide to what the next one will need."""
        self._last_reply = reply
        # Batches end before time runs short, so their waits say nothing of the turns after that.
        self._slowest_reply_seconds = max(self._slowest_reply_seconds, seconds - reply.batch_seconds)

    def warn_of_limits(self, conversation: Conversation, turns: int) -> None:
        """Add a notice to the conversation if a limit is near or the context is nearly full."""
        last = self._last_reply
        # A paused reply must go back as it came, with nothing after it.
        if last is None or last.stop_reason == "pause_turn":
            return
        next_turn_usd = self._next_turn_usd(conversation, last)
        self._is_history_too_dear = self.context_limit.only_fresh_start_fits(conversation, next_turn_usd)
        limit = self._near_limit(conversation, last, turns, next_turn_usd)
        if limit and not self.has_warned_of_limit:
            self.has_warned_of_limit = True
            end = (
                "answer with what you have"
                if self._is_sub_agent
                else "call Finish, amber or red if work is left"
            )
            self._give(conversation, f"The run's {limit} is nearly used up. Save your work and {end}.")
        is_nearly_full = self._is_history_too_dear or self.context_limit.is_near(conversation)
        if is_nearly_full and not self._has_warned_of_context:
            self._has_warned_of_context = True
            advice = (
                "Answer soon" if self._is_sub_agent else "Call Checkpoint with all that you need to go on"
            )
            self._give(conversation, f"Your context is nearly full and will be cleared. {advice}.")

    def ask_for_finish(self, conversation: Conversation) -> None:
        self.has_asked_for_finish = True
        self._give(conversation, _ASK_FOR_FINISH)

    def must_clear_context(self, conversation: Conversation, result_bytes: int) -> bool:
        """Return whether the context is full, and the agent has had its chance to save a checkpoint."""
        if conversation.is_full_of_images or self._is_history_too_dear:
            return True
        result_tokens = result_bytes // USUAL_BYTES_PER_TOKEN
        return self._has_warned_of_context and self.context_limit.is_reached(conversation, result_tokens)

    def forget_warnings(self) -> None:
        """Allow the warnings again, because a new conversation does not hold them."""
        self.has_warned_of_limit = False
        self._has_warned_of_context = False
        self._is_history_too_dear = False

    def _near_limit(
        self, conversation: Conversation, last: Reply, turns: int, next_turn_usd: float
    ) -> str | None:
        """Name the limit that another turn or two like the last would reach, if there is one."""
        turns_left = self._max_turns - turns
        if turns_left <= 2:
            return f"turn limit ({turns_left} left)"
        if self._log.calls_left < max(2, len(last.calls)):
            return f"tool call limit ({self._log.calls_left} left)"
        if self._deadline.remaining() < max(self._seconds_at_start / 10, 3 * self._slowest_reply_seconds):
            return "time"
        if self._is_history_too_dear:  # The budget will carry a fresh context.
            return None
        reply_after_that = self._meter.longest_reply(conversation.request(0), next_turn_usd)
        return "budget" if reply_after_that < USEFUL_REPLY_TOKENS else None

    def _next_turn_usd(self, conversation: Conversation, last: Reply) -> float:
        """Return what the next turn is likely to cost."""
        next_turn = Usage(
            output=last.usage.output if last.usage else 0,
            cache_read=conversation.measured_tokens,
            cache_write=conversation.unmeasured_bound // USUAL_BYTES_PER_TOKEN,
        )
        return self._price.cost(next_turn)

    def _give(self, conversation: Conversation, text: str) -> None:
        conversation.add_user_text(text)
        self._log.on_step(SessionStep("notice", self._log.turn, note=text))
