"""This module keeps the messages of a conversation, and an upper bound on the tokens that they cost.

The API refuses a history that was edited, so everything is clipped and redacted before it is added.
"""

from collections.abc import Sequence
from typing import Any

from runner.agent.media.image import Image
from runner.agent.model import Block, Reply, Request
from runner.agent.on_demand import ToolsOnDemand
from runner.agent.sizes import REQUEST_OVERHEAD, USUAL_BYTES_PER_TOKEN, token_bound
from runner.routine.model_field import Rung, effort_taken

_THINKING = ("thinking", "redacted_thinking")
_FRAMING_TOKENS = 20  # The API puts about this many tokens around a block, beyond those of its JSON.
_ESTIMATE_MARGIN = 1.1


class Conversation:
    """A history of messages that only grows.

    Its tokens are at most `measured_tokens`, which the API last counted, plus `unmeasured_bound`, which is
    worked out from the size in bytes of all that was added since.
    """

    def __init__(self, rung: Rung, system: str, tools: ToolsOnDemand, opening: str) -> None:
        self._rung = rung
        self._system = system
        self._tools = [tool.definition() for tool in tools.listed]
        self._deferred_tools = [tool.definition() for tool in tools.deferred.values()]
        self._opening = opening
        self._first_count: tuple[str, int] | None = None  # This is the run's first opening, with its tokens.
        self._messages: list[dict[str, Any]] = []
        self._keeps_blank_text = True
        self.measured_tokens = 0
        self.unmeasured_bound = REQUEST_OVERHEAD + token_bound([system, self._tools])
        self.has_reply = False
        self.images: list[Image] = []
        self.is_full_of_images = False
        # These messages hold images, and no reply has followed them yet. Each is kept as its text alone.
        self._unanswered: dict[int, Sequence[Block]] = {}
        self._answered_images = 0
        self.add_user_text(opening)

    @property
    def estimated_tokens(self) -> int:
        return self.measured_tokens + self.unmeasured_bound // USUAL_BYTES_PER_TOKEN

    @property
    def opening_tokens(self) -> int:
        """The tokens of the run's first request. If the API never counted it, this is all that is here."""
        return self._first_count[1] if self._first_count else self.estimated_tokens

    def request(self, max_tokens: int) -> Request:
        return Request(
            purpose="agent",
            model=self._rung.model,
            system=self._system,
            tools=self._tools,
            messages=list(self._messages),
            max_tokens=max_tokens,
            input_bound=self.measured_tokens + self.unmeasured_bound,
            effort=effort_taken(self._rung.model, self._rung.effort),
            deferred_tools=self._deferred_tools,
        )

    def follow(self, earlier: "Conversation") -> None:
        """Lower `unmeasured_bound`, since the API has counted the part that both conversations start with."""
        self._first_count = earlier._first_count
        if self._first_count:
            first_opening, tokens = self._first_count
            added = self._opening.removeprefix(first_opening)
            self.unmeasured_bound = min(self.unmeasured_bound, tokens + token_bound(added) + _FRAMING_TOKENS)

    def use_estimate(self, tokens: int) -> None:
        """Lower `unmeasured_bound` to the provider's count of the whole request, plus a margin."""
        self.unmeasured_bound = min(self.unmeasured_bound, int(tokens * _ESTIMATE_MARGIN) + REQUEST_OVERHEAD)

    def add_user_text(self, text: str) -> None:
        self.add_user([{"type": "text", "text": text}])

    def add_user(self, blocks: Sequence[Block]) -> None:
        message = {"role": "user", "content": list(blocks)}
        self._messages.append(message)
        self.unmeasured_bound += token_bound(message) + _FRAMING_TOKENS * len(blocks)

    def add_results(self, results: Sequence[Block], images: Sequence[Sequence[Image]]) -> None:
        """Add tool results, each with its images. An image is billed by its pixels, not by its bytes."""
        self.add_user(results)
        if not any(images):
            return
        self._unanswered[len(self._messages) - 1] = results
        self._messages[-1] = {"role": "user", "content": list(map(_with_images, results, images))}
        added = [image for group in images for image in group]
        self.images += added
        self.unmeasured_bound += sum(image.token_bound for image in added)

    def withdraw_images(self, note: str) -> bool:
        """Put a note in place of the images that the model has not yet seen. Return whether there were any.

        No reply follows them, so this changes nothing that the API has accepted.
        """
        withdrawn = self.images[self._answered_images :]
        del self.images[self._answered_images :]
        self.unmeasured_bound -= sum(image.token_bound for image in withdrawn)
        for index, results in self._unanswered.items():
            content = []
            for result, sent in zip(results, self._messages[index]["content"], strict=True):
                if sent == result:
                    content.append(result)
                else:
                    content.append({**result, "content": f"{result['content']}\n{note}", "is_error": True})
                    self.unmeasured_bound += token_bound(note) + _FRAMING_TOKENS
            self._messages[index] = {"role": "user", "content": content}
        self._unanswered.clear()
        return bool(withdrawn)

    def add_assistant(self, reply: Reply, *, keep: bool = True) -> None:
        """Add the model's reply. If `keep` is false, only its count of tokens is used."""
        self.has_reply = True
        self._unanswered.clear()
        self._answered_images = len(self.images)
        if reply.usage and reply.usage.prompt:
            self._first_count = self._first_count or (self._opening, reply.usage.prompt)
            self.measured_tokens = reply.usage.prompt
            self.unmeasured_bound = 0
        content = list(reply.content)
        # A thinking block's signature depends on its position, so a reply with one keeps its blank text.
        if not (self._keeps_blank_text and any(map(_is_thought, content))):
            content = _without_blank_text(content)
        if not keep or all(map(_is_thought, _without_blank_text(content))):
            return
        while _is_thought(content[-1]):  # No message may end with a thought.
            content.pop()
        self._messages.append({"role": "assistant", "content": content})

        visible = [block for block in content if not _is_thought(block)]
        self.unmeasured_bound += token_bound({"role": "assistant", "content": visible})
        self.unmeasured_bound += _FRAMING_TOKENS * len(content)
        if len(visible) < len(content):  # Thoughts come back summarised or hidden, but are billed in full.
            self.unmeasured_bound += reply.usage.output if reply.usage else token_bound(content)

    def drop_blank_text(self) -> bool:
        """Leave out blank text from now on, for a server that refuses it. Return whether there was any."""
        self._keeps_blank_text = False
        earlier = self._messages
        self._messages = [
            {**message, "content": _without_blank_text(message["content"])} for message in earlier
        ]
        return self._messages != earlier


def _with_images(result: Block, images: Sequence[Image]) -> Block:
    if not images:
        return result
    text = {"type": "text", "text": result["content"]}
    return {**result, "content": [text, *(image.block() for image in images)]}


def _is_thought(block: Block) -> bool:
    return block["type"] in _THINKING


def _without_blank_text(content: Sequence[Block]) -> list[Block]:
    return [block for block in content if block["type"] != "text" or block["text"].strip()]
