"""Posts through Telegram's Bot API. A thread is a first message and the replies to it."""

import json
from typing import Any

from runner.channels.base import Channel, PostPart
from runner.clock import Deadline
from runner.network import http

API_URL = "https://api.telegram.org"
_PHOTO_TYPES = ("image/png", "image/jpeg")
_MAX_PHOTO_BYTES = 10**7


class Telegram(Channel):
    max_part_size = 4096
    markup = "TelegramHtml"
    max_upload_bytes = 50 * 10**6

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        body = {
            **self._address(part),
            "text": part.text,
            "parse_mode": "HTML",
            "link_preview_options": {"is_disabled": True},
        }
        return self._thread(
            part, http.request("POST", self._url("sendMessage"), json=body, deadline=deadline)
        )

    def upload(self, part: PostPart, deadline: Deadline) -> str | None:
        [file] = part.files
        upload = (file.name, file.content(deadline), file.media_type)
        form = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in self._address(part).items()
        }

        def post(method: str, field: str) -> http.HttpResponse:
            return http.request(
                "POST", self._url(method), form=form, files={field: upload}, deadline=deadline
            )

        if file.media_type in _PHOTO_TYPES and file.size <= _MAX_PHOTO_BYTES:
            reply = post("sendPhoto", "photo")
            # Telegram refuses a very large or very narrow image as a photo, but takes it as a document.
            if reply.status != 400:
                return self._thread(part, reply)
        return self._thread(part, post("sendDocument", "document"))

    def _url(self, method: str) -> str:
        return f"{self.settings.get('apiUrl', API_URL).rstrip('/')}/bot{self.settings['token']}/{method}"

    def _address(self, part: PostPart) -> dict[str, Any]:
        """Return the fields that say where the part goes."""
        address = {"chat_id": self.settings["chatId"]}
        topic = self.settings.get("threadId")
        if topic:
            address["message_thread_id"] = topic
        if part.thread:
            address["reply_parameters"] = {"message_id": int(part.thread)}
        return address

    def _thread(self, part: PostPart, reply: http.HttpResponse) -> str | None:
        """Return the thread that the part is now in. Raises ServiceError if Telegram did not take it."""
        if not reply.field("ok"):
            wait = reply.field("parameters", "retry_after")
            raise reply.error(reply.field("description"), self._remedy(reply), wait=wait)
        thread = part.thread or reply.field("result", "message_id")
        return str(thread) if thread else None

    def _remedy(self, reply: http.HttpResponse) -> str:
        if reply.status in (401, 404):
            return f"Check the bot token in {self.source_of('token')}"
        new_chat_id = reply.field("parameters", "migrate_to_chat_id")
        if new_chat_id:
            return f"The group has a new id; set {self.source_of('chatId')} to {new_chat_id}"
        return f"Check {self.source_of('chatId')}, and that the bot may write in that chat"
