"""The stored form of what awaits approval.

It is kept apart from the outbox's groups, under a prefix that nothing sends from. A runner that knows
nothing of approval therefore cannot send it. `holding.py` puts it there, and `deciding.py` takes it out.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from runner.ledger.draft import name_some
from runner.outbox import prefixes
from runner.outbox.calls import CallTask
from runner.outbox.items import OutboxItem
from runner.outbox.writes import WriteTask
from runner.state.records import StateRecord
from runner.state.store import Transaction

PREFIX = prefixes.APPROVALS
MAX_WAIT = timedelta(days=7)


@dataclass
class HeldRun(StateRecord):
    """All that one run would send once a person approves."""

    id: str
    subject: str  # This is the routine's name.
    created: datetime
    # These are the run's status and bullets as they would be without the wait, and how many notes it had.
    status: str
    bullets: list[str]
    note_count: int
    writes: list[WriteTask]
    calls: list[CallTask]
    item: OutboxItem | None

    @property
    def expires(self) -> datetime:
        return self.created + MAX_WAIT

    @property
    def targets(self) -> list[str]:
        posts = [f"the post to {post.channel}" for post in self.item.posts] if self.item else []
        return [*(task.target for task in (*self.writes, *self.calls)), *posts]

    @property
    def summary(self) -> str:
        return name_some(self.targets)


def read_held_runs(tx: Transaction) -> list[HeldRun]:
    """Return what awaits approval, oldest first, each under the name that its routine has now."""
    held_runs = sorted(tx.read_all(PREFIX, HeldRun).values(), key=lambda held: held.created)
    for held in held_runs:
        held.subject = tx.names.current(held.subject)
    return held_runs
