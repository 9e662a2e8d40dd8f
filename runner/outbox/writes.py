"""The stored form of GitHub writes. A group holds one run's writes, which are made in order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from runner.clock import iso
from runner.ledger.entry import Entry
from runner.ledger.writes import name_write
from runner.outbox import prefixes
from runner.outbox.tasks import Task, TaskGroup, read_run_groups
from runner.state.store import Transaction


@dataclass
class WriteTask(Task):
    """The task of making one staged write. Its first fields are those of `StagedWrite`."""

    action: str
    repo: str
    number: int | None
    fields: Mapping[str, Any]
    token_env: str
    cost: int = 1
    url: str | None = None  # This is set once the write has been made.

    @property
    def target(self) -> str:
        return name_write(self.action, self.repo, self.number)

    @property
    def status(self) -> str:
        # A write is left unsent on purpose only if a later run's text is already in its place.
        return "superseded" if self.state == "quiet" else super().status


@dataclass
class WriteGroup(TaskGroup):
    """The writes that one run staged."""

    key_prefix: ClassVar[str] = prefixes.WRITES
    in_order: ClassVar[bool] = True

    writes: list[WriteTask]
    # These are the run's status and bullets before any write lowered it. They are None until it has landed.
    status: str | None = None
    bullets: list[str] = field(default_factory=list)
    recorded: list[str] = field(default_factory=list)  # These are the writes' statuses as last recorded.
    recorded_at: str | None = None

    @property
    def tasks(self) -> list[WriteTask]:
        return self.writes


def group_for_run(entry: Entry, writes: Iterable[Mapping[str, Any]], now: datetime) -> WriteGroup:
    """Return the group for a submission's writes. They are owed from when `save_group` stores it."""
    assert entry.run_id
    tasks = [WriteTask(**write) for write in writes]
    return WriteGroup(id=entry.run_id, subject=entry.routine, created=iso(now, "milliseconds"), writes=tasks)


def read_write_groups(tx: Transaction) -> list[WriteGroup]:
    return read_run_groups(tx, WriteGroup)


def routines_with_writes_due(view: Transaction, now: datetime) -> set[str]:
    return {group.subject for group in read_write_groups(view) if group.has_due_task(now)}
