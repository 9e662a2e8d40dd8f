import socket
from itertools import repeat

import pytest

from runner.agent import claude
from runner.agent.budget import Meter
from runner.agent.model import Usage
from runner.agent.stream import ReplyBuilder
from runner.clock import Deadline
from runner.errors import RunnerError
from tests.agent.sessions import SECRET, play, run_with
from tests.support.messages_api import (
    Answer,
    Failure,
    Handler,
    MessagesApi,
    cut,
    error,
    finish,
    hang,
    overloaded,
    use,
)


@pytest.mark.parametrize(
    "failure",
    [
        *(error(status) for status in (400, 401, 402, 403, 404, 422, 501)),
        error(429, code="enforced_spend_limit_reached"),
        error(429, code="contract_spend_limit_reached"),
        Failure(500, headers={"x-should-retry": "false"}),
    ],
)
def test_a_lasting_error_is_not_retried_and_costs_nothing(failure):
    run = play([failure, finish()])
    assert (run.ending, len(run.api.requests), run.meter.spent_usd) == ("api_error", 1, 0)
    assert f"{failure.status} for claude-sonnet" in run.detail


def test_passing_errors_are_retried_for_free():
    busy = [error(status, retry_after=0) for status in (408, 409, 429, 500, 529)]
    run = play([*busy, use("Echo"), error(429, retry_after=0, code="ramp_limit_exceeded"), finish()])
    assert (run.ending, run.turns) == ("finished", 2)
    assert run.meter.spent_usd == pytest.approx(run.api.billed_usd)


@pytest.mark.parametrize(("status", "attempts"), [(500, 6), (429, 12), (529, 12)])
def test_retries_end_and_an_echoed_secret_is_masked(status, attempts):
    run = play(repeat(error(status, f"busy with {SECRET}", retry_after=0)))
    assert (run.ending, len(run.api.requests)) == ("api_error", attempts)
    assert "busy with [REDACTED]" in run.detail and SECRET not in repr(run.steps)


def test_a_wait_that_outlasts_the_deadline_is_not_begun():
    run = play([error(429, retry_after=3600), finish()])
    assert (run.ending, len(run.api.requests)) == ("api_error", 1)
    assert "3600 s" in run.detail


def test_a_stop_ends_a_wait():
    deadline = Deadline()
    run = play(
        [error(429, retry_after=3600)], deadline=deadline, on_step=lambda _: deadline.cancel("replaced")
    )
    assert (run.ending, run.detail, len(run.api.requests)) == ("stopped", "replaced", 1)


def test_a_cut_stream_is_charged_in_full_and_a_small_budget_still_affords_the_retry():
    run = play([cut(), finish()], cap=0.1)
    assert run.ending == "finished"
    assert run.meter.assumed_usd > 0.02
    assert run.meter.spent_usd == pytest.approx(run.api.billed_usd)


def test_an_overload_before_any_output_is_charged_its_input_only():
    run = play([overloaded(), finish()])
    assert run.ending == "finished"
    assert run.api.billed_usd <= run.meter.spent_usd < run.api.billed_usd + 0.0001


def test_an_overload_in_place_of_a_reply_costs_nothing():
    run = play([*[overloaded(at_once=True)] * 2, finish()], cap=0.05)
    assert (run.ending, run.meter.assumed_usd) == ("finished", 0)
    assert run.meter.spent_usd == pytest.approx(run.api.billed_usd)


def test_a_gateway_that_gave_up_may_have_been_billed():
    run = play([error(504, retry_after=0), finish()])
    assert run.meter.assumed_usd > run.api.turns[0]["max_tokens"] * 10 / 1e6


def test_a_request_abandoned_at_the_deadline_is_charged_at_least_what_it_can_cost():
    deadline = Deadline()
    with MessagesApi([lambda _: deadline.cancel("out of time") or hang()]) as api:
        run = run_with(claude.connect(api.env), deadline=deadline)
    assert run.ending == "stopped"
    assert max(api.billed_usd, 16_000 * 10 / 1e6) <= run.meter.spent_usd + 1e-12 < 1


def test_a_refused_connection_costs_nothing():
    deadline, notes = Deadline(), []
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        env = {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{bound.getsockname()[1]}",
        }
        stop = lambda step: notes.append(step.note) or deadline.cancel("enough")  # noqa: E731
        run = run_with(claude.connect(env), deadline=deadline, on_step=stop)
    assert run.meter.spent_usd == 0
    assert "connection to 127.0.0.1 failed" in notes[0]


def test_no_request_is_sent_that_was_not_authorised():
    allowed = []

    def authorise(usd):
        if allowed:
            raise RunnerError("the lease was lost")
        allowed.append(usd)

    run = play([use("Echo").but(output_tokens=10**6), finish()], meter=Meter(1, {}, 0.25, authorise))
    assert (run.ending, run.detail, len(run.api.requests)) == ("stopped", "the lease was lost", 1)
    assert 0.25 + run.api.billed_usd <= allowed[0] <= 1


def test_a_reply_that_makes_no_sense_is_an_ending():
    run = play([Answer(({"type": "tool_use", "name": None, "input": {}},))])
    assert run.ending == "api_error" and "cannot be read" in run.detail


def test_an_address_that_is_not_the_api_is_named_and_not_retried():
    class Website(Handler):
        def stream(self, message, fault):
            self.send_json(200, {"hello": "world"})

    api = MessagesApi([finish()])
    api.handler = lambda: Website
    run = play(api)
    assert "check its base URL" in run.detail and len(api.requests) == 1


def test_a_server_that_drops_kept_connections_costs_no_more():
    class Forgetful(Handler):
        used = False

        def serve(self, body, size):
            if self.used:
                raise ConnectionResetError
            self.used = True
            super().serve(body, size)

    api = MessagesApi([use("Echo"), finish()])
    api.handler = lambda: Forgetful
    run = play(api)
    assert (run.ending, run.meter.assumed_usd) == ("finished", 0)


def test_a_server_that_reports_no_usage_is_charged_the_worst_case():
    silent = dict.fromkeys(["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"], 0)
    run = play([finish().but(usage=silent)], compliance=None)
    assert run.ending == "finished"
    assert run.meter.spent_usd == run.meter.assumed_usd > 0.16


def test_usage_in_the_shape_of_llama_cpp():
    builder = ReplyBuilder()
    opening = {"cache_read_input_tokens": 30, "input_tokens": 12, "output_tokens": 0}
    builder.add({"type": "message_start", "message": {"usage": opening}})
    builder.add(
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}}
    )
    assert builder.reply().usage == Usage(input=12, output=7, cache_read=30)
