"""Makes every call to GitHub's REST and GraphQL APIs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from runner import clock
from runner.clock import Deadline
from runner.github.names import repository_slug
from runner.network import http
from runner.network.failure import ServiceError
from runner.own_post_marks import marked

API_URL = "https://api.github.com"
_PAGE_SIZE = 100
_MAX_PAGES_SEARCHED = 10
_MAX_OPEN_ISSUE_PAGES = 3
_MAX_PAGES = 100
_CLOCK_SKEW = timedelta(minutes=1)
_REMEDIES = {
    401: "Renew the GitHub token",
    403: "Give the GitHub token write permission for this",
    404: "Check that it exists and that the GitHub token can see the repository",
    410: "Turn on issues for the repository, or name an issue that exists",
}
_READ_REMEDIES = _REMEDIES | {403: "The GitHub token needs permission to read this", 410: "It is gone"}


@dataclass(frozen=True)
class GitHub:
    """The client for one repository. A failed call raises ServiceError, whose `status` is the HTTP one."""

    repository: str
    token: str | None = field(repr=False)
    api_url: str = API_URL
    deadline: Deadline | None = None  # This limits all calls together. Without it, each has ten seconds.

    @classmethod
    def find(
        cls, env: Mapping[str, str], remote_url: str, deadline: Deadline | None = None
    ) -> "GitHub | None":
        """Return the client for a remote, or None if it is not on GitHub. The client may lack a token."""
        slug = repository_slug(env, remote_url)
        if not slug:
            return None
        token = env.get("GITHUB_TOKEN", "").strip() or None
        api_url = env.get("GITHUB_API_URL") or API_URL
        return cls(slug, token, api_url, deadline)

    def call(self, method: str, path: str = "", body: Any = None, **params: str) -> Any:
        """Call a path under /repos/OWNER/NAME, and return the JSON, if any."""
        url = f"{self.api_url.rstrip('/')}/repos/{quote(self.repository)}{path}"
        return self._request(method, url, body, params)

    def get_if_present(self, path: str, **params: str) -> Any:
        """GET a path in the repository. Return None if nothing is there, or it has been deleted."""
        try:
            return self.call("GET", path, **params)
        except ServiceError as error:
            if error.status in (404, 410):
                return None
            raise

    def pages(self, path: str, **params: str) -> Iterator[Any]:
        """Yield every item of a list. One that is too long raises ServiceError, and is never cut silently."""
        for page in range(1, _MAX_PAGES + 1):
            listed = self.call("GET", path, per_page=str(_PAGE_SIZE), page=str(page), **params)
            yield from listed
            if len(listed) < _PAGE_SIZE:
                return
        raise ServiceError(f"GitHub lists over {_MAX_PAGES * _PAGE_SIZE:,} items at {path}", "permanent")

    def graphql(self, query: str, variables: Mapping[str, Any] | None = None) -> Any:
        """Return the data of a GraphQL query or mutation. GitHub reports its failures with status 200."""
        answer = self._request(
            "POST", self._graphql_url, {"query": query, "variables": dict(variables or {})}, {}
        )
        for error in answer.get("errors") or ():
            message = f"GitHub answered: {error.get('message')}"
            if error.get("type") in ("RATE_LIMITED", "RATE_LIMIT"):
                raise ServiceError(message, "temporary", retry_after=60)
            # An error without a type is a fault on GitHub's side, which may come after the work is done.
            status = 404 if error.get("type") == "NOT_FOUND" else None
            raise ServiceError(message, "permanent" if error.get("type") else "unknown", status=status)
        return answer["data"]

    @property
    def _graphql_url(self) -> str:
        # An Enterprise server has its REST API at /api/v3, and this one at /api/graphql.
        return f"{self.api_url.rstrip('/').removesuffix('/v3')}/graphql"

    def relay(self, target: str, query: Any, accept: str | None) -> http.HttpResponse:
        """Send another client's GET, or else its GraphQL `query`. Return the reply, whatever its status."""
        if query:
            return self._send("POST", self._graphql_url, query, {}, accept)
        return self._send("GET", f"{self.api_url.rstrip('/')}{target}", None, {}, accept)

    def login(self) -> str:
        """Return the account that the token belongs to. The REST API would not tell that to an app."""
        return str(self.graphql("query { viewer { login } }")["viewer"]["login"])

    def get(self, path: str, params: Mapping[str, str]) -> http.HttpResponse:
        """GET a path from the API's root. Return the reply if it is a success or a redirect."""
        reply = self._send("GET", f"{self.api_url.rstrip('/')}{path}", None, params)
        if reply.status >= 400:
            raise _error(reply, _READ_REMEDIES)
        return reply

    def _send(
        self, method: str, url: str, body: Any, params: Mapping[str, str], accept: str | None = None
    ) -> http.HttpResponse:
        headers = {"Accept": accept or "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        return http.request(method, url, json=body, params=params, headers=headers, deadline=self.deadline)

    def _request(self, method: str, url: str, body: Any, params: Mapping[str, str]) -> Any:
        reply = self._send(method, url, body, params)
        if not reply.ok:
            raise _error(reply)
        answer = reply.json()
        if answer is None and reply.status != 204:
            raise reply.error("something other than JSON")
        return answer

    def is_public(self) -> bool:
        try:
            return not self.call("GET")["private"]
        except ServiceError as error:
            if error.status == 404:  # A private repository looks like this to a stranger.
                return False
            raise

    def can_write(self, login: str) -> bool:
        return bool(self.roles_of(login) & {"admin", "write"})

    def roles_of(self, login: str) -> set[str]:
        """Return that person's role, and the access that GitHub counts it as, such as maintain and write."""
        try:
            answer = self.call("GET", f"/collaborators/{quote(login, safe='')}/permission")
        except ServiceError as error:
            if error.status == 404:
                return set()
            raise
        return {answer["permission"], answer.get("role_name", answer["permission"])}

    def dispatch_workflow(self, file_name: str, ref: str, inputs: Mapping[str, str] | None = None) -> None:
        path = f"/actions/workflows/{quote(file_name, safe='')}/dispatches"
        self.call("POST", path, {"ref": ref, "inputs": dict(inputs or {})})

    def open_pull_request(self, *, head: str, base: str, title: str, body: str, draft: bool = False) -> str:
        """Return the address of the branch's open pull request, which is made now if there is none."""
        fields = {"head": head, "base": base, "title": title, "body": marked(body), "draft": draft}
        try:
            pull = self.call("POST", "/pulls", fields)
        except ServiceError as error:
            if error.status != 422:  # GitHub answers 422 if, among other causes, the branch has one already.
                raise
            owner = self.repository.partition("/")[0]
            existing = self.call("GET", "/pulls", head=f"{owner}:{head}", state="open")
            if not existing:
                raise
            pull = existing[0]
        return str(pull["html_url"])

    def create_issue(
        self, title: str, body: str, labels: list[str], tried_since: datetime | None = None
    ) -> int:
        """Open an issue and return its number, unless an attempt since `tried_since` has opened it."""
        texts = {"title": title, "body": marked(body)}
        return int(self._create("/issues", texts, tried_since, labels=labels)["number"])

    def comment(self, issue: int, body: str, tried_since: datetime | None = None) -> None:
        """Comment on an issue or a pull request, unless an attempt since `tried_since` has done so."""
        self._create(f"/issues/{issue}/comments", {"body": marked(body)}, tried_since)

    def _create(self, path: str, texts: Mapping[str, str], tried_since: datetime | None, **more: Any) -> Any:
        """Create an issue or a comment, and return it.

        GitHub can save a post and still fail to say so, or save it late. The post is therefore looked for
        after such a failure, and again before each repeat.
        """
        if tried_since:
            saved = self._find(path, texts, tried_since)
            if saved:
                return saved
        started = clock.now()
        try:
            return self.call("POST", path, {**texts, **more})
        except ServiceError as error:
            if error.kind == "unknown":
                with suppress(ServiceError):
                    saved = self._find(path, texts, started)
                    if saved:
                        return saved
            raise

    def _find(self, path: str, texts: Mapping[str, str], since: datetime) -> Any:
        """Return the issue or comment with these texts, or None if it is certainly not there."""
        query = {"since": clock.iso(since - _CLOCK_SKEW), "per_page": str(_PAGE_SIZE)}
        if path == "/issues":
            query["state"] = "all"
        for page in range(1, _MAX_PAGES_SEARCHED + 1):
            listed = self.call("GET", path, page=str(page), **query)
            for post in listed:
                if all((post.get(key) or "").strip() == text.strip() for key, text in texts.items()):
                    return post
            if len(listed) < _PAGE_SIZE:
                return None
        raise ServiceError("GitHub has too many newer posts to tell whether this one was saved", "unknown")

    def open_issues(self) -> Iterator[Mapping[str, Any]]:
        """Yield the open issues and pull requests that were updated last, the latest first."""
        for page in range(1, _MAX_OPEN_ISSUE_PAGES + 1):
            issues = self.call("GET", "/issues", sort="updated", per_page=str(_PAGE_SIZE), page=str(page))
            yield from issues
            if len(issues) < _PAGE_SIZE:
                return


def _error(reply: http.HttpResponse, remedies: Mapping[int, str] = _REMEDIES) -> ServiceError:
    """Return a refusal as an error. GitHub uses 403 for rate limits as well as for missing permissions."""
    message = str(reply.field("message") or "")
    exhausted = reply.headers.get("x-ratelimit-remaining") == "0"
    limited = exhausted or reply.retry_after is not None or "rate limit" in message.lower()
    if reply.status == 429 or (reply.status == 403 and limited):
        wait = reply.retry_after
        if wait is None:
            reset = http.parse_seconds(reply.headers.get("x-ratelimit-reset")) if exhausted else None
            wait = reset - clock.now().timestamp() if reset else 60
        return reply.error(message, kind="temporary", wait=wait)
    details = []
    for detail in reply.field("errors") or ():
        if isinstance(detail, dict):
            details.append(str(detail.get("message") or f"{detail.get('field')} is {detail.get('code')}"))
    moved = "The repository has moved; use its new name" if 300 <= reply.status < 400 else ""
    return reply.error("; ".join([message, *details]), remedies.get(reply.status, moved))
