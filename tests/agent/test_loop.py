import json
import threading
from itertools import repeat

import pytest

from runner.agent.budget import Meter
from runner.agent.session_types import ClaimedDigest, ToolCall
from runner.agent.tools.tool import ToolDenied, ToolFailed
from runner.clock import Deadline
from runner.errors import RunnerError
from tests.agent.sessions import ECHO, INSTRUCTION, SECRET, briefing, last_said, play, tool
from tests.support.messages_api import Answer, MessagesApi, finish, garbled, results, say, use
from tests.support.repos import BULLETS


def raising(error):
    def call(_):
        raise error

    return call


def test_a_finished_run_has_its_claim_calls_and_exact_cost():
    run = play([say("Looking.") + use("Echo", file_path="a.md"), use("Echo"), finish(response="All new")])
    assert (run.ending, run.turns, run.claim) == (
        "finished",
        3,
        ClaimedDigest("green", tuple(BULLETS), "All new"),
    )
    assert run.calls == [ToolCall("Echo", "a.md", True, False), ToolCall("Echo", None, True, False)]
    assert run.meter.spent_usd == pytest.approx(run.api.billed_usd)
    assert run.meter.assumed_usd == 0


def test_each_turn_reads_the_last_from_the_cache():
    run = play([use("Echo", text="x", times=8000), *[use("Echo")] * 5, finish()], compliance=None)
    assert run.meter.tokens["cache_read"] > 5 * 2000
    assert run.meter.tokens["cache_write"] == run.api.count(run.api.turns[-1])


def test_a_turn_of_many_calls_does_not_lose_the_cache():
    many = sum([use("Echo")] * 14, use("Echo"))
    run = play([use("Echo", text="x", times=8000), many, finish()], compliance=None)
    assert run.meter.tokens["cache_write"] == run.api.count(run.api.turns[-1])


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (finish(bullets=["Done.", *BULLETS[:2]]), "Done"),
        (finish(bullets=BULLETS[:2]), "exactly 3"),
        (finish(status="great"), "status"),
        (use("Finish", status="green", bullets="three facts"), "bullets"),
    ],
)
def test_a_bad_digest_comes_back_to_be_mended(bad, named):
    run = play([bad, finish("amber")])
    (result,) = results(run.api.turns[1])
    assert result["is_error"] and named in result["content"]
    assert run.claim.status == "amber"


def test_a_claim_made_before_a_failure_was_seen_is_asked_for_again():
    broken = tool("Post", raising(ToolFailed("no route")))
    run = play([finish() + use("Post"), finish("red")], tools=[broken])
    assert run.claim.status == "red"
    assert play([finish() + use("Echo"), finish()]).calls == [ToolCall("Echo", None, True, False)]


@pytest.mark.parametrize(
    ("script", "ending", "requests"),
    [
        ([say("I will now check."), finish()], "finished", 2),
        ([say("I will now check."), say("I would check.")], "no_finish", 2),
        ([say("")], "empty", 1),
        ([use("Echo"), say(""), finish()], "finished", 3),
        ([use("Echo"), say(" "), say("")], "empty", 3),
        ([say("Hm").but(stop_reason="stop_sequence"), finish()], "finished", 2),
        ([say("Hm").but(stop_reason="a_future_reason"), finish()], "finished", 2),
        ([*[say("A long").but(stop_reason="max_tokens")] * 2, finish()], "finished", 3),
    ],
)
def test_an_agent_that_stops_talking_is_asked_once_to_finish(script, ending, requests):
    run = play(script)
    assert (run.ending, len(run.api.turns)) == (ending, requests)


@pytest.mark.parametrize(
    ("stop_reason", "ending"),
    [
        ("refusal", "refusal"),
        ("schema_enforcement_failed", "finished"),
        ("max_tokens", "finished"),
        ("model_context_window_exceeded", "finished"),
    ],
)
def test_a_call_in_an_unsound_reply_is_not_run(stop_reason, ending):
    run = play([use("Echo", text="half of a file").but(stop_reason=stop_reason), finish()])
    assert (run.ending, run.calls) == (ending, [])


@pytest.mark.parametrize("text", ['{"only": "old", oops', '["old"]'])
def test_a_call_with_garbled_arguments_is_not_run_without_them(text):
    run = play([garbled("Echo", text) + use("Echo", path="a") + finish(), finish("amber")])
    assert (run.calls, run.claim.status) == ([ToolCall("Echo", "a", True, False)], "amber")
    assert "not a valid JSON object" in results(run.api.turns[1])[0]["content"]


def test_an_answer_given_as_text_is_asked_for_as_the_response():
    run = play([say("Today's briefing: all quiet."), finish()])
    assert "`response`" in last_said(run.api.turns[1])


def test_whole_calls_before_a_cut_run_and_the_next_reply_gets_more_room():
    run = play([(use("Echo") + finish()).but(stop_reason="max_tokens"), finish("amber")])
    first, second = run.api.turns
    assert [result.get("is_error") for result in results(second)] == [None, True]
    assert second["max_tokens"] > first["max_tokens"]
    assert run.claim.status == "amber"


def test_a_paused_reply_goes_back_as_it_came():
    searching = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}}
    run = play([Answer((searching,), "pause_turn"), finish()], max_turns=2)
    assert run.api.turns[1]["messages"][-1]["content"][-1] == searching
    assert run.ending == "finished"


