"""Stores the reminders that have yet to be delivered, in one document each."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from runner.clock import iso
from runner.state.records import StateRecord, to_document
from runner.state.store import Transaction

PREFIX = "reminder/"
# A reminder that runs no routine is recorded under this name, which no routine's file can have.
UNATTACHED = "_reminders"


@dataclass
class Reminder(StateRecord):
    id: str
    routine: str
    text: str
    due: datetime
    set_at: datetime
    timezone: str = "UTC"
    cron: str | None = None
    # A recurring reminder is delivered this many more times, or until it is cancelled if this is None.
    times_left: int | None = None
    # A reminder that runs no routine is posted to this channel.
    channel: str | None = None
    # If an agent set the reminder, this is its run.
    set_by: str | None = None
    # `depth`, `places` and `inputs` are passed on to the reminder's `Fire`, which explains them.
    depth: int = 0
    places: dict[str, dict[str, Any]] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        shown = {
            key: getattr(self, key) for key in ("text", "cron", "timezone", "times_left", "channel", "set_by")
        }
        routine = None if self.routine == UNATTACHED else self.routine
        return {"id": self.id, "due": iso(self.due), "routine": routine, **shown}


def read_reminders(view: Transaction, ids: Iterable[str] | None = None) -> list[Reminder]:
    """Return these reminders, or all of them, the soonest first."""
    if ids is None:
        reminders = list(view.read_all(PREFIX, Reminder).values())
    else:
        stored = (view.read(PREFIX + reminder_id, Reminder) for reminder_id in ids)
        reminders = [reminder for reminder in stored if reminder]
    for reminder in reminders:
        reminder.routine = view.names.current(reminder.routine)
    return sorted(reminders, key=lambda reminder: (reminder.due, reminder.set_at, reminder.id))


def save_reminder(tx: Transaction, reminder: Reminder) -> None:
    instants = {"due": iso(reminder.due), "set_at": iso(reminder.set_at)}
    tx.put(PREFIX + reminder.id, to_document(reminder) | instants)


def delete_reminder(tx: Transaction, reminder: Reminder) -> None:
    tx.delete(PREFIX + reminder.id)


def pin_thread(tx: Transaction, run_id: str, channel: str, thread: str) -> None:
    """Note a run's thread in the reminders that it set. The thread is known only after the run has posted."""
    for reminder in read_reminders(tx):
        place = reminder.places.get(channel)
        if reminder.set_by == run_id and place is not None and not place.get("thread"):
            reminder.places = {**reminder.places, channel: {**place, "thread": thread}}
            save_reminder(tx, reminder)
