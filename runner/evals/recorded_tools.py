"""Answers an agent's GitHub, MCP, web and Routines calls from a case's recorded results."""

import json
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from runner.agent.calls import CallOutcome, LoggedCall
from runner.agent.mcp import schema, staging
from runner.agent.sizes import clip, one_line
from runner.agent.tools.tool import Tool, ToolFailed
from runner.events.templates import MARKER, untrusted
from runner.github.reads.table import READS
from runner.redact import Redactor
from runner.routine.approval_field import needs_approval
from runner.routine.cases import Case, RecordedResult
from runner.routine.model import Routine
from runner.routine.tool_table import MCP_PREFIX, TOOLS

Arguments = Mapping[str, Any]

# Every other tool is answered from the case, so that a new tool has no outside effect by default.
_LIVE_TOOLS = ("Skill", *(tool.name for tool in TOOLS if tool.stays_in_checkout))
_MAX_LOGGED_BYTES = 2000
_UNTRUSTED_LABELS = {"GitHub": "github", "WebFetch": "web", "WebSearch": "web"}
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


class RecordedTools:
    """The tools of one run. `routine` is as its file has it, with its MCP servers."""

    def __init__(self, case: Case, routine: Routine, redactor: Redactor) -> None:
        self.calls: list[tuple[str, Arguments]] = []  # These are all the calls that the agent tried.
        self.log: list[LoggedCall] = []  # The judge of `done_when` is shown these.
        self.unanswered: list[str] = []  # These describe the calls that had no recorded result.
        self._case = case
        self._routine = routine
        self._redactor = redactor
        self._uses: Counter[int] = Counter()  # The keys are positions in the case's results.
        self._lock = threading.Lock()

    def adapt(self, granted: Sequence[Tool], staged_calls: list[Arguments]) -> list[Tool]:
        """Return the granted tools with their outside calls replaced, followed by the case's MCP tools."""
        # Each rung of a ladder starts afresh, and only the last one is judged.
        self.calls.clear()
        self.log.clear()
        self._uses.clear()
        tools = [self._offline(tool) for tool in granted]
        tools += [self._mcp_tool(name, staged_calls) for name in self._mcp_names()]
        return [replace(tool, call=partial(self._noted, tool)) for tool in tools]

    def _noted(self, tool: Tool, arguments: Arguments) -> str:
        self.calls.append((tool.name, arguments))
        try:
            result = tool.call(arguments)
        except ToolFailed as error:
            self._log(tool, arguments, str(error), ok=False)
            raise
        self._log(tool, arguments, result, ok=True)
        return result

    def _log(self, tool: Tool, arguments: Arguments, result: str, *, ok: bool) -> None:
        shown = clip(json.dumps(self._redactor.json(arguments), ensure_ascii=False), _MAX_LOGGED_BYTES)
        outcome = CallOutcome(clip(self._redactor.credentials(result), _MAX_LOGGED_BYTES), ok)
        self.log.append(LoggedCall(tool.name, shown, outcome, tool.read_only))

    def _offline(self, tool: Tool) -> Tool:
        if tool.name in _LIVE_TOOLS:
            return tool
        if tool.name == "GitHub":
            return replace(tool, call=partial(self._call_github, tool))
        return replace(tool, call=partial(self._answer, tool.name))

    def _call_github(self, tool: Tool, arguments: Arguments) -> str:
        """The real tool refuses what is not granted, and stages writes. Its client sends nothing."""
        action = arguments.get("action")
        if action not in tool.input_schema["properties"]["action"]["enum"]:
            return tool.call(arguments)
        if action in READS:
            return self._answer(tool.name, arguments)
        recorded = self._find(tool.name, arguments)
        if recorded and recorded.is_error:
            raise ToolFailed(recorded.text)
        return tool.call(arguments)

    def _answer(self, name: str, arguments: Arguments) -> str:
        recorded = self._find(name, arguments)
        if recorded is None:
            call = self._redactor.text(f"{name} {json.dumps(arguments, ensure_ascii=False)}")
            self.unanswered.append(one_line(call, 200))
            raise ToolFailed("Nothing is available for that call.")
        if recorded.is_error:
            raise ToolFailed(recorded.text)
        # A result that was saved from a run has the markers already.
        if name in _UNTRUSTED_LABELS and not recorded.text.startswith(f"<{MARKER} "):
            return untrusted(_UNTRUSTED_LABELS[name], recorded.text)
        return recorded.text

    def _find(self, name: str, arguments: Arguments) -> RecordedResult | None:
        """Return the result that names most of these arguments. Equal ones take turns, and the last stays."""
        results = self._case.results
        fitting = [
            position
            for position, result in enumerate(results)
            if result.tool == name and _has_arguments(arguments, result.arguments)
        ]
        if not fitting:
            return None
        most = max(len(results[position].arguments) for position in fitting)
        best = [position for position in fitting if len(results[position].arguments) == most]
        with self._lock:
            chosen = next((position for position in best if not self._uses[position]), best[-1])
            self._uses[chosen] += 1
        return results[chosen]

    def _mcp_names(self) -> list[str]:
        """Return the MCP tools that the case or the routine names, and that the routine may use."""
        routine = self._routine
        named = {*self._case.tools, *(result.tool for result in self._case.results), *routine.usable_tools}
        whole_servers = tuple(f"{MCP_PREFIX}{server}__" for server in routine.mcp_servers)
        granted = (name for name in named if name in routine.tools or name.startswith(whole_servers))
        allowed = set(granted).difference(routine.disallowed_mcp_tools)
        return sorted(name for name in allowed if name.startswith(MCP_PREFIX))

    def _mcp_tool(self, name: str, staged_calls: list[Arguments]) -> Tool:
        server, _, short_name = name.removeprefix(MCP_PREFIX).partition("__")
        described = self._case.tools.get(name, {})
        description = described.get("description", short_name)
        input_schema = described.get("input_schema") or self._guessed_schema(name)
        adapted = schema.adapt(input_schema)

        def stage(arguments: Arguments) -> str:
            call = {"server": server, "tool": short_name, "arguments": adapted.restored(arguments)}
            return staging.stage_call(staged_calls, call, input_schema, self._redactor)

        if needs_approval(self._routine.approval, server, short_name):
            return Tool(
                schema.api_name(name), f"{description}\n\n{staging.STAGING_NOTE}", adapted.schema, stage
            )
        return Tool(schema.api_name(name), description, adapted.schema, partial(self._answer, name))

    def _guessed_schema(self, name: str) -> dict[str, Any]:
        """Return a schema with the arguments that the tool's recorded results name."""
        properties = {}
        for result in self._case.results:
            for key, value in result.arguments.items():
                if result.tool == name and value is not None:
                    properties[key] = {"type": _JSON_TYPES[type(value)]}
        return {"type": "object", "properties": properties}


def _has_arguments(given: Arguments, recorded: Arguments) -> bool:
    return all(key in given and _is_same(given[key], value) for key, value in recorded.items())


def _is_same(given: Any, recorded: Any) -> bool:
    """Letter case does not count in a text, and a `*` in a recorded one stands for any characters."""
    if not isinstance(recorded, str):
        return bool(given == recorded)
    text = (given if isinstance(given, str) else json.dumps(given)).casefold()
    first, *others = recorded.casefold().split("*")
    if not others:
        return text == first
    if not text.startswith(first):
        return False
    rest = text[len(first) :]
    for part in others[:-1]:
        if part not in rest:
            return False
        rest = rest[rest.index(part) + len(part) :]
    return rest.endswith(others[-1])