def test_failures_of_tools_are_shown_to_the_model_and_denials_are_told_apart():
    tools = [tool("Write", raising(ToolDenied("protected"))), tool("Odd", raising(KeyError("x")))]
    run = play([use("Bash", command="ls") + use("Write") + use("Odd"), finish()], tools=tools)
    assert [(call.tool, call.ok, call.denied) for call in run.calls] == [
        ("Bash", False, True),
        ("Write", False, True),
        ("Odd", False, False),
    ]
    assert all(result["is_error"] for result in results(run.api.turns[1]))


def test_reads_run_side_by_side_and_writes_in_order():
    together, events = threading.Barrier(3, timeout=120), []

    def look(arguments):
        together.wait()
        events.append("look")
        return arguments["name"]

    tools = [tool("Look", look, read_only=True), tool("Put", lambda _: events.append("put") or "")]
    looks = use("Look", name="a") + use("Look", name="b") + use("Look", name="c")
    run = play([use("Put") + looks + use("Put"), finish()], tools=tools)
    assert events == ["put", "look", "look", "look", "put"]
    assert [result["content"] for result in results(run.api.turns[1])][1:4] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("limit", "ending", "calls"), [({"max_turns": 4}, "turns", 4), ({"max_tool_calls": 3}, "tool_calls", 3)]
)
def test_the_agent_is_warned_of_a_limit_and_then_stopped_at_it(limit, ending, calls):
    run = play(repeat(use("Echo")), **limit)
    assert (run.ending, len(run.calls)) == (ending, calls)
    assert ["nearly used up" in last_said(body) for body in run.api.turns] == [False, False, True, False]


def test_an_agent_that_calls_in_batches_is_warned_before_the_batch_that_would_not_fit():
    four = sum([use("Echo")] * 3, use("Echo"))
    run = play([four, four, finish()], max_tool_calls=10)
    assert ["limit (2 left)" in last_said(body) for body in run.api.turns] == [False, False, True]


def test_the_deadline_ends_a_tool_that_ignores_it():
    deadline, released = Deadline(), threading.Event()
    stuck = tool("Stuck", lambda _: deadline.cancel("stopped by SIGTERM") or released.wait())
    run = play([use("Stuck") + use("Echo"), finish()], tools=[stuck, ECHO], deadline=deadline)
    released.set()
    assert (run.ending, run.detail) == ("stopped", "stopped by SIGTERM")
    assert run.calls == [ToolCall("Stuck", None, False, False)]


def test_no_secret_reaches_the_model_or_comes_back_from_it():
    # Whatever the cut, it falls inside a secret.
    leaky = tool("Leak", lambda _: SECRET * 50_000 + "\udcff")
    given = briefing(instruction=f"Use {SECRET}", gate_output=SECRET * 5000, guidance=SECRET * 5000)
    claim = finish(bullets=[f"The key is {SECRET}", *BULLETS[:2]], response=SECRET)
    script = [use("Leak"), use("Checkpoint", marker=SECRET) + use("Leak", path=SECRET), claim]
    run = play(script, tools=[leaky], prompt_context=given)
    assert run.ending == "finished"
    # The model's own words go back to it as they came.
    for body in run.api.requests:
        body["messages"] = [one for one in body["messages"] if one["role"] == "user"]
    assert "hunt" not in json.dumps(run.api.requests) + repr([run.claim, run.calls, run.steps, run.markers])


def test_many_large_results_share_one_turns_room():
    large = use("Echo", text="é", times=100_000)
    run = play([sum([large] * 9, use("Echo", text="short")), finish()], cap=5)
    short, *clipped = (result["content"] for result in results(run.api.turns[1]))
    assert short == "short"
    assert all("bytes clipped" in text for text in clipped)
    assert 90_000 < len("".join(clipped).encode()) <= 100_000


def test_a_checkpoint_that_cannot_be_saved_is_a_failed_call():
    run = play(
        [use("Checkpoint", marker="1"), finish()], on_checkpoint=raising(RunnerError("remote is down"))
    )
    assert run.calls == [ToolCall("Checkpoint", None, False, False)]
    assert "remote is down" in last_said(run.api.turns[1])


def test_when_the_api_finds_the_context_full_the_run_goes_on_from_its_checkpoint():
    page = use("Echo", text="word ", times=4000)
    script = [use("Checkpoint", marker="feeds 1 to 7 are done"), page, page, use("Echo"), finish()]
    run = play(MessagesApi(script, context_window=9000))
    fresh = [body for body in run.api.turns[1:] if len(body["messages"]) == 1]
    assert (run.ending, len(run.api.refusals), len(fresh)) == ("finished", 1, 1)
    assert all(text in last_said(fresh[0]) for text in (INSTRUCTION, "feeds 1 to 7 are done", "Echo {"))


def test_before_a_known_window_fills_the_agent_is_asked_for_a_checkpoint():
    def checkpoint(body):
        assert "Call Checkpoint" in last_said(body)
        return use("Checkpoint", marker="half way").but(usage={"input_tokens": 180_000})

    script = [use("Echo").but(usage={"input_tokens": 150_000}), checkpoint, finish()]
    run = play(script, model_id="local", meter=Meter(1, {"local": {"input": 0, "output": 0}}))
    assert len(run.api.turns[-1]["messages"]) == 1
    assert INSTRUCTION in last_said(run.api.turns[-1]) and "half way" in last_said(run.api.turns[-1])


def test_an_instruction_that_cannot_fit_is_never_cut_or_retried():
    run = play(MessagesApi([finish()], context_window=100))
    assert (run.ending, len(run.api.requests)) == ("api_error", 1)
    assert "prompt is too long" in run.detail
