"""Builds a reply from the Messages API's stream of events.

The SDK's own helper parses a tool's whole input again on each piece, and fills in a truncated one.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.agent.model import Block, Reply, Request, Usage


class ReplyBuilder:
    def __init__(self, regional: bool = False) -> None:
        self._regional = regional
        self.started = False
        self._usage: dict[str, Any] = {}
        self._ending: dict[str, Any] = {}
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: Mapping[str, Any]) -> None:
        self.started = True
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                self._ending.update(event["delta"])
                self._count(event.get("usage"))

    def reply(self) -> Reply | None:
        """None if the stream ended before the reply did."""
        if not self._ending.get("stop_reason"):
            return None
        for (index, field), pieces in self._pieces.items():
            block, joined = self._blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + joined
            elif joined:
                block["input"] = _arguments(joined)
        details = self._ending.get("stop_details") or {}
        refusal = details.get("explanation") or details.get("category")
        blocks = self._blocks.values()
        garbled = frozenset(str(block.get("id")) for block in blocks if _is_garbled(block))
        content = [_checked(block) for block in blocks]
        return Reply(content, str(self._ending["stop_reason"]), self._billed(), refusal, garbled)

    def most_billed(self, request: Request, *, server_stopped: bool) -> Usage | None:
        """A bound for a reply that broke off. Unless the server said so, it may have gone on writing."""
        usage = self._billed()
        if usage is None or request.passes > 1:
            return None
        return usage if server_stopped and not self._blocks else replace(usage, output=request.max_tokens)

    def _count(self, usage: Mapping[str, Any] | None) -> None:
        # Totals so far, so later ones replace earlier ones.
        self._usage.update({name: value for name, value in (usage or {}).items() if value is not None})

    def _extend(self, index: int, delta: Mapping[str, Any]) -> None:
        if "citation" in delta:
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        for field in ("text", "thinking", "signature", "partial_json"):
            if field in delta:
                self._pieces[index, field].append(delta[field])

    def _billed(self) -> Usage | None:
        usage = read_usage(self._usage)
        return replace(usage, regional=usage.regional or self._regional) if usage.prompt else None


def read_usage(usage: Mapping[str, Any]) -> Usage:
    """Compatible servers leave some of these counts out."""
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    counts = [*map(usage.get, names), (usage.get("server_tool_use") or {}).get("web_search_requests")]
    fresh, output, read, write, searches = (max(0, int(count or 0)) for count in counts)
    return Usage(fresh, output, read, write, searches, regional=usage.get("inference_geo") == "us")


def _arguments(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _is_garbled(block: Block) -> bool:
    return not isinstance(block.get("input", {}), dict)


def _checked(block: Block) -> Block:
    needed = {"text": ("text",), "tool_use": ("id", "name")}.get(block["type"], ())
    if not all(isinstance(block.get(field), str) for field in needed):
        raise ValueError(f"a {block['type']} block is incomplete")
    if _is_garbled(block) or (block["type"] == "tool_use" and "input" not in block):
        block["input"] = {}
    # JSON can spell a lone surrogate, which could be neither sent back nor saved.
    valid: Block = json.loads(json.dumps(block, ensure_ascii=False).encode(errors="replace"))
    return valid
