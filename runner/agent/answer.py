"""This module answers the tool calls of one reply, and decides whether a Finish among them may stand."""

from collections.abc import Mapping
from typing import NamedTuple

from runner.agent.calls import CallLog, CallOutcome, call_tool
from runner.agent.model import Reply
from runner.agent.session_types import SessionStep, check_time
from runner.agent.tools.tool import Tool

CUT_OFF = "Your reply reached its token limit and was cut off. Go on in smaller steps."

_GARBLED = "Not run: its arguments were not a valid JSON object. Send the call again."
_UNSEEN_FAILURE = "Another call in this reply failed. Read why, then call Finish again."


class CallsAnswer(NamedTuple):
    finished: bool
    outcomes: list[CallOutcome]  # Unless the agent has finished, each call has one, in the reply's order.


def answer_calls(reply: Reply, tools: Mapping[str, Tool], log: CallLog) -> CallsAnswer:
    """Run the reply's calls. Finish comes last, wherever it stands in the reply."""
    calls = reply.calls
    outcomes = _broken_calls(reply)
    ordinary = []
    finishing = []
    for index, call in enumerate(calls):
        if index in outcomes:
            log.transcribe(call, outcomes[index])
            continue
        tool = tools.get(call["name"])
        if tool and tool.ends_session:
            finishing.append(index)
        else:
            ordinary.append(index)

    results = log.run([calls[index] for index in ordinary], tools)
    outcomes.update(zip(ordinary, results, strict=True))
    check_time(log.deadline)

    refusal = _why_too_early_to_finish(reply, outcomes)
    for index in finishing:
        outcome = CallOutcome(refusal, ok=False) if refusal else call_tool(calls[index], tools)
        log.transcribe(calls[index], outcome)
        log.on_step(SessionStep("finish", log.turn, ok=outcome.ok))
        if outcome.ok:
            return CallsAnswer(finished=True, outcomes=[])
        outcomes[index] = outcome
    return CallsAnswer(finished=False, outcomes=[outcomes[index] for index in range(len(calls))])


def _broken_calls(reply: Reply) -> dict[int, CallOutcome]:
    """Return a failure, by position, for each call that did not arrive whole and so must not be run."""
    calls = reply.calls
    broken = {}
    for index, call in enumerate(calls):
        if call["id"] in reply.garbled:
            broken[index] = CallOutcome(_GARBLED, ok=False)
    if reply.stop_reason == "max_tokens" and reply.content[-1] is calls[-1]:
        broken[len(calls) - 1] = CallOutcome(CUT_OFF, ok=False)
    return broken


def _why_too_early_to_finish(reply: Reply, outcomes: Mapping[int, CallOutcome]) -> str | None:
    """Return the refusal for a Finish that was written before the agent could read the other results."""
    if not all(outcome.ok for outcome in outcomes.values()):
        return _UNSEEN_FAILURE
    calls = reply.calls
    unread = [calls[index]["name"] for index, outcome in outcomes.items() if not outcome.only_confirms]
    if reply.final or not unread:
        return None
    return (
        f"Not finished: you had not yet read the result of {', '.join(dict.fromkeys(unread))}. Read it,"
        " correct anything that you wrote without it, then call Finish again by itself."
    )
