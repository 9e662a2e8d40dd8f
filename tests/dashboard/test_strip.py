from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.dashboard.strip import LENGTH, Watch, strip
from runner.schedule.timer import parse_schedule
from tests.support.sample_fleet import NOW, run_at

DAY = timedelta(days=1)
TODAY = NOW.replace(hour=9, minute=0)  # A Thursday.


def kinds(days_ago, schedule="0 9 * * *", since=3, **fields):
    entries = [run_at("x", TODAY - back * DAY, **fields) for back in days_ago]
    watch = Watch(parse_schedule(schedule), TODAY - since * DAY, NOW, NOW - DAY / 4)
    return [slot.kind for slot in strip(entries, (), watch)]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (kinds([0, 1, 3]), "green gap green green"),
        (kinds([2, 3]), "green green gap due"),
        (kinds([0, 1, 2, 3, 6], "0 9 * * 1-5", since=6), "green green green green green"),
        (kinds([0, 1, 3], trigger=None, occurrence=None), "green gap green green"),
        (kinds([1], since=1, trigger="manual"), "gap green due"),
        (kinds([0, 9], since=0), "green green"),
        (kinds([0], since=0, outcome="idle"), "idle"),
        (kinds([0], since=0, status="amber", outcome="skipped"), "skipped"),
        (kinds([0], since=0, status="red", outcome="lost"), "red"),
    ],
)
def test_a_gap_is_a_fire_that_was_owed_and_left_no_line(found, expected):
    assert found == expected.split()


def test_a_long_silence_leaves_the_runs_before_it_in_view():
    assert kinds([400, 402], since=402) == ["green", "gap", "green", *["gap"] * 9, "due"]


@given(st.sets(st.integers(1, 9)))
def test_each_fire_has_one_slot(ran):
    assert kinds(ran, since=9) == [*("green" if back in ran else "gap" for back in range(9, 0, -1)), "due"]


def test_a_strip_keeps_only_the_newest():
    assert kinds(range(0, 80, 2), since=80) == ["gap", "green"] * (LENGTH // 2)
