"""Loopback stand-ins for Slack, Discord, Telegram and a webhook receiver, with each one's limits."""

import html
import io
import json
import re

from PIL import Image, UnidentifiedImageError
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.service import Service, utf16_length


class Chat(Service):
    """`posts` holds what was accepted: each has `text`, `thread` and `pings`.

    `files` holds the uploads that readers can see: each has `name`, `content` and `thread`.
    """

    def __init__(self, *faults, **options):
        super().__init__(*faults, **options)
        self.posts = []
        self.files = []

    @property
    def texts(self):
        return [post["text"] for post in self.posts]

    def accept(self, text, thread=None, pings=()):
        self.posts.append({"text": text, "thread": thread, "pings": list(pings)})
        return len(self.posts)

    def accept_file(self, name, content, thread, **more):
        self.files.append({"name": name, "content": content, "thread": thread, **more})


class Slack(Chat):
    TOKEN = "dummy-slack-token"
    HOOK = "/services/T000/B000/dummyslackhookpath0000"
    max_file_bytes = 10**9  # A workspace may set a lower limit.
    may_write_files = True

    def __init__(self, *faults, **options):
        super().__init__(*faults, **options)
        self._unshared = {}

    @property
    def env(self):
        return {"SLACK_WEBHOOK_URL": self.url + self.HOOK, "SLACK_BOT_TOKEN": self.TOKEN}

    @property
    def bot(self):
        return {
            "type": "slack",
            "tokenEnv": "SLACK_BOT_TOKEN",
            "channel": "C123",
            "apiUrl": f"{self.url}/api",
        }

    def rate_limit(self, seconds):
        return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": str(seconds)}

    def answer(self, request):
        if request.path.startswith("/upload/"):
            return self._store(request.path.removeprefix("/upload/"), request.body)
        if request.path.startswith("/api/files."):
            answer = self._files_method(request)
            return 200, {"ok": "error" not in answer, **answer}
        sent = request.json
        text = sent.get("text", "")
        error = "no_text" if not text else "msg_too_long" if utf16_length(text) > 4000 else None
        pings = re.findall(r"<[!@][^>]*>", text) + (
            re.findall(r"@\w+", text) if sent.get("link_names") else []
        )
        if not all(map(is_rich_text, sent.get("blocks", ()))):
            error = "invalid_blocks"
        if request.path == self.HOOK:
            return (400, error) if error else self.accept(text, None, pings) and (200, "ok")
        if request.path != "/api/chat.postMessage":
            return 404, "no_service"
        if request.headers.get("authorization") != f"Bearer {self.TOKEN}":
            error = "invalid_auth"
        elif sent.get("channel") not in ("C123", "#reports"):
            error = "channel_not_found"
        if error:
            return 200, {"ok": False, "error": error}
        number = self.accept(text, sent.get("thread_ts"), pings)
        return 200, {"ok": True, "channel": "C123", "ts": f"1800000000.{number:06}"}

    def _files_method(self, request):
        if request.headers.get("authorization") != f"Bearer {self.TOKEN}":
            return {"error": "invalid_auth"}
        if not self.may_write_files:
            return {"error": "missing_scope", "needed": "files:write"}
        if request.path == "/api/files.getUploadURLExternal":
            return self._start_upload(request.form)
        if request.path == "/api/files.completeUploadExternal":
            return self._share(request.form)
        return {"error": "method_deprecated"}

    def _start_upload(self, sent):
        if not sent.get("filename") or not int(sent.get("length", 0)):
            return {"error": "invalid_arguments"}
        if int(sent["length"]) > self.max_file_bytes:
            return {"error": "file_upload_size_restricted"}
        file_id = f"F{len(self.requests)}"
        self._unshared[file_id] = sent
        return {"upload_url": f"{self.url}/upload/{file_id}", "file_id": file_id}

    def _store(self, file_id, content):
        if file_id not in self._unshared or len(content) != int(self._unshared[file_id]["length"]):
            return 400, "bad upload"
        self._unshared[file_id]["content"] = content
        return 200, f"OK - {len(content)}"

    def _share(self, sent):
        """A file is shared only once, and only to a channel's id."""
        if sent.get("channel_id") != "C123":
            return {"error": "channel_not_found"}
        for listed in json.loads(sent["files"]):
            file = self._unshared.pop(listed["id"], {})
            if "content" not in file:
                return {"error": "file_not_found"}
            self.accept_file(file["filename"], file["content"], sent.get("thread_ts"))
        return {}


def is_rich_text(block):
    """Slack refuses an empty section, an empty text and a style that it does not know."""
    sections = block["elements"] if block["type"] == "rich_text" else []
    elements = [element for section in sections for element in section["elements"] or [{}]]
    styles = {"bold", "italic", "strike", "code"}
    return bool(elements) and all(one.get("text") and set(one.get("style", ())) <= styles for one in elements)


