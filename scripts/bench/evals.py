"""Measures how often `routine eval --against` reaches the right verdict, with models of known pass rates.

It makes many seeded trials of the decision alone, and a few through the real command.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from runner.evals.planning import REPEATS_IN_A_COMPARISON
from runner.evals.significance import PassCounts, compare
from tests.support.evals import add_versions, at_stated_rate, model
from tests.support.repos import Origin

UNEQUAL = [0.02, 0.1, 0.3, 0.5, 0.5, 0.7, 0.9, 0.95, 0.98, 1.0]
# Each has the pass rates of ten cases: the base's, and then the edit's.
SETTINGS = {
    "equal, 50%": ([0.5] * 10, [0.5] * 10),
    "equal, 90%": ([0.9] * 10, [0.9] * 10),
    "equal, cases from 2% to 100%": (UNEQUAL, UNEQUAL),
    "90% against 40%": ([0.9] * 10, [0.4] * 10),
    "90% against 40%, unequal cases": ([1.0] * 5 + [0.8] * 5, [0.7] * 5 + [0.1] * 5),
    "90% against 40%, five cases broken": ([0.9] * 10, [0.8] * 5 + [0.0] * 5),
    "90% against 70%": ([0.9] * 10, [0.7] * 10),
}


def simulate(base_rates, rates, trials, seed=0):
    """Return how often each verdict is reached."""
    draws = random.Random(seed)
    runs = REPEATS_IN_A_COMPARISON

    def passes(rate):
        return sum(draws.random() < rate for _ in range(runs))

    def verdict():
        pairs = zip(rates, base_rates, strict=True)
        return compare([PassCounts(passes(rate), runs, passes(base), runs) for rate, base in pairs]).verdict

    return Counter(verdict() for _ in range(trials))


def through_the_command(base_rate, rate, trials):
    verdicts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        repo = Origin(Path(folder)).first_clone
        add_versions(repo, base_rate, rate)
        for seed in range(trials):
            with model(at_stated_rate(seed)) as api:
                done = repo.routine("eval", "x", "--against", "HEAD", "--json", env=api.env)
            result = json.loads(done.stdout)
            assert result["runs"] == result["against"]["runs"] == 10 * REPEATS_IN_A_COMPARISON
            verdicts[result["against"]["verdict"]] += 1
    return verdicts


def show(label, verdicts):
    total = verdicts.total()
    shares = ", ".join(f"{word} {verdicts[word] / total:.1%}" for word in ("better", "worse", "cannot tell"))
    print(f"{label:44} {total:>6,} trials: {shares}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="trials of the decision alone")
    parser.add_argument("--commands", type=int, default=8, help="trials through the command, in each setting")
    arguments = parser.parse_args()
    for label, (base_rates, rates) in SETTINGS.items():
        show(label, simulate(base_rates, rates, arguments.trials))
    if arguments.commands:
        show("the command: equal, 70%", through_the_command(0.7, 0.7, arguments.commands))
        show("the command: 90% against 40%", through_the_command(0.9, 0.4, arguments.commands))


if __name__ == "__main__":
    main()
