"""The stored form of the writes that wait in the outbox until a time has passed.

They close a post for `close_after`, or undo the `trigger.lock` of a runner that was lost.
"""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import ClassVar

from runner.clock import iso
from runner.github.periods import period_hours
from runner.github.write_table import EXPIRE
from runner.outbox import prefixes
from runner.outbox.tasks import read_run_groups, save_group
from runner.outbox.writes import WriteGroup, WriteTask
from runner.state.store import Transaction


@dataclass
class ExpiryGroup(WriteGroup):
    """One such write. It belongs to no run, and `created` is the time at which it falls due."""

    key_prefix: ClassVar[str] = prefixes.EXPIRIES


def stage_expiry(
    tx: Transaction, routine: str, *, repo: str, url: str, close_after: str, token_env: str, now: datetime
) -> None:
    """Have the post at `url` closed later. This replaces any earlier time for that post."""
    due = iso(now + timedelta(hours=period_hours(close_after)), "milliseconds")
    number = int(url.rpartition("/")[2])
    task = WriteTask(EXPIRE.name, repo, number, {"url": url, "close_after": close_after}, token_env, due=due)
    save_group(tx, ExpiryGroup(id=_short_hash(url), subject=routine, created=due, writes=[task]))


def stage_unlock(tx: Transaction, routine: str, task: WriteTask, due: datetime) -> None:
    """Have an issue unlocked at that time, unless its run does that first and calls `drop_unlock`."""
    when = iso(due, "milliseconds")
    group_id = _unlock_id(routine, task.fields["url"])
    save_group(tx, ExpiryGroup(id=group_id, subject=routine, created=when, writes=[replace(task, due=when)]))


def staged_unlock(tx: Transaction, routine: str, url: str) -> WriteTask | None:
    group = tx.read(ExpiryGroup.key_prefix + _unlock_id(routine, url), ExpiryGroup)
    return group.writes[0] if group else None


def drop_unlock(tx: Transaction, routine: str, url: str) -> None:
    tx.delete(ExpiryGroup.key_prefix + _unlock_id(routine, url))


def _unlock_id(routine: str, url: str) -> str:
    return _short_hash(f"{routine} unlocks {url}")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read_expiry_groups(tx: Transaction) -> list[ExpiryGroup]:
    return read_run_groups(tx, ExpiryGroup)


def routines_with_expiries_due(view: Transaction, now: datetime) -> set[str]:
    return {group.subject for group in read_expiry_groups(view) if group.has_due_task(now)}
