import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from runner.clock import iso, parse_instant
from runner.schedule.timer import ScheduleError, canonical_zone, parse_at, parse_schedule

NEW_YORK = "America/New_York"


def fires(cron, zone, after, count):
    return [iso(fire) for fire in islice(parse_schedule(cron, zone).after(parse_instant(after)), count)]


@pytest.mark.parametrize(
    ("cron", "zone", "after", "expected"),
    [
        # New York jumps from 02:00 to 03:00 on 14 March 2027, and back from 02:00 to 01:00 on 7 November.
        ("30 2 * * *", NEW_YORK, "2027-03-13T12:00Z", ["03-14T07:00", "03-15T06:30"]),
        ("0,30 2,3 * * *", NEW_YORK, "2027-03-14T00:00Z", ["03-14T07:00", "03-14T07:30", "03-15T06:00"]),
        ("0 */2 * * *", NEW_YORK, "2027-03-14T04:00Z", ["03-14T05:00", "03-14T08:00"]),
        ("30 1 * * *", NEW_YORK, "2027-11-06T12:00Z", ["11-07T05:30", "11-08T06:30"]),
        ("30 * * * *", NEW_YORK, "2027-11-07T05:00Z", ["11-07T05:30", "11-07T06:30", "11-07T07:30"]),
        # Santiago has no 00:00 on Sunday 5 September, so a wildcard's first fire is 02:00.
        ("0 */2 * * 0", "America/Santiago", "2027-09-04T12:00Z", ["09-05T05:00", "09-05T07:00"]),
        # Nuuk skips the hour before midnight, so 23:00 and the next day's 00:00 are one instant.
        ("0 0,23 * * *", "America/Nuuk", "2027-03-27T12:00Z", ["03-28T01:00", "03-29T00:00"]),
    ],
)
def test_clock_changes(cron, zone, after, expected):
    expected = [f"2027-{fire}:00Z" for fire in expected]
    assert fires(cron, zone, after, len(expected)) == expected
    timer = parse_schedule(cron, zone)
    for earlier, later in pairwise(map(parse_instant, expected)):
        assert timer.latest_at(later) == later
        assert timer.latest_at(later - timedelta(microseconds=1)) == earlier


def test_from_inside_a_repeated_hour_the_next_fire_is_not_in_the_past():
    """06:10Z is 01:10 for the second time. 01:30 has had its fire, so the next is 01:30 EST on the 8th."""
    timer, inside = parse_schedule("30 1 * * *", NEW_YORK), parse_instant("2027-11-07T06:10Z")
    assert iso(timer.next_after(inside)) == "2027-11-08T06:30:00Z"
    assert iso(timer.latest_at(inside + timedelta(minutes=30))) == "2027-11-07T05:30:00Z"


def test_a_half_hour_clock_change_loses_only_the_fire_that_it_skips():
    """Lord Howe goes from 02:00 (+10:30) to 02:30 (+11:00): no 02:00, but 04:00 and 06:00 both come."""
    expected = ["2027-10-02T13:30:00Z", "2027-10-02T17:00:00Z", "2027-10-02T19:00:00Z"]
    assert fires("0 */2 * * *", "Australia/Lord_Howe", "2027-10-02T13:00Z", 3) == expected


def field(low, high):
    value = st.integers(low, high)
    span = st.tuples(value, value).map(lambda ends: f"{min(ends)}-{max(ends)}")
    step = st.integers(2, min(high, 15))
    term = value.map(str) | span | st.tuples(span, step).map(lambda parts: f"{parts[0]}/{parts[1]}")
    return st.just("*") | step.map("*/{}".format) | st.lists(term, min_size=1, max_size=3).map(",".join)


