"""Posts JSON to any URL, signed as the Standard Webhooks specification says."""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping

from runner import clock
from runner.channels.base import Channel, PostPart
from runner.channels.message import Message
from runner.channels.spec import ChannelSpec
from runner.clock import Deadline
from runner.network import http

_BASE64_PREFIX = "whsec_"


class Webhook(Channel):
    def __init__(self, spec: ChannelSpec, env: Mapping[str, str], remote_url: str) -> None:
        super().__init__(spec, env, remote_url)
        self.drops_duplicates = bool(self.settings.get("idempotent"))

    @property
    def signing_key(self) -> bytes:
        """The secret as bytes. A secret that has the prefix but is not base64 raises ValueError."""
        secret: str = self.settings["secret"]
        if secret.startswith(_BASE64_PREFIX):
            return base64.b64decode(secret.removeprefix(_BASE64_PREFIX) + "==")
        return secret.encode()

    def check_settings(self) -> Iterator[str]:
        yield from super().check_settings()
        try:
            is_usable = bool(self.signing_key)
        except ValueError:
            is_usable = False
        if not is_usable:
            yield f"{self.source_of('secret')} must hold base64 after {_BASE64_PREFIX}"

    def parts(self, message: Message) -> list[str]:
        data: dict[str, object] = {
            "routine": message.subject,
            "run_id": message.run_id,
            "status": message.status,
            "bullets": message.bullets,
            "response": message.response,
            "link": message.link,
        }
        if message.given_title:
            data["title"] = message.given_title
        if message.files:
            data["files"] = [
                {"path": file.path, "size": file.size, "commit": file.commit, "url": file.url}
                for file in message.files
            ]
        return [json.dumps({"v": 1, "type": f"routine.{message.kind}", **data})]

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        import standardwebhooks  # A check of the settings does not need it.

        now = clock.now()
        webhook_id = f"msg_{hashlib.sha256(part.message.id.encode()).hexdigest()[:32]}"
        headers = {
            "Content-Type": "application/json",
            "webhook-id": webhook_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": standardwebhooks.Webhook(self.signing_key).sign(webhook_id, now, part.text),
        }
        reply = http.request(
            "POST", self.settings["url"], content=part.text.encode(), headers=headers, deadline=deadline
        )
        if not reply.ok:
            raise reply.error(remedy=f"Check {self.source_of('url')} and {self.source_of('secret')}")
        return None
