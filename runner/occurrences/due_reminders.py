"""Delivers due reminders. Each is delivered in the transaction that takes it off the list, so only once."""

from collections.abc import Iterable
from datetime import datetime

from runner.clock import iso
from runner.ledger.bullets import fit_bullet
from runner.ledger.entry import Entry, new_run_id
from runner.ledger.submission import Submission
from runner.occurrences import skip_reasons
from runner.occurrences.fire import Fire
from runner.occurrences.queue import RoutineQueue
from runner.outbox.items import OutboxItem, Post, save_item
from runner.schedule.timer import parse_schedule
from runner.state.reminders import UNATTACHED, Reminder, delete_reminder, read_reminders, save_reminder
from runner.state.store import Transaction


def deliver_reminders(queue: RoutineQueue, ids: Iterable[str]) -> None:
    """Deliver these reminders. One that recurs is delivered once, however many of its times have passed."""
    for reminder in read_reminders(queue.tx, ids):
        # Another tick may have delivered it and set its next time.
        if reminder.due > queue.now:
            continue
        occurrence_id = _id_prefix(reminder) + iso(reminder.due)
        if reminder.routine == UNATTACHED:
            _post_without_a_run(queue.tx, reminder, occurrence_id, queue.now)
        else:
            _queue_a_run(queue, reminder, occurrence_id)
        _reschedule_or_delete(queue, reminder)


def _id_prefix(reminder: Reminder) -> str:
    return f"reminder-{reminder.id}-"


def _queue_a_run(queue: RoutineQueue, reminder: Reminder, occurrence_id: str) -> None:
    fire = Fire(
        queue.name,
        occurrence_id,
        "reminder",
        depth=reminder.depth,
        places=reminder.places,
        inputs=reminder.inputs,
    )
    occurrence = queue.new_occurrence(fire)
    occurrence.text = reminder.text
    still_queued = [queued for queued in queue.state.queue if queued.id.startswith(_id_prefix(reminder))]
    if still_queued:
        queue.skip(occurrence, skip_reasons.coalesced(still_queued[0]))
    else:
        queue.add([occurrence])


def _post_without_a_run(tx: Transaction, reminder: Reminder, occurrence_id: str, now: datetime) -> None:
    """Write the line of a reminder that has no routine, and put its text in the outbox."""
    run_id = new_run_id(now)
    channel = reminder.channel
    bullets = (
        f"Reminder: {reminder.text}",
        f"It was set at {iso(reminder.set_at)}, for {iso(reminder.due)}",
        f"It goes to {channel}" if channel else "It has no channel, so this line is all that it leaves",
    )
    entry = Entry(
        ts=now,
        routine=UNATTACHED,
        status="green",
        bullets=tuple(map(fit_bullet, bullets)),
        run_id=run_id,
        outcome="completed",
        occurrence=occurrence_id,
        trigger="reminder",
    )
    record = {"v": 1, "run_id": run_id, "routine": UNATTACHED, "status": "green", "response": reminder.text}
    tx.add_line(Submission(entry, record=record))
    if channel:
        item = OutboxItem(
            id=run_id,
            subject=UNATTACHED,
            created=iso(now, "milliseconds"),
            status="green",
            bullets=list(entry.bullets),
            posts=[Post(channel)],
            is_run=True,
            final=False,
            response=reminder.text,
            thread_of=UNATTACHED,
            routine_title="Reminder",
        )
        save_item(tx, item)


def _reschedule_or_delete(queue: RoutineQueue, reminder: Reminder) -> None:
    is_still_wanted = queue.routine is not None or reminder.routine == UNATTACHED
    next_due = None
    if reminder.cron and reminder.times_left != 1 and is_still_wanted:
        next_due = parse_schedule(reminder.cron, reminder.timezone).next_after(queue.now)
    if next_due is None:
        delete_reminder(queue.tx, reminder)
        return
    reminder.due = next_due
    if reminder.times_left:
        reminder.times_left -= 1
    save_reminder(queue.tx, reminder)
