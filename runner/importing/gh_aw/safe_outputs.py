"""Carries over `safe-outputs` as GitHub writes. A write is left out if one of its limits cannot be kept."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from runner.github import write_table
from runner.importing.draft import FieldPath, ImportDraft
from runner.importing.gh_aw.github_reads import carry_token
from runner.importing.gh_aw.messages import carry_footer, carry_messages
from runner.importing.gh_aw.pull_requests import carry_proposal, carry_push
from runner.importing.gh_aw.reviews import carry_review_verdict
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.gh_aw.write_options import Grant, carry_common_options, read_duration, set_options
from runner.importing.source import CannotCarry, SourceKey
from runner.routine.restrictions import is_restriction

_ALL_WRITES: tuple[FieldPath, ...] = (("github", "write"), ("propose",))
# The original assigns an issue to Copilot with the token in this secret.
_AGENT_TOKEN = "GH_AW_AGENT_TOKEN"
_MAX_ALERTS = 1000


class _WriteMapping(NamedTuple):
    write: str
    default_max: int = 1  # This is the original's default.
    has_target: bool = True
    # The original's option has the same meaning as the routine's, which this gives for each.
    options: Mapping[str, str] = {}
    # This deals with the options that need more than a new name.
    finish: Callable[[SourceKey, Grant, ImportDraft], None] | None = None


def _finish_comment(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    # Unless the workflow says so, it comments on a discussion only if one fires it or it opens them itself.
    trigger = draft.fields.get("trigger", {})
    has_discussions = "discussion" in str([trigger.get("places"), trigger.get("github")])
    has_discussions |= "target" in grant and "create_discussion" in draft.section("github", "write")
    if key.get("discussions", "discussion").flag(default=has_discussions):
        grant["discussions"] = True
    if "outdated" not in (key.get("allowed-reasons").texts() or ["outdated"]):
        grant.pop("hide_older", None)


def _finish_hiding(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    grant["target"] = "any"  # The original hides a comment by its id, wherever it is.


def _finish_issue(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    grant |= read_duration(key.get("expires"))
    if "copilot" in grant.get("assignees", ()):
        token = draft.section("github").setdefault("tokenEnv", _AGENT_TOKEN)
        draft.note(key.get("assignees"), f"has Copilot, so {token} must hold a token that can assign it")


def _finish_discussion(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    grant |= read_duration(key.get("expires"), default="7d")
    if key.get("fallback-to-issue").flag():
        draft.leave(key.get("fallback-to-issue"), "opens an issue if GitHub refuses; a run is then amber")


def _finish_closing(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    if key.get("state-reason").text():
        grant["allowed"] = [key.get("state-reason").text()]


def _finish_issue_update(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    limits = dict(grant)
    _allow_fields(key, grant, title_by_default=False)
    if key.get("status").is_on():
        for name in ("close_issue", "reopen_issue"):
            draft.section("github", "write").setdefault(name, limits or True)


def _finish_pull_request_update(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    if key.get("operation").text() not in ("", "replace"):
        raise CannotCarry(key.get("operation"), "only adds to the text, and the agent could replace it")
    _allow_fields(key, grant, title_by_default=True)


def _allow_fields(key: SourceKey, grant: Grant, *, title_by_default: bool) -> None:
    defaults = {"title": title_by_default, "body": True}
    grant["allowed"] = [name for name, default in defaults.items() if key.get(name).is_on(default)]


def _finish_dispatch(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    names = (key.get("workflows") if key.is_mapping else key).texts()
    grant["allowed"] = [f"{name}.yml" for name in names]
    draft.note(key, "starts NAME.yml; for a workflow that you import too, write routine-NAME.yml there")


def _finish_upload(key: SourceKey, grant: Grant, draft: ImportDraft) -> None:
    extensions = key.get("allowed-exts").texts() or [".png", ".jpg", ".jpeg"]
    grant["allowed"] = [f"*{extension}" for extension in extensions]


_PREFIX = {"title-prefix": "title_prefix"}
_LABELS = {"allowed": "allowed", "blocked": "blocked"}
WRITES = {
    "hide-comment": _WriteMapping("hide_comment", 5, False, {"allowed-reasons": "allowed"}, _finish_hiding),
    "add-labels": _WriteMapping("add_labels", 3, options=_LABELS),
    "remove-labels": _WriteMapping("remove_labels", 3, options=_LABELS),
    "assign-to-user": _WriteMapping("assign", options={"allowed": "allowed"}),
    "create-issue": _WriteMapping(
        "create_issue",
        has_target=False,
        options=_PREFIX
        | {
            "labels": "labels",
            "assignees": "assignees",
            "group": "group",
            "close-older-issues": "close_older",
        },
        finish=_finish_issue,
    ),
    "close-issue": _WriteMapping("close_issue", finish=_finish_closing),
    "update-issue": _WriteMapping(
        "update_issue", options={"title-prefix": "required_title_prefix"}, finish=_finish_issue_update
    ),
    "set-issue-type": _WriteMapping("set_issue_type", options={"allowed": "allowed"}),
    "link-sub-issue": _WriteMapping("link_sub_issue", has_target=False),
    "create-discussion": _WriteMapping(
        "create_discussion",
        has_target=False,
        options=_PREFIX | {"category": "category", "close-older-discussions": "close_older"},
        finish=_finish_discussion,
    ),
    # This comes after create-discussion, which it looks for.
    "add-comment": _WriteMapping(
        "comment", options={"hide-older-comments": "hide_older"}, finish=_finish_comment
    ),
    "close-discussion": _WriteMapping("close_discussion"),
    "update-pull-request": _WriteMapping("update_pull_request", finish=_finish_pull_request_update),
    "close-pull-request": _WriteMapping("close_pull_request"),
    "create-pull-request-review-comment": _WriteMapping("review", 10),
    "reply-to-pull-request-review-comment": _WriteMapping("reply_to_review", 10),
    "resolve-pull-request-review-thread": _WriteMapping("resolve_thread", 10),
    "dispatch-workflow": _WriteMapping("dispatch_workflow", has_target=False, finish=_finish_dispatch),
    "create-code-scanning-alert": _WriteMapping("report_alerts", _MAX_ALERTS, False, {"driver": "tool"}),
    "upload-asset": _WriteMapping("upload_file", 10, has_target=False, finish=_finish_upload),
}


def carry_safe_outputs(workflow: Workflow, draft: ImportDraft) -> None:
    outputs = workflow.root.get("safe-outputs")
    carry_footer(outputs, draft)
    with draft.attempt(outputs.get("github-token"), *_ALL_WRITES):
        if outputs.peek("github-token"):
            carry_token(outputs.get("github-token"), draft)
    for name, mapping in WRITES.items():
        key = outputs.get(name)
        with draft.attempt(key, ("github", "write", mapping.write)):
            if key.is_on():
                _carry_write(key, mapping, draft)
    carry_review_verdict(workflow, draft)
    carry_proposal(outputs.get("create-pull-request"), draft)
    carry_push(outputs.get("push-to-pull-request-branch"), draft)
    carry_messages(outputs, draft)
    with draft.attempt(outputs.get("staged"), *_ALL_WRITES):
        if outputs.get("staged").flag():
            raise CannotCarry(
                outputs.get("staged"), "only previews its writes; use `--dry-run` or `approval`"
            )
    detection = outputs.get("threat-detection")
    with draft.attempt(detection, *_ALL_WRITES):
        is_on = detection.is_on() and detection.get("enabled").flag(default=True)
        if is_on:
            raise CannotCarry(detection, "has a second model vet each write; see `done_when` and `approval`")
        draft.ignore(detection, "turns off a check of that product's own")
    for key in outputs.children():
        if not key.opened and is_restriction(key.name, key.value):
            draft.leave_unread(key, *_ALL_WRITES)


def _carry_write(key: SourceKey, mapping: _WriteMapping, draft: ImportDraft) -> None:
    grant: Grant = {}
    carry_common_options(key, grant, draft, has_target=mapping.has_target)
    if mapping.has_target and "target" not in grant and "trigger" not in draft.fields:
        key.settled = True
        draft.note(key, "is left out, as it goes to the item that fired the run and no event fires this one")
        return
    limit = key.get("max").number() or mapping.default_max
    if limit != write_table.WRITES[mapping.write].default_max:
        grant["max"] = limit
    set_options(key, mapping.options, grant)
    before = dict(draft.section("github", "write"))
    if mapping.finish:
        mapping.finish(key, grant, draft)
    writes = draft.section("github", "write")
    if grant.get("allowed") != []:
        writes[mapping.write] = grant or True
    draft.leave_unread(key, *(("github", "write", name) for name in writes if name not in before))
