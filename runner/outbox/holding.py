"""Takes what needs approval out of the outbox, in the very transaction that saves its run."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from runner.clock import iso
from runner.ledger.approvals import listed_call
from runner.ledger.entry import Entry
from runner.ledger.submission import Submission
from runner.outbox.approvals import PREFIX, HeldRun
from runner.outbox.calls import CallTask
from runner.outbox.items import OutboxItem, Post, save_item
from runner.outbox.landed_runs import with_reason
from runner.outbox.tasks import GroupT
from runner.outbox.writes import WriteGroup
from runner.routine import quiet
from runner.state.records import to_document
from runner.state.store import Transaction


def hold(
    tx: Transaction, submission: Submission, approval: Collection[str], alerts: Sequence[str], now: datetime
) -> None:
    """Hold back the run's calls, and those of its staged writes and posts that `approval` lists.

    The run's line in `tx` turns amber, and the channels in `alerts` are told.
    """
    entry = submission.entry
    assert entry.run_id
    if entry.status == "red":
        return
    group = _take_out(tx, WriteGroup, entry.run_id) if "github" in approval else None
    item = _take_out(tx, OutboxItem, entry.run_id) if "delivery" in approval else None
    held = HeldRun(
        id=entry.run_id,
        subject=entry.routine,
        created=now,
        status=entry.status,
        bullets=list(entry.bullets),
        note_count=len(entry.notes),
        writes=group.writes if group else [],
        calls=[CallTask(**call) for call in submission.calls],
        item=_without_quiet_posts(item) if item else None,
    )
    if not held.targets:
        return
    tx.put(PREFIX + held.id, to_document(held))
    for index, line in enumerate(tx.submissions):
        if line.line_id == submission.line_id:
            tx.submissions[index] = replace(line, entry=_as_awaiting(line.entry, held))
    if alerts:
        save_item(tx, _alert(held, alerts))


def _take_out(tx: Transaction, group_type: type[GroupT], run_id: str) -> GroupT | None:
    key = group_type.key_prefix + run_id
    group = tx.read(key, group_type)
    tx.delete(key)
    return group


def _without_quiet_posts(item: OutboxItem) -> OutboxItem | None:
    """Apply the quiet regex now, so that nobody is asked about a post that would not be sent."""
    posts = item.posts
    text = item.response or "\n".join(item.bullets)
    if item.quiet_regex and item.status == "green" and quiet.matches(item.quiet_regex, text):
        posts = [post for post in posts if post.kind != "run"]
    # The text is final, so that what is sent is what the person saw.
    return replace(item, posts=posts, quiet_regex=None, final=True) if posts else None


def _as_awaiting(entry: Entry, held: HeldRun) -> Entry:
    github = [{**write, "state": "awaiting"} for write in entry.github] if held.writes else entry.github
    return replace(
        with_reason(entry, "awaiting approval"),
        approval={"state": "awaiting", "expires": iso(held.expires)},
        github=tuple(github),
        calls=tuple(listed_call(task.target, "awaiting") for task in held.calls),
    )


def _alert(held: HeldRun, channels: Sequence[str]) -> OutboxItem:
    """Return the alert. It holds none of the agent's text, which nobody has approved yet."""
    text = (
        f"A run awaits approval for {held.summary}. `routine show {held.id}` prints what would be sent. "
        f"Then run `routine approve {held.id}` or `routine reject {held.id}`. "
        f"It lapses at {iso(held.expires)}."
    )
    return OutboxItem(
        id=f"alert-{secrets.token_hex(8)}",
        subject=f"awaiting/{held.subject}",
        about=held.subject,
        created=iso(held.created, "milliseconds"),
        status="amber",
        bullets=[],
        posts=[Post(channel, kind="alert") for channel in channels],
        response=text,
    )
