"""Makes the GET requests of one read, in one repository."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from runner.clock import Deadline
from runner.errors import RunnerError
from runner.github.access import GitHubAccess, NotGranted
from runner.github.api import GitHub
from runner.github.reads.outsiders import is_by_outsider, without_outsiders
from runner.network.failure import ServiceError
from runner.network.http import HttpResponse

_PAGE_SIZE = 100
_MAX_PAGES = 30  # GitHub lists at most 3,000 files of a pull request.
_MAX_WAIT_SECONDS = 60


class ReadRefused(RunnerError):
    """A read cannot be made as it was asked for. The message says how to mend it."""


@dataclass(frozen=True)
class RepositoryReader:
    access: GitHubAccess
    github: GitHub  # This is the client for the repository that is read.
    deadline: Deadline
    # This hides secrets. Text goes through it before any cut, since half of a secret is not recognised.
    mask: Callable[[str], str]

    def may_read(self, area: str) -> bool:
        return area in self.access.grants.read

    def require(self, *areas: str) -> None:
        """Raise NotGranted unless one of these areas is granted."""
        if not any(map(self.may_read, areas)):
            granted = ", ".join(self.access.grants.read)
            raise NotGranted(f"That needs {' or '.join(areas)} in `github.read`, which has only {granted}.")

    def may_show(self, item: Mapping[str, Any]) -> bool:
        """Return whether an issue or pull request, which a reply may take from anywhere, is granted."""
        names = (self.access.own.repository, *self.access.grants.repos)
        endings = tuple(f"/repos/{name.lower()}" for name in names)
        area = "pulls" if item.get("pull_request") else "issues"
        return self.may_read(area) and item["repository_url"].lower().endswith(endings)

    @cached_property
    def _withholds(self) -> bool:
        # In a private repository, everyone who can write a word was let in.
        return self.access.grants.members_only and self.github.is_public()

    def visible(self, answer: Any) -> Any:
        """Return a reply without what `github.from` withholds. Every reply with posts goes through this."""
        return without_outsiders(answer) if self._withholds else answer

    def require_member(self, item: Mapping[str, Any]) -> None:
        """Raise NotGranted if `github.from` withholds this item, and so all that belongs to it."""
        if self._withholds and is_by_outsider(item):
            raise NotGranted("An outsider wrote that, and this routine reads only what members wrote.")

    def require_member_of(self, number: int | str) -> None:
        """Do as `require_member` for an issue or a pull request that has not been read."""
        if self._withholds:
            self.require_member(self.json(f"/{'issues' if self.may_read('issues') else 'pulls'}/{number}"))

    def request(self, path: str, params: Mapping[str, str]) -> HttpResponse:
        """GET a path from the API's root. A short rate limit is waited out once, as the agent cannot wait."""
        try:
            return self.github.get(path, params)
        except ServiceError as error:
            wait = error.retry_after
            can_wait = wait is not None and wait <= min(_MAX_WAIT_SECONDS, self.deadline.remaining() / 4)
            if error.status not in (403, 429) or not can_wait or not self.deadline.sleep(wait or 0):
                raise
        return self.github.get(path, params)

    def in_repository(self, path: str) -> str:
        return f"/repos/{quote(self.github.repository)}{path}"

    def json(self, path: str, **params: str) -> Any:
        """Return the JSON at a path in the repository."""
        return self.visible(json_of(self.request(self.in_repository(path), params)))

    def every(self, path: str, key: str | None = None) -> list[Any]:
        """Return all pages of a list. `key` names the list, if the reply wraps it in an object."""
        items: list[Any] = []
        for page in range(1, _MAX_PAGES + 1):
            reply = self.request(self.in_repository(path), {"per_page": str(_PAGE_SIZE), "page": str(page)})
            items += json_of(reply)[key] if key else json_of(reply)
            if not has_next_page(reply):
                return list(self.visible(items))
        raise ReadRefused(f"{path} lists over {len(items):,} items. Read its pages with `api`.")


def has_next_page(reply: HttpResponse) -> bool:
    return 'rel="next"' in reply.headers.get("link", "")


def json_of(reply: HttpResponse) -> Any:
    """Return a reply's JSON. A redirect is never followed, since it may lead out of what is granted."""
    if not reply.ok:
        raise ReadRefused("GitHub redirects that: it has moved, or is a download. It was not followed.")
    if reply.status in (202, 204) and not reply.body:
        return {"status": reply.status}
    answer = reply.json()
    if answer is None:
        raise ReadRefused("GitHub's reply is not JSON, or is incomplete. Try again, or ask for less.")
    return answer
