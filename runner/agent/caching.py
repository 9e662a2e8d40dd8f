"""Where a request asks for its prompt to be cached. The API does not count a moved marker as an edit."""

from collections.abc import Mapping
from typing import Any

from runner.agent.model import Request

_MARKER = {"cache_control": {"type": "ephemeral"}}
_LOOKBACK_BLOCKS = 20  # How far before a marker the API looks for a cached prefix.


def cached_fields(request: Request, *, automatic: bool) -> dict[str, Any]:
    """With `automatic`, the API marks the last block itself; not every cloud platform offers that."""
    messages = list(request.messages)
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    marked = [] if automatic else [len(messages) - 1]
    if replies and sum(len(message["content"]) for message in messages[replies[-1] :]) >= _LOOKBACK_BLOCKS:
        marked.append(replies[-1] - 1)
    for index in marked:
        messages[index] = _with_marker(messages[index])
    system = [{"type": "text", "text": request.system, **_MARKER}]
    return {"system": system, "messages": messages, **(_MARKER if automatic else {})}


def _with_marker(message: Mapping[str, Any]) -> Mapping[str, Any]:
    if message["role"] != "user":
        return message
    *earlier, last = message["content"]
    return {**message, "content": [*earlier, {**last, **_MARKER}]}
