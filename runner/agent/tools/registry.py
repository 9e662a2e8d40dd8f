"""This module builds the tools that a routine is granted, from the table in runner/routine/tool_table.py.

Each row of that table names a module of this package, which has a function `build(context) -> Tool`.
The context is a ToolContext, or a SessionToolContext if the row says `needs_session`.

Finish, Checkpoint, Skill and MCP tools have no row, because `tools` does not grant them by a fixed name.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from runner.agent.tools.context import ToolContext
from runner.agent.tools.tool import Tool
from runner.routine.tool_table import TOOLS

if TYPE_CHECKING:
    from runner.agent.tools.session_context import SessionToolContext


def build_tools(context: ToolContext) -> list[Tool]:
    """Return the granted tools that can be built before the session starts."""
    return _build_granted(context, needs_session=False)


def build_session_tools(context: "SessionToolContext") -> list[Tool]:
    """Return the granted tools that use the model or the log of calls."""
    return _build_granted(context, needs_session=True)


def _build_granted(context: "ToolContext | SessionToolContext", *, needs_session: bool) -> list[Tool]:
    # The table's order is fixed, so the prompt cache holds however a routine orders its `tools`.
    rows = [row for row in TOOLS if row.name in context.routine.tools and row.needs_session == needs_session]
    return [import_module(f"runner.agent.tools.{row.module}").build(context) for row in rows]
