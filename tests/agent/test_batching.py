"""A session whose turns go through the Message Batches API, against the stand-in."""

import json
import threading
from functools import partial
from itertools import repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import clock
from runner.agent import batching, claude, replay
from runner.agent.batch_policy import BatchPolicy
from runner.agent.batching import BatchedModel, Batching, clear_batches
from runner.agent.budget import Meter
from runner.clock import Deadline
from runner.redact import Redactor
from tests.agent.sessions import run_with
from tests.support.batches_api import BatchesApi
from tests.support.messages_api import MessagesApi, error, finish, say, use
from tests.support.messages_rules import Billing
from tests.support.stage import wait_for

RUN_ID = "20270315T093000Z-0123456789"
WORK = use("Echo", text="some words ", times=120).but(output_tokens=400)
FATES = ["succeeded", "errored", "expired", "answer lost", "request lost", 429, 500]
SLOW_FATES = ["stuck", "too late", "never ends"]


@pytest.fixture(autouse=True, scope="module")
def short_waits():
    claude.Claude({"ANTHROPIC_API_KEY": "unused"}).ensure_client()  # The SDK's import must not use up a wait.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "_MIN_POLL_SECONDS", 0.02)
        patch.setattr(batching, "_APPEAR_SECONDS", 0)
        patch.setattr(batching, "_MAX_CANCEL_SECONDS", 1)
        yield


def play(api, *, patience=200, record=None, policy=None, deadline=None, **options):
    """Batches may take the first `patience` seconds of the run."""
    policy = policy or BatchPolicy({})
    notes, open_batches = [], []
    deadline = deadline or Deadline(300)
    given = Batching(RUN_ID, policy, notes.append, open_batches.append, patience / deadline.remaining())
    with api:
        model = claude.connect(api.env, record, Redactor([]), wrap=partial(BatchedModel, batching=given))
        run = run_with(model, deadline=deadline, **options)
    assert not api.refusals
    vars(run).update(api=api, notes="\n".join(notes), open_batches=open_batches, summary=policy.summary())
    return run


def unbatched_usd(script, **options):
    with MessagesApi(script) as api:
        run_with(claude.connect(api.env), **options)
    return api.billed_usd


def test_turns_cost_half_and_the_classifier_does_not_wait():
    script = [WORK, WORK, finish()]
    run = play(BatchesApi(script))
    ordinary_usd = unbatched_usd(script)
    assert (run.ending, run.review.verdict) == ("finished", "done")
    assert [served.path.endswith("batches") for served in run.api.served] == [True, True, True, False]
    assert run.meter.spent_usd == pytest.approx(run.api.billed_usd)
    assert run.meter.spent_usd < 0.51 * ordinary_usd
    assert run.summary["turns"] == 3
    assert run.summary["saved_usd"] == pytest.approx(ordinary_usd - run.api.billed_usd, rel=0.01)
    assert run.open_batches == [one for batch in run.api.batches for one in (batch.id, None)]
    assert all(batch.deleted for batch in run.api.batches)


def test_a_sub_agent_is_batched_and_its_new_context_is_no_miss():
    task = use("Task", prompt="Look")
    run = play(BatchesApi([WORK, task, WORK, say("Seen"), task, say("Seen"), finish()]), grants=["Task"])
    assert run.api.in_batches == [True] * 7


def test_a_call_that_was_cut_off_in_a_batch_is_not_run():
    run = play(BatchesApi([WORK.but(stop_reason="max_tokens"), finish()]))
    assert run.ending == "finished"
    assert "cut off" in json.dumps(run.api.turns[1]["messages"][-1])


def test_a_run_whose_batches_miss_the_cache_goes_back_to_ordinary_requests():
    script = [*[WORK] * 15, finish()]
    run = play(BatchesApi(script, hit_rate=0))
    assert run.api.in_batches[0] and not any(run.api.in_batches[-5:])
    assert "going on with ordinary requests" in run.notes
    assert run.api.billed_usd < unbatched_usd(script)


class SlowBatches(BatchPolicy):
    """Takes every batch to have lasted ten minutes, as the stand-in's cache is told to."""

    def note_wait(self, seconds):
        super().note_wait(600)


def test_batches_that_outlast_the_usual_cache_use_the_one_that_lasts_an_hour():
    script = [*[WORK.but(output_tokens=1000)] * 8, finish()]
    api = BatchesApi(script, modelled_latency=600)
    run = play(api, policy=SlowBatches({}), deadline=Deadline(20_000), patience=10_000)
    assert all(api.in_batches)
    assert api.turns[-1]["cache_control"]["ttl"] == "1h"
    assert run.meter.spent_usd == pytest.approx(api.billed_usd)
    assert api.billed_usd < 0.6 * unbatched_usd(script)


def test_no_batch_is_begun_that_is_unlikely_to_end_in_time():
    run = play(BatchesApi([WORK, finish()]), policy=SlowBatches({}), deadline=Deadline(2000), patience=1000)
    assert run.api.in_batches == [True, False]
    assert "time is short" in run.notes


@pytest.mark.parametrize("fate", ["errored", "expired", 404, 429, 529])
def test_a_batch_that_gives_no_reply_is_free_and_two_end_the_batching(fate):
    run = play(BatchesApi([WORK, WORK, WORK, finish()], fates=[fate, "succeeded", fate]))
    assert run.ending == "finished"
    assert run.api.in_batches == [False, True, False, False]
    assert (run.meter.spent_usd, run.meter.assumed_usd) == (pytest.approx(run.api.billed_usd), 0)


