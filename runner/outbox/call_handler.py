"""The handler for approved MCP calls. Nothing shows whether a call arrived, so each is made at most once."""

import importlib.util
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from textwrap import shorten
from typing import Any, ClassVar

from runner import background
from runner.agent.mcp import config
from runner.agent.mcp.server_log import without_server_log
from runner.agent.mcp.source_copy import copy_source
from runner.agent.tools.tool import ToolFailed
from runner.clock import Deadline
from runner.errors import RunnerError, needs_extra
from runner.git.tree import Tree
from runner.ledger.approvals import listed_call
from runner.outbox.attempts import TaskAttempt
from runner.outbox.calls import CallGroup, CallTask, read_call_groups
from runner.outbox.handler import OutboxStep, TaskHandler
from runner.outbox.landed_runs import LandedRuns, with_trouble_shown
from runner.redact import Redactor
from runner.routine.claude_files import read_mcp_servers
from runner.state.store import Transaction
from runner.temporary import temporary_folder

# A call may begin only while both of its limits fit in the time for which the outbox's token lasts.
_MAX_START_SECONDS = 120
_MAX_CALL_SECONDS = 120
_MAX_ERROR_LENGTH = 300


class CallHandler(TaskHandler[CallGroup, CallTask, TaskAttempt]):
    """Makes calls. `read_source` returns the commit that the servers and their entries come from."""

    name = "call"
    status_messages: ClassVar = {
        "sent": "done",
        "retrying": "not called yet, and kept for a later tick",
        "failed": "failed, and will not be retried",
        "unknown": "may or may not have happened, and will not be called again",
    }
    lapsed_error = "the runner stopped while it was calling"
    attempt_type = TaskAttempt

    def __init__(
        self,
        read_source: Callable[[], Tree],
        env: Mapping[str, str],
        redactor: Redactor,
        landed_runs: Callable[[Transaction], LandedRuns],
    ) -> None:
        self._read_source = read_source
        self._env = env
        self._redactor = redactor
        self._landed_runs = lru_cache(maxsize=1)(landed_runs)

    @cached_property
    def _source(self) -> Tree:
        return self._read_source()

    def read(self, tx: Transaction) -> list[CallGroup]:
        return read_call_groups(tx)

    def problems(self, group: CallGroup, index: int) -> list[str]:
        if importlib.util.find_spec("mcp") is None:
            return [needs_extra("an MCP server", "mcp")]
        try:
            server = self._resolve(group.calls[index].server, Path())
        except RunnerError as error:
            return [str(error)]
        program = server.argv[0] if server.argv else None
        # A program that is named by a path may be in the repository, which has not been copied yet.
        if program and "/" not in program and not shutil.which(program, path=server.env["PATH"]):
            return [self._redactor.text(f"{program} is not installed")]
        return []

    def make_job(self, tx: Transaction, group: CallGroup, index: int) -> CallTask:
        # Loading is slow, so it comes before the call is taken. See `PostHandler.make_job`.
        with background.HEAVY_IMPORT:
            importlib.import_module("runner.agent.mcp.client")
        return group.calls[index]

    def send(self, jobs: Mapping[tuple[str, int], CallTask]) -> list[TaskAttempt]:
        start_by = Deadline(_MAX_START_SECONDS)
        return [
            self._try(task, TaskAttempt(group_id=group_id, index=index, done=False), start_by)
            for (group_id, index), task in jobs.items()
        ]

    def update_ledger(self, step: OutboxStep, group: CallGroup) -> None:
        statuses = [task.status for task in group.calls]
        is_going_well = "waiting" in statuses and not any(task.error for task in group.calls)
        runs = self._landed_runs(step.tx)
        entry = None if statuses == group.recorded or is_going_well else runs.entry_of(group)
        if entry is None:
            return
        listed = tuple(listed_call(task.target, task.status, task.error) for task in group.calls)
        run = replace(entry, calls=listed)
        if group.status == "green":
            run = with_trouble_shown(replace(run, status="green", bullets=tuple(group.bullets)))
        group.recorded = statuses
        group.recorded_at = runs.amend(run, group.recorded_at, step.now)
        step.report.amended[group.id] = run

    def _try(self, task: CallTask, attempt: TaskAttempt, start_by: Deadline) -> TaskAttempt:
        """Start the server and make one call. Only a failure before the call leaves it to be tried again."""
        from runner.agent.mcp import client  # This imports the MCP SDK, which is an optional extra.

        if start_by.ended:
            return replace(attempt, error="other calls used up the time")
        with ExitStack() as stack:
            try:
                scratch = stack.enter_context(temporary_folder("mcp"))
                server = self._resolve(task.server, scratch / "source")
                if server.kind == "stdio":
                    copy_source(self._source, scratch / "source")
                (connection,) = stack.enter_context(client.connect([server], scratch))
                offered = [tool.name for tool in connection.tools(start_by)]
            except (ToolFailed, RunnerError, OSError) as error:
                return replace(attempt, error=self._reason(error))
            if task.tool not in offered:
                return replace(attempt, error="the server does not offer that tool at present")
            try:
                connection.call(task.tool, task.arguments, Deadline(_MAX_CALL_SECONDS))
            except client.ErrorResult as error:
                return replace(attempt, error=self._reason(error), permanent=True)
            except ToolFailed as error:
                return replace(attempt, done=True, doubt=self._reason(error))
        return replace(attempt, done=True)

    @cached_property
    def _entries(self) -> Mapping[str, Mapping[str, Any]]:
        return read_mcp_servers(self._source)

    def _resolve(self, name: str, source_copy: Path) -> config.McpServer:
        if name not in self._entries:
            raise RunnerError(f"the MCP server {name!r} is not in .mcp.json on the default branch")
        return config.resolve(name, self._entries[name], self._env, self._redactor, source_copy)

    def _reason(self, error: Exception) -> str:
        redacted = self._redactor.text(without_server_log(str(error)))
        return shorten(redacted, _MAX_ERROR_LENGTH, placeholder="…") or "it gave no reason"
