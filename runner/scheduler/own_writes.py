"""Recognises the events that the fleet's GitHub writes cause, apart from a new issue or comment.

A text shows its origin by its mark. A label, an assignment, a closing or a dispatch has no text, and is
matched with the writes that the outbox has made lately.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from runner.clock import parse_instant
from runner.errors import RunnerError
from runner.events.paths import look_up
from runner.outbox.recent_writes import RecentWrite, recent_writes
from runner.own_post_marks import is_marked
from runner.state.store import Store

_ITEMS = ("pull_request", "issue", "discussion")
# These are the paths of the name that an event's action is about.
_NAME_PATHS = {"labeled": "label.name", "unlabeled": "label.name", "assigned": "assignee.login"}


class _Change(NamedTuple):
    """What an event says was done."""

    action: str
    number: Any
    name: str | None
    sender: str
    instant: datetime
    is_on_own_post: bool = False


def is_own_write(payload: Mapping[str, Any], store: Store | None) -> bool:
    """Return whether one of the fleet's writes caused the event. `store` is None if no routine has any."""
    if _is_own_text(payload):
        return True
    change = _change_in(payload) if store else None
    if not (store and change):
        return False
    repo = _text("repository.full_name", payload).lower()
    # The remote is asked afresh, since the event may come a moment after the write was taken.
    writes = recent_writes(store.view())
    return any(write.repo.lower() == repo and _explains(write, change) for write in writes)


def _is_own_text(payload: Mapping[str, Any]) -> bool:
    """Return whether the event is of a text as the fleet wrote it. A person's edit spoils the mark."""
    action = payload.get("action")
    post = next((name for name in ("comment", "review", *_ITEMS) if name in payload), None)
    if post is None or not is_marked(_text(f"{post}.body", payload)):
        return False
    if action == "edited":
        return isinstance(look_up("changes.body", payload), Mapping)
    return (post, action) in (("review", "submitted"), ("discussion", "created"))


def _change_in(payload: Mapping[str, Any]) -> _Change | None:
    try:
        if _text("workflow_run.event", payload) == "workflow_dispatch":
            workflow = _text("workflow_run.path", payload).rpartition("/")[2]
            started = parse_instant(_text("workflow_run.created_at", payload))
            return _Change("dispatched", None, workflow, _text("workflow_run.actor.login", payload), started)
        return _change_to_item(payload)
    except RunnerError:  # The event has no time.
        return None


def _change_to_item(payload: Mapping[str, Any]) -> _Change | None:
    action = _text("action", payload)
    item = next((name for name in _ITEMS if name in payload), None)
    if item is None or "comment" in payload:
        return None
    if "review" in payload:
        is_empty = not _text("review.body", payload) and _text("review.state", payload) == "commented"
        if not (action == "submitted" and is_empty):
            return None
        time_path = "review.submitted_at"
    elif (
        action in (*_NAME_PATHS, "edited", "closed", "reopened", "typed")
        and look_up(f"{item}.merged", payload) is not True
    ):
        time_path = f"{item}.updated_at"
    else:
        return None
    return _Change(
        action,
        number=look_up(f"{item}.number", payload),
        name=_text(_NAME_PATHS[action], payload) if action in _NAME_PATHS else None,
        sender=_text("sender.login", payload),
        instant=parse_instant(_text(time_path, payload)),
        is_on_own_post=is_marked(_text(f"{item}.body", payload)),
    )


def _explains(write: RecentWrite, change: _Change) -> bool:
    is_older_post = write.number is None and change.is_on_own_post
    return (
        write.event_action == change.action
        and (write.number == change.number or is_older_post)
        and (change.name is None or change.name.lower() in write.names)
        and write.could_cause(change.sender, change.instant)
    )


def _text(path: str, payload: Mapping[str, Any]) -> str:
    value = look_up(path, payload)
    return value if isinstance(value, str) else ""
