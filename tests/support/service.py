"""The base of the loopback stand-ins for outside services, and the faults that they can be told to have."""

import email
import email.policy
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict  # Names in lower case.
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def is_json(self):
        return self.headers.get("content-type", "").startswith("application/json")

    @property
    def form(self):
        """A form's fields. A file is a pair of its name and its bytes."""
        content_type = self.headers.get("content-type", "")
        if content_type == "application/x-www-form-urlencoded":
            return dict(parse_qsl(self.body.decode()))
        whole = f"Content-Type: {content_type}\r\n\r\n".encode() + self.body
        fields = {}
        for part in email.message_from_bytes(whole, policy=email.policy.HTTP).iter_parts():
            content = part.get_payload(decode=True)
            name = part.get_param("name", header="content-disposition")
            fields[name] = (part.get_filename(), content) if part.get_filename() else content.decode()
        return fields


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


def normal(service, request):
    return service.answer(request)


def limited(seconds):
    """The service's own rate-limit reply."""
    return lambda service, request: service.rate_limit(seconds)


def failing(status, body="upstream failure"):
    return lambda service, request: (status, body)


def accept_then_hang(service, request):
    service.answer(request)
    service.closing.wait()


def accept_then_drop(service, request):
    service.answer(request)


class Service:
    """Each request uses up one of `faults`, if there are any. An answer is (status, body[, headers])."""

    def __init__(self, *faults, delay=0.0):
        self.faults = list(faults)
        self.delay = delay
        self.requests = []
        self.closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        raise NotImplementedError

    def rate_limit(self, seconds):
        return 429, "too many requests", {"Retry-After": str(seconds)}

    def receive(self, request):
        self.requests.append(request)
        time.sleep(self.delay)
        return (self.faults.pop(0) if self.faults else normal)(self, request)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not self.service.closing.is_set():
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        if answer := self.server.service.receive(request):
            self.reply(*answer)

    def reply(self, status, body, headers=None):
        plain = isinstance(body, str | bytes)
        text = body if plain else json.dumps(body)
        data = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if plain else "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass
