"""Answers a request: checks it and its token, calls the handler, then pages and checks the reply."""

import math
import threading
import time
import traceback
from urllib.parse import urlencode

from tests.support.github_api import openapi
from tests.support.github_api.published import published_file
from tests.support.github_api.repository import BOT, Repository
from tests.support.github_api.routes import ROUTES, Call, Refusal, Token, not_found
from tests.support.service import Service

TOKEN = "dummy-github-token"
PERMISSIONS = (
    "actions",
    "checks",
    "contents",
    "discussions",
    "issues",
    "pull-requests",
    "security-events",
    "statuses",
    "vulnerability-alerts",
)
MAX_PAGE_SIZE = 100


class LogStorage(Service):
    """The other host, from which job logs are downloaded. It must never be sent a token."""

    def __init__(self, violations):
        super().__init__()
        self.violations = violations
        self.files = {}

    def answer(self, request):
        if "authorization" in request.headers:
            self.violations.append("The token was sent to the host that stores logs")
            return 403, "Server failed to authenticate the request."
        if request.path not in self.files or "sig" not in request.query:
            return 404, "The specified blob does not exist."
        if "range" in request.headers:
            start = int(request.headers["range"].removeprefix("bytes=").removesuffix("-"))
            return 206, self.files[request.path].encode()[start:].decode()
        return 200, self.files[request.path]


class GitHubApi(Service, Repository):
    """The server, which is also its first repository."""

    def __init__(self, *faults, origin=None, private=True, repository="acme/ops", **options):
        published_file("openapi")  # If it is missing, the test must be skipped here and not in a thread.
        Service.__init__(self, *faults, **options)
        Repository.__init__(self, repository, origin, private)
        self.repository = repository
        self.repositories = {repository.lower(): self}
        self.tokens = {}
        self.violations = []
        self.writes = []  # The requests that changed something.
        self.remaining = 5000  # What is left of the primary rate limit, which is renewed at `reset_at`.
        self.reset_at = time.time() + 3600
        self.writes_per_minute = math.inf  # The secondary rate limit. GitHub's is 80.
        self.loses_reply = lambda request: False  # It is asked after each write has been applied.
        self.storage = None
        self._write_times = []
        self._lock = threading.RLock()
        token = self.add_token(TOKEN, dict.fromkeys(PERMISSIONS, "write"))
        self.readable = token.readable  # A test may take permissions out of these two sets.
        self.writable = token.writable

    def __exit__(self, *error):
        super().__exit__(*error)
        if self.storage:
            self.storage.__exit__()
        assert not self.violations, "\n".join(self.violations)

    @property
    def env(self):
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN, "GITHUB_REPOSITORY": self.repository}

    def add_repository(self, name, origin=None, private=True):
        self.repositories[name.lower()] = Repository(name, origin, private)
        return self.repositories[name.lower()]

    def add_token(self, value, permissions, repositories=None, login=BOT):
        """`permissions` is as in a workflow, such as {"issues": "write"}."""
        readable = {name for name, level in permissions.items() if level in ("read", "write")}
        writable = {name for name, level in permissions.items() if level == "write"}
        self.tokens[value] = Token(login, readable, writable, repositories)
        return self.tokens[value]

    def stored_at(self, path, text):
        """Put a file on the storage host, and return its signed address."""
        self.storage = self.storage or LogStorage(self.violations).__enter__()
        self.storage.files[path] = text
        return f"{self.storage.url}{path}?sig=dummy-signature"

    def rate_limit(self, seconds):
        return 403, {"message": "You have exceeded a secondary rate limit."}, {"Retry-After": str(seconds)}

    def answer(self, request):
        if "user-agent" not in request.headers:
            return 403, "Request forbidden by administrative rules."
        with self._lock:
            try:
                status, body, headers = self._answer(request)
            except Refusal as refusal:
                status, body, headers = refusal.reply
            except Exception:
                self.violations.append(f"{request.method} {request.path}: {traceback.format_exc()}")
                return 500, {"message": "Server Error"}
            if status < 300 and _is_write(request):
                self.writes.append(request)
                self._write_times.append(time.time())
                if self.loses_reply(request):
                    return None
            limits = {"X-RateLimit-Remaining": self.remaining, "X-RateLimit-Reset": math.ceil(self.reset_at)}
            return status, body, {"X-RateLimit-Limit": 5000} | limits | headers

    def _answer(self, request):
        call = Call(self, request, self._token(request))
        self._count(request)
        operation, parameters = self._route(request)
        handler, permission = ROUTES[operation]
        if operation == "POST /graphql":
            return (*handler(call), {})
        problem = openapi.request_problem(operation, request)
        if problem:
            self.violations.append(f"{operation}: {problem}")
            raise Refusal(422, f"Invalid request.\n\n{problem}")
        try:
            if "repo" in parameters:
                call.repo = self.repositories.get(
                    f"{parameters.pop('owner')}/{parameters.pop('repo')}".lower()
                )
                if not call.repo or not call.token.may(call.repo, "metadata"):
                    raise not_found()
            if permission:
                call.require(permission)
            status, body, *more = handler(call, **parameters)
        except Refusal as refusal:
            status, body, *more = refusal.reply
        headers = dict(*more)
        if request.method == "GET" and status == 200:
            body = self._page(request, body, headers)
        schema = openapi.reply_schema(operation, status)
        if schema and not isinstance(body, str):
            if status < 400:
                body = openapi.complete(body, schema)
            problem = openapi.problem_with(body, schema)
            assert not problem, f"The stand-in's own reply is wrong: {problem}"
        return status, body, headers

    def _token(self, request):
        if "authorization" not in request.headers:
            return Token("", set(), set(), [])
        scheme, _, value = request.headers["authorization"].partition(" ")
        if scheme.lower() not in ("bearer", "token") or value not in self.tokens:
            raise Refusal(401, "Bad credentials")
        return self.tokens[value]

    def _count(self, request):
        now = time.time()
        if now >= self.reset_at:
            self.remaining = 5000
            self.reset_at = now + 3600
        if not self.remaining:
            raise Refusal(403, "API rate limit exceeded for installation.")
        self.remaining -= 1
        recent = [moment for moment in self._write_times if moment > now - 60]
        if _is_write(request) and len(recent) >= self.writes_per_minute:
            raise Refusal(403, "You have exceeded a secondary rate limit.", {"Retry-After": "60"})

    def _route(self, request):
        # The longest comes first, since a parameter such as {ref} may hold slashes.
        for operation in sorted(ROUTES, key=lambda name: -name.count("/")):
            parameters = openapi.match(operation, request)
            if parameters is not None:
                return operation, parameters
        self.violations.append(f"{request.method} {request.path} is not an endpoint of the stand-in")
        raise not_found()

    def _page(self, request, body, headers):
        """Return the page that was asked for, and add its Link header."""
        if isinstance(body, dict) and "total_count" in body:
            return {name: self._page(request, value, headers) for name, value in body.items()}
        if not isinstance(body, list):
            return body
        size = min(int(request.query.get("per_page", 30)), MAX_PAGE_SIZE)
        page = int(request.query.get("page", 1))
        last = math.ceil(len(body) / size)
        pages = {"next": page + 1, "last": last} if page < last else {}
        if page > 1:
            pages |= {"prev": page - 1, "first": 1}
        links = [
            f'<{self.url}{request.path}?{urlencode(request.query | {"page": number})}>; rel="{name}"'
            for name, number in pages.items()
        ]
        if links:
            headers["Link"] = ", ".join(links)
        return body[(page - 1) * size : page * size]


def _is_write(request):
    if request.path == "/graphql":
        return request.json["query"].lstrip().startswith("mutation")
    return request.method != "GET"