NTH_WEEKDAY = st.tuples(st.integers(0, 7), st.sampled_from(["#1", "#2", "#4", "#5", "L"]))
DATES = st.one_of(
    st.just(("*", "*", "*")),
    st.tuples(field(1, 31) | st.sampled_from(["L", "15,L"]), field(1, 12), field(0, 7)),
    st.tuples(st.just("*"), st.just("*"), field(0, 7)),
    st.tuples(st.just("*"), field(1, 12), NTH_WEEKDAY.map(lambda parts: f"{parts[0]}{parts[1]}")),
    st.tuples(st.just("LW"), field(1, 12), st.just("*")),
)
CRONS = st.tuples(field(0, 59), field(0, 23) | field(0, 3), DATES.map(" ".join)).map(" ".join)
# When each zone's clocks change in 2027: at midnight, by 30 minutes, by two hours, for Ramadan.
CHANGES = {
    NEW_YORK: ["03-14", "11-07"],
    "Europe/Dublin": ["03-28", "10-31"],
    "America/Havana": ["03-14", "11-07"],
    "America/Santiago": ["04-04", "09-05"],
    "America/Nuuk": ["03-28", "10-31"],
    "Africa/Cairo": ["04-30", "10-28"],
    "Africa/Casablanca": ["02-07", "03-14"],
    "Antarctica/Troll": ["03-28", "10-31"],
    "Australia/Lord_Howe": ["04-03", "10-02"],
    "Pacific/Chatham": ["04-03", "09-25"],
    "Asia/Kathmandu": ["02-28", "12-31"],
}
MOMENTS = st.tuples(
    st.sampled_from([(zone, day) for zone, days in CHANGES.items() for day in days]),
    st.integers(-12 * 60, 20 * 60),
).map(lambda drawn: (drawn[0][0], parse_instant(f"2027-{drawn[0][1]}") + timedelta(minutes=drawn[1])))


def cronsim_fires(cron, zone, after, count):
    """Started outside any repeated hour, and without the skipped midnights that it takes for real."""
    start = after
    while start.astimezone(ZoneInfo(zone)).fold:
        start -= timedelta(minutes=10)
    oracle, found = CronSim(cron, start.astimezone(ZoneInfo(zone))), []
    for fire in (local.astimezone(UTC) for local in oracle):
        if not oracle.fixup_tz and fire.astimezone(ZoneInfo(zone)).hour not in oracle.hours:
            continue
        if fire > (found[-1] if found else after):
            found.append(fire)
        if len(found) == count:
            break
    return found


@settings(max_examples=800)
@given(CRONS, MOMENTS)
def test_next_and_previous_fires_agree_with_cronsim(cron, moment):
    zone, after = moment
    minute, hour, *_ = cron.split()
    # cronsim steps whole hours over a change that is not on the hour, and so misses fires.
    assume(zone not in ("Australia/Lord_Howe", "Pacific/Chatham") or hour == "*" or "*" not in minute + hour)
    try:
        expected = cronsim_fires(cron, zone, after, 8)
    except CronSimError:
        with pytest.raises(ScheduleError, match="never fires"):
            parse_schedule(cron, zone)
        return
    timer = parse_schedule(cron, zone)
    assert list(islice(timer.after(after), 8)) == expected
    assert list(timer.between(after, expected[3])) == expected[:4]
    for earlier, later in pairwise(expected):
        assert timer.latest_at(later) == later
        assert timer.latest_at(later - timedelta(seconds=1)) == earlier
    assert cronsim_fires(cron, zone, timer.latest_at(after), 1) == expected[:1]
    assert parse_schedule(timer.cron, zone).rule == timer.rule
    wider = parse_schedule(timer.portable_cron, zone)
    assert all(wider.latest_at(fire) == fire for fire in expected)


