"""The drift decision, with no repository."""

from datetime import timedelta

import pytest

from runner.clock import iso, parse_instant
from runner.drift.decide import Subject, decide
from runner.drift.recent_runs import RecentRuns
from runner.drift.report import DriftReport
from runner.git.tree import WorkTree
from runner.ledger.entry import Entry
from runner.occurrences import skip_reasons
from runner.occurrences.catch_up import MissedFires
from runner.occurrences.model import Occurrence, Pause, RoutineState
from runner.routine.config import load_config
from runner.routine.parse import parse_routine
from tests.support.repos import routine_text

GRACE = timedelta(hours=6)
MONDAY = parse_instant("2027-03-08T16:00Z")  # Its 09:00 fire is past the grace.
HOUR = timedelta(hours=1)


@pytest.fixture
def subject(tmp_path):
    def build(fields=None, entries=(), now=MONDAY, **known):
        text = routine_text(**{"schedule": "0 9 * * 1-5", **(fields or {})})
        parsed = parse_routine("routines/plan.md", text.encode(), load_config(WorkTree(tmp_path)))
        assert not parsed.report.errors
        return with_entries(Subject("plan", parsed.routine, **known), entries, now)

    return build


def with_entries(subject, entries, now=MONDAY):
    return subject._replace(recent=RecentRuns.of(entries, subject.expectations, now))


def line(ts, status="green", **fields):
    ts = parse_instant(ts) if isinstance(ts, str) else ts
    return Entry(ts, "plan", status, fields.pop("bullets", (f"Ran at {ts}", "b", "c")), **fields)


def state_of(subject, now=MONDAY):
    return decide(subject, parse_instant(now) if isinstance(now, str) else now, GRACE).state


@pytest.mark.parametrize(
    ("now", "state"),
    [("2027-03-07T23:00Z", "ok"), ("2027-03-08T14:59:59Z", "ok"), ("2027-03-08T15:00Z", "silent")],
)
def test_a_weekday_routine_is_silent_only_once_a_fire_is_past_the_grace(subject, now, state):
    assert state_of(subject(entries=[line("2027-03-05T09:02Z")]), now) == state


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({}, "ok"),
        *(({"outcome": kind, "trigger": "schedule"}, "ok") for kind in ("completed", "idle", "failed")),
        *(
            ({"outcome": kind, "trigger": "schedule"}, "silent")
            for kind in ("skipped", "coalesced", "replaced", "missed", "lost", "rejected", "dispatched")
        ),
        *(({"outcome": "completed", "trigger": kind}, "silent") for kind in ("manual", "event", "fire")),
    ],
)
def test_which_lines_answer_for_a_scheduled_fire(subject, fields, state):
    assert state_of(subject(entries=[line("2027-03-08T09:05Z", "red", **fields)])) == state


@pytest.mark.parametrize(
    ("cron", "reported", "now", "state"),
    [
        ("30 2 * * *", "2027-03-13T07:31Z", "2027-03-14T12:59Z", "ok"),
        ("30 2 * * *", "2027-03-13T07:31Z", "2027-03-14T13:00Z", "silent"),
        ("30 2 * * *", "2027-03-14T07:01Z", "2027-03-14T23:00Z", "ok"),
        ("30 1 * * *", "2027-11-07T05:31Z", "2027-11-07T12:45Z", "ok"),
        ("30 1 * * *", "2027-11-06T05:31Z", "2027-11-07T12:10Z", "silent"),
    ],
)
def test_drift_expects_one_fire_when_clocks_change(subject, cron, reported, now, state):
    fields = {"schedule": cron, "timezone": "America/New_York"}
    assert state_of(subject(fields, entries=[line(reported)]), now) == state


