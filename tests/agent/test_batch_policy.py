"""Whatever the job and whichever batches miss the cache, a run costs at most 1.1 of an unbatched one."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from runner.agent.batch_policy import BatchPolicy
from runner.agent.model import Request, Usage

# USD for a million tokens of input, output, cache reads and cache writes.
PRICES = {"claude-sonnet-5-6": (2, 10, 0.1, 2.5), "claude-haiku-5-5": (0.1, 0.5, 0.01, 0.125)}
TURNS = st.lists(
    st.tuples(
        st.integers(1, 300) | st.integers(1, 40_000),  # These are the new tokens of the prompt.
        st.integers(1, 100) | st.integers(1, 8000),  # These are the tokens of the reply.
        st.sampled_from([0, 0.3, 1, 1]),  # A batch finds this share of the cache.
    ),
    min_size=1,
    max_size=40,
)


def usd(model, read, written, output, hour_cache=False):
    fresh_rate, output_rate, read_rate, write_rate = PRICES[model]
    tier = 5 if "haiku" in model and read + written > 100_000 else 1
    write_rate = 2 * fresh_rate if hour_cache else write_rate
    return tier * (read * read_rate + written * write_rate + output * output_rate) / 1e6


@settings(max_examples=400)
@given(turns=TURNS, model=st.sampled_from(list(PRICES)), latency=st.sampled_from([1, 600]))
def test_misses_never_make_a_run_much_dearer(turns, model, latency):
    policy = BatchPolicy({})
    history = 0
    paid_usd = 0
    unbatched_usd = 0
    for new, output, hit_share in turns:
        messages = [{"role": "assistant" if history else "user"}]
        request = Request("agent", model, "system", (), messages, 16_000, history + 4 * new)
        choice = policy.choose(request, math.inf)
        read = history if choice.why_not else int(history * hit_share)
        written = history + new - read
        paid_usd += usd(model, read, written, output, choice.hour_cache) * (1 if choice.why_not else 0.5)
        unbatched_usd += usd(model, history, new, output)
        if not choice.why_not:
            policy.note_wait(latency)
        billed_as = {"batched": not choice.why_not, "hour_cache_write": written * choice.hour_cache}
        policy.note_turn(request, Usage(output=output, cache_read=read, cache_write=written, **billed_as))
        history += new
        assert paid_usd <= 1.1 * unbatched_usd + 1e-9
    assert math.isclose(policy.summary()["saved_usd"], unbatched_usd - paid_usd, abs_tol=1e-8)
