"""The members of a matrix under ticks, pauses, caps and the drift check."""

import json

import pytest

from runner.agent.tools.tool import ToolFailed
from runner.clock import Deadline, iso
from runner.manage.caller import Caller
from runner.manage.tool import Routines
from runner.occurrences.fire import Fire
from runner.occurrences.service import pause, queue_fire, resume
from tests.support.machines import Machine, Time, outcomes, push_at


@pytest.fixture
def time():
    return Time("2026-06-01T08:00:00Z")


@pytest.fixture
def machine(repo, time):
    publish(repo, time, "acme", "globex")
    return Machine(repo, time)


def publish(repo, time, *customers, **fields):
    repo.add_routine("job", matrix={"customer": list(customers)}, schedule="0 9 * * *", **fields)
    push_at(repo, iso(time.now))


def tick_at(machine, time, instant, *names, **result):
    """Return the customers for whom the tick started a run."""
    time.set(f"2026-06-{instant}:00Z")
    machine.started.clear()
    machine.tick(*names, **result)
    return sorted(lease.fire.routine.removeprefix("job.") for lease in machine.started)


def drift(repo, time):
    repo.git("pull", "--quiet")
    report = json.loads(repo.routine("drift", "--json", "--now", iso(time.now)).stdout)
    return {routine["name"]: routine["state"] for routine in report["results"]}


def test_a_tick_runs_each_member_once_by_the_fleet_the_matrix_or_its_own_name(machine, time):
    assert tick_at(machine, time, "01T09:01") == ["acme", "globex"]
    assert tick_at(machine, time, "01T09:02") == []
    assert tick_at(machine, time, "02T09:01", "job") == ["acme", "globex"]
    assert tick_at(machine, time, "03T09:01", "job.globex") == ["globex"]
    assert tick_at(machine, time, "03T09:02") == ["acme"]


def test_an_added_value_owes_no_earlier_fire_and_a_removed_one_is_not_missed(origin, repo, machine, time):
    time.set("2026-06-03T12:00:00Z")
    publish(repo, time, "initech", "acme", catch_up="all")
    assert drift(repo, time) == {"job.acme": "silent", "job.initech": "ok"}
    assert tick_at(machine, time, "03T12:01") == ["acme"] * 3
    assert tick_at(machine, time, "03T12:02") == []
    assert tick_at(machine, time, "04T09:01") == ["acme", "initech"]

    # The days on which it was not listed are not owed when a value comes back.
    time.set("2026-06-04T12:00:00Z")
    publish(repo, time, "acme", catch_up="all")
    time.set("2026-06-06T12:00:00Z")
    publish(repo, time, "initech", "acme", catch_up="all")
    assert tick_at(machine, time, "07T09:01") == ["acme", "acme", "acme", "initech"]
    assert not origin.lines("job.globex")


def test_an_entry_in_the_config_sets_the_drift_limit_of_every_member(repo, time):
    entries = [{"name": "job.globex", "maxAgeHours": 1000}, {"name": "job", "maxAgeHours": 1}]
    repo.configure(routines=entries)
    repo.add_routine("job", matrix={"customer": ["acme", "globex"]})
    push_at(repo, iso(time.now))
    repo.routine("validate", "--strict", expect=0)
    time.advance(hours=5)
    assert drift(repo, time) == {"job.acme": "silent", "job.globex": "ok"}


def test_a_pause_is_for_one_member_or_for_all_even_those_added_later(repo, machine, time):
    pause(machine.project, "job.acme")
    assert tick_at(machine, time, "01T09:01") == ["globex"]
    pause(machine.project, "job")
    publish(repo, time, "acme", "globex", "initech")
    assert tick_at(machine, time, "02T09:01") == []
    resume(machine.project, "job.initech")
    assert tick_at(machine, time, "03T09:01") == ["initech"]
    resume(machine.project, "job")
    assert tick_at(machine, time, "03T09:02") == []
    assert tick_at(machine, time, "04T09:01") == ["acme", "globex", "initech"]


def test_a_matrix_that_is_paused_while_its_file_is_broken_stays_paused(repo, machine, time):
    assert tick_at(machine, time, "01T09:01", "job.acme") == ["acme"]
    publish(repo, time, "acme", "globex", overlap="never")
    pause(machine.project, "job")
    publish(repo, time, "acme", "globex")
    assert tick_at(machine, time, "02T09:01") == []


def test_queued_fires_wait_for_a_broken_file_and_end_when_their_value_is_removed(origin, repo, machine, time):
    for name in ("job.acme", "job.globex"):
        queue_fire(machine.project, Fire(name, "asked", "routine"))
    publish(repo, time, "acme", "globex", overlap="never")
    result = machine.tick()
    assert len(result.problems) == 1 and not origin.lines()
    assert drift(repo, time) == {"job": "misconfigured"}
    publish(repo, time, "acme")
    machine.tick()
    assert outcomes(origin, "job.acme") == [("asked", "completed")]
    assert outcomes(origin, "job.globex") == [("asked", "skipped")]


def test_one_member_trips_alone_and_a_new_value_does_not_lift_that(repo, time):
    repo.configure(pauseAfterFailures=1)
    publish(repo, time, "acme", "globex")
    machine = Machine(repo, time)
    assert tick_at(machine, time, "01T09:01", "job.acme", status="red", soft=True) == ["acme"]
    publish(repo, time, "acme", "globex", "initech")
    assert tick_at(machine, time, "02T09:01") == ["globex", "initech"]
    assert resume(machine.project, "job").was == "tripped"
    assert tick_at(machine, time, "03T09:01") == ["acme", "globex", "initech"]


def test_the_members_share_the_fleets_cap(origin, repo, time):
    repo.configure(budget={"dailyUsd": 2.5})
    publish(repo, time, "a", "b", "c", "d")
    assert len(tick_at(Machine(repo, time), time, "01T09:01", cost_usd=1)) == 2
    assert sum(line.get("cost_usd", 0) for line in origin.lines()) == 2


def test_a_badly_named_file_does_not_stop_the_member_of_that_name(repo, machine, time):
    repo.add_routine("job.acme")
    push_at(repo, iso(time.now))
    assert tick_at(machine, time, "01T09:01") == ["acme", "globex"]


def test_an_agent_sees_and_steers_a_matrix(repo, machine, time):
    repo.add_routine("boss")
    push_at(repo, iso(time.now))
    project = machine.project
    caller = Caller(project.fleet.get("boss"), machine.admit("boss", "event-1"))
    tool = Routines(project, caller, Deadline()).tool()

    def call(action, **arguments):
        return json.loads(tool.call({"action": action, **arguments}))

    assert call("inspect", name="job")["members"] == ["job.acme", "job.globex"]
    assert call("inspect", name="job.acme")["matrix"] == {"customer": "acme"}
    with pytest.raises(ToolFailed, match="name one of its members"):
        call("fire", name="job")
    with pytest.raises(ToolFailed, match="shares its file"):
        call("update", name="job.acme", text="Do less.")
    assert call("update", name="job", text="Do less.")["branch"] == "routine-edit/job"
    assert call("fire", name="job.acme")["fired"] == "job.acme"
    call("remind", name="job.globex", when="in 10 minutes", text="Look again")
    assert tick_at(machine, time, "01T08:11", "job") == ["acme", "globex"]
    assert len(call("runs", name="job")["runs"]) == 2
    call("pause", name="job")
    assert tick_at(machine, time, "01T09:01", "job") == []
