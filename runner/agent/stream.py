"""This module builds a reply from the Messages API's stream of events.

The SDK's own helper is not used, because it parses a tool's whole input again for each piece, and it
completes an input that was cut off.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.agent.model import Block, Reply, Request, Usage


class ReplyBuilder:
    """Collects the events of one stream. `regional` says that the provider bills at its regional rate."""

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
                self._update_usage(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                self._add_piece(event["index"], event["delta"])
            case "message_delta":
                self._ending.update(event["delta"])
                self._update_usage(event.get("usage"))

    def reply(self) -> Reply | None:
        """Return the finished reply, or None if the stream ended before the reply did."""
        if not self._ending.get("stop_reason"):
            return None
        for (index, field), pieces in self._pieces.items():
            block = self._blocks[index]
            joined = "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + joined
            elif joined:
                block["input"] = _parse_arguments(joined)
        details = self._ending.get("stop_details") or {}
        blocks = self._blocks.values()
        # These must be noted before _checked replaces their arguments.
        garbled = frozenset(str(block.get("id")) for block in blocks if _is_garbled(block))
        return Reply(
            content=[_checked(block) for block in blocks],
            stop_reason=str(self._ending["stop_reason"]),
            usage=self._billed_usage(),
            refusal=details.get("explanation") or details.get("category"),
            garbled=garbled,
        )

    def most_billed(self, request: Request, *, server_stopped: bool) -> Usage | None:
        """Return the most that a reply which broke off can have cost, or None for its whole worst case.

        Unless the server itself said that it stopped, it may have gone on writing.
        """
        usage = self._billed_usage()
        if usage is None or request.passes > 1:
            return None
        if server_stopped and not self._blocks:
            return usage
        return replace(usage, output=request.max_tokens)

    def _update_usage(self, usage: Mapping[str, Any] | None) -> None:
        # Each count is a total so far, so a later one replaces an earlier one.
        self._usage.update({name: value for name, value in (usage or {}).items() if value is not None})

    def _add_piece(self, index: int, delta: Mapping[str, Any]) -> None:
        if "citation" in delta:
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        for field in ("text", "thinking", "signature", "partial_json"):
            if field in delta:
                self._pieces[index, field].append(delta[field])

    def _billed_usage(self) -> Usage | None:
        usage = read_usage(self._usage)
        return replace(usage, regional=usage.regional or self._regional) if usage.prompt else None


def read_usage(usage: Mapping[str, Any]) -> Usage:
    """Read the API's `usage` object. Servers that only imitate the API leave some of its counts out."""
    server_tools = usage.get("server_tool_use") or {}
    return Usage(
        input=_count(usage.get("input_tokens")),
        output=_count(usage.get("output_tokens")),
        cache_read=_count(usage.get("cache_read_input_tokens")),
        cache_write=_count(usage.get("cache_creation_input_tokens")),
        searches=_count(server_tools.get("web_search_requests")),
        regional=usage.get("inference_geo") == "us",
        batched=usage.get("service_tier") == "batch",
        hour_cache_write=_count((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")),
        thinking=_count((usage.get("output_tokens_details") or {}).get("thinking_tokens")),
    )


def _count(value: Any) -> int:
    return max(0, int(value or 0))


def _parse_arguments(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _is_garbled(block: Block) -> bool:
    return not isinstance(block.get("input", {}), dict)


def _checked(block: Block) -> Block:
    """Return the block in a form that can be sent back. Raises ValueError if it lacks a field."""
    needed = {"text": ("text",), "tool_use": ("id", "name")}.get(block["type"], ())
    if not all(isinstance(block.get(field), str) for field in needed):
        raise ValueError(f"a {block['type']} block is incomplete")
    if _is_garbled(block) or (block["type"] == "tool_use" and "input" not in block):
        block["input"] = {}
    # JSON can spell a lone surrogate, which could be neither sent back nor saved.
    valid: Block = json.loads(json.dumps(block, ensure_ascii=False).encode(errors="replace"))
    return valid
