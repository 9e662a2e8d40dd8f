"""This module works out what a run is granted from `tools`, `disallowedTools`, `mcpServers` and `skills`.

Those fields may be written as they are for Claude Code, with its names for the tools.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.routine.command_patterns import pattern_of, simple_commands
from runner.routine.problems import FileReport, nearest
from runner.routine.tool_table import ALIASES, LEFT_OUT, MCP_PREFIX


class Granted(NamedTuple):
    tools: tuple[str, ...]
    servers: tuple[str, ...]  # These MCP servers are granted with all their tools.
    skills: tuple[str, ...]
    disallowed: tuple[str, ...]  # These single tools are kept back from those servers.
    bash_commands: tuple[str, ...]  # If there are any of these patterns, Bash runs only what they allow.


class _Written(NamedTuple):
    """The four fields, as a file has them."""

    tools: tuple[str, ...]
    disallowed: tuple[str, ...]
    servers: tuple[str, ...]
    skills: tuple[str, ...]


def read_grants(fields: Mapping[str, Any], report: FileReport) -> Granted:
    """Return what the frontmatter `fields` grant, and add any problem with them to `report`."""
    written = _Written(
        *[tuple(fields[key] or ()) for key in ("tools", "disallowedTools", "mcpServers", "skills")]
    )
    return _granted_if_sound(written) or _granted(written, report)


@lru_cache(maxsize=256)
def _granted_if_sound(written: _Written) -> Granted | None:
    """Return None if there is a problem to report. This is cached, as many routines ask for the same."""
    report = FileReport("")
    granted = _granted(written, report)
    return None if report.problems else granted


def _granted(written: _Written, report: FileReport) -> Granted:
    denied = [name.removesuffix("__*") for name in written.disallowed]
    if "Agent" in denied:
        denied.append("Task")  # Claude Code has renamed this one tool.
    asked = ["Bash" if pattern_of(name) else name.removesuffix("__*") for name in written.tools]
    for name in filter(pattern_of, denied):
        message = f"disallowedTools: the runner cannot limit a tool as {name} does"
        report.error(("disallowedTools",), f"{message}; list in `tools` the commands that Bash may run")
    single_tools = [name for name in asked if not _is_whole_server(name)]
    whole_servers = list(written.servers)
    whole_servers += [_server_of(name) for name in asked if _is_whole_server(name)]
    limited_servers = set(map(_server_of, single_tools)) - {""}
    _check_denied_servers(denied, {*whole_servers, *limited_servers}, report)

    allowed = [name for name in single_tools if name not in denied]
    _warn_of_left_out(allowed, bool(written.skills), report)
    own_names = [ALIASES.get(name, name) for name in allowed if name not in LEFT_OUT]
    tools = _unique(name for name in own_names if not _is_denied(name, denied))

    # Naming single tools limits a server to those. If all of them are denied, the server is dropped, since
    # it would otherwise be granted with all its tools.
    emptied = limited_servers - set(map(_server_of, tools))
    servers = _unique(
        name for name in whole_servers if name not in emptied and MCP_PREFIX + name not in denied
    )
    return Granted(
        tools=tools,
        servers=servers,
        skills=() if "Skill" in denied else _unique(written.skills),
        disallowed=_unique(name for name in denied if _server_of(name) in servers),
        bash_commands=_bash_commands(written.tools, report) if "Bash" in tools else (),
    )


def _bash_commands(tools: Sequence[str], report: FileReport) -> tuple[str, ...]:
    patterns = _unique(filter(None, map(pattern_of, tools)))
    if patterns and "Bash" in tools:
        report.error(
            ("tools",), "tools: Bash allows every command, so Bash(…) would limit nothing; remove one"
        )
    for pattern in patterns:
        try:
            simple_commands(pattern)
        except RunnerError as error:
            report.error(("tools",), f"tools: in Bash({pattern}), {error}")
    return patterns


def _server_of(tool: str) -> str:
    """Return the MCP server that a tool belongs to, or "" for one of the runner's own tools."""
    return tool.split("__")[1] if tool.startswith(MCP_PREFIX) else ""


def _is_whole_server(tool: str) -> bool:
    return tool == MCP_PREFIX + _server_of(tool)


def _is_denied(tool: str, denied: list[str]) -> bool:
    return tool in denied or MCP_PREFIX + _server_of(tool) in denied


def _check_denied_servers(denied: Iterable[str], granted: set[str], report: FileReport) -> None:
    """Report a likely typo in the name of a denied server, because it would leave the tool allowed."""
    for name in denied:
        server = _server_of(name)
        if not server or server in granted:
            continue
        near = nearest(server, granted, cutoff=0.75)
        if near:
            message = f"disallowedTools: {name} names a server that is not granted; did you mean {near}?"
            report.error(("disallowedTools",), message)


def _warn_of_left_out(tools: Iterable[str], has_skills: bool, report: FileReport) -> None:
    left_out = [name for name in tools if name in LEFT_OUT and not (name == "Skill" and has_skills)]
    if left_out:
        message = f"tools: a run goes without Claude Code's {', '.join(left_out)}; take that out of the list"
        report.warn(("tools",), message)


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