def test_a_request_that_the_api_rejects_ends_the_run_as_an_ordinary_one_would():
    run = play(BatchesApi(repeat(error(404))))
    assert (run.ending, run.meter.spent_usd) == ("api_error", 0)
    assert "check `model`" in run.detail


@pytest.mark.parametrize(("fate", "first_in_batch"), [("stuck", False), ("too late", True)])
def test_when_time_runs_short_the_batch_is_cancelled_and_the_turn_is_paid_once(fate, first_in_batch):
    run = play(BatchesApi([WORK, finish()], fates=[fate]), patience=1)
    assert run.ending == "finished"
    assert run.api.batches[0].cancelled
    assert run.api.in_batches == [first_in_batch, False]
    assert (run.meter.spent_usd, run.meter.assumed_usd) == (pytest.approx(run.api.billed_usd), 0)


def test_a_long_wait_for_a_batch_does_not_make_the_agent_hurry():
    run = play(BatchesApi([WORK, finish()], fates=["too late"]), deadline=Deadline(7), patience=2)
    assert run.ending == "finished"
    assert not [step for step in run.steps if step.kind == "notice"]


@pytest.mark.parametrize("fate", ["never ends", "request lost", 500])
def test_a_batch_whose_bill_is_not_known_is_charged_its_worst_case(fate):
    run = play(BatchesApi([WORK, WORK, finish()], fates=[fate]), patience=1)
    assert run.ending == "finished"
    assert run.api.in_batches[-2:] == [False, False]
    assert run.meter.assumed_usd > 0.1
    assert run.meter.spent_usd > run.api.billed_usd


def others_batch(api, fate):
    params = {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    return api.add_batch([{"custom_id": "other-program", "params": params}], fate)


def test_a_batch_whose_id_was_lost_is_found_among_others_and_paid_once():
    api = BatchesApi([WORK, finish()], fates=["answer lost"], latency=0.2)
    others = [others_batch(api, "stuck"), others_batch(api, "expired")]
    run = play(api)
    assert (run.ending, api.in_batches) == ("finished", [True, True])
    assert (run.meter.spent_usd, run.meter.assumed_usd) == (pytest.approx(api.billed_usd), 0)
    assert not any(batch.cancelled or batch.deleted for batch in others)


def test_a_run_that_is_stopped_cancels_its_batch_and_pays_nothing():
    api = BatchesApi([finish()], fates=["stuck"])
    deadline = Deadline(300)
    threading.Thread(target=lambda: (wait_for(lambda: api.looks), deadline.cancel("told to stop"))).start()
    run = play(api, deadline=deadline)
    assert (run.ending, run.meter.spent_usd, api.served) == ("stopped", 0, [])
    assert api.batches[0].cancelled and api.batches[0].deleted


def test_clearing_touches_only_batches_that_are_known_to_be_the_runs():
    with BatchesApi() as api:
        recorded, ended, unended = (others_batch(api, fate) for fate in ("stuck", "succeeded", "stuck"))
        for batch in (recorded, ended, unended):
            batch.requests[0]["custom_id"] = f"{RUN_ID}-{batch.id[-1]}"
        others_batch(api, "succeeded")
        clear_batches(claude.Claude(api.env), RUN_ID, recorded.id, clock.now())
    assert [batch.cancelled for batch in api.batches] == [True, False, False, False]
    assert [batch.deleted for batch in api.batches] == [True, True, False, False]


def test_a_batch_is_found_behind_pages_of_newer_ones():
    with BatchesApi() as api:
        ours = others_batch(api, "succeeded")
        ours.requests[0]["custom_id"] = f"{RUN_ID}-1"
        for _ in range(450):
            others_batch(api, "stuck")
        clear_batches(claude.Claude(api.env), RUN_ID, None, clock.now())
    assert [batch for batch in api.batches if batch.deleted] == [ours]


def test_a_rehearsal_of_a_batched_run_costs_the_same(tmp_path):
    recording = tmp_path / "replies.jsonl"
    live = play(BatchesApi([WORK, finish()]), record=recording)
    rehearsal = run_with(replay.load(recording))
    assert rehearsal.meter.spent_usd == pytest.approx(live.meter.spent_usd)


@settings(max_examples=20)
@given(
    fates=st.lists(st.sampled_from(FATES * 2 + SLOW_FATES), max_size=4),
    cap=st.floats(0.02, 0.6),
    hit_rate=st.sampled_from([0, 0.5, 1]),
    output_tokens=st.sampled_from([100, 3000, 10**6]),
    policy=st.sampled_from([BatchPolicy, SlowBatches]),
)
def test_spend_never_passes_the_cap_whatever_becomes_of_the_batches(
    fates, cap, hit_rate, output_tokens, policy
):
    script = repeat(use("Echo", text="漢字", times=300).but(output_tokens=output_tokens))
    api = BatchesApi(script, fates=fates, hit_rate=hit_rate, billing=Billing(bytes_per_token=1))
    authorised = [0]
    meter = Meter(cap, {}, authorise=authorised.append)
    patience = 0.3 if set(fates) & set(SLOW_FATES) else 10_000
    play(api, meter=meter, policy=policy({}), deadline=Deadline(20_000), patience=patience, max_turns=6)
    assert api.billed_usd <= meter.spent_usd + 1e-9
    assert meter.spent_usd <= min(cap, max(authorised) + 1e-9)
