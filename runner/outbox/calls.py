"""The stored form of approved MCP calls. A group holds one run's calls, which are made in order."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from runner.outbox import prefixes
from runner.outbox.tasks import Task, TaskGroup, read_run_groups
from runner.routine.tool_table import MCP_PREFIX
from runner.state.store import Transaction


@dataclass
class CallTask(Task):
    """The task of making one staged call."""

    server: str
    tool: str
    arguments: Mapping[str, Any]

    @property
    def target(self) -> str:
        return f"{MCP_PREFIX}{self.server}__{self.tool}"


@dataclass
class CallGroup(TaskGroup):
    """The calls that one run staged."""

    key_prefix: ClassVar[str] = prefixes.CALLS
    in_order: ClassVar[bool] = True

    calls: list[CallTask]
    # These are the run's status and bullets before any call lowered it.
    status: str
    bullets: list[str]
    recorded: list[str] = field(default_factory=list)  # These are the calls' statuses as last recorded.
    recorded_at: str | None = None

    @property
    def tasks(self) -> list[CallTask]:
        return self.calls


def read_call_groups(tx: Transaction) -> list[CallGroup]:
    return read_run_groups(tx, CallGroup)


def routines_with_calls_due(view: Transaction, now: datetime) -> set[str]:
    return {group.subject for group in read_call_groups(view) if group.has_due_task(now)}