@settings(max_examples=60)
@given(field(0, 59), field(0, 23), st.sampled_from(["Australia/Lord_Howe", "Pacific/Chatham"]), st.booleans())
def test_wildcards_follow_the_clock_where_it_changes_off_the_hour(minute, hour, zone, autumn):
    rule = (timer := parse_schedule(f"{minute} {hour} * * *", zone)).rule
    assume(rule.follows_clock)
    start = parse_instant(f"2027-{CHANGES[zone][autumn]}")
    minutes = [start + timedelta(minutes=passed) for passed in range(1, 1441)]
    shown = {instant: instant.astimezone(ZoneInfo(zone)) for instant in minutes}
    expected = [
        t for t, wall in shown.items() if wall.minute in rule.minute.values and wall.hour in rule.hour.values
    ]
    assert list(timer.between(start, minutes[-1])) == expected


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 0 * * 1-1", ["01-04", "01-11", "01-18"]),
        ("0 0 13 * 5", ["01-08", "01-13", "01-15"]),  # Either field.
        ("0 0 */2 * 1", ["01-11", "01-25", "02-01"]),  # Both fields, as one starts with *.
        ("0 0 30 2 1", ["02-01", "02-08", "02-15"]),
        ("0 0 1W 5,8 *", ["05-03", "08-02"]),
    ],
)
def test_day_fields_combine_as_in_debian_cron(cron, expected):
    assert [fire[5:10] for fire in fires(cron, "UTC", "2027-01-02", len(expected))] == expected


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ("30 10 * * MON-FRI", "30 10 * * 1-5"),
        (" 00\t09  * *   1,2,3,4,5\r\n", "0 9 * * 1-5"),
        ("0 9 * * 7", "0 9 * * 0"),
        ("0 9 * * 5-7", "0 9 * * 0,5,6"),
        ("0 9 * * Sat-Sun", "0 9 * * 0,6"),
        ("0 9 ? jan-mar monday", "0 9 * 1-3 1"),
        ("0 22-1 * * *", "0 0,1,22,23 * * *"),
        ("5/15 */1 * * *", "5-59/15 * * * *"),
        ("@DAILY", "0 0 * * *"),
    ],
)
def test_spellings_of_one_schedule_share_a_key(written, clean):
    timer = parse_schedule(written, "europe/london")
    assert (timer.cron, timer.timezone) == (clean, "Europe/London")
    assert timer.key == parse_schedule(clean, "Europe/London").key != parse_schedule(clean).key


@pytest.mark.parametrize(
    ("cron", "reason"),
    [
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 4,6 *", "never fires"),
        ("0 0 9 * * *", "leave out seconds"),
        ("0 9 * *", "this has 4"),
        ("R 9 * * *", "minute cannot be 'r'"),
        ("60 9 * * *", "0 to 59"),
        ("0 24 * * *", "0 to 23"),
        ("0 0 0 * *", "1 to 31"),
        ("0 0 * * 8", "0 to 7"),
        ("0 0 * * funday", "such as MON"),
        ("*/0 * * * *", "above zero"),
        ("*/90 * * * *", "does not fit"),
        ("0, 9 * * *", "minute cannot be ''"),
        ("0 22-4/2 * * *", "backwards"),
        ("0 9 1 * 1#2", "other day field"),
        ("0 9 * * 1,5L", "mixes"),
        ("٣ 9 * * *", "minute cannot be"),
        ("@reboot", "@hourly"),
        ("0 " * 300, "at most 500"),
    ],
)
def test_a_bad_cron_is_refused_with_the_reason(cron, reason):
    with pytest.raises(ScheduleError, match=reason):
        parse_schedule(cron)


@pytest.mark.parametrize(
    ("cron", "minutes"),
    [
        ("*/7 * * * *", 4),
        ("0 * * * *", 60),
        ("0,59 0,23 * * *", 1),
        ("0 0,23 * * 1", 23 * 60),
        ("0 0,23 * * 0,6", 60),
        ("0 9 * * 1,4", 3 * 1440),
        ("0 9 1,31 * *", 1440),
        ("0 9 1 * *", 28 * 1440),
        ("0 9 29 2 *", 1461 * 1440),
    ],
)
def test_the_shortest_gap(cron, minutes):
    timer, gap = parse_schedule(cron, NEW_YORK), timedelta(minutes=minutes)
    assert timer.shortest_gap() == gap
    assert not timer.breaks_floor(gap)
    assert timer.breaks_floor(gap + timedelta(minutes=1))


