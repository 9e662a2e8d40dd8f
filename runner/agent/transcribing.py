"""This module puts requests and replies in the form that transcripts and recordings share."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import takewhile
from typing import Any

from runner.agent.model import Reply, Request, Usage
from runner.routine.tool_table import MCP_PREFIX
from runner.transcript.writer import TranscriptWriter

USAGE_KEYS = ("input", "output", "cache_read", "cache_write", "searches")


def instruction_hash(instruction: str) -> str:
    """Return a short hash, by which a rehearsal can tell that the instruction has been edited."""
    return hashlib.sha256(instruction.strip().encode(errors="replace")).hexdigest()[:16]


def reply_fields(request: Request, reply: Reply) -> dict[str, Any]:
    """Return all that a rehearsal needs in order to give the same reply again."""
    usage = asdict(reply.usage or Usage())
    fields = {
        "for": request.purpose,
        "rung": request.rung,
        "about": request.about,
        "text": reply.text,
        "calls": [{"name": call["name"], "input": call["input"]} for call in reply.calls],
        "pages": reply.pages,
        "error": reply.web_error,
        "stop_reason": reply.stop_reason,
        # A replay of this reply must refuse its Finish if the live run did.
        "strict": len(reply.calls) > 1 and any(call["name"] == "Finish" for call in reply.calls),
        "batch": usage["batched"],
        "usage": {kind: usage[kind] for kind in USAGE_KEYS},
    }
    return {name: value for name, value in fields.items() if value}


def add_request(transcript: TranscriptWriter, request: Request, *, subtask: bool) -> None:
    """Add what is new in a request: a conversation's prompt, or what the runner has said since a reply.

    Tool results are left out, because each call is added with its own.
    """
    latest_first = takewhile(lambda message: message["role"] == "user", reversed(request.messages))
    new_messages = list(latest_first)[::-1]
    text = _text_of(new_messages)
    if len(new_messages) == len(request.messages):
        transcript.add(
            "prompt",
            **{"for": request.purpose},
            subtask=subtask or None,
            model=request.model,
            effort=request.effort,
            tools=[tool["name"] for tool in request.tools],
            mcp_tools=None if subtask else _mcp_tools(request),
            system=request.system,
            text=text,
        )
    elif text:
        transcript.add("notice", subtask=subtask or None, text=text)


def add_reply(
    transcript: TranscriptWriter, request: Request, reply: Reply, *, turn: int, cost_usd: float, subtask: bool
) -> None:
    thoughts = [block.get("thinking", "") for block in reply.content if block["type"] == "thinking"]
    transcript.add(
        "reply",
        turn=turn,
        subtask=subtask or None,
        model=request.model,
        cost_usd=round(cost_usd, 9),
        thinking="\n".join(thoughts).strip() or None,
        refusal=reply.refusal,
        **reply_fields(request, reply),
    )


def _mcp_tools(request: Request) -> dict[str, Any] | None:
    """An eval starts no server, so a case that is saved from this run needs what the servers offered."""
    tools = [*request.tools, *request.deferred_tools]
    offered = (tool for tool in tools if tool["name"].startswith(MCP_PREFIX))
    return {
        tool["name"]: {key: tool[key] for key in ("description", "input_schema")} for tool in offered
    } or None


def _text_of(messages: Sequence[Mapping[str, Any]]) -> str:
    texts = []
    for message in messages:
        content = message["content"]
        if isinstance(content, str):
            texts.append(content)
        else:
            texts += [block["text"] for block in content if block["type"] == "text"]
    return "\n\n".join(texts)
