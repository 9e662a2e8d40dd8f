"""Modelled dollars under `batch: true`, beside `claude -p --bare` and beside our own unbatched run.

The jobs and the prices are those of `agent.py`. The stand-in halves the price of a batched request, and lets
it find the prompt cache only by chance. An ordinary request always finds the cache. Our figures include the
classifier. No figure here depends on how busy the machine is.
"""

import argparse
from collections.abc import Sequence
from typing import Any

from scripts.bench.agent import INSTRUCTION, MODEL, SIX_TOOLS, install_peer, job, play, prepare
from scripts.bench.measure import report, scratch_origin
from tests.support.batches_api import BatchesApi
from tests.support.repos import Clone

THINKING_TOKENS = 500  # With thinking, each reply is billed this many output tokens.
MISS_RATE = 0.02
HIT_RATES = (0, 0.3, 0.6, 0.9, 0.98)
BATCHED = ["routine", "run", "batched"]
UNBATCHED = ["routine", "run", "job"]


def total_usd(
    repo: Clone, argv: Sequence[str], calls: int, output_tokens: int | None, **options: Any
) -> float:
    def stand_in(script: list[Any], **given: Any) -> BatchesApi:
        return BatchesApi([reply.but(output_tokens=output_tokens) for reply in script], **given, **options)

    return play(repo, argv, job(calls), stand_in)[1].total_usd


def beside_the_peer(repo: Clone, calls: int) -> None:
    """A few seeds would mostly show no miss at all, so each turn is made to miss in a run of its own."""
    bare = [
        str(install_peer()),
        "--print",
        INSTRUCTION,
        "--model",
        MODEL,
        "--allowedTools",
        SIX_TOOLS,
        "--bare",
    ]
    peer_usd = total_usd(repo, bare, calls, THINKING_TOKENS)
    all_hit_usd = total_usd(repo, BATCHED, calls, THINKING_TOKENS)
    one_miss = [total_usd(repo, BATCHED, calls, THINKING_TOKENS, miss=turn) for turn in range(1, calls + 1)]
    expected_usd = all_hit_usd + MISS_RATE * sum(usd - all_hit_usd for usd in one_miss)
    report(f"{calls} calls, expected at 98% hits, beside --bare", expected_usd, peer_usd, "USD", at_most=0.55)
    report("  with no miss", all_hit_usd, peer_usd, "USD")
    report("  with the dearest single miss", max(one_miss), peer_usd, "USD")


def beside_unbatched(repo: Clone, calls: int, output_tokens: int | None, seeds: int) -> None:
    unbatched_usd = total_usd(repo, UNBATCHED, calls, output_tokens)
    dearest = {
        rate: max(
            total_usd(repo, BATCHED, calls, output_tokens, hit_rate=rate, seed=seed) for seed in range(seeds)
        )
        for rate in HIT_RATES
    }
    what = f"{calls} calls, {'with' if output_tokens else 'no'} thinking, the dearest run beside unbatched"
    report(what, max(dearest.values()), unbatched_usd, "USD", at_most=1.1)
    print(" ", ", ".join(f"{rate:.0%} hits: {usd / unbatched_usd:.2f}" for rate, usd in dearest.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="runs at each hit rate")
    seeds = parser.parse_args().seeds
    with scratch_origin() as origin:
        repo = origin.first_clone
        budget = {"max_cost_usd": 1, "max_runtime_minutes": 60}
        fields = {"model": MODEL, "tools": SIX_TOOLS, "maxTurns": 50, "outputs": ["reports/job/**"]}
        repo.add_routine("batched", INSTRUCTION, batch=True, budget=budget, **fields)
        prepare(repo)
        for calls in (3, 10):
            beside_the_peer(repo, calls)
        for calls in (3, 10, 40):
            for output_tokens in (THINKING_TOKENS, None):
                beside_unbatched(repo, calls, output_tokens, seeds)


if __name__ == "__main__":
    main()
