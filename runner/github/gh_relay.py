"""Lets `gh` read GitHub in a script that never holds the token.

With `http_unix_socket` in its config, `gh` sends plain HTTP to that socket. The relay adds the token to each
request that only reads, and refuses every other.
"""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from typing import Any
from urllib.parse import unquote, urlsplit

from runner.github.access import GitHubAccess
from runner.github.api import API_URL
from runner.network.failure import ServiceError
from runner.temporary import temporary_folder

_MAX_QUERY_BYTES = 1 << 20
_MUTATION = re.compile(r"\bmutation\b")
_UNSAFE_PATH = re.compile(r"[\\%]|/\.\.?(/|$)")
# GitHub's links to further pages name a repository by its id.
_OTHER_PATHS = re.compile(r"/search/\w+|/rate_limit|/meta|/repositories/\d+/.+")
_POLL_SECONDS = 0.02


@contextmanager
def gh_relay(access: GitHubAccess) -> Iterator[dict[str, str]]:
    """Serve for the block, and yield the variables that point `gh` here."""
    with temporary_folder("gh") as folder, _Relay(str(folder / "socket"), access) as relay:
        config = {"version": "1", "http_unix_socket": str(folder / "socket")}
        (folder / "config.yml").write_text(json.dumps(config))
        threading.Thread(target=relay.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            yield {
                "GH_CONFIG_DIR": str(folder),
                "GH_TOKEN": "added-by-the-runner",  # Without one, `gh` asks for a login.
                "GH_NO_UPDATE_NOTIFIER": "1",
                "GH_TELEMETRY": "false",
                "GH_REPO": access.own.repository,
                "GITHUB_REPOSITORY": access.own.repository,
            }
        finally:
            relay.shutdown()


class _Relay(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path: str, access: GitHubAccess) -> None:
        super().__init__(path, _RelayHandler)
        self.access = access

    def may_get(self, target: str) -> bool:
        path = unquote(urlsplit(target).path).lower()
        names = (self.access.own.repository, *self.access.grants.repos)
        is_granted = any(f"{path}/".startswith(f"/repos/{name.lower()}/") for name in names)
        is_known = is_granted or bool(_OTHER_PATHS.fullmatch(path))
        return is_known and target.startswith("/") and not _UNSAFE_PATH.search(path)


class _RelayHandler(BaseHTTPRequestHandler):
    server: _Relay

    def do_GET(self) -> None:
        if self.server.may_get(self.path):
            self._forward(None)
        else:
            self._refuse(403, "The gate may read only the routine's repositories")

    def do_POST(self) -> None:
        try:
            sent = json.loads(self.rfile.read(min(int(self.headers["Content-Length"]), _MAX_QUERY_BYTES)))
            query = {"query": sent["query"], "variables": sent.get("variables")}
            only_reads = self.path == "/graphql" and not _MUTATION.search(query["query"])
        except (ValueError, LookupError, TypeError):
            only_reads = False
        if only_reads:
            self._forward(query)
        else:
            self._refuse_write()

    def _refuse_write(self) -> None:
        self._refuse(403, "The gate may only read GitHub; list writes under github.write")

    do_PUT = do_PATCH = do_DELETE = _refuse_write

    def _forward(self, query: dict[str, Any] | None) -> None:
        if self.headers["Host"] != urlsplit(API_URL).netloc:
            self._refuse(403, "In the gate, gh reaches only GitHub's API, and downloads nothing")
            return
        github = self.server.access.own
        try:
            reply = github.relay(self.path, query, self.headers["Accept"])
        except ServiceError as error:
            self._refuse(502, str(error))
            return
        headers = {
            name: reply.headers[name]
            for name in ("content-type", "link", "location")
            if name in reply.headers
        }
        # An Enterprise server's links must lead back here too.
        own_url = github.api_url.rstrip("/")
        self._answer(
            reply.status, {name: text.replace(own_url, API_URL) for name, text in headers.items()}, reply.body
        )

    def _refuse(self, status: int, message: str) -> None:
        self._answer(status, {"content-type": "application/json"}, json.dumps({"message": message}).encode())

    def _answer(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, text in {**headers, "content-length": str(len(body))}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
