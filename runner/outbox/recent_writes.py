"""Remembers the recent writes that leave no marker on GitHub, so that the events they cause fire nothing.

A write is noted in the push that takes it, since its event can arrive before the runner has GitHub's answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from runner.github.write_table import MAX_WRITES
from runner.outbox.writes import WriteGroup, WriteTask
from runner.state.records import StateRecord, to_document
from runner.state.store import Transaction, UnreadableState

_PREFIX = "recent-writes/"
_MAX_AGE = timedelta(days=1)
_MAX_KEPT = 2 * MAX_WRITES
_CLOCK_SKEW = timedelta(seconds=30)

# Each of these writes causes an event with this action. A reply to a review comes with an empty review.
_EVENT_ACTIONS = {
    "add_labels": "labeled",
    "remove_labels": "unlabeled",
    "assign": "assigned",
    "update_issue": "edited",
    "update_pull_request": "edited",
    "close_issue": "closed",
    "expire": "closed",
    "reopen_issue": "reopened",
    "set_issue_type": "typed",
    "close_pull_request": "closed",
    "close_discussion": "closed",
    "reply_to_review": "submitted",
    "resolve_thread": "resolved",
    "dispatch_workflow": "dispatched",
}
# A write that opens a post causes these events on the routine's own posts, if it has the option.
_OPTION_ACTIONS = {"close_older": "closed", "assignees": "assigned"}


@dataclass
class RecentWrite(StateRecord):
    """One try at a write, as the events that it causes would describe it."""

    id: str
    repo: str
    number: int | None  # This is None for a dispatch, and for the closing of a routine's older posts.
    event_action: str
    names: list[str]  # These are its labels, logins or workflow, in lower case.
    start: datetime
    end: datetime
    login: str | None = None  # This is known once the try has ended.

    def could_cause(self, sender: str, instant: datetime) -> bool:
        is_in_time = self.start - _CLOCK_SKEW <= instant <= self.end + _CLOCK_SKEW
        return is_in_time and self.login in (None, sender)


@dataclass
class _Recent(StateRecord):
    writes: list[RecentWrite] = field(default_factory=list)


def note_taken(tx: Transaction, group: WriteGroup, index: int, now: datetime, longest: timedelta) -> None:
    """Note a write that is about to be tried, within the `longest` time from now."""
    task = group.writes[index]
    event_actions = [action for option, action in _OPTION_ACTIONS.items() if task.fields.get(option)]
    if task.action in _EVENT_ACTIONS:
        event_actions = [_EVENT_ACTIONS[task.action]]
    if not event_actions:
        return
    recent = _read(tx, group)
    kept = [write for write in recent.writes if now - write.end < _MAX_AGE][-_MAX_KEPT:]
    taken = [
        RecentWrite(f"{group.id}/{index}", task.repo, task.number, action, _names(task), now, now + longest)
        for action in event_actions
    ]
    recent.writes = [*kept, *taken]
    tx.put(_key(tx, group), to_document(recent))


def note_tried(tx: Transaction, group: WriteGroup, index: int, now: datetime, login: str) -> None:
    """Note when the write's last try ended, and which account made it."""
    recent = _read(tx, group)
    tries = [write for write in recent.writes if write.id == f"{group.id}/{index}"]
    for write in tries:
        if write.start == tries[-1].start:
            write.end = min(write.end, now)
            write.login = login
    if tries:
        tx.put(_key(tx, group), to_document(recent))


def recent_writes(view: Transaction) -> Iterator[RecentWrite]:
    for recent in view.read_all(_PREFIX, _Recent).values():
        yield from recent.writes


def _names(task: WriteTask) -> list[str]:
    fields = task.fields
    if task.action == "dispatch_workflow":
        return [fields["workflow"].lower()]
    return [name.lower() for name in (*fields.get("labels", ()), *fields.get("assignees", ()))]


def _read(tx: Transaction, group: WriteGroup) -> _Recent:
    try:
        return tx.read(_key(tx, group), _Recent) or _Recent()
    except UnreadableState:  # It must not hold the writes back, and holds only a day's notes.
        return _Recent()


def _key(tx: Transaction, group: WriteGroup) -> str:
    return _PREFIX + tx.names.first(group.subject)
