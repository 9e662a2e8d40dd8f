"""This module clips tool results to what the context and the budget can carry."""

from collections.abc import Sequence
from dataclasses import replace

from runner.agent.budget import USEFUL_REPLY_TOKENS, Meter
from runner.agent.calls import CallOutcome
from runner.agent.conversation import Conversation
from runner.agent.media.image import Image, fit_in_one_request
from runner.agent.model import Block
from runner.agent.sizes import clip, token_bound
from runner.events.templates import untrusted

_MAX_RESULT_BYTES = 30_000
_MAX_TURN_BYTES = 100_000
_MIN_BYTES = 1000
_MAX_CONTEXT_SHARE = 0.85
_CARRIED_OVER = "# The results of your last calls, in which &lt; stands for <"
_WILL_BE_CLEARED = (
    "the context holds no more, and will be cleared after your next reply. Save what you have learnt in"
    " that reply, and read the rest afterwards."
)


class ResultSizer:
    """Turns the outcomes of one reply's calls into the blocks that the model is sent."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.max_bytes = _MAX_RESULT_BYTES  # No single result is longer than this.

    def halve(self) -> None:
        """Make results smaller from now on, because the API found the context too large."""
        self.max_bytes = max(_MIN_BYTES, self.max_bytes // 2)

    def add(
        self, calls: Sequence[Block], outcomes: Sequence[CallOutcome], conversation: Conversation
    ) -> None:
        """Add a tool_result block for each call to the conversation."""
        texts = self._share([outcome.text for outcome in outcomes], self._room(conversation))
        offered = [image for outcome in outcomes for image in outcome.images]
        fitting, reason = self._count_fitting(offered, texts, conversation)
        blocks = []
        images = []
        for call, outcome, text in zip(calls, outcomes, texts, strict=True):
            content = text if text.strip() else "(no output)"
            shown = outcome.images[:fitting]
            fitting -= len(shown)
            if len(shown) < len(outcome.images):
                content += f"\n[{len(shown)} of {len(outcome.images)} images are shown: {reason}]"
            block: Block = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
            if not outcome.ok:
                block["is_error"] = True
            blocks.append(block)
            images.append(shown)
        conversation.add_results(blocks, images)

    def most_bytes(self, outcomes: Sequence[CallOutcome]) -> int:
        """Return about the most that these results can add to a conversation."""
        return min(_MAX_TURN_BYTES, sum(min(len(outcome.text), self.max_bytes) for outcome in outcomes))

    def carry_over(self, unread: Sequence[tuple[Block, CallOutcome]], conversation: Conversation) -> None:
        """Add to a fresh context the results that were unread when the last one was cleared."""
        texts = [
            f"{call['name']}{'' if outcome.ok else ' failed'}:\n{outcome.text}"
            for call, outcome in unread
            if not (outcome.only_confirms or outcome.images)
        ]
        if texts:
            results = "\n\n".join(self._share(texts, self._room(conversation)))
            conversation.add_user_text(f"{_CARRIED_OVER}\n{untrusted('results', results)}")

    def _count_fitting(
        self, images: Sequence[Image], texts: Sequence[str], conversation: Conversation
    ) -> tuple[int, str]:
        """Return how many of the images can be sent beside the texts, and why no more can.

        If it is the context that is full, this marks the conversation, so that it is cleared next.
        """
        if not images:
            return 0, ""
        request = conversation.request(USEFUL_REPLY_TOKENS)
        request = replace(request, input_bound=request.input_bound + token_bound(texts))
        wanted = sum(image.token_bound for image in images)
        affordable = self._meter.spare_input(request, 2 * wanted) // 2
        room = self._meter.price(request.model).context_window * _MAX_CONTEXT_SHARE - request.input_bound
        tokens = 0
        for count, image in enumerate(images):
            tokens += image.token_bound
            if tokens > affordable:
                return count, "what is left of the budget does not cover more."
            if tokens > room or not fit_in_one_request([*conversation.images, *images[: count + 1]]):
                conversation.is_full_of_images = bool(count or conversation.images)
                return (
                    count,
                    _WILL_BE_CLEARED if conversation.is_full_of_images else "the context is too full.",
                )
        return len(images), ""

    def _room(self, conversation: Conversation) -> int:
        """Return the bytes for one turn's results.

        They take at most half of the input that the budget still covers, so a long result cannot end the run.
        """
        wanted = min(_MAX_TURN_BYTES, 4 * self.max_bytes)
        spare = self._meter.spare_input(conversation.request(USEFUL_REPLY_TOKENS), 2 * wanted)
        return max(_MIN_BYTES, spare // 2)

    def _share(self, texts: Sequence[str], room: int) -> list[str]:
        """Clip the texts to `room` bytes in all. What the short ones leave goes to the long ones."""
        clipped = list(texts)
        shortest_first = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for position, index in enumerate(shortest_first):
            equal_share = room // (len(texts) - position)
            clipped[index] = clip(texts[index], min(self.max_bytes, equal_share))
            room = max(0, room - len(clipped[index].encode()))
        return clipped
