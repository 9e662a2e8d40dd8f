"""Reads an issue, pull request or discussion, with all that has been said and checked on it."""

import re
from collections.abc import Mapping
from typing import Any

from runner.github.reads.compact import line, pick, section
from runner.github.reads.discussions import read_discussion
from runner.github.reads.reader import RepositoryReader
from runner.network.failure import ServiceError

_AUTHOR = ("user", "author_association")
_ITEM = ("title", "state", "state_reason", *_AUTHOR, "labels", "assignees", "created_at", "updated_at")
_PULL = ("draft", "merged_at", "mergeable_state", "requested_reviewers", "additions", "deletions")
_PASSING = ("success", "skipped", "neutral")


def read_item(reader: RepositoryReader, number: int) -> str:
    """The three kinds share one series of numbers, so each kind that is granted is tried."""
    try:
        if reader.may_read("issues"):
            issue = reader.json(f"/issues/{number}")
            reader.require_member(issue)
            if not issue.get("pull_request"):
                head = line(_summary("issue", issue) | pick(issue, "reactions", "body"))
                return "\n".join([head, *_comments(reader, number)])
            reader.require("pulls")
        if reader.may_read("pulls"):
            return _read_pull(reader, number)
    except ServiceError as error:
        # GitHub answers 410 for an issue that has become a discussion.
        if error.status not in (404, 410) or not reader.may_read("discussions"):
            raise
    return read_discussion(reader, number)


def _summary(kind: str, item: Mapping[str, Any]) -> dict[str, Any]:
    milestone = item.get("milestone") or {}
    rare = {
        "milestone": milestone.get("title"),
        "locked": item["locked"] or None,
        "type": (item.get("type") or {}).get("name"),
    }
    return {kind: item["number"], **pick(item, *_ITEM), **rare}


def _comments(reader: RepositoryReader, number: int) -> list[str]:
    comments = reader.every(f"/issues/{number}/comments")
    ids = ["id"] if "hide_comment" in reader.access.grants.write else []
    shown = (*ids, *_AUTHOR, "created_at", "reactions", "body")
    return section("Comments", (pick(one, *shown) for one in comments))


def _read_pull(reader: RepositoryReader, number: int) -> str:
    path = f"/pulls/{number}"
    pull = reader.json(path)
    reader.require_member(pull)
    sides = {"head": pull["head"]["label"], "sha": pull["head"]["sha"], "base": pull["base"]["ref"]}
    # Each reply to a review comment comes with an empty review.
    reviews = [one for one in reader.every(f"{path}/reviews") if one["body"] or one["state"] != "COMMENTED"]
    files = reader.every(f"{path}/files")
    return "\n".join(
        [
            line(_summary("pull_request", pull) | sides | pick(pull, *_PULL, "changed_files", "body")),
            *_checks(reader, pull["head"]["sha"]),
            *_comments(reader, number),
            *section("Reviews", (pick(one, *_AUTHOR, "state", "submitted_at", "body") for one in reviews)),
            *section("Review comments", map(_review_comment, reader.every(f"{path}/comments"))),
            *section(
                "Files", (f"{one['filename']} +{one['additions']} -{one['deletions']}" for one in files)
            ),
        ]
    )


def _review_comment(comment: Mapping[str, Any]) -> dict[str, Any]:
    shown = pick(comment, "id", "in_reply_to_id", *_AUTHOR, "created_at")
    if not comment.get("in_reply_to_id"):
        shown |= pick(comment, "path", "start_line", "line")
        shown["side"] = "LEFT" if comment.get("side") == "LEFT" else None
        if not comment.get("line") and comment.get("subject_type") != "file":
            shown["outdated"] = True
        shown["code"] = comment["diff_hunk"].rpartition("\n")[2]
    return shown | pick(comment, "body")


def _checks(reader: RepositoryReader, sha: str) -> list[str]:
    """Return the checks and statuses, with those that need attention first."""
    checks: list[dict[str, Any]] = []
    notes = []
    for path, key, describe in (("check-runs", "check_runs", _check_run), ("status", "statuses", _status)):
        try:
            checks += map(describe, reader.every(f"/commits/{sha}/{path}", key))
        except ServiceError as error:
            if error.status != 403 or error.kind != "permanent":
                raise
            notes.append(
                f"The token may not read the {key.replace('_', ' ')}, so some checks may be missing."
            )
    return section("Checks", sorted(checks, key=lambda check: check["state"] in _PASSING)) + notes


def _check_run(check: Mapping[str, Any]) -> dict[str, Any]:
    shown = {"name": check["name"], "state": check["conclusion"] or check["status"]}
    if shown["state"] in _PASSING:
        return shown
    run = re.search(r"/actions/runs/(\d+)", check["details_url"] or "")
    return shown | {"run_id": int(run[1]) if run else None, **pick(check["output"], "title", "summary")}


def _status(status: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": status["context"], **pick(status, "state", "description")}
