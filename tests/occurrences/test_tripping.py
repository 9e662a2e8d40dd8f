import sys

import pytest

from runner.drift import check as drift
from runner.occurrences.admission import Lease
from runner.occurrences.breaker_alerts import BreakerAlerts
from runner.occurrences.fire import Fire
from runner.occurrences.service import admit, resume
from tests.support.chat_services import Slack
from tests.support.machines import Machine, Time, end_run, outcomes, push_at

SOFT = {"status": "red", "soft": True}


@pytest.fixture
def time():
    return Time()


@pytest.fixture
def slack():
    with Slack() as service:
        yield service


@pytest.fixture
def machine(repo, time, slack):
    repo.add_routine("job", schedule="0 * * * *")
    repo.configure(alerts="slack")
    push_at(repo, time.now)
    repo.env |= slack.env
    return Machine(repo, time)


def hourly(machine, time, hours, **result):
    for _ in range(hours):
        time.advance(hours=1)
        machine.tick(**result)


def test_twenty_fires_of_a_failing_routine_make_three_runs_and_one_alert(origin, repo, machine, time, slack):
    hourly(machine, time, 20, **SOFT)
    assert [outcome for _, outcome in outcomes(origin)] == ["failed"] * 3 + ["skipped"] * 17
    assert len(slack.texts) == 1
    assert "routine resume job" in slack.texts[0]
    repo.add_routine("job", "A better instruction.", schedule="0 * * * *")
    push_at(repo, time.now)
    hourly(machine, time, 1)
    assert outcomes(origin)[-1][1] == "completed"
    assert len(slack.texts) == 2


def test_success_ends_a_streak_and_a_hard_failure_leaves_it_be(machine, time):
    streak = []
    for result in (SOFT, {}, SOFT, {"status": "red"}, SOFT):
        hourly(machine, time, 1, **result)
        streak.append(machine.state("job").failures)
    assert streak == [1, 0, 1, 1, 2]


def test_a_fix_can_be_tried_by_hand_and_resume_lifts_the_trip(repo, machine, time, slack):
    hourly(machine, time, 3, **SOFT)
    refused = machine.admit("job", "unchanged", "manual")
    assert (refused.exit_code, "routine resume job" in refused.reason) == (2, True)
    repo.add_routine("job", "A better instruction.", schedule="0 * * * *")
    edited = machine.local.fleet.get("job")
    end_run(machine.local, edited, admit(machine.local, edited, Fire.manual("job")))
    assert machine.admit("job", "event").outcome == "skipped"  # The fix is not pushed.
    assert resume(machine.project, "job").was == "tripped"
    assert isinstance(machine.admit("job", "later"), Lease)
    assert len(slack.texts) == 2


def test_a_runner_that_dies_as_it_saves_a_trip_leaves_the_alert_to_the_next_tick(
    machine, time, slack, monkeypatch
):
    hourly(machine, time, 2, **SOFT)
    lease = machine.admit("job", "third")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(BreakerAlerts, "announce", lambda *_: sys.exit())
        machine.end(lease, **SOFT)
    assert machine.state("job").tripped and not slack.texts
    hourly(machine, time, 2)
    assert ["is tripped" in text for text in slack.texts] == [True]


def test_a_mended_routine_is_not_silent_for_the_fires_that_its_trip_skipped(repo, machine, time):
    hourly(machine, time, 3, **SOFT)
    time.advance(hours=8)
    machine.tick()
    repo.add_routine("job", "A better instruction.", schedule="0 * * * *")
    push_at(repo, time.now)
    time.advance(minutes=1)
    machine.tick()
    assert [result.state for result in drift.check(machine.local).results] == ["ok"]
