"""Decides whether one version passes its cases more often than another, by an exact test.

The test is Fisher's, stratified by case. If the versions are equal, then within each case any split of the
passes between them is as likely as chance makes it. So cases that differ in difficulty do not mislead it.
"""

from collections.abc import Iterable
from math import comb
from typing import Literal, NamedTuple

LEVEL = 0.05
TEST_NAME = "Fisher's exact test, stratified by case, two-sided at 5%"


class PassCounts(NamedTuple):
    """How the two versions did on one case."""

    passes: int
    runs: int
    base_passes: int
    base_runs: int


class Comparison(NamedTuple):
    verdict: Literal["better", "worse", "cannot tell"]
    p_value: float


def compare(cases: Iterable[PassCounts]) -> Comparison:
    """Say how the version compares with its base."""
    chances = [1.0]  # This has the chance of each total of passes, if the versions are equal.
    observed = 0
    for case in cases:
        chances = _convolve(chances, _chances_of_passes(case))
        observed += case.passes
    as_few = sum(chances[: observed + 1])
    as_many = sum(chances[observed:])
    p_value = min(1.0, 2 * min(as_few, as_many))
    if p_value > LEVEL:
        return Comparison("cannot tell", p_value)
    return Comparison("worse" if as_few < as_many else "better", p_value)


def _chances_of_passes(case: PassCounts) -> list[float]:
    """Return the hypergeometric chance that the version gets 0, 1, 2… of the case's passes."""
    total = case.passes + case.base_passes
    splits = comb(case.runs + case.base_runs, total)
    return [comb(case.runs, own) * comb(case.base_runs, total - own) / splits for own in range(total + 1)]


def _convolve(first: list[float], second: list[float]) -> list[float]:
    combined = [0.0] * (len(first) + len(second) - 1)
    for first_total, first_chance in enumerate(first):
        for second_total, second_chance in enumerate(second):
            combined[first_total + second_total] += first_chance * second_chance
    return combined
