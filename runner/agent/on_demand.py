"""This module keeps the definitions of a large set of MCP tools out of the prompt until they are needed.

The API refuses a conversation whose tools change, and only some providers can defer tools themselves. So the
model gets two fixed tools: one shows definitions as its result, and the other calls a tool by name.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from runner.agent.model import Block, Reply
from runner.agent.sizes import token_bound
from runner.agent.tools.define import Arguments, define
from runner.agent.tools.tool import Tool, ToolDenied, ToolFailed
from runner.routine.tool_table import MCP_PREFIX

SEARCH_TOOL = "ToolSearch"
CALL_TOOL = "CallTool"

# Loading costs a turn, which a smaller set of tools does not earn back.
MAX_LISTED_TOOLS = 10
MAX_LISTED_BYTES = 12_000
MAX_USED_NAMED = 20  # A ledger line names this many of the tools that were called.

_MAX_LOADED_BYTES = 20_000  # A longer result might be clipped.
_MAX_CATALOGUE_BYTES = 12_000
_MAX_MATCHES = 5


class ToolsOnDemand:
    """Splits an agent's tools into those that each request lists, and those that are loaded on demand.

    Tools that the `instruction` names stay listed, as long as they make a small set.
    """

    def __init__(self, tools: Sequence[Tool], instruction: str) -> None:
        self.deferred = {tool.name: tool for tool in _to_defer(tools, instruction)}
        self.listed = [tool for tool in tools if tool.name not in self.deferred]
        self._loaded: set[str] = set()
        if self.deferred:
            self.listed += self._own_tools()

    def unwrapped(self, reply: Reply) -> Reply:
        """Return the reply with each CallTool call turned into a call of the tool that it names.

        Limits, approval, the record and the classifier then see it as they see any other call.
        """
        if not self.deferred:
            return reply
        return replace(reply, content=[self._unwrap(block) for block in reply.content])

    def forget_loaded(self) -> None:
        """A fresh context holds no definitions, so they must be loaded again."""
        self._loaded.clear()

    def usage(self, called: Iterable[str]) -> dict[str, Any] | None:
        """Say which MCP tools there were and which were called, so that `routine cost` can price the rest."""
        listed = [tool for tool in self.listed if tool.name.startswith(MCP_PREFIX)]
        names = {tool.name for tool in listed} | self.deferred.keys()
        if not names:
            return None
        return {
            "listed": len(listed),
            "listed_bytes": definition_bytes(listed),
            "deferred": len(self.deferred),
            "deferred_bytes": definition_bytes(self.deferred.values()),
            "used": sorted(names.intersection(called))[:MAX_USED_NAMED],
        }

    def _own_tools(self) -> list[Tool]:
        search = define(
            SEARCH_TOOL,
            f"Load tools for {CALL_TOOL}, by `names` or by the words of a `query`. Load all that you need"
            f" at once. You have these:\n{_catalogue(self.deferred)}",
            self._search,
            required={},
            optional={"names": list, "query": str},
            read_only=True,
            shows_files=True,  # Definitions are masked already, and a second guess would spoil a schema.
        )
        call = define(
            CALL_TOOL,
            f"Call a tool that {SEARCH_TOOL} has loaded.",
            self._refuse_unloaded,
            required={"name": str},
            optional={"arguments": dict},
        )
        return [search, call]

    def _unwrap(self, block: Block) -> Block:
        if block["type"] != "tool_use" or block["name"] != CALL_TOOL:
            return block
        tool = self._find(block["input"].get("name"))
        arguments = block["input"].get("arguments")
        if tool and tool.name in self._loaded and isinstance(arguments, dict | None):
            return {**block, "name": tool.name, "input": arguments or {}}
        return block

    def _refuse_unloaded(self, arguments: Arguments) -> str:
        """Answer a call that was not unwrapped. Guessed arguments could do harm, so it is not made."""
        tool = self._find(arguments["name"])
        if tool is None:
            raise ToolDenied(
                f"{arguments['name']} is not among the tools of {SEARCH_TOOL}. Give one's full name, or call"
                " a listed tool directly."
            )
        raise ToolFailed(f"Not run, as you had not read its definition. Call it again.\n{self._load([tool])}")

    def _find(self, name: object) -> Tool | None:
        """Return the tool of that name. The server's prefix may be left out, if no other tool fits."""
        if isinstance(name, str) and name in self.deferred:
            return self.deferred[name]
        fitting = [tool for tool in self.deferred.values() if _short_name(tool.name) == name]
        return fitting[0] if len(fitting) == 1 else None

    def _search(self, arguments: Arguments) -> str:
        named = {name: self._find(name) for name in arguments.get("names", ())}
        unknown = [name for name, tool in named.items() if tool is None]
        found = [*filter(None, named.values()), *self._matching(arguments.get("query", ""))]
        note = f"No one tool is named {', '.join(unknown)}. " if unknown else ""
        if not found:
            raise ToolFailed(f"{note}Nothing was found. Give full `names`, or other words in `query`.")
        return f"{note}\n{self._load(found)}".strip()

    def _matching(self, query: str) -> list[Tool]:
        """Return the tools with most of the query's words. A word counts more in a name."""
        words = set(re.findall(r"[^\W_]+", query.casefold()))

        def score(tool: Tool) -> int:
            name = tool.name.removeprefix(MCP_PREFIX).casefold()
            description = tool.description.casefold()
            return sum(3 * (word in name) + (word in description) for word in words)

        return sorted(filter(score, self.deferred.values()), key=score, reverse=True)[:_MAX_MATCHES]

    def _load(self, tools: Sequence[Tool]) -> str:
        lines = []
        left_out = []
        room = _MAX_LOADED_BYTES
        for name, tool in {tool.name: tool for tool in tools}.items():
            size = definition_bytes([tool])
            if size > room:
                left_out.append(name)
                continue
            room -= size
            self._loaded.add(name)
            lines.append(json.dumps(tool.definition(), ensure_ascii=False, separators=(",", ":")))
        if left_out:
            lines.append(f"There was no room for {', '.join(left_out)}. Ask for them again.")
        return "\n".join(lines)


