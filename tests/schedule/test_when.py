from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.clock import iso, parse_instant
from runner.schedule.errors import ScheduleError
from runner.schedule.when import FLOOR, parse_when

NOW = parse_instant("2027-03-13T15:00:00.500Z")  # Saturday, 10:00 in New York; its clocks change tonight.
ZONE = "America/New_York"


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("in 1 hour", "2027-03-13T16:00:00Z"),
        ("In An Hour", "2027-03-13T16:00:00Z"),
        ("in half an hour", "2027-03-13T15:30:00Z"),
        ("in five minutes", "2027-03-13T15:05:00Z"),
        ("in 1h30m", "2027-03-13T16:30:00Z"),
        ("in 1 hour and 15 mins", "2027-03-13T16:15:00Z"),
        ("in 1.5 hours", "2027-03-13T16:30:00Z"),
        ("in 1440 minutes", "2027-03-14T15:00:00Z"),
        ("2 days from now", "2027-03-15T15:00:00Z"),
        ("in a week", "2027-03-20T15:00:00Z"),
        ("at 17:30", "2027-03-13T22:30:00Z"),
        ("9am", "2027-03-14T13:00:00Z"),
        ("today at noon", "2027-03-13T17:00:00Z"),
        ("tomorrow at 11 AM", "2027-03-14T15:00:00Z"),
        ("2:30am tomorrow", "2027-03-14T07:00:00Z"),
        ("on Friday at 4pm", "2027-03-19T20:00:00Z"),
        ("2027-07-01 09:30", "2027-07-01T13:30:00Z"),
        ("on 1 July 2027 at 9:30am", "2027-07-01T13:30:00Z"),
        ("2027-07-01T09:30:00Z", "2027-07-01T09:30:00Z"),
    ],
)
def test_one_time(text, instant):
    assert iso(parse_when(text, NOW, ZONE).at) == instant


@pytest.mark.parametrize(
    ("text", "cron"),
    [
        ("every 5 minutes", "*/5 * * * *"),
        ("fridays at 4pm", "0 16 * * 5"),
        ("each weekday at 9am", "0 9 * * 1-5"),
        ("hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        ("30 9 * * 1", "30 9 * * 1"),
    ],
)
def test_recurring(text, cron):
    assert parse_when(text, NOW, ZONE).cron == cron


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("in 4 minutes", "five minutes"),
        ("in 0 hours", "five minutes"),
        ("at 10:02", "five minutes"),
        ("every 2 minutes", "five minutes"),
        ("today at 9am", "has passed"),
        ("2020-01-01 09:00", "has passed"),
        ("in 999999999 weeks", "ten years"),
        ("in 2 months", "cannot tell"),
        ("tomorrow", "cannot tell"),
        ("next friday at 9am", "cannot tell"),
        ("tomorrow at 5", "5"),
        ("", "cannot tell"),
        ("1m " * 150 + "x", "cannot tell"),
    ],
)
def test_what_is_unclear_or_too_soon_is_refused(text, words):
    with pytest.raises(ScheduleError, match=words):
        parse_when(text, NOW, ZONE)


WORDS = "in at on every tomorrow today friday 1 5 90 2027 2027-04-01 9am 25:00 0:00 h hours min and a * 1.5"


@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=3), max_size=6).map(" ".join))
def test_any_text_is_refused_or_keeps_the_floor(text):
    try:
        timer = parse_when(text, NOW, ZONE)
    except ScheduleError:
        return
    gap = timer.at - NOW + timedelta(seconds=1) if timer.at else timer.shortest_gap()
    assert gap >= FLOOR
