"""Tells whoever gave a command or added a label that its run has failed, on that issue or pull request."""

from collections.abc import Mapping, Sequence
from typing import Any

from runner.channels.registry import find_channel
from runner.events.trigger import Trigger
from runner.github.items import fired_item
from runner.outbox.items import Post

# The reply is a post to this channel. No config can have that name, and so none can point it elsewhere.
REPLY_CHANNEL = "github:reply"
REPLY_CHANNELS = {REPLY_CHANNEL: {"type": "github-comment"}}


def reply_place(trigger: Trigger | None, payload: Any) -> dict[str, dict[str, Any]]:
    """Return where to reply, for an occurrence's `places`. That is stored, so a lost run is answered too."""
    item = fired_item(payload) if trigger and trigger.is_request else None
    if item is None or item.kind == "discussion":  # The channel can post only on issues and pull requests.
        return {}
    return {REPLY_CHANNEL: {"options": {"issue": str(item.number)}}}


def failure_replies(
    places: Mapping[str, Mapping[str, Any]], posts: Sequence[Post], channels: Mapping[str, Mapping[str, Any]]
) -> list[Post]:
    """Return the reply that a red run owes, if any. It owes none if one of its `posts` already goes there."""
    if REPLY_CHANNEL not in places:
        return []
    options = places[REPLY_CHANNEL]["options"]
    for post in posts:
        channel = find_channel(channels, post.channel, post.options)
        is_comment = channel and channel.type == "github-comment" and "repo" not in channel.settings
        if is_comment and post.options.get("issue") == options["issue"]:
            return []
    return [Post(REPLY_CHANNEL, options, brief=True)]
