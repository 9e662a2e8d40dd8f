"""Opens channels by name on this machine, and makes their errors safe to show."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.channels.base import Channel
from runner.channels.registry import find_channel, open_channel
from runner.git.remote import Remote
from runner.outbox.destinations import fill_issue
from runner.outbox.failure_reply import REPLY_CHANNELS
from runner.outbox.items import OutboxItem
from runner.redact import Redactor
from runner.routine.channel_lists import is_plain, spread
from runner.routine.config import Config
from runner.routine.model import Destination

_MAX_ERROR_LENGTH = 400


class ChannelAccess:
    """The channels of a config, with the secrets that `env` has for them."""

    def __init__(self, config: Config, env: Mapping[str, str], remote: Remote) -> None:
        self._config = config
        self._env = env
        self._remote = remote

    def open(self, name: str, options: Mapping[str, Any] | None = None) -> Channel | None:
        """Return the channel with a routine's `options` applied, or None if there is no such channel."""
        channels = {**self._config.channels, **REPLY_CHANNELS}
        spec = find_channel(channels, name, fill_issue(options or {}, payload=None))
        return open_channel(spec, self._env, self._remote.url) if spec else None

    def problems(self, name: str, options: Mapping[str, Any] | None = None) -> list[str]:
        """Return what would stop this machine from posting to the channel."""
        channel = self.open(name, options)
        if channel is None:
            return ["it is not defined under `channels` in routines.config.json"]
        return channel.problems()

    def follow_config(self, item: OutboxItem) -> None:
        """Give a post to a list a post for each member, and make a post to a plain channel plain.

        A reminder's post needs this, and so does one whose channel has changed while it waited.
        """
        for index, post in enumerate(list(item.posts)):
            if post.state != "waiting" or post.part:
                continue
            members = []
            for member in spread(self._config, Destination(post.channel, post.options)):
                plain = post.plain or is_plain(self._config, member)
                if member.channel == post.channel or all(
                    other.channel != member.channel for other in item.posts
                ):
                    members.append(replace(post, channel=member.channel, options=member.options, plain=plain))
            if members:  # The other posts keep their positions, by which attempts name them.
                item.posts[index] = members[0]
                item.posts += members[1:]
            elif post.channel in self._config.channel_lists:
                post.close("quiet")


def redacted_error(redactor: Redactor, channel: Channel, error: object) -> str:
    """Return an error as one line that may be stored and shown. Services echo the secrets they were sent."""
    for secret in channel.secrets():
        redactor.add(secret)
    one_line = " ".join(redactor.text(str(error)).split())
    return one_line[:_MAX_ERROR_LENGTH]
