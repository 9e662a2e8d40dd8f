"""This module decides when a conversation is too long for the model, for its price or for the budget."""

from dataclasses import replace

from runner.agent.budget import USEFUL_REPLY_TOKENS, Meter
from runner.agent.conversation import Conversation

# These are shares of the context window, or of the length at which a dearer tier of prices begins.
_NEARLY_FULL = 0.7
_FULL = 0.85
# A fresh context holds about this many tokens more than the first did: the marker and the earlier calls.
_SUMMARY_TOKENS = 2000
# It must be this many times shorter than the history, or too little is gained for what the agent forgets.
_MIN_SHRINKAGE = 2


class ContextLimit:
    """Says when the agent should save a checkpoint, and when its context is then to be cleared."""

    def __init__(self, meter: Meter, model: str) -> None:
        self._meter = meter
        self._price = meter.price(model)

    def is_near(self, conversation: Conversation) -> bool:
        """Return whether the conversation, with its latest results, is near the window or a dearer tier."""
        if conversation.measured_tokens > _NEARLY_FULL * self._price.context_window:
            return True
        return self._nears_dearer_tier(conversation, conversation.estimated_tokens, _NEARLY_FULL)

    def is_reached(self, conversation: Conversation, result_tokens: int) -> bool:
        """Return whether the context is too long to take results of about that many tokens."""
        if conversation.measured_tokens > _FULL * self._price.context_window:
            return True
        return self._nears_dearer_tier(conversation, conversation.estimated_tokens + result_tokens, _FULL)

    def only_fresh_start_fits(self, conversation: Conversation, next_turn_usd: float) -> bool:
        """Return whether the budget, after the next turn, would carry a fresh context but not this one."""
        if not self.would_shrink(conversation):
            return False
        request = conversation.request(0)
        # Results are clipped to half of the spare input, so this is where ones like the last would be.
        grown = replace(request, input_bound=request.input_bound + 2 * conversation.unmeasured_bound)
        fresh = replace(request, input_bound=conversation.opening_tokens + 2 * _SUMMARY_TOKENS)
        history_fits = self._meter.longest_reply(grown, next_turn_usd) >= USEFUL_REPLY_TOKENS
        return not history_fits and self._meter.longest_reply(fresh, next_turn_usd) >= USEFUL_REPLY_TOKENS

    def would_shrink(self, conversation: Conversation) -> bool:
        """Return whether a fresh context would be much shorter than this one."""
        fresh_tokens = conversation.opening_tokens + _SUMMARY_TOKENS
        return conversation.has_reply and conversation.estimated_tokens > _MIN_SHRINKAGE * fresh_tokens

    def _nears_dearer_tier(self, conversation: Conversation, tokens: int, share: float) -> bool:
        """A tier that the instruction alone comes near cannot be avoided, and so does not count."""
        fresh_tokens = conversation.opening_tokens + _SUMMARY_TOKENS
        starts = (start for start, _ in self._price.tiers if start > _MIN_SHRINKAGE * fresh_tokens)
        return conversation.has_reply and any(tokens > share * start for start in starts)