def test_only_fires_after_enabling_resuming_or_the_start_date_are_owed(subject):
    before, after = MONDAY - 8 * HOUR, MONDAY - 6 * HOUR
    for instant, state in ((before, "silent"), (after, "ok")):
        assert state_of(subject(enabled_since=instant)) == state
        assert state_of(subject(starts_after=instant)) == state
        assert state_of(subject(state=RoutineState(resumed_at=instant))) == state
    assert state_of(subject(starts_after=MONDAY + HOUR)) == "pending"


def test_a_single_instant_is_owed_one_report(subject):
    once = {"schedule": "event-triggered", "at": "2027-03-01 09:00"}
    assert state_of(subject(once)) == "silent"
    assert state_of(subject(once, entries=[line("2027-03-01T09:01Z")])) == "ok"


def test_an_instant_that_had_passed_when_it_was_added_is_a_warning_until_someone_runs_it(subject):
    late = subject({"schedule": "event-triggered", "at": "2027-03-08 09:00"}, enabled_since=MONDAY - HOUR)
    result = decide(late, MONDAY, GRACE)
    assert (result.state, result.exit_code(strict=True)) == ("ok", 1)
    assert "2027-03-08T09:00:00Z, came before it was enabled" in result.findings[0].detail
    assert decide(with_entries(late, [line(MONDAY, trigger="manual")]), MONDAY, GRACE).findings == ()


def test_a_fire_that_a_trip_skipped_is_not_owed_once_the_file_is_edited(subject):
    fire = MONDAY - 7 * HOUR
    lifted = subject(state=RoutineState(fire, tripped=Pause(fire - 72 * HOUR), failing_file="an older file"))
    assert state_of(lifted) == "ok"
    assert state_of(lifted, MONDAY + 24 * HOUR) == "silent"


def test_max_age_replaces_the_schedules_window(subject):
    friday = [line("2027-03-05T09:02Z")]
    assert state_of(subject(entries=friday, max_age_hours=100)) == "ok"
    assert state_of(subject(entries=friday, max_age_hours=24), "2027-03-07T12:00Z") == "silent"
    assert state_of(subject(entries=friday, max_age_hours=1e30)) == "ok"


def test_a_routine_without_a_timer_is_watched_only_by_max_age(subject):
    fields, event = {"schedule": "event-triggered"}, [line(MONDAY - 5 * HOUR, trigger="event")]
    assert state_of(subject(fields)) == "ok"
    assert state_of(subject(fields, entries=event, max_age_hours=6)) == "ok"
    assert state_of(subject(fields, entries=event, max_age_hours=4)) == "silent"


def test_a_listed_routine_with_no_line_is_silent_at_once():
    assert state_of(Subject("plan", max_age_hours=30, starts_after=MONDAY - HOUR)) == "silent"
    assert state_of(Subject("plan", max_age_hours=1e30)) == "silent"
    assert state_of(Subject("plan")) == "misconfigured"


def leased(occurrence, expires_at):
    claim = Occurrence("run", iso(occurrence), "schedule", occurrence, holder="me", expires_at=expires_at)
    return RoutineState(leases=[claim])


def test_states_and_their_exit_codes(subject):
    fire, fingerprint = MONDAY - 7 * HOUR, subject().routine.fingerprint
    cases = [
        (subject(state=leased(fire, MONDAY - HOUR)), "stuck", 1),
        (subject(state=leased(fire, MONDAY + HOUR)), "ok", 0),
        (subject(state=leased(fire - 72 * HOUR, MONDAY + HOUR)), "silent", 1),
        (subject(state=RoutineState(tripped=Pause(fire), failing_file=fingerprint)), "tripped", 1),
        (subject(state=RoutineState(tripped=Pause(fire), failing_file="an older file")), "silent", 1),
        (subject(state=RoutineState(paused=Pause(fire))), "paused", 0),
        (subject({"enabled": False}), "disabled", 0),
        (subject(entries=[line(MONDAY)], damage="a torn line"), "blind", 2),
    ]
    for case, state, code in cases:
        result = decide(case, MONDAY, GRACE)
        assert (result.state, DriftReport((result,)).exit_code()) == (state, code)


