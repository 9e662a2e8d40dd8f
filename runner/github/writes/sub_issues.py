"""The `link_sub_issue` write. An issue that the same run opens is named by its key."""

from collections.abc import Mapping
from typing import Any

from runner.github.api import GitHub
from runner.github.writes.action import WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.github.writes.authorship import hashed
from runner.network.failure import ServiceError

_ISSUE = {"type": ["integer", "string"]}


def link(github: GitHub, parent: int, child: Mapping[str, Any]) -> None:
    """Make the child a sub-issue of the parent, unless it is one already. It never leaves another parent."""
    if not (child.get("parent_issue_url") or "").endswith(f"/issues/{parent}"):
        github.call("POST", f"/issues/{parent}/sub_issues", {"sub_issue_id": child["id"]})


def _check(request: WriteRequest) -> dict[str, Any]:
    fields = {role: _checked_issue(request, role) for role in ("parent", "child")}
    if fields["parent"] == fields["child"]:
        raise WriteRefused("An issue cannot be its own sub-issue.")
    for earlier in request.earlier_fields("link_sub_issue"):
        if earlier["child"] == fields["child"] and earlier != fields:
            raise WriteRefused("This run has already staged another parent for that issue.")
    return fields


def _checked_issue(request: WriteRequest, role: str) -> int | str:
    """Return the number of an issue that exists, or the key of one that the run has staged."""
    given = str(request.arguments[role]).strip()
    keys = [fields["key"] for fields in request.earlier_fields("create_issue")]
    if given in keys and isinstance(request.arguments[role], str):
        return given
    number = given.removeprefix("#")
    issue = request.github.get_if_present(f"/issues/{int(number)}") if number.isdecimal() else None
    if issue is None or "pull_request" in issue:
        raise WriteRefused(
            f"`{role}` must be an issue's number, or the key of an issue that this run has staged."
        )
    if role == "child" and issue.get("parent_issue_url"):
        raise WriteRefused(f"#{number} is a sub-issue already.")
    return int(number)


def _apply(job: WriteJob) -> str:
    child = _issue(job, job.fields["child"])
    link(job.github, _issue(job, job.fields["parent"])["number"], child)
    return str(child["html_url"])


def _issue(job: WriteJob, name: int | str) -> Mapping[str, Any]:
    if isinstance(name, int):
        issue: Mapping[str, Any] = job.github.call("GET", f"/issues/{name}")
        return issue
    authorship = job.authorship
    for post, marker in authorship.own_posts(
        job.github.pages("/issues", state="all", since=authorship.since)
    ):
        if marker.key == hashed(name) and marker.staged_at >= authorship.marker.staged_at:
            return post
    raise ServiceError("the issue that it names was not opened", "permanent")


ACTIONS = {
    "link_sub_issue": WriteAction(
        "each a number, or a staged issue's key", {"parent": _ISSUE, "child": _ISSUE}, {}, _check, _apply
    )
}