class Discord(Chat):
    HOOK = "/api/webhooks/1234/dummydiscordhookpath0000"
    max_file_bytes = 20 * 2**20

    def __init__(self, *faults, forum=False, **options):
        super().__init__(*faults, **options)
        self.forum = forum
        self.threads = set()

    @property
    def env(self):
        return {"DISCORD_WEBHOOK_URL": self.url + self.HOOK}

    def rate_limit(self, seconds):
        return 429, {"message": "You are being rate limited.", "retry_after": seconds, "global": False}

    def answer(self, request):
        form = {} if request.is_json else request.form
        sent = request.json if request.is_json else json.loads(form.pop("payload_json"))
        thread = request.query.get("thread_id")
        text = sent.get("content", "")
        if request.path != self.HOOK:
            return 404, {"message": "Unknown Webhook", "code": 10015}
        if any(len(content) > self.max_file_bytes for _, content in form.values()):
            return 413, {"message": "Request entity too large", "code": 40005}
        if len(form) > 10 or {f"files[{one['id']}]" for one in sent.get("attachments", ())} - set(form):
            return 400, {"message": "Invalid Form Body", "code": 50035}
        if not (text.strip() or form) or utf16_length(text) > 2000 or len(sent.get("thread_name", "")) > 100:
            return 400, {"message": "Invalid Form Body", "code": 50035}
        if thread and thread not in self.threads:
            return 400, {"message": "Unknown Channel", "code": 10003}
        if "thread_name" in sent and not self.forum:
            return 400, {"message": "Webhooks can only create threads in forum channels", "code": 220003}
        if self.forum and not thread:
            if "thread_name" not in sent:
                return 400, {"message": "A forum post needs a thread_name or thread_id", "code": 220001}
            thread = str(9000 + len(self.posts))
            self.threads.add(thread)
        for name, content in form.values():
            self.accept_file(name, content, thread)
        if form and not text:
            return 200, {"id": str(len(self.requests)), "channel_id": thread or "1"}
        silenced = sent.get("allowed_mentions") == {"parse": []}
        number = self.accept(text, thread, () if silenced else re.findall(r"@everyone|@here|<@\S+>", text))
        if request.query.get("wait") != "true":
            return 204, ""
        return 200, {"id": str(number), "channel_id": thread or "1"}


class Telegram(Chat):
    TOKEN = "4321:dummy-telegram-token"
    CHAT = "-100200"
    max_file_bytes = 50 * 10**6

    @property
    def env(self):
        return {"TELEGRAM_BOT_TOKEN": self.TOKEN, "TELEGRAM_CHAT_ID": self.CHAT}

    def rate_limit(self, seconds):
        return self.refuse(
            429, f"Too Many Requests: retry after {seconds}", parameters={"retry_after": seconds}
        )

    def refuse(self, status, description, **more):
        return status, {"ok": False, "error_code": status, "description": description, **more}

    def answer(self, request):
        sent = request.json if request.is_json else request.form
        method = request.path.removeprefix(f"/bot{self.TOKEN}/")
        if method not in ("sendMessage", "sendPhoto", "sendDocument"):
            return self.refuse(401, "Unauthorized")
        if str(sent["chat_id"]) != self.CHAT:
            return self.refuse(400, "Bad Request: chat not found")
        if method != "sendMessage":
            return self._upload(method.removeprefix("send").lower(), sent)
        if not is_telegram_html(sent["text"]):
            return self.refuse(400, "Bad Request: can't parse entities")
        shown = html.unescape(re.sub("<[^>]*>", "", sent["text"]))
        if not shown.strip() or utf16_length(shown) > 4096:
            return self.refuse(400, "Bad Request: message is too long")
        parent = sent.get("reply_parameters", {}).get("message_id")
        if parent and parent > len(self.posts):
            return self.refuse(400, "Bad Request: message to be replied not found")
        prose = re.sub(r"(?s)<(code|pre)>.*?</\1>|<[^>]*>", "", sent["text"])
        pings = re.findall(r"(?<!\w)@\w{4,}", prose) + re.findall('<a href="tg://user', sent["text"])
        return 200, {"ok": True, "result": {"message_id": self.accept(sent["text"], parent, pings)}}

    def _upload(self, kind, sent):
        name, content = sent[kind]
        if len(content) > self.max_file_bytes:
            return self.refuse(413, "Request Entity Too Large")
        if not content:
            return self.refuse(400, "Bad Request: file must be non-empty")
        problem = photo_problem(content) if kind == "photo" else None
        if problem:
            return self.refuse(400, f"Bad Request: {problem}")
        parent = json.loads(sent.get("reply_parameters", "{}")).get("message_id")
        self.accept_file(name, content, parent, kind=kind)
        return 200, {"ok": True, "result": {"message_id": 1000 + len(self.files)}}


def photo_problem(content):
    """A photo has at most 10 MB, sides that add up to 10,000 at most, and a ratio of at most 20."""
    try:
        sides = Image.open(io.BytesIO(content)).size
    except UnidentifiedImageError:
        return "IMAGE_PROCESS_FAILED"
    if sum(sides) > 10_000 or max(sides) > 20 * min(sides):
        return "PHOTO_INVALID_DIMENSIONS"
    return "file is too big for a photo" if len(content) > 10 * 2**20 else None


def is_telegram_html(text):
    """Only Telegram's tags, properly nested, and no quote inside a quote."""
    stack = []
    for found in re.finditer(r'<(/?)(b|i|u|s|a|code|pre|blockquote)(?: href="[^"<>]*")?>|[<>]', text):
        closing, tag = found.groups()
        if not tag or (not closing and tag == "blockquote" and tag in stack):
            return False
        if not closing:
            stack.append(tag)
        elif not stack or stack.pop() != tag:
            return False
    return not stack


class Receiver(Chat):
    """Checks signatures with the Standard Webhooks library."""

    SECRET = "whsec" + "_" + "ZHVtbXktd2ViaG9vay1zZWNyZXQ="

    @property
    def env(self):
        return {"ROUTINE_WEBHOOK_URL": f"{self.url}/in", "ROUTINE_WEBHOOK_SECRET": self.SECRET}

    def answer(self, request):
        try:
            event = Webhook(self.SECRET).verify(request.body, request.headers)
        except WebhookVerificationError as error:
            return 401, str(error)
        self.accept(event["response"])
        self.posts[-1] |= {"event": event, "id": request.headers["webhook-id"]}
        return 204, ""
