"""This module holds what a tool's `build` function is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from runner.agent.memory import Memory
from runner.agent.tools.folder import Folder
from runner.agent.tools.tool import Tool
from runner.clock import Deadline
from runner.git.tree import Tree
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.sandbox.shell import Sandbox

if TYPE_CHECKING:
    from runner.github.writes.stager import WriteStager


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """The parts of a run that its tools work with."""

    routine: Routine
    # The agent works in this checkout.
    folder: Folder
    # This is the repository as it was committed, which the agent cannot change.
    source: Tree
    sandbox: Sandbox
    deadline: Deadline
    env: Mapping[str, str]
    redactor: Redactor
    # This says whether a path is one that no routine may change.
    is_protected: Callable[[str], bool]
    memory: Memory
    # The Routines tool manages the fleet, which this package cannot import, so the run supplies it.
    make_routines_tool: Callable[[], Tool]
    # This is None unless the routine has a `github` field. Its `access` serves for reading too.
    github: "WriteStager | None" = None
    # An MCP tool that needs approval adds each call to this list, and does not make it.
    staged_calls: list[Mapping[str, Any]] = field(default_factory=list)
    # Tools add each path that they write to this set.
    written: set[str] = field(default_factory=set)
