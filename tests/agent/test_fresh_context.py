import json
from itertools import count, repeat

import pytest

from tests.agent.sessions import briefing, last_said, play, tool
from tests.support.messages_api import finish, use

HAIKU = "claude-haiku-5-5"


def pages(size):
    """Each call returns a new page of that many bytes, which starts with its number."""
    numbers = count(1)
    return tool("Page", lambda _: f"page {next(numbers)}: {'word ' * (size // 5)}", read_only=True)


def obedient(body):
    """It works until it is told to finish, and saves a checkpoint when it is asked to."""
    if "is nearly used up" in last_said(body):
        return finish("amber")
    if "Call Checkpoint" in last_said(body):
        return use("Checkpoint", marker="Half is done.")
    return use("Page").but(output_tokens=300)


def restarts(run):
    return [step for step in run.steps if step.kind == "restart"]


@pytest.mark.parametrize("cap", [0.5, 1])
def test_a_long_run_can_use_85_percent_of_its_budget_and_still_finish(cap):
    run = play(repeat(obedient), cap=cap, tools=[pages(8000)], max_turns=500, max_tool_calls=500)
    assert (run.ending, run.review.verdict) == ("finished", "done")
    assert 0.85 * cap <= run.api.billed_usd <= cap
    assert len(run.markers) == len(restarts(run)) > 0
    assert "Half is done." in json.dumps(run.api.turns[-1]["messages"][0])


def test_no_request_reaches_the_dearer_tier_and_no_result_goes_unread():
    run = play([*[use("Page")] * 30, finish()], model_id=HAIKU, tools=[pages(29_000)], max_turns=50)
    assert run.ending == "finished" and len(restarts(run)) == 2
    assert 70_000 < max(map(run.api.count, run.api.turns)) <= 100_000
    for number, body in enumerate(run.api.turns[1:], 1):
        assert f"page {number}: {'word ' * 5800}" in last_said(body) + str(body["messages"][-2:])


def test_a_model_with_one_tier_keeps_its_history():
    run = play([*[use("Page")] * 16, finish()], cap=5, tools=[pages(29_000)])
    assert run.ending == "finished" and not restarts(run)


def test_a_tier_that_the_instruction_nearly_fills_clears_nothing():
    context = briefing(instruction="word " * 70_000)
    run = play([*[use("Page")] * 4, finish()], model_id=HAIKU, tools=[pages(29_000)], prompt_context=context)
    assert run.ending == "finished" and not restarts(run)


def test_a_reply_that_makes_the_history_too_dear_does_not_end_the_run():
    script = [*[use("Page")] * 3, use("Page").but(output_tokens=6000), finish()]
    run = play(script, cap=0.22, tools=[pages(29_000)], compliance=None)
    assert run.ending == "finished" and restarts(run)
