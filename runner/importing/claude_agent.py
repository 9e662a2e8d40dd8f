"""Converts a Claude Code agent file, whose keys are mostly those of a routine already."""

import re
from collections.abc import Container

from runner.importing.budget import DEFAULT_MINUTES, set_budget
from runner.importing.draft import ImportDraft
from runner.importing.source import CannotCarry, SourceFile, SourceKey
from runner.routine.restrictions import is_restriction
from runner.routine.tool_table import ALIASES, MCP_PREFIX

_READING_TOOLS = ("Read", "Glob", "Grep")
# An agent with no `tools` has these, and any MCP tools of the session that starts it.
_INHERITED_TOOLS = (*_READING_TOOLS, "Write", "Edit", "Bash", "WebFetch", "WebSearch")
# These only keep a session's own lists and shells in order.
_BOOKKEEPING_TOOLS = (
    *("TodoRead", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop"),
    *("BashOutput", "KillBash", "KillShell", "ToolSearch", "EnterPlanMode", "ExitPlanMode"),
)
NO_EFFECT = {
    "background": "says whether a session waits for the agent, and a run has no such session",
    "isolation": "asks for a checkout of its own, which every run has",
}
# A comma inside brackets, as in Agent(a, b), does not end a tool's name.
_TOOL_NAME = re.compile(r"[^\s,(]++(?:\([^)]*+\))?")


def convert_agent(source: SourceFile, draft: ImportDraft, servers: Container[str]) -> None:
    """Fill in the draft. `servers` are the MCP servers that the project defines."""
    root = source.root
    draft.instruction = source.body
    name = root.get("name")
    with draft.attempt(name):
        if name.raw() not in ("", draft.name):
            draft.fields["title"] = name.raw()
    for field in ("description", "color", "model", "effort"):
        key = root.get(field)
        with draft.attempt(key):
            if key.raw().strip():
                draft.fields[field] = key.raw().strip()
    for field, reason in NO_EFFECT.items():
        draft.ignore(root.peek(field), reason)
    turns = None
    with draft.attempt(root.get("maxTurns")):
        turns = root.get("maxTurns").number()
    set_budget(draft, DEFAULT_MINUTES, turns)
    draft.fields["tools"] = []
    with draft.attempt(root.get("tools")):
        _carry_tools(root, draft, servers)
    _carry_extensions(root, draft, servers)
    _keep_restrictions(root, draft)
    _note_differences(root, draft)
    draft.leave_unread(root)


def _tool_names(key: SourceKey) -> list[str]:
    return [name for text in key.texts() for name in _TOOL_NAME.findall(text)]


def _carry_tools(root: SourceKey, draft: ImportDraft, servers: Container[str]) -> None:
    key = root.get("tools")
    asked = _tool_names(key)
    if key.value is None or asked == ["*"]:
        asked = list(_INHERITED_TOOLS)
    denied = _tool_names(root.get("disallowedTools"))
    # A routine cannot deny part of a tool, as Bash(rm *) does, so it goes without all of that tool.
    for name in denied:
        if "(" in name:
            draft.leave(root.get("disallowedTools"), f"denies only {name}, so that whole tool is left out")
    denied = [name.partition("(")[0] for name in denied]
    denied_here = {ALIASES.get(name, name) if name == "Agent" else name for name in denied}
    missing = []
    for name in asked:
        own_name = ALIASES.get(name, name)
        if {name, own_name.partition("(")[0]} & denied_here or name in _BOOKKEEPING_TOOLS:
            continue
        if _is_available(own_name, servers):
            draft.extend("tools", own_name)
        elif not (name == "Skill" and root.peek("skills")):
            missing.append(name)
    denied_mcp_tools = [name for name in denied if name.startswith(MCP_PREFIX)]
    if denied_mcp_tools:
        draft.fields["disallowedTools"] = denied_mcp_tools
    if missing:
        remedy = "; define the server in .mcp.json first" if MCP_PREFIX in "".join(missing) else ""
        draft.leave(key, f"has {', '.join(missing)}, which a run cannot offer{remedy}")


def _is_available(name: str, servers: Container[str]) -> bool:
    if name.startswith(MCP_PREFIX):
        return name.split("__")[1] in servers
    return name in (*_INHERITED_TOOLS, "Task") or name.startswith("Bash(")


def _carry_extensions(root: SourceKey, draft: ImportDraft, servers: Container[str]) -> None:
    skills = root.get("skills")
    with draft.attempt(skills):
        if _tool_names(skills):
            draft.fields["skills"] = _tool_names(skills)
    for server in root.get("mcpServers").items():
        with draft.attempt(server):
            if server.is_mapping or server.text() not in servers:
                raise CannotCarry(
                    server, "has a server that .mcp.json does not define; define it there first"
                )
            draft.extend("mcpServers", server.text())
    memory = root.get("memory")
    with draft.attempt(memory):
        if memory.text():
            draft.extend("tools", "Memory")
            draft.glossary.append("Your memory is the `Memory` tool, and not a folder. Search it first.")
            draft.note(memory, "is now the Memory tool, whose notes are committed and start empty")


def _keep_restrictions(root: SourceKey, draft: ImportDraft) -> None:
    """Leave the agent only the tools that read, if it was in plan mode or had a limit that would not hold."""
    mode = root.get("permissionMode")
    is_planning = mode.value == "plan"
    if is_planning or not is_restriction(mode.name, mode.value):
        mode.settled = True
    limits = [key for key in root.unread() if is_restriction(key.name, key.value)]
    for key in limits:
        draft.leave(key, "may limit the agent in a way that a run cannot, so it keeps only tools that read")
    if is_planning or limits:
        draft.fields["tools"] = [name for name in draft.fields["tools"] if name in _READING_TOOLS]
        draft.fields.pop("mcpServers", None)


def _note_differences(root: SourceKey, draft: ImportDraft) -> None:
    tools = {name.partition("(")[0] for name in draft.fields["tools"]}
    if tools & {"Write", "Edit", "Bash"}:
        draft.note(root, f"only files in reports/{draft.name}/ are kept; for others, add `propose: true`")
    if "Bash" in tools:
        draft.note(root, "Bash has no network until you list hosts in `network`")
