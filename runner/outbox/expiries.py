"""The stored form of `close_after`: a write that waits in the outbox until a post's time has passed."""

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar

from runner.clock import iso
from runner.github.periods import period_hours
from runner.github.write_table import EXPIRE
from runner.outbox.tasks import read_run_groups, save_group
from runner.outbox.writes import WriteGroup, WriteTask
from runner.state.store import Transaction


@dataclass
class ExpiryGroup(WriteGroup):
    """The closing of one post. It belongs to no run, and `created` is the time at which it falls due."""

    key_prefix: ClassVar[str] = "expiries/"


def stage_expiry(
    tx: Transaction, routine: str, *, repo: str, url: str, close_after: str, token_env: str, now: datetime
) -> None:
    """Have the post at `url` closed later. This replaces any earlier time for that post."""
    due = iso(now + timedelta(hours=period_hours(close_after)), "milliseconds")
    number = int(url.rpartition("/")[2])
    task = WriteTask(EXPIRE.name, repo, number, {"url": url, "close_after": close_after}, token_env, due=due)
    post_id = hashlib.sha256(url.encode()).hexdigest()[:16]
    save_group(tx, ExpiryGroup(id=post_id, subject=routine, created=due, writes=[task]))


def read_expiry_groups(tx: Transaction) -> list[ExpiryGroup]:
    return read_run_groups(tx, ExpiryGroup)


def routines_with_expiries_due(view: Transaction, now: datetime) -> set[str]:
    return {group.subject for group in read_expiry_groups(view) if group.has_due_task(now)}
