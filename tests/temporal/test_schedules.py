from dataclasses import replace
from datetime import UTC, timedelta

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleSpec

from runner import clock
from runner.project import Project
from runner.temporal.client import FleetClient
from runner.temporal.schedules import reconcile
from tests.support.machines import Time, outcomes
from tests.support.repos import GREEN_COMMAND
from tests.support.stage import wait_for

pytestmark = pytest.mark.needs("temporal")


class Fleet:
    """Reconciles in this process, at a time that the test sets."""

    def __init__(self, temporal, repo):
        self.temporal, self.time = temporal, Time("2087-03-01T00:00:00Z")
        project = replace(Project.local(repo.path, repo.env), clock=lambda: self.time.now)
        self.link = temporal.wait(FleetClient.open(temporal.client, project))

    def reconcile(self):
        project = self.link.refreshed()
        return self.temporal.wait(reconcile(self.link, project.definitions, project.clock()))

    def describe(self, *words):
        return self.temporal.wait(
            self.temporal.client.get_schedule_handle(self.link.id_of(*words)).describe()
        )

    def listed(self):
        async def ids():
            return [each.id async for each in await self.temporal.client.list_schedules()]

        prefix = f"{self.link.task_queue}/"
        return {key.removeprefix(prefix) for key in self.temporal.wait(ids()) if key.startswith(prefix)}

    def wakes(self, name, after, until):
        """By Temporal's own reckoning."""
        request = ListScheduleMatchingTimesRequest(
            namespace="default",
            schedule_id=self.link.id_of("routine", name),
            start_time=clock.parse_instant(after),
            end_time=clock.parse_instant(until),
        )
        found = self.temporal.wait(
            self.temporal.client.workflow_service.list_schedule_matching_times(request)
        )
        return [clock.iso(instant.ToDatetime(UTC))[5:16] for instant in found.start_time]


@pytest.fixture
def fleet(temporal, repo):
    return Fleet(temporal, repo)


def test_temporal_wakes_a_routine_when_our_timer_says_where_its_own_cron_would_not(repo, fleet):
    repo.add_routine("gap", schedule="30 2 * * *", timezone="America/New_York")
    repo.add_routine("repeat", schedule="30 1 * * *", timezone="America/New_York")
    repo.add_routine("either-day", schedule="0 9 13 * 5")
    repo.add_routine("month-end", schedule="0 9 L * *")
    repo.add_routine("team/once", at="2087-03-05T10:11:12Z")
    repo.push()
    assert fleet.reconcile() == []
    assert fleet.wakes("gap", "2087-03-08", "2087-03-11") == ["03-08T07:30", "03-09T07:00", "03-10T06:30"]
    assert fleet.wakes("either-day", "2087-03-06", "2087-03-15") == [
        "03-07T09:00",
        "03-13T09:00",
        "03-14T09:00",
    ]
    assert fleet.wakes("month-end", "2088-01-01", "2088-03-02") == ["01-31T09:00", "02-29T09:00"]
    assert fleet.wakes("team/once", "2087-01-01", "2089-01-01") == ["03-05T10:11"]

    fleet.time.set("2087-10-30T00:00:00Z")
    assert fleet.reconcile() == []
    autumn = ["11-01T05:30", "11-02T05:30", "11-03T06:30"]
    wait_for(lambda: fleet.wakes("repeat", "2087-11-01", "2087-11-04") == autumn)


def test_schedules_follow_the_files_and_are_otherwise_left_as_they_are(repo, fleet):
    for name in ("kept", "changed", "disabled", "deleted", "broken"):
        repo.add_routine(name, schedule="0 9 * * *")
    repo.add_routine("untimed")
    repo.push()
    fleet.reconcile()
    wait_for(lambda: len(fleet.listed()) == 6)
    repo.add_routine("changed", schedule="0 10 * * *")
    repo.add_routine("disabled", schedule="0 9 * * *", enabled=False)
    repo.add_routine("broken", schedule="0 25 * * *")
    (repo.path / "routines/deleted.md").unlink()
    repo.push()
    fleet.reconcile()
    wait_for(lambda: fleet.listed() == {"tick", "routine/kept", "routine/changed", "routine/broken"})
    wait_for(lambda: fleet.wakes("changed", "2087-03-02", "2087-03-03") == ["03-02T10:00"])
    assert fleet.describe("routine", "changed").info.last_updated_at
    assert fleet.describe("routine", "kept").info.last_updated_at is None


def test_each_member_of_a_matrix_has_a_schedule_which_it_keeps_while_the_file_is_broken(repo, fleet):
    repo.add_routine("job", schedule="0 9 * * *", matrix={"customer": ["acme", "globex"]})
    repo.add_routine("other", schedule="0 9 * * *", matrix={"customer": ["acme", "globex"]})
    repo.push()
    fleet.reconcile()
    wait_for(lambda: len(fleet.listed()) == 5)
    repo.add_routine("job", schedule="0 25 * * *", matrix={"customer": ["acme", "globex"]})
    repo.add_routine("other", schedule="0 9 * * *", matrix={"customer": ["acme"]})
    repo.push()
    fleet.reconcile()
    wait_for(lambda: "routine/other.globex" not in fleet.listed())
    assert fleet.wakes("job.globex", "2087-03-02", "2087-03-03") == ["03-02T09:00"]
    assert fleet.listed() == {"tick", "routine/job.acme", "routine/job.globex", "routine/other.acme"}


def test_a_schedule_that_is_not_ours_is_neither_changed_nor_deleted(temporal, repo, fleet):
    repo.add_routine("clash", schedule="0 9 * * *")
    repo.push()
    theirs = Schedule(ScheduleActionStartWorkflow("Theirs", id="theirs", task_queue="theirs"), ScheduleSpec())
    for name in ("clash", "stranger"):
        temporal.wait(temporal.client.create_schedule(fleet.link.id_of("routine", name), theirs))
    wait_for(lambda: len(fleet.listed()) == 2)
    (problem,) = fleet.reconcile()
    assert "routine/clash" in problem and "left alone" in problem
    for name in ("clash", "stranger"):
        assert fleet.describe("routine", name).schedule.action.workflow == "Theirs"


def test_a_routines_own_schedule_fires_it_with_no_server_and_no_fleet_tick(
    temporal, origin, repo, fleet, start_cluster
):
    repo.add_routine("idle")
    repo.push()
    cluster = start_cluster()
    cluster.add_worker().await_output("Working on")
    at = clock.iso(clock.now() + timedelta(seconds=8))
    repo.add_routine("job", at=at, command=GREEN_COMMAND, sandbox="none", budget={"max_runtime_minutes": 5})
    repo.push()
    fleet.time.now = clock.parse_instant(at) - timedelta(seconds=8)
    fleet.reconcile()
    temporal.wait(temporal.client.get_schedule_handle(fleet.link.id_of("tick")).delete())
    if clock.now() > clock.parse_instant(at):  # This machine was too slow to make the Schedule in time.
        temporal.wait(temporal.client.get_schedule_handle(fleet.link.id_of("routine", "job")).trigger())
    assert cluster.result("job", at)["outcome"] == "completed"
    assert outcomes(origin) == [(at, "completed")]
    assert clock.parse_instant(origin.lines()[0]["started_at"]) >= clock.parse_instant(at)