@pytest.mark.parametrize(
    ("cron", "warning"),
    [
        ("*/7 * * * *", "4 or 7 minutes apart"),
        ("0 */5 * * *", "4 or 5 hours apart"),
        ("0 0 */2 * *", "uneven"),
        ("0 0 1 */5 *", "uneven"),
        ("0 0 * * */2", "uneven"),
        ("0 0 31 * *", "no day 31"),
        ("0 0 1-7 * 1", "1#1"),
    ],
)
def test_a_schedule_that_may_surprise_warns(cron, warning):
    [given_warning] = parse_schedule(cron).warnings
    assert warning in given_warning


@pytest.mark.parametrize("cron", ["*/15 */6 * */3 1-5", "0 9-17/3 * * *", "0 0 L * *", "0 0 29 2 *"])
def test_an_even_schedule_does_not_warn(cron):
    assert parse_schedule(cron).warnings == ()


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("2027-07-01T09:30", "2027-07-01T13:30:00Z"),
        ("2027-07-01 9:30", "2027-07-01T13:30:00Z"),
        ("2027/07/01 09:30:00", "2027-07-01T13:30:00Z"),
        ("1st July 2027 at 9:30 am", "2027-07-01T13:30:00Z"),
        ("Jul 1, 2027 9pm", "2027-07-02T01:00:00Z"),
        ("2027-07-01t09:30:00z", "2027-07-01T09:30:00Z"),
        ("2027-07-01 09:30 UTC", "2027-07-01T09:30:00Z"),
        ("2027-07-01 09:30:00+02:00", "2027-07-01T07:30:00Z"),
        ("2027-03-14 02:30", "2027-03-14T07:00:00Z"),
        ("2027-11-07 01:30", "2027-11-07T05:30:00Z"),
    ],
)
def test_at_fires_once(text, instant):
    timer, instant = parse_at(text, NEW_YORK), parse_instant(instant)
    before = instant - timedelta(seconds=1)
    assert list(timer.after(before)) == [instant]
    assert (timer.next_after(instant), timer.latest_at(instant), timer.latest_at(before)) == (
        None,
        instant,
        None,
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("01/02/2027 09:00", "either way round"),
        ("2027-07-01", "time of day"),
        ("2027-02-30 09:00", "real date"),
        ("0001-01-01T00:00", "out of range"),
    ],
)
def test_an_unclear_instant_is_refused(text, reason):
    with pytest.raises(ScheduleError, match=reason):
        parse_at(text, NEW_YORK)


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [("Europe/Londn", "Europe/London"), ("tokyo", "Asia/Tokyo"), ("EST", NEW_YORK), ("../UTC+2", "IANA")],
)
def test_a_bad_zone_is_refused_with_the_nearest_name(name, suggestion):
    with pytest.raises(ScheduleError, match=suggestion):
        canonical_zone(name)


def test_the_ends_of_time_give_no_fire():
    timer = parse_schedule("0 9 1 * *", NEW_YORK)
    assert timer.next_after(datetime.max.replace(tzinfo=UTC)) is None
    assert timer.latest_at(datetime.min.replace(tzinfo=UTC)) is None


def test_a_weekly_pattern_does_not_import_croniter():
    script = (
        "import sys; from runner import clock; from runner.schedule.timer import parse_schedule;"
        "parse_schedule('0 9 * * 1-5').next_after(clock.now()); sys.exit('croniter' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@settings(max_examples=150)
@given(
    cron=st.sampled_from(["30 2 * * *", "0 0 * * *", "15 */5 * * 1-5", "59 23 L * *", "0 1,2 1,14 * 0"]),
    zone=st.sampled_from(["UTC", NEW_YORK, "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]),
    start=st.integers(0, 365 * 96),
    length=st.integers(0, 31 * 96),
)
def test_counting_fires_agrees_with_listing_them(cron, zone, start, length):
    timer = parse_schedule(cron, zone)
    after = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=15 * start)
    before = after + timedelta(minutes=15 * length)

    listed = [fire for fire in timer.between(after, before) if fire < before]

    assert timer.count_between(after, before) == len(listed)
