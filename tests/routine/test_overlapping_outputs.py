from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import globs
from runner.routine.overlapping_outputs import first_overlap


@pytest.mark.parametrize(
    ("one", "other", "overlaps"),
    [
        ("reports/all.md", "reports/all.md", True),
        ("reports/acme/**", "reports/globex/**", False),
        ("reports/acme/", "reports/acme/eu/", True),
        ("reports/acme*", "reports/acme-eu*", True),
        ("reports/acme-*.md", "reports/globex-*.md", False),
        ("reports/*-eu.md", "reports/*-acme-eu.md", True),
        ("reports/*-acme.md", "reports/*-globex.md", False),
        ("reports/*/acme/**", "reports/*/globex/**", False),
        ("**/acme.md", "**/globex.md", False),
        ("**/acme/**", "**/globex/**", True),
        ("reports/{acme,all}.md", "reports/{globex,all}.md", True),
        ("reports/[ab]1.md", "reports/b1.md", True),
        ("./reports//a.md", "reports/a.md", True),
    ],
)
def test_two_globs(one, other, overlaps):
    assert bool(first_overlap({"a": [one], "b": [other]})) == overlaps
    assert bool(first_overlap({"a": [other], "b": [one]})) == overlaps


def test_the_globs_of_one_owner_may_overlap():
    assert first_overlap({"a": ["a/**", "a/x.md"], "b": ["b/**", "b/x.md"]}) is None


SEGMENTS = st.sampled_from(["a", "b", "ab", "*", "**", "a*", "*b", "?", "[ab]", "b?"])
GLOBS = st.lists(SEGMENTS, min_size=1, max_size=3).map("/".join)
PATHS = ["/".join(parts) for depth in (1, 2, 3) for parts in product(("a", "b", "ab", "bb"), repeat=depth)]


@given(GLOBS, GLOBS)
def test_no_shared_path_is_missed(one, other):
    if any(globs.matches([one], path) and globs.matches([other], path) for path in PATHS):
        assert first_overlap({"a": [one], "b": [other]})
