"""The writes that edit, close or reopen an existing issue or pull request. None can merge one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from runner.github.access import NotGranted
from runner.github.write_table import WRITES
from runner.github.writes.action import TEXT, WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.github.writes.authorship import hashed, marker_in, without_markers
from runner.github.writes.history import own_changes
from runner.github.writes.texts import MAX_BODY_LENGTH, body_text, pull_request_text, title_text
from runner.network.failure import ServiceError
from runner.own_post_marks import marked

_TEXTS = {"title": TEXT, "body": TEXT}
_UPDATE = {**_TEXTS, "append": {"type": "boolean"}}
_UPDATE_HINT = "replaces them, or appends the body"
_REASONS = WRITES["close_issue"].choices


def _check_update(prepare_body: Callable[[str], str], request: WriteRequest) -> dict[str, Any]:
    if any("was" in write.fields for write in request.earlier):
        raise WriteRefused(f"This run has already staged an update of #{request.number}.")
    for key in request.arguments.keys() & _TEXTS.keys():
        if not request.grant.allows(key):
            raise NotGranted(f"This routine may not change the {key}.")
    fields: dict[str, Any] = {}
    if "title" in request.arguments:
        fields["title"] = title_text(request.arguments["title"])
    if "body" in request.arguments:
        fields["body"] = prepare_body(request.arguments["body"])
        if request.arguments.get("append"):
            fields["body"] = _appended(request.item["body"] or "", fields["body"])
    if not fields:
        raise WriteRefused("Give a `title`, a `body` or both.")
    return {**fields, "was": {key: hashed(request.item[key] or "") for key in fields}}


def _appended(present: str, added: str) -> str:
    """Return a description with text added. What people wrote there stays exactly as it is."""
    body = f"{without_markers(present).rstrip()}\n\n{added}".lstrip("\n")
    if len(body) > MAX_BODY_LENGTH:
        raise WriteRefused("The description would be too long with that added. Replace it, or add less.")
    return body


def _update(collection: str, job: WriteJob) -> str:
    path = f"/{collection}/{job.write.number}"
    item = job.github.call("GET", path)
    texts = {key: job.fields[key] for key in _TEXTS if key in job.fields}
    if "body" in texts:
        # An issue that a routine opened keeps its marker, so that its `key` still finds it.
        marker = marker_in(item["body"])
        texts["body"] = marker.added_to(texts["body"]) if marker else marked(texts["body"])
    changes = {key: text for key, text in texts.items() if text.split() != (item[key] or "").split()}
    for key in changes:
        if hashed(item[key] or "") != job.fields["was"][key]:
            raise ServiceError(
                f"someone has edited its {key} since the run, so it was left as it is", "permanent"
            )
    if changes:
        job.github.call("PATCH", path, changes)
    return str(item["html_url"])


def _check_close(request: WriteRequest) -> dict[str, Any]:
    if request.item["state"] != "open":
        raise WriteRefused(f"#{request.number} is closed already.")
    return {"url": request.item["html_url"]}


def _check_close_issue(request: WriteRequest) -> dict[str, Any]:
    reason = request.chosen("reason", _REASONS)
    return {**_check_close(request), "reason": reason}


def _close(collection: str, job: WriteJob) -> str:
    if not own_changes(job, "closed"):
        reason = {"state_reason": job.fields["reason"]} if "reason" in job.fields else {}
        job.github.call("PATCH", f"/{collection}/{job.write.number}", {"state": "closed", **reason})
    return str(job.fields["url"])


def _check_reopen(request: WriteRequest) -> dict[str, Any]:
    if request.item["state"] == "open":
        raise WriteRefused(f"#{request.number} is open already.")
    return {"url": request.item["html_url"]}


def _reopen(job: WriteJob) -> str:
    if not own_changes(job, "reopened"):
        job.github.call("PATCH", job.issue_path, {"state": "open"})
    return str(job.fields["url"])


ACTIONS = {
    "reopen_issue": WriteAction("", {}, {}, _check_reopen, _reopen),
    "update_issue": WriteAction(
        _UPDATE_HINT, {}, _UPDATE, partial(_check_update, body_text), partial(_update, "issues")
    ),
    "update_pull_request": WriteAction(
        _UPDATE_HINT, {}, _UPDATE, partial(_check_update, pull_request_text), partial(_update, "pulls")
    ),
    "close_issue": WriteAction(
        f"reason is {'|'.join(_REASONS)}", {"reason": TEXT}, {}, _check_close_issue, partial(_close, "issues")
    ),
    "close_pull_request": WriteAction("", {}, {}, _check_close, partial(_close, "pulls")),
}
