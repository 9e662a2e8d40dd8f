"""Posts to Slack, through an incoming webhook or as a bot. Only a bot can keep a thread or upload a file.

A message may go to a channel's name, but a file needs its id, which only the answer to a message gives.
So a thread in a named channel is stored as `TIMESTAMP ID`, and a later attempt can upload to it.
"""

import json
from collections.abc import Mapping
from typing import Any

from runner.channels.base import Channel, PostPart, before_posting
from runner.channels.spec import ChannelSpec
from runner.clock import Deadline
from runner.markup.slack_rich_text import message_fields
from runner.network import http
from runner.network.failure import FailureClass, ServiceError

API_URL = "https://slack.com/api"
_MAX_FILE_BYTES = 10**9
_FAILURE_CLASSES: dict[str, FailureClass] = {
    "ratelimited": "temporary",
    "rate_limited": "temporary",
    "service_unavailable": "temporary",
    "request_timeout": "temporary",
    # Slack says of these that part of the operation may have succeeded.
    "internal_error": "unknown",
    "fatal_error": "unknown",
}
_REMEDIES = {
    "channel_not_found": "Check the channel's id, and invite the bot if it is private",
    "not_in_channel": "Invite the bot to the channel",
    "is_archived": "Unarchive the channel or choose another",
    "missing_scope": "Give the bot the chat:write scope, and files:write for uploads",
}


class Slack(Channel):
    max_part_size = 4000
    markup = "ExactSlackMarkup"

    def __init__(self, spec: ChannelSpec, env: Mapping[str, str], remote_url: str) -> None:
        super().__init__(spec, env, remote_url)
        self.max_upload_bytes = _MAX_FILE_BYTES if "token" in self.settings else 0
        self._channel = str(self.settings.get("chatId") or self.settings.get("channel"))

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        body = {
            **message_fields(part.text),
            "link_names": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        try:
            return self._send(body, part.thread, deadline)
        except ServiceError as error:
            refuses_blocks = error.kind == "permanent" and "blocks" in str(error)
            if "blocks" not in body or not refuses_blocks:
                raise
        # Slack, or a service that imitates it, has refused the blocks. The plain text says the same.
        del body["blocks"]
        return self._send(body, part.thread, deadline)

    def upload(self, part: PostPart, deadline: Deadline) -> str | None:
        [file] = part.files
        content = file.content(deadline)
        with before_posting():  # Slack shows nobody a file until the last call has shared it.
            description = {"filename": file.name, "length": str(len(content))}
            ticket = self._call("files.getUploadURLExternal", deadline, form=description)
            reply = http.request("POST", ticket.field("upload_url"), content=content, deadline=deadline)
            if not reply.ok:
                raise reply.error()
        parent, channel = self._place_of(part.thread)
        sharing = {"files": json.dumps([{"id": ticket.field("file_id")}]), "channel_id": channel}
        if parent:
            sharing["thread_ts"] = parent
        self._call("files.completeUploadExternal", deadline, form=sharing)
        return part.thread

    def _send(self, body: dict[str, Any], thread: str | None, deadline: Deadline) -> str | None:
        if "token" in self.settings:
            return self._send_as_bot(body, thread, deadline)
        reply = http.request("POST", self.settings["url"], json=body, deadline=deadline)
        if not reply.ok:
            raise reply.error(remedy=f"Put a working incoming webhook in {self.source_of('url')}")
        return None

    def _send_as_bot(self, body: dict[str, Any], thread: str | None, deadline: Deadline) -> str | None:
        body["channel"] = self._channel
        parent, _ = self._place_of(thread)
        if parent:
            body["thread_ts"] = parent
        reply = self._call("chat.postMessage", deadline, body=body)
        thread_ts = parent or reply.field("ts")
        if not thread_ts:
            return None
        channel_id = reply.field("channel") or self._channel
        return str(thread_ts) if channel_id == self._channel else f"{thread_ts} {channel_id}"

    def _place_of(self, thread: str | None) -> tuple[str, str]:
        """Return the timestamp of the message to reply to, or "", and the channel that it is in."""
        parent, _, channel_id = str(thread or self.settings.get("threadId") or "").partition(" ")
        return parent, channel_id or self._channel

    def _call(
        self, method: str, deadline: Deadline, *, body: Any = None, form: Mapping[str, str] | None = None
    ) -> http.HttpResponse:
        """Call the Web API as the bot. Raises ServiceError unless Slack says that it worked."""
        reply = http.request(
            "POST",
            f"{self.settings.get('apiUrl', API_URL).rstrip('/')}/{method}",
            json=body,
            form=form,
            headers={"Authorization": f"Bearer {self.settings['token']}"},
            deadline=deadline,
        )
        if reply.field("ok"):
            return reply
        code = reply.field("error")
        remedy = _REMEDIES.get(code, f"Check the bot token in {self.source_of('token')}")
        if code and reply.ok:  # Slack reports most failures with status 200, so the code must decide.
            raise reply.error(code, remedy, kind=_FAILURE_CLASSES.get(code, "permanent"))
        raise reply.error(code, remedy)
