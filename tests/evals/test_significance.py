"""The decision between two versions is wrong no more often than it says."""

from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.evals.significance import PassCounts, compare
from scripts.bench.evals import SETTINGS, simulate


@pytest.mark.parametrize("setting", [name for name in SETTINGS if name.startswith("equal")])
def test_equal_versions_are_seldom_called_different(setting):
    verdicts = simulate(*SETTINGS[setting], trials=1000)
    assert verdicts["better"] + verdicts["worse"] <= 50


@pytest.mark.parametrize("setting", [name for name in SETTINGS if name.startswith("90% against 40%")])
def test_a_large_fall_is_called_worse(setting):
    base_rates, rates = SETTINGS[setting]
    assert simulate(base_rates, rates, trials=1000)["worse"] >= 800
    assert simulate(rates, base_rates, trials=1000)["better"] >= 800


def test_one_case_gives_fishers_own_figure():
    # Of the 70 ways to pick four cups of eight, one gets them all right and one all wrong.
    assert compare([PassCounts(4, 4, 0, 4)]) == ("better", pytest.approx(2 / 70))
    assert compare([PassCounts(0, 3, 3, 3)]) == ("cannot tell", pytest.approx(0.1))
    assert compare([]) == ("cannot tell", 1)


RUNS = st.lists(st.booleans(), max_size=3)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(RUNS, RUNS), max_size=3))
def test_the_figure_is_that_of_trying_every_split(cases):
    splits = [map(sum, combinations(own + base, len(own))) for own, base in cases]
    totals = [sum(split) for split in product(*splits)]
    seen = sum(sum(own) for own, _ in cases)
    tail = min(sum(total <= seen for total in totals), sum(total >= seen for total in totals))
    counts = [PassCounts(sum(own), len(own), sum(base), len(base)) for own, base in cases]
    assert compare(counts).p_value == pytest.approx(min(1, 2 * tail / len(totals)))
