"""This module places the prompt cache's markers. The API does not count a moved marker as an edit."""

from collections.abc import Mapping
from typing import Any

from runner.agent.model import Request

_MARKER = {"cache_control": {"type": "ephemeral"}}
_HOUR_MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
_LOOKBACK_BLOCKS = 20  # The API looks this far before a marker for a cached prefix.


def cached_fields(request: Request, *, automatic: bool, for_an_hour: bool = False) -> dict[str, Any]:
    """Return the request's `system` and `messages` fields with cache markers added.

    With `automatic`, the API is asked to mark the last block itself. Not every cloud platform offers that.
    """
    marker = _HOUR_MARKER if for_an_hour else _MARKER
    messages = list(request.messages)
    if not automatic:
        messages[-1] = _with_marker(messages[-1], marker)
    reply_indexes = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if reply_indexes:
        last_reply = reply_indexes[-1]
        new_blocks = sum(len(message["content"]) for message in messages[last_reply:])
        # After a turn with many calls, the API would not look back as far as the previous request's end.
        if new_blocks >= _LOOKBACK_BLOCKS:
            messages[last_reply - 1] = _with_marker(messages[last_reply - 1], marker)
    fields = {"system": [{"type": "text", "text": request.system, **marker}], "messages": messages}
    return {**fields, **marker} if automatic else fields


def _with_marker(message: Mapping[str, Any], marker: Mapping[str, Any]) -> Mapping[str, Any]:
    if message["role"] != "user":
        return message
    *earlier, last = message["content"]
    return {**message, "content": [*earlier, {**last, **marker}]}
