import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.events.filters import FilterError, first_failing, parse_filter

PAYLOAD = {"type": "x", "n": 1, "on": True, "none": None, "issue": {"labels": [{"name": "a && b's"}]}}
SCALARS = st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.text("a'\"\\ =&é", max_size=6)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("type=='x'", True),
        (' event.type == "x" ', True),
        ("type == 'X'", False),
        ("n == 1.0", True),
        ("n == '1'", False),
        ("n == true", False),
        ("on == 1", False),
        ("on != false", True),
        ("none == null", True),
        ("absent.deeper == null", True),
        ("absent != 'x'", True),
        ("issue == null", False),
        ("issue.labels.0.name == 'a && b\\'s'", True),
        ("issue.labels.1.name == null", True),
        ("type.__class__ == null", True),
    ],
)
def test_a_filter_compares_without_coercing(text, holds):
    assert parse_filter(text).holds(PAYLOAD) is holds


def test_a_payloads_own_event_key_comes_before_the_root():
    assert parse_filter("event.type == 'inner'").holds({"type": "outer", "event": {"type": "inner"}})


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("a == 'x' && b == 'y'", "list of filters"),
        ("a == 1 or a == 2", "list of filters"),
        ("a == opened", "quotes"),
        ("a == True", "quotes"),
        ("a == “x”", "straight quotes"),
        ("a === 1", "path == literal"),
        ("a > 1", "path == literal"),
        ("len(a) == 1", "path == literal"),
        ("a..b == 1", "path == literal"),
        ("", "path == literal"),
    ],
)
def test_anything_else_is_refused_with_a_remedy(text, remedy):
    with pytest.raises(FilterError, match=remedy):
        parse_filter(text)


def test_all_of_a_list_must_hold():
    assert first_failing(["n == 1", "on == false", "n == 2"], PAYLOAD) == "on == false"
    assert first_failing(["n == 1", "on == true"], PAYLOAD) is None


@given(SCALARS, SCALARS)
def test_equal_holds_just_when_the_json_is_the_same_and_unequal_otherwise(literal, value):
    written, payload = json.dumps(literal, ensure_ascii=False), {"a": {"b": value}}
    same = json.dumps(literal) == json.dumps(value)
    assert parse_filter(f"a.b == {written}").holds({"a": {"b": literal}})
    assert parse_filter(f"a.b == {written}").holds(payload) is same
    assert parse_filter(f"a.b != {written}").holds(payload) is not same
