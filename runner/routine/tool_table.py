"""This is the one list of the runner's tools that a routine can name in `tools`.

The schema, the lint, the plan, the workflows and the run all read it. It holds only facts, so that
`routine validate` does not have to import the tools themselves.

To add a tool, add a row to TOOLS and write `runner/agent/tools/<module>.py` with a `build` function.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

MCP_PREFIX = "mcp__"


class ToolFacts(NamedTuple):
    """What the rest of the runner must know about a tool without loading it."""

    name: str
    # This module of runner.agent.tools builds the tool.
    module: str
    # The tool can change files in the checkout.
    writes_files: bool = False
    # The tool runs shell commands, so it needs the sandbox.
    runs_shell: bool = False
    # The tool reaches the web even without `network`, and the plan shows that.
    reaches_web: bool = False
    # The routine's workflow needs the permission to write pull requests.
    opens_pull_requests: bool = False
    # The tool uses the model or the log of calls, so it is built only when the session starts.
    needs_session: bool = False
    # The tool touches nothing outside the run, so an eval uses it. It answers any other from a case.
    stays_in_checkout: bool = False
    # This tells the lint how to spot the name in an instruction. A common "word" counts only in "the Read
    # tool", a "command" also counts in "use Grep", and a "unique" name counts anywhere.
    name_kind: Literal["word", "command", "unique"] = "word"


TOOLS = (
    ToolFacts("Read", "read", stays_in_checkout=True),
    ToolFacts("Write", "write", stays_in_checkout=True, writes_files=True),
    ToolFacts("Edit", "edit", stays_in_checkout=True, writes_files=True),
    ToolFacts("Glob", "glob", stays_in_checkout=True, name_kind="command"),
    ToolFacts("Grep", "grep", stays_in_checkout=True, name_kind="command"),
    ToolFacts(
        "Bash", "bash", stays_in_checkout=True, writes_files=True, runs_shell=True, name_kind="command"
    ),
    ToolFacts("Task", "task", stays_in_checkout=True, needs_session=True),
    ToolFacts("WebSearch", "web_search", reaches_web=True, needs_session=True, name_kind="unique"),
    ToolFacts("WebFetch", "web_fetch", reaches_web=True, needs_session=True, name_kind="unique"),
    ToolFacts("Memory", "memory", stays_in_checkout=True),
    ToolFacts("Routines", "routines", opens_pull_requests=True),
    ToolFacts("ReadRoutines", "read_routines", name_kind="unique"),
)

# Claude Code has these other names for our tools.
ALIASES = {"MultiEdit": "Edit", "LS": "Glob", "NotebookRead": "Read", "Agent": "Task"}

# A routine may name these tools of Claude Code, but its runs go without them.
LEFT_OUT = (
    *("AskUserQuestion", "BashOutput", "EnterPlanMode", "ExitPlanMode", "KillBash", "KillShell"),
    *("ListMcpResourcesTool", "LSP", "NotebookEdit", "ReadMcpResourceTool", "SendMessage", "Skill"),
    *("SlashCommand", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate"),
    *("TeamCreate", "TeamDelete", "TodoRead", "TodoWrite", "ToolSearch"),
)

_BY_NAME = {tool.name: tool for tool in TOOLS}


def facts_of(names: Iterable[str]) -> list[ToolFacts]:
    """Return the rows for these tool names, in the order given. MCP tools have no row."""
    return [_BY_NAME[name] for name in names if name in _BY_NAME]


def writes_files(names: Iterable[str]) -> bool:
    return any(tool.writes_files for tool in facts_of(names))


def runs_shell(names: Iterable[str]) -> bool:
    return any(tool.runs_shell for tool in facts_of(names))


def opens_pull_requests(names: Iterable[str]) -> bool:
    return any(tool.opens_pull_requests for tool in facts_of(names))


def web_tools(names: Iterable[str]) -> list[str]:
    """Return those of the names whose tools reach the web."""
    return [tool.name for tool in facts_of(names) if tool.reaches_web]


def tool_name_schema() -> dict[str, Any]:
    """Return the JSON Schema for one item of `tools` or `disallowedTools`."""
    return {
        "type": "string",
        "anyOf": [
            {"enum": [*_BY_NAME, *ALIASES, *LEFT_OUT]},
            {"pattern": r"^(?=.{1,256}$)Bash\(\s*\S.*\)$(?!\n)"},
            {"pattern": r"^(?=.{1,256}$)mcp__[A-Za-z0-9_.-]*[A-Za-z0-9.-](__\*)?$"},
            {"pattern": r"^(?=.{1,256}$)mcp__[A-Za-z0-9_.-]+__[A-Za-z0-9_.-]+$"},
        ],
        "errorMessage": f"must be one of {', '.join(_BY_NAME)}, or mcp__server__tool",
        "x-same-as": dict(ALIASES),
        "x-left-out": list(LEFT_OUT),
    }
