"""This module sums up earlier tool calls, for the classifier and for an agent whose context was cleared."""

from collections.abc import Sequence

from runner.agent.calls import CallOutcome, LoggedCall
from runner.agent.session_types import LastingCall
from runner.agent.sizes import clip, one_line
from runner.routine.tool_table import MCP_PREFIX

_MIN_BYTES_FOR_BOTH_ENDS = 200
_MAX_LASTING_CALL_BYTES = 450


def summarise_calls(calls: Sequence[LoggedCall], max_bytes: int) -> str:
    """Return a line for each call, within `max_bytes`. Calls that can change something get more room."""
    bare_bytes = sum(len(_line_for(call, 0).encode()) + 1 for call in calls)
    weights = [1 if call.read_only else 3 for call in calls]
    bytes_per_weight = max(0, max_bytes - bare_bytes) // max(1, sum(weights))
    lines = [_line_for(call, bytes_per_weight * weight) for call, weight in zip(calls, weights, strict=True)]
    return clip("\n".join(lines), max_bytes)


def lasting_calls(calls: Sequence[LoggedCall]) -> list[LastingCall]:
    """Return the MCP and Routines calls that may have changed something. A failed one may have, too."""
    return [
        LastingCall(call.tool, _line_for(call, _MAX_LASTING_CALL_BYTES))
        for call in calls
        if call.tool == "Routines" or call.tool.startswith(MCP_PREFIX)
        if not (call.read_only or call.outcome.denied or call.outcome.only_confirms)
    ]


def _line_for(call: LoggedCall, room: int) -> str:
    arguments = _shorten(call.arguments, room * 2 // 3)
    result = _shorten(call.outcome.text, room // 3)
    return f"{call.tool} {arguments} -> {_status(call.outcome)}: {result}"


def _status(outcome: CallOutcome) -> str:
    if outcome.ok:
        return "ok"
    return "DENIED" if outcome.denied else "FAILED"


def _shorten(text: str, max_bytes: int) -> str:
    """Keep both ends of the text. Where there is too little room for that, keep only its start."""
    if max_bytes >= _MIN_BYTES_FOR_BOTH_ENDS:
        return one_line(text, max_bytes)
    data = " ".join(text.split()).encode(errors="replace")
    if len(data) <= max_bytes:
        return data.decode()
    return f"{data[:max_bytes].decode(errors='ignore')}…"
