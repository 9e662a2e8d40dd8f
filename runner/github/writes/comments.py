"""The `comment` write, on an issue, a pull request or a discussion."""

from collections.abc import Iterable, Mapping
from typing import Any

from runner.github.api import GitHub
from runner.github.writes.action import TEXT, WriteAction, WriteJob, WriteRequest, WriteSuperseded
from runner.github.writes.discussions import DiscussionComments
from runner.github.writes.hiding import hide
from runner.github.writes.texts import body_text

_MAX_HIDDEN_AT_ONCE = 20  # Those before these were hidden by earlier runs.


class _IssueComments:
    """The comments of an issue or a pull request. `DiscussionComments` has the same methods."""

    def __init__(self, github: GitHub, number: int) -> None:
        self._github = github
        self._path = f"/issues/{number}/comments"

    def listed(self, since: str | None = None) -> Iterable[Mapping[str, Any]]:
        return self._github.pages(self._path, **({"since": since} if since else {}))

    def add(self, body: str) -> str:
        return str(self._github.call("POST", self._path, {"body": body})["html_url"])

    def edit(self, comment: Mapping[str, Any], body: str) -> None:
        self._github.call("PATCH", f"/issues/comments/{comment['id']}", {"body": body})


def _check(request: WriteRequest) -> dict[str, Any]:
    fields: dict[str, Any] = {"body": body_text(request.arguments["body"], images=request.uploads)}
    if request.grant.replace:
        # A run's second comment on an item replaces the earlier run's second, and not its own first.
        fields["key"] = f"comment {len(request.earlier_fields('comment')) + 1}"
    if request.grant.hide_older:
        fields["hide_older"] = True
    if "html_url" not in request.item:  # Only the REST API has this field.
        fields["on_discussion"] = True
    return fields


def _apply(job: WriteJob) -> str:
    assert job.write.number
    kind = DiscussionComments if job.fields.get("on_discussion") else _IssueComments
    comments = kind(job.github, job.write.number)
    url = _post(job, comments)
    if job.fields.get("hide_older"):
        authorship = job.authorship
        own_posts = authorship.own_posts(comments.listed())
        older = [own.post for own in own_posts if authorship.is_older_run(own.marker)]
        hide(job.github, [post["node_id"] for post in older[-_MAX_HIDDEN_AT_ONCE:]], "outdated")
    return url


def _post(job: WriteJob, comments: _IssueComments | DiscussionComments) -> str:
    authorship = job.authorship
    body = authorship.sign(job.fields["body"])
    if "key" in job.fields:
        own_posts = authorship.own_posts(comments.listed())
        same_key = [own for own in own_posts if own.marker.key == authorship.marker.key]
        if same_key:
            comment, marker = same_key[-1]
            if marker > authorship.marker:
                raise WriteSuperseded(comment["html_url"])
            if marker < authorship.marker:  # Otherwise it has this text already.
                comments.edit(comment, body)
            return str(comment["html_url"])
    elif job.is_repeat:
        made = authorship.made_already(comments.listed(authorship.since))
        if made:
            return str(made["html_url"])
    return comments.add(body)


ACTIONS = {"comment": WriteAction("", {"body": TEXT}, {}, _check, _apply)}
