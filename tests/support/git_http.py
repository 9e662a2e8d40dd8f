"""A remote served by `git http-backend` on loopback, with tokens and protected branches."""

import base64
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

WRITE_TOKEN = "write-" + "token-for-loopback"
READ_TOKEN = "read-" + "token-for-loopback"


def protect(origin, *branches):
    """Refuse direct pushes to these branches, in GitHub's words. With none, lift the rule."""
    cases = "".join(
        f'refs/heads/{branch}) echo "error: GH006: Protected branch update failed for $1." >&2; exit 1;;\n'
        for branch in branches
    )
    origin.hook("update", f'case "$1" in\n{cases}esac')


def basic(token):
    return "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


def add_other_refs(origin, count, pattern="refs/pull/{}/head"):
    """Give the remote many refs that are nothing to do with routines."""
    tip = origin.git("rev-parse", "main")
    origin.git("pack-refs", "--all")
    packed = origin.path / "packed-refs"
    rows = [row for row in packed.read_text().splitlines() if not row.startswith("#")]
    rows += [f"{tip} {pattern.format(number)}" for number in range(count)]
    rows.sort(key=lambda row: row.split(" ")[1].encode())
    packed.write_text("\n".join(["# pack-refs with: peeled fully-peeled sorted ", *rows, ""]))


class GitHttp(ThreadingHTTPServer):
    """`with GitHttp(origin) as server: server.clone()`."""

    request_queue_size = 128

    def __init__(self, origin):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = origin
        self.pushes = 0
        self.calls = 0  # Each git command that uses the network starts by asking for info/refs.
        self.requests = 0
        self.bytes_listed = 0  # This leaves out what a push is told, which git gives no way to narrow.
        self.delay = 0.0  # Each request takes this many seconds more.
        self.speaks_version_2 = True
        # Called once, after the next push has taken effect. Its reply is then never sent.
        self.instead_of_next_reply = None
        # Called once with the next listing of refs that is not for a push. It returns what to send instead.
        self.edit_next_listing = None
        self.outages = 0  # That many requests are answered 503.
        self.answering = threading.Event()  # Clear it, and requests hang.
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose here."""

    def url(self, token=None):
        credentials = f"x-access-token:{token}@" if token else ""
        return f"http://{credentials}127.0.0.1:{self.server_port}/{self.origin.path.name}"

    def clone(self, *options, token=WRITE_TOKEN):
        """A clone that sends its token in a header, as actions/checkout sets one up."""
        header = f"http.extraheader=Authorization: {basic(token)}"
        return self.origin.clone("--config", header, *options, url=self.url())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.answering.wait()
        body, address = self._body(), urlsplit(self.path)
        self.server.requests += 1
        self.server.calls += address.path.endswith("/info/refs")
        time.sleep(self.server.delay)
        if self.server.outages:
            self.server.outages -= 1
            return self._reply(503, [], b"")
        authorization = self.headers["Authorization"]
        if authorization not in (basic(WRITE_TOKEN), basic(READ_TOKEN)):
            return self._reply(401, ['WWW-Authenticate: Basic realm="git"'], b"")
        if "git-receive-pack" in self.path and authorization != basic(WRITE_TOKEN):
            return self._reply(
                403, ["Content-Type: text/plain"], b"Write access to repository not granted.\n"
            )
        head, _, content = self._backend(address, body).partition(b"\r\n\r\n")
        if "git-receive-pack" not in self.path and b"command=fetch" not in body:
            self.server.bytes_listed += len(content)
        if self.server.edit_next_listing and b"command=ls-refs" in body:
            edit = self.server.edit_next_listing
            self.server.edit_next_listing = None
            content = edit(content)
        if address.path.endswith("/git-receive-pack") and body != b"0000":
            self.server.pushes += 1
            if meanwhile := self.server.instead_of_next_reply:
                self.server.instead_of_next_reply = None
                meanwhile()
                return self.connection.shutdown(socket.SHUT_RDWR)
        headers = head.decode().split("\r\n")
        status = next((int(header.split()[1]) for header in headers if header.startswith("Status:")), 200)
        return self._reply(status, headers, content)

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _backend(self, address, body):
        origin = self.server.origin
        env = {
            **origin.env,
            "GIT_PROJECT_ROOT": str(origin.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": (self.server.speaks_version_2 and self.headers["Git-Protocol"]) or "",
            "REMOTE_USER": "token",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "CONTENT_LENGTH": str(len(body)),
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        return subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout

    def _reply(self, status, headers, content):
        self.send_response(status)
        for header in (*headers, f"Content-Length: {len(content)}"):
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(content)
