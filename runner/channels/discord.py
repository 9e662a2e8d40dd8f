"""Posts to a Discord webhook. A webhook can start a thread only in a forum channel."""

import json
from typing import Any

from runner.channels.base import Channel, PostPart
from runner.clock import Deadline
from runner.network import http

_SUPPRESS_EMBEDS = 1 << 2
_FORUM_NEEDS_THREAD = 220001
_MAX_THREAD_NAME_LENGTH = 100


class Discord(Channel):
    max_part_size = 2000
    markup = "DiscordMarkdown"
    max_upload_bytes = 20 * 2**20

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        return self._post(part, {"content": part.text, "flags": _SUPPRESS_EMBEDS}, {}, deadline)

    def upload(self, part: PostPart, deadline: Deadline) -> str | None:
        [file] = part.files
        files = {"files[0]": (file.name, file.content(deadline), file.media_type)}
        return self._post(part, {"attachments": [{"id": 0, "filename": file.name}]}, files, deadline)

    def _post(
        self,
        part: PostPart,
        body: dict[str, Any],
        files: dict[str, tuple[str, bytes, str]],
        deadline: Deadline,
    ) -> str | None:
        thread = part.thread
        params = {"wait": "true"}  # Without it, a message that was not saved still looks sent.
        thread_id = thread or self.settings.get("threadId")
        if thread_id:
            params["thread_id"] = str(thread_id)
        body["allowed_mentions"] = {"parse": []}
        url = self.settings["url"]

        def post() -> http.HttpResponse:
            if files:
                form = {"payload_json": json.dumps(body)}
                return http.request("POST", url, form=form, files=files, params=params, deadline=deadline)
            return http.request("POST", url, json=body, params=params, deadline=deadline)

        reply = post()
        if reply.field("code") == _FORUM_NEEDS_THREAD:
            body["thread_name"] = part.message.title()[:_MAX_THREAD_NAME_LENGTH]
            reply = post()
            thread = reply.field("channel_id")
        if not reply.ok:
            remedy = f"Check the webhook in {self.source_of('url')}"
            raise reply.error(reply.field("message"), remedy, wait=reply.field("retry_after"))
        return thread
