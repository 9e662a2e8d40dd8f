"""The watchdog runs when the fleet has something to check, and bills little otherwise."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.actions.watchdog import watch
from runner.clock import iso, now
from runner.routine.watchdog_schedule import watchdog_timers
from runner.schedule.timer import parse_at, parse_schedule
from tests.support.actions import scheduled_jobs
from tests.support.ledgers import ledger_of, submission
from tests.support.machines import Machine, Time
from tests.support.repos import GREEN_COMMAND

WATCHDOG = ".github/workflows/routines-watchdog.yml"
HOUR = timedelta(hours=1)
# Clocks change in both hemispheres between these dates.
START = datetime(2027, 3, 1, tzinfo=UTC)
END = datetime(2027, 4, 12, tzinfo=UTC)

TIMERS = st.builds(
    lambda minute, hours, days, zone: parse_schedule(f"{minute} {hours} {days}", zone),
    st.integers(0, 59),
    st.integers(0, 23) | st.sampled_from(["*/6", "9-17"]),
    st.sampled_from(["* * *", "* * 1-5", "* * 0", "* * 6", "15 * *", "L * *", "* * 2#2"]),
    st.sampled_from(["UTC", "Europe/Dublin", "America/Los_Angeles", "Asia/Kathmandu", "Pacific/Auckland"]),
) | st.just(parse_at("2027-03-14 23:50"))


def checks(timers, grace=360, catch_up="latest", max_age_hours=None):
    listed = [SimpleNamespace(max_age_hours=max_age_hours)]
    config = SimpleNamespace(actions={"watchdog": None}, grace_minutes=grace, listed=listed)
    routines = [SimpleNamespace(enabled=True, timer=timer, catch_up=catch_up) for timer in timers]
    ours = watchdog_timers(config, routines)
    return sorted(fire for timer in ours for fire in timer.between(START, END + 72 * HOUR))


def longest_gap(times):
    return max(later - earlier for earlier, later in pairwise(times))


@settings(max_examples=40, deadline=None)
@given(st.lists(TIMERS, max_size=3), st.sampled_from([30, 360, 1500]))
def test_every_fire_is_followed_up_in_good_time(timers, grace):
    times = checks(timers, grace)

    assert longest_gap(times) <= 12 * HOUR and len(set(times)) == len(times)
    for fire in (fire for timer in timers for fire in timer.between(START, END)):
        assert times[bisect_left(times, fire + HOUR / 2)] - fire <= 2.5 * HOUR
        overdue = fire + timedelta(minutes=grace)
        assert times[bisect_left(times, overdue)] - overdue <= 4 * HOUR


def test_it_runs_more_often_where_a_short_limit_needs_that():
    daily = [parse_schedule("0 9 * * *")]
    assert longest_gap(checks(daily, grace=60, catch_up="none")) == HOUR
    assert longest_gap(checks([], max_age_hours=26)) == 6 * HOUR


def test_new_and_delete_keep_the_watchdog_in_step_with_the_fleet(repo, actions):
    before = (repo.path / WATCHDOG).read_text()

    repo.routine("new", "digest", "--template", "morning-digest", "--enable", expect=0)
    repo.routine("sync", "--check", expect=0)
    times = {f"{job:%a %H:%M}" for job in scheduled_jobs(repo.path / WATCHDOG, START, END)}
    assert {"Mon 08:17", "Mon 14:17"} <= times

    repo.push()
    repo.routine("delete", "digest", expect=0)
    assert (repo.path / WATCHDOG).read_text() == before


def test_a_schedule_in_the_config_is_used_as_it_is(repo):
    repo.configure(install="./runner", actions={"watchdog": "5 * * * *"})
    repo.routine("sync", expect=0)
    assert len(scheduled_jobs(repo.path / WATCHDOG, START, START + 24 * HOUR)) == 24


@pytest.mark.parametrize(("cron", "code"), [("17 * * * *", 0), ("17 3 * * 1", 1)])
def test_a_watchdog_that_is_kept_by_hand_may_run_every_hour(repo, cron, code):
    repo.configure(install="./runner", actions={"watchdog": cron})
    repo.routine("sync", expect=0)
    repo.write(WATCHDOG, (repo.path / WATCHDOG).read_text().partition("\n")[2])
    repo.configure(install="./runner")
    repo.routine("sync", "--check", expect=code)


@pytest.mark.parametrize(("schedule", "landed"), [(None, 1), ("17 * * * *", 0)])
def test_it_lands_a_deferred_line_that_cannot_wait_for_its_next_job(origin, repo, schedule, landed):
    repo.configure(install="./runner", actions={"watchdog": schedule} if schedule else {})
    repo.push()
    time = Time(iso(now().replace(hour=0, minute=20)))
    ledger = ledger_of(repo)
    idle = submission(ts=time.now - 12 * HOUR, outcome="idle", trigger="schedule")
    ledger.remote.push(ledger.saving_updates([idle], ledger.remote.snapshot()))
    damaged = "refs/routines/parked/1000-idle-0123456789abcdef"
    origin.git("update-ref", damaged, "main")

    result = watch(Machine(repo, time).local)

    assert result.messages.count("Committed 1 parked or deferred line to the ledger.") == landed
    assert any(warning.startswith(f"{damaged} is left where it is") for warning in result.warnings)
    assert len(origin.landed_lines()) == landed


def test_remind_says_when_the_watchdog_will_come(repo):
    repo.configure(install="./runner", actions={"watchdog": "17 3 * * *"})
    repo.add_routine("daily", command=GREEN_COMMAND)
    repo.push()
    year = now().year + 1

    late = repo.routine("remind", f"{year}-03-14 09:30", "Look", "--routine", "daily", expect=0)
    prompt = repo.routine("remind", f"{year}-03-14 03:00", "Look", "--routine", "daily", expect=0)

    assert f"{year}-03-15T03:17" in late.stderr and "watchdog" not in prompt.stderr
