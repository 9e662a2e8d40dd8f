"""Lists the GitHub events that can fire a routine, and tells them apart by their payloads."""

from collections.abc import Mapping
from typing import Any

from runner.events.filters import values_passing
from runner.events.trigger import Trigger

_CHANGED = "created edited deleted"
# These are the events that can start a routine, with their activity types.
EVENTS = {
    "branch_protection_rule": _CHANGED,
    "check_run": "created rerequested completed requested_action",
    "check_suite": "completed",
    "create": "",
    "delete": "",
    "deployment": "",
    "deployment_status": "",
    "discussion": f"{_CHANGED} transferred pinned unpinned labeled unlabeled locked unlocked "
    "category_changed answered unanswered",
    "discussion_comment": _CHANGED,
    "fork": "",
    "gollum": "",
    "issue_comment": _CHANGED,
    "issues": "opened edited deleted transferred pinned unpinned closed reopened assigned unassigned "
    "labeled unlabeled locked unlocked milestoned demilestoned typed untyped",
    "label": _CHANGED,
    "merge_group": "checks_requested",
    "milestone": f"{_CHANGED} opened closed",
    "page_build": "",
    "public": "",
    "pull_request": "opened edited closed reopened synchronize assigned unassigned labeled unlabeled "
    "converted_to_draft ready_for_review locked unlocked enqueued dequeued milestoned demilestoned "
    "review_requested review_request_removed auto_merge_enabled auto_merge_disabled",
    "pull_request_review": "submitted edited dismissed",
    "pull_request_review_comment": _CHANGED,
    "push": "",
    "registry_package": "published updated",
    "release": f"{_CHANGED} published unpublished prereleased released",
    "repository_dispatch": "",
    "status": "",
    "watch": "started",
    "workflow_run": "completed requested in_progress",
}
# Unless a filter asks for others, only these actions of these events count.
DEFAULT_ACTIONS = {"pull_request": ["opened", "synchronize", "reopened"], "workflow_run": ["completed"]}
# A payload is of the first of these events whose keys it has.
_KEYS = {
    "repository_dispatch": "client_payload",
    "check_run": "check_run",
    "check_suite": "check_suite",
    "deployment_status": "deployment_status",
    "deployment": "deployment",
    "workflow_run": "workflow_run workflow",
    "discussion_comment": "discussion comment",
    "discussion": "discussion",
    "issue_comment": "issue comment",
    "issues": "issue",
    "pull_request_review_comment": "pull_request comment",
    "pull_request_review": "pull_request review",
    "pull_request": "pull_request number",
    "branch_protection_rule": "rule",
    "create": "ref_type master_branch",
    "delete": "ref_type",
    "fork": "forkee",
    "gollum": "pages",
    "label": "label",
    "merge_group": "merge_group",
    "milestone": "milestone",
    "page_build": "build",
    "push": "ref after commits",
    "registry_package": "registry_package",
    "release": "release",
    "status": "sha state context",
}
_KEYS_OF_ANY_EVENT = {"repository", "sender", "organization", "installation", "enterprise"}


def event_name(payload: Any) -> str | None:
    """Return which of `EVENTS` a webhook's payload is, or None if it is none of them.

    GitHub names the event in a header too, but only the payload is signed and kept for a replay.
    """
    if not isinstance(payload, Mapping):
        return None
    if payload.keys() <= _KEYS_OF_ANY_EVENT:
        return "public"
    if payload.keys() - _KEYS_OF_ANY_EVENT == {"action"}:
        return "watch" if payload["action"] == "started" else None
    # A deployment's event may name the check run that made it.
    keys = payload.keys() - {"check_run"} if "deployment" in payload else payload.keys()
    name = next((name for name, needed in _KEYS.items() if keys >= set(needed.split())), None)
    if name is None or name == "repository_dispatch":
        return name
    # Other events have some of the same keys, but actions of their own.
    return name if payload.get("action") in (EVENTS[name].split() or (None, "created")) else None


def actions_wanted(trigger: Trigger, event: str) -> list[str] | None:
    """Return the event's actions that may fire the trigger, or None if it leaves that to GitHub's default."""
    known = EVENTS[event].split()
    if trigger.is_request:
        known = [trigger.request_actions[event]]
    if not known:
        return None
    passing = values_passing(trigger.filters, "action", known)
    if passing is not None:
        return passing
    if trigger.is_request:
        return known
    # By its own default, GitHub would also start a job when the other workflow begins.
    return DEFAULT_ACTIONS[event] if event == "workflow_run" else None
