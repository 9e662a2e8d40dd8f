"""The `create_issue` write, which updates the routine's open issue if one has the same key."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from runner.github.writes.action import (
    TEXT,
    WriteAction,
    WriteJob,
    WriteRefused,
    WriteRequest,
    WriteSuperseded,
)
from runner.github.writes.assignees import assign
from runner.github.writes.authorship import OwnPost, hashed
from runner.github.writes.sub_issues import link
from runner.github.writes.texts import body_text, title_text
from runner.network.failure import ServiceError

_MAX_ISSUES_OF_ANYONE = 300
_MAX_SUB_ISSUES = 100  # GitHub allows an issue no more.
_GROUP_KEY = hashed("\ngroup")  # No key that an agent gives starts with white space.
_GROUP_BODY = "The issues that this routine opens are listed here as sub-issues."


def _check(request: WriteRequest) -> dict[str, Any]:
    grant = request.grant
    title = title_text(request.arguments["title"], grant.title_prefix)
    key = request.arguments.get("key", "").strip() or title
    if any(fields["key"] == key for fields in request.earlier_fields("create_issue")):
        raise WriteRefused("This run has already staged an issue with that key or title.")
    if not request.github.call("GET")["has_issues"]:
        raise WriteRefused(f"{request.github.repository} has its issues turned off.")
    options = {
        "assignees": [login.removeprefix("@").lower() for login in grant.assignees],
        "group": grant.group and title_text(f"Issues from {request.run.routine}", grant.title_prefix),
        "close_after": grant.close_after,
    }
    return {
        "title": title,
        "body": body_text(request.arguments["body"], images=request.uploads),
        "key": key,
        "labels": list(grant.labels),
        "close_older": grant.close_older,
        **{name: value for name, value in options.items() if value},
    }


def _apply(job: WriteJob) -> str:
    open_issues = list(job.authorship.own_posts(_open_issues(job)))
    issue = _create_or_update(job, open_issues)
    if job.fields["close_older"]:
        # An issue that another write of this run is about to update stays open.
        keys = {hashed(write.fields["key"]) for write in job.siblings if write.action == "create_issue"}
        for older, marker in open_issues:
            if marker.key not in (*keys, _GROUP_KEY) and job.authorship.is_older_run(marker):
                closed = {"state": "closed", "state_reason": "not_planned"}
                job.github.call("PATCH", f"/issues/{older['number']}", closed)
    # An issue that an earlier run opened keeps the parent and the assignees that people have left it with.
    was_open_before = any(
        post["number"] == issue["number"] and marker < job.authorship.marker for post, marker in open_issues
    )
    if not was_open_before:
        _group_and_assign(job, issue, open_issues)
    return str(issue["html_url"])


def _group_and_assign(job: WriteJob, issue: Mapping[str, Any], open_issues: list[OwnPost]) -> None:
    try:
        if "group" in job.fields and not issue.get("parent_issue_url"):
            link(job.github, _group_parent(job, open_issues), issue)
        if "assignees" in job.fields:
            assign(replace(job, write=replace(job.write, number=issue["number"])))
    except ServiceError as error:
        if error.kind != "permanent":
            raise
        raise ServiceError(f"issue {issue['number']} was opened, but {error}", "permanent") from error


def _group_parent(job: WriteJob, open_issues: list[OwnPost]) -> int:
    """Return the number of the routine's open parent issue. One is opened if none has room."""
    for issue, marker in open_issues:
        children = (issue.get("sub_issues_summary") or {}).get("total", 0)
        if marker.key == _GROUP_KEY and children < _MAX_SUB_ISSUES:
            return int(issue["number"])
    body = job.authorship.marker._replace(key=_GROUP_KEY).added_to(_GROUP_BODY)
    parent = {"title": job.fields["group"], "body": body, "labels": job.fields["labels"]}
    return int(job.github.call("POST", "/issues", parent)["number"])


def _create_or_update(job: WriteJob, open_issues: list[OwnPost]) -> Mapping[str, Any]:
    authorship = job.authorship
    if job.is_repeat:
        # Someone may have closed the issue since, and a later run may have updated it first.
        recent = job.github.pages("/issues", state="all", since=authorship.since)
        for issue, marker in authorship.own_posts(recent):
            if marker.key == authorship.marker.key and marker >= authorship.marker:
                if marker > authorship.marker:
                    raise WriteSuperseded(issue["html_url"])
                return issue
    texts = {"title": job.fields["title"], "body": authorship.sign(job.fields["body"])}
    for issue, marker in open_issues:
        if marker.key == authorship.marker.key:
            if marker > authorship.marker:
                raise WriteSuperseded(issue["html_url"])
            if marker < authorship.marker:  # Otherwise it has this text already.
                job.github.call("PATCH", f"/issues/{issue['number']}", texts)
            return issue
    created: Mapping[str, Any] = job.github.call("POST", "/issues", {**texts, "labels": job.fields["labels"]})
    return created


def _open_issues(job: WriteJob) -> Iterator[Mapping[str, Any]]:
    """Yield the newest open issues and, in a repository that has more, all those of the token's account."""
    newest = list(islice(job.github.pages("/issues"), _MAX_ISSUES_OF_ANYONE))
    yield from newest
    if len(newest) == _MAX_ISSUES_OF_ANYONE:
        seen = {issue["number"] for issue in newest}
        own = job.github.pages("/issues", creator=job.authorship.login)
        yield from (issue for issue in own if issue["number"] not in seen)


ACTIONS = {
    "create_issue": WriteAction(
        "updates this routine's open issue with the same key (default: the title)",
        {"title": TEXT, "body": TEXT},
        {"key": TEXT},
        _check,
        _apply,
    )
}
