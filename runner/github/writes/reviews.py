"""The `review` and `reply_to_review` writes. Unless its grant says so, a review only comments."""

import re
from collections.abc import Mapping
from typing import Any

from runner.github.access import NotGranted
from runner.github.writes.action import NUMBER, TEXT, WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.github.writes.texts import body_text
from runner.own_post_marks import marked

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_MAX_NAMED = 30
_COMMENTS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "path": TEXT,
            "line": NUMBER,
            "start_line": NUMBER,
            "side": {"enum": ["RIGHT", "LEFT"]},
            "body": TEXT,
        },
        "required": ["path", "line", "body"],
        "additionalProperties": False,
    },
}


def _check_review(request: WriteRequest) -> dict[str, Any]:
    if request.earlier_fields("review"):
        raise WriteRefused(f"This run has already staged its review of #{request.number}.")
    comments = request.arguments.get("comments", [])
    files = request.github.pages(f"/pulls/{request.number}/files") if comments else ()
    patches = {file["filename"]: file.get("patch", "") for file in files}
    problems = [problem for comment in comments if (problem := _place_problem(comment, patches))]
    if problems:
        raise WriteRefused(" ".join(dict.fromkeys(problems)))
    verdict = request.arguments.get("verdict", "comment").lower()
    verdicts = ("comment", *(request.grant.allowed or ()))
    if verdict not in verdicts:
        raise NotGranted(f"`verdict` must be {' or '.join(verdicts)}.")
    # GitHub would refuse the whole review, with its comments, when the run is already over.
    if verdict != "comment" and (request.item.get("user") or {}).get("login") == request.github.login():
        raise WriteRefused(
            "This account opened the pull request, so it may only comment. Leave out `verdict`."
        )
    return {
        **({} if verdict == "comment" else {"verdict": verdict}),
        "body": body_text(request.arguments["body"]),
        "comments": [_as_sent(comment) for comment in comments],
        # The lines were checked against this commit, and stay right if the branch moves on.
        "commit_id": request.item["head"]["sha"],
    }


def _place_problem(comment: Mapping[str, Any], patches: Mapping[str, str]) -> str | None:
    """Return why GitHub would refuse the comment. Its lines must all be in one hunk of the diff."""
    path = comment["path"]
    if path not in patches:
        return f"{path} is not in the diff, which has: {', '.join(list(patches)[:_MAX_NAMED])}."
    last = comment["line"]
    first = comment.get("start_line", last)
    if first > last:
        return f"{path}: `start_line` must not be after `line`."
    hunks = hunk_lines(patches[path], comment.get("side", "RIGHT"))
    if any(first in hunk and last in hunk for hunk in hunks):
        return None
    ranges = ", ".join(f"{hunk[0]}-{hunk[-1]}" for hunk in hunks[:_MAX_NAMED]) or "none"
    return f"{path}:{last} is not in the diff. A comment must lie within one of these lines: {ranges}."


def hunk_lines(patch: str, side: str) -> list[range]:
    """Return the line numbers that each hunk shows of the new file (RIGHT) or of the old one (LEFT)."""
    hunks = []
    for old_start, old_length, new_start, new_length in _HUNK.findall(patch):
        start = int(new_start if side == "RIGHT" else old_start)
        length = int((new_length if side == "RIGHT" else old_length) or 1)
        hunks.append(range(start, start + length))
    return [hunk for hunk in hunks if hunk]


def _as_sent(comment: Mapping[str, Any]) -> dict[str, Any]:
    side = comment.get("side", "RIGHT")
    body = body_text(comment["body"], "comments.body")
    sent = {"path": comment["path"], "line": int(comment["line"]), "side": side, "body": body}
    if comment.get("start_line", comment["line"]) < comment["line"]:
        sent |= {"start_line": int(comment["start_line"]), "start_side": side}
    return sent


def _review(job: WriteJob) -> str:
    path = f"/pulls/{job.write.number}/reviews"
    made = job.authorship.made_already(job.github.pages(path)) if job.is_repeat else None
    review = {
        "event": job.fields.get("verdict", "comment").upper(),
        "commit_id": job.fields["commit_id"],
        "body": job.authorship.sign(job.fields["body"]),
        "comments": [{**comment, "body": marked(comment["body"])} for comment in job.fields["comments"]],
    }
    return str((made or job.github.call("POST", path, review))["html_url"])


def first_of_thread(request: WriteRequest) -> int:
    """Return the id of the comment that starts the thread of the request's `comment_id`."""
    comment_id = int(request.arguments["comment_id"])
    comment = request.github.get_if_present(f"/pulls/comments/{comment_id}")
    if not (comment and comment["pull_request_url"].endswith(f"/pulls/{request.number}")):
        raise WriteRefused(f"#{request.number} has no review comment with the id {comment_id}.")
    return int(comment.get("in_reply_to_id") or comment_id)


def _check_reply(request: WriteRequest) -> dict[str, Any]:
    # GitHub takes a reply only to the first comment of a thread.
    return {"comment_id": first_of_thread(request), "body": body_text(request.arguments["body"])}


def _reply(job: WriteJob) -> str:
    authorship = job.authorship
    path = f"/pulls/{job.write.number}/comments"
    made = authorship.made_already(job.github.pages(path, since=authorship.since)) if job.is_repeat else None
    reply = {"body": authorship.sign(job.fields["body"])}
    return str(
        (made or job.github.call("POST", f"{path}/{job.fields['comment_id']}/replies", reply))["html_url"]
    )


ACTIONS = {
    "review": WriteAction(
        "one call with all comments, each on a line of the diff; side LEFT is the old file",
        {"body": TEXT},
        {"comments": _COMMENTS, "verdict": TEXT},
        _check_review,
        _review,
        lambda fields: max(1, len(fields["comments"])),
    ),
    "reply_to_review": WriteAction("", {"comment_id": NUMBER, "body": TEXT}, {}, _check_reply, _reply),
}
