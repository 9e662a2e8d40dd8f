import json
from itertools import chain, repeat

import pytest

from tests.agent.sessions import INSTRUCTION, last_said, play
from tests.support.messages_api import finish, results, say, use

TASK = use("Task", prompt="Count the feeds")


def test_a_sub_agent_has_its_callers_tools_and_only_its_answer_comes_back():
    script = [TASK, use("Echo", text="bulky reading") + use("Task") + finish(), say("14 feeds"), finish()]
    run = play(script, grants=["Task"])
    _, sub, _, back = run.api.turns
    assert [tool["name"] for tool in sub["tools"]] == ["Echo"]
    assert "Count the feeds" in last_said(sub) and INSTRUCTION not in json.dumps(sub)
    assert results(back)[0]["content"] == "14 feeds" and "bulky" not in json.dumps(back)
    assert [(call.tool, call.denied) for call in run.calls] == [
        ("Echo", False),
        ("Task", True),
        ("Finish", True),
        ("Task", False),
    ]
    assert (run.turns, run.meter.spent_usd) == (2, pytest.approx(run.api.billed_usd))


@pytest.mark.parametrize(("limit", "ending"), [({"cap": 0.1}, "cost"), ({"max_tool_calls": 3}, "tool_calls")])
def test_a_sub_agent_reaches_the_runs_limits(limit, ending):
    run = play(chain([TASK], repeat(use("Echo").but(output_tokens=1000))), grants=["Task"], **limit)
    assert run.ending == ending and run.api.billed_usd <= 0.1


def test_a_sub_agent_out_of_turns_is_a_failed_call():
    run = play([TASK, *[use("Echo")] * 3, finish("amber")], grants=["Task"], max_turns=3)
    assert (run.ending, run.calls[-1].ok) == ("finished", False)


@pytest.mark.parametrize("options", [{}, {"grants": ["Task"], "cap": 0.03}])
def test_task_needs_a_grant_and_enough_budget(options):
    run = play([TASK, finish()], **options)
    assert run.calls[0].denied and run.ending == "finished"
