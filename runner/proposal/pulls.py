"""Lists, opens and closes the pull requests of a routine's proposals."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from runner.github.api import GitHub
from runner.own_post_marks import not_rejected_mark
from runner.routine.propose_field import KEY_SEPARATOR, ProposalSettings

_CLOSED_AS_EMPTY = "Closed, as nothing is left to merge."
_MAX_OWN_PULLS = 300
_MAX_PULLS_SEARCHED = 500


class PullRequest(NamedTuple):
    """A pull request from one of a routine's branches."""

    number: int
    url: str
    branch: str
    tip: str
    title: str
    body: str
    author: str
    is_open: bool
    is_merged: bool

    @property
    def is_rejected(self) -> bool:
        """Whether a person closed it without merging it."""
        return not (self.is_open or self.is_merged or not_rejected_mark(self.tip) in self.body)


def list_pulls(github: GitHub, branches: Iterable[str], keyed_from: str | None = None) -> list[PullRequest]:
    """Return the branches' pull requests, the newest first.

    With `keyed_from`, those of that branch's keys are added, even if their branches are deleted. GitHub has
    no filter for them, so they are looked for among the repository's newest.
    """
    owner = github.repository.partition("/")[0]
    listed: list[Mapping[str, Any]] = []
    for branch in branches:
        listed += islice(github.pages("/pulls", head=f"{owner}:{branch}", state="all"), _MAX_OWN_PULLS)
    if keyed_from:
        prefix = f"{owner}:{keyed_from}{KEY_SEPARATOR}".lower()
        newest = islice(github.pages("/pulls", state="all"), _MAX_PULLS_SEARCHED)
        listed += [pull for pull in newest if (pull["head"]["label"] or "").lower().startswith(prefix)]
    return sorted(set(map(_pull_request, listed)), reverse=True)


def add_labels_and_reviewers(github: GitHub, number: int, settings: ProposalSettings) -> None:
    if settings.labels:
        github.call("POST", f"/issues/{number}/labels", {"labels": list(settings.labels)})
    if settings.reviewers:
        people = [name for name in settings.reviewers if "/" not in name]
        teams = [name.partition("/")[2] for name in settings.reviewers if "/" in name]
        fields = {"reviewers": people, "team_reviewers": teams}
        github.call("POST", f"/pulls/{number}/requested_reviewers", fields)


def close_as_empty(github: GitHub, pull: PullRequest) -> None:
    """Close the pull request and say why, in one call. The mark tells later runs that nobody rejected it."""
    body = f"{_CLOSED_AS_EMPTY}\n{not_rejected_mark(pull.tip)}\n\n{pull.body}"
    github.call("PATCH", f"/pulls/{pull.number}", {"state": "closed", "body": body})


def is_closed_as_empty(body: str) -> bool:
    """Return whether `close_as_empty` closed the pull request that has this body."""
    return body.startswith(_CLOSED_AS_EMPTY)


def _pull_request(pull: Mapping[str, Any]) -> PullRequest:
    return PullRequest(
        number=pull["number"],
        url=pull["html_url"],
        branch=pull["head"]["ref"],
        tip=pull["head"]["sha"],
        title=pull["title"],
        body=pull["body"] or "",
        author=(pull["user"] or {}).get("login", ""),
        is_open=pull["state"] == "open",
        is_merged=bool(pull["merged_at"]),
    )