USUAL = {"duration_s": 600, "tokens": {"input": 9000, "output": 1000}, "cost_usd": 0.1, "tool_calls": 9}


def history(count, status="green", **newest):
    past = [line(MONDAY - 24 * HOUR * days, **USUAL) for days in range(1, count + 1)]
    return [line(MONDAY, status, **USUAL | newest), *past]


@pytest.mark.parametrize(
    ("newest", "kind", "words"),
    [
        ({"duration_s": 60}, "hollow", "60 s, against the usual 600 s"),
        ({"tokens": {"input": 60_000}}, "cost_jump", "60,000 tokens, against the usual 10,000 tokens"),
        ({"cost_usd": 0.6}, "cost_jump", "$0.600, against the usual $0.100"),
        ({"tool_calls": 0}, "hollow", "no tools"),
        ({"bullets": history(1)[1].bullets}, "hollow", "same"),
    ],
)
def test_an_odd_run_is_flagged_once_there_is_a_history(subject, newest, kind, words):
    result = decide(subject(entries=history(10, **newest)), MONDAY, GRACE)
    [finding] = result.findings
    assert (finding.kind, words in finding.detail) == (kind, True)
    assert (result.state, result.exit_code(), result.exit_code(strict=True)) == ("ok", 0, 1)
    assert decide(subject(entries=history(2, **newest)), MONDAY, GRACE).findings == ()


@pytest.mark.parametrize(
    ("fields", "entries"),
    [
        ({}, history(10, duration_s=300, cost_usd=0.2)),
        ({}, history(10, outcome="idle", duration_s=1, tool_calls=0)),
        ({}, history(10, "red", duration_s=1, tool_calls=0)),
        ({"command": "./report"}, history(10, tool_calls=0)),
    ],
)
def test_an_ordinary_run_is_not_flagged(subject, fields, entries):
    assert decide(subject(fields, entries=entries), MONDAY, GRACE).findings == ()


def test_a_red_streak_is_shown_but_is_not_drift(subject):
    reds = [line(MONDAY - HOUR * n, "red", bullets=("The feed is down",)) for n in range(4)]
    result = decide(subject(entries=reds), MONDAY, GRACE)
    assert (result.state, result.last_status) == ("ok", "red")
    assert [finding.detail for finding in result.findings] == ["the last 4 runs were red: The feed is down"]
    assert decide(subject(entries=reds[:2]), MONDAY, GRACE).findings == ()


def test_missed_fires_are_shown_until_the_routine_is_back_in_step(subject):
    caught_up = [line(MONDAY), line(MONDAY - HOUR, "amber", outcome="missed"), line(MONDAY - 99 * HOUR)]
    later = MONDAY + 48 * HOUR
    assert [
        finding.kind for finding in decide(subject(entries=caught_up, now=later), later, GRACE).findings
    ] == ["missed"]
    assert decide(subject(entries=[line(later), *caught_up], now=later), later, GRACE).findings == ()


def test_missed_fires_are_told_with_their_number(subject):
    ending = skip_reasons.missed(MissedFires(MONDAY - 48 * HOUR, MONDAY - 2 * HOUR, 47), "latest")
    bullets = skip_reasons.bullets(ending, Occurrence("run", iso(MONDAY - 2 * HOUR), "schedule", MONDAY))
    entries = [line(MONDAY), line(MONDAY, "amber", outcome="missed", bullets=bullets)]
    (finding,) = decide(subject(entries=entries), MONDAY, GRACE).findings
    assert "No tick came in time for 47 fires" in finding.detail


def test_a_fire_that_waits_in_the_queue_past_the_grace_is_silent_and_says_where_it_is(subject):
    queue = [Occurrence("run", iso(MONDAY - 7 * HOUR), "schedule", MONDAY)]
    result = decide(subject(state=RoutineState(queue=queue)), MONDAY, GRACE)
    assert result.state == "silent" and "is still queued" in result.detail