def definition_bytes(tools: Iterable[Tool]) -> int:
    return sum(token_bound(tool.definition()) for tool in tools)


def _to_defer(tools: Sequence[Tool], instruction: str) -> list[Tool]:
    # A definition that no result could hold has to stay in the prompt.
    candidates = [
        tool
        for tool in tools
        if tool.name.startswith(MCP_PREFIX) and definition_bytes([tool]) <= _MAX_LOADED_BYTES
    ]
    words = set(re.findall(r"[\w-]+", instruction)) if candidates else set()
    others = [tool for tool in candidates if words.isdisjoint((tool.name, _short_name(tool.name)))]
    named = [tool for tool in candidates if tool not in others]
    deferred = candidates if _is_large(named) else others
    return deferred if _is_large(deferred) else []


def _is_large(tools: Sequence[Tool]) -> bool:
    return len(tools) > MAX_LISTED_TOOLS and definition_bytes(tools) > MAX_LISTED_BYTES


def _short_name(name: str) -> str:
    return name.removeprefix(MCP_PREFIX).partition("__")[2]


def _catalogue(names: Iterable[str]) -> str:
    """List the names by server. If they are too many even for that, only count them."""
    by_prefix = defaultdict(list)
    for name in names:
        short_name = _short_name(name)
        by_prefix[name.removesuffix(short_name)].append(short_name)
    listed = "\n".join(f"{prefix}{{{','.join(group)}}}" for prefix, group in by_prefix.items())
    if len(listed) <= _MAX_CATALOGUE_BYTES:
        return listed
    return "\n".join(f"{prefix}* ({len(group)} tools; use `query`)" for prefix, group in by_prefix.items())
