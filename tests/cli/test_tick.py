import json
import signal
from datetime import timedelta

import pytest

from runner import clock
from runner.run.options import RunOptions
from runner.scheduler.tick import tick as tick_for_real
from tests.support.git_http import protect
from tests.support.machines import Machine, Time, outcomes, push_at
from tests.support.messages_api import MessagesApi, finish, hang, use
from tests.support.repos import GREEN_COMMAND
from tests.support.service import Service
from tests.support.stage import Stage, wait_for

SCRIPT = {"command": GREEN_COMMAND, "sandbox": "none"}


class Monitor(Service):
    def answer(self, request):
        return 200, "OK"


def hours_ago(hours):
    return clock.iso(clock.now() - timedelta(hours=hours))


def add_due(repo, *names, **fields):
    """Routines with one fire each, an hour ago."""
    for name in names:
        repo.add_routine(name, at=hours_ago(1), **fields)
    push_at(repo, hours_ago(2))


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path / "stage") as made:
        yield made


def test_one_broken_file_does_not_stop_fourteen_due_routines_on_two_machines(origin, repo):
    repo.write("routines/broken.md", "---\ndescription: fine\nschedule: [\n---\nWork.\n")
    add_due(repo, *(f"job-{number}" for number in range(14)), **SCRIPT)
    ticks = [origin.clone().start("routine", "tick", "--json") for _ in range(2)]
    reports = [json.loads(tick.communicate()[0]) for tick in ticks]
    assert [tick.returncode for tick in ticks] == [1, 1]
    assert sum(len(report["runs"]) for report in reports) == 14
    assert all(report["problems"][0].startswith("routines/broken.md:") for report in reports)
    assert [line["status"] for line in origin.lines()] == ["green"] * 14


def test_due_routines_run_side_by_side_up_to_the_limit(origin, repo, stage):
    add_due(repo, "a", "b", "c", **stage.fields)
    with repo.start("routine", "tick", "--jobs", "2") as tick:
        stage.await_start(2)
        assert Machine(repo, Time()).state("c").leases == []
        stage.release("all")
        stdout, _ = tick.communicate()
    assert (tick.returncode, stdout.count("green, completed")) == (0, 3)


def test_a_killed_run_is_left_alone_within_its_lease_and_resumed_elsewhere_after_it(origin, repo):
    repo.configure(compliance=False)
    fired = clock.now() - timedelta(hours=1)
    repo.add_routine("job", schedule=f"{fired.minute} {fired.hour} * * *")
    push_at(repo, hours_ago(2))
    write = use("Write", file_path="reports/job/one.md", content="Part one")
    with MessagesApi([write + use("Checkpoint", marker="part 1"), hang(), finish(), finish()]) as api:
        with repo.start("routine", "tick", env=api.env) as doomed:
            wait_for(lambda: len(api.requests) == 2)
            doomed.kill()
        other = origin.clone()
        other.env |= api.env
        assert other.routine("tick", expect=0).stdout == "Nothing to run.\n"
        later = Machine(other, Time(hours_ago(-24)))
        assert tick_for_real(later.local, (), RunOptions()).runs
    assert "part 1" in json.dumps(api.requests[2])
    assert origin.read("reports/job/one.md") == "Part one"
    assert [(line["status"], line["attempt"]) for line in origin.lines()] == [("green", 2), ("green", 1)]


def test_a_tick_of_one_routine_leaves_the_others_alone(origin, repo):
    repo.write("routines/broken.md", "No frontmatter.\n")
    add_due(repo, "team", "team/job", **SCRIPT)
    repo.routine("tick", "team/job", expect=0)
    assert [line["routine"] for line in origin.lines()] == ["team/job"]


def test_a_routine_that_never_does_its_job_trips_and_the_rest_of_its_queue_is_skipped(origin, repo):
    repo.add_routine("job", schedule="@hourly", catch_up="all", expect=["reports/job/*.md"], **SCRIPT)
    push_at(repo, hours_ago(20))
    assert "routine resume job" in repo.routine("tick", expect=1).stdout
    ended = [outcome for _, outcome in outcomes(origin)]
    assert (ended[:3], set(ended[3:]), len(ended) >= 20) == (["failed"] * 3, {"skipped"}, True)


def test_a_live_run_keeps_its_lease_beyond_the_leases_length(origin, repo, stage):
    repo.configure(leaseSeconds=2)
    add_due(repo, "job", **stage.fields)
    watcher = Machine(origin.clone(), Time())
    with repo.start("routine", "tick") as tick:
        stage.await_start(1)
        first = watcher.state("job").leases[0].expires_at
        wait_for(lambda: watcher.state("job").leases[0].expires_at > first + timedelta(seconds=2))
        stage.release("all")
        tick.communicate()
    assert [line["attempt"] for line in origin.lines()] == [1]


def test_only_a_tick_that_completed_pings_the_heartbeat(origin, repo, stage):
    repo.configure(heartbeatUrlEnv="BEAT")
    add_due(repo, "a", "b", **stage.fields)
    with Monitor() as monitor:
        repo.env["BEAT"] = monitor.url + "/ping/abc"
        with repo.start("routine", "tick", "--jobs", "1") as stopped:
            stage.await_start(1)
            stopped.send_signal(signal.SIGHUP)
            stopped.communicate()
        assert (stopped.returncode, [line["status"] for line in origin.lines()]) == (1, ["red"])
        stage.release("all")
        origin.hook("pre-receive", "exit 1")
        assert repo.routine("tick").returncode
        origin.hook("pre-receive", "exit 0")
        repo.routine("tick", "--plan", expect=0)
        assert monitor.requests == []
        repo.routine("tick", expect=0)
        assert [request.path for request in monitor.requests] == ["/ping/abc"]
    assert [line["status"] for line in origin.lines("b")] == ["green"]


def test_a_tick_fails_while_lines_cannot_land_and_lands_them_once_they_can(origin, repo):
    repo.add_routine("job", schedule="0 0 1 1 *", catch_up="none", **SCRIPT)
    repo.configure(graceMinutes=0)
    push_at(repo, hours_ago(24 * 400))
    protect(origin, "main")
    for _ in range(2):
        assert "ledger.branch" in repo.routine("tick", expect=1).stderr
    protect(origin)
    repo.routine("tick", expect=0)
    assert [outcome for _, outcome in outcomes(origin)] == ["missed"]


def test_a_plan_lists_what_is_due_at_any_instant(origin, repo):
    repo.add_routine("job", schedule="0 * * * *")
    push_at(repo, "2026-06-01T08:30Z")
    planned = json.loads(
        repo.routine("tick", "--plan", "--now", "2026-06-01T13:14Z", "--json", expect=0).stdout
    )
    (job,) = planned["routines"]
    assert job["run"] == ["2026-06-01T13:00:00Z"]
    assert job["missed"] == {"first": "2026-06-01T09:00:00Z", "last": "2026-06-01T12:00:00Z", "count": 4}
    assert origin.refs() == []
    assert "--plan" in repo.routine("tick", "--now", "2026-06-01T13:14Z", expect=2).stderr
    assert "no routine named jbo" in repo.routine("tick", "jbo", expect=2).stderr


def test_a_tick_with_nothing_due_reads_the_remote_once_and_loads_nothing_heavy(origin, repo, tmp_path):
    repo.add_routine("job", at=hours_ago(-5))
    push_at(repo, hours_ago(1))
    repo.routine("tick", expect=0)
    trace = tmp_path / "trace"
    done = repo.routine("tick", env={"PYTHONPROFILEIMPORTTIME": "1", "GIT_TRACE": str(trace)}, expect=0)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "runner.scheduler.tick" in imported
    assert not imported & {"anthropic", "rich", "genai_prices", "git", "httpx2", "runner.run.run"}
    assert trace.read_text().count("built-in: git upload-pack") == 1

    again = repo.routine("tick", env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=0)
    assert " yaml\n" in done.stderr
    assert " yaml\n" not in again.stderr, "a repeated idle tick reads no routine"
    assert " runner.scheduler.tick\n" not in again.stderr


def test_a_pause_from_one_clone_holds_in_another_until_resume(origin, repo):
    add_due(repo, "job", **SCRIPT)
    assert "now paused" in repo.routine("pause", "job", "--reason", "too noisy", expect=0).stdout
    other = origin.clone()
    other.routine("tick", expect=0)
    assert json.loads(other.routine("resume", "job", "--json", expect=0).stdout)["was"] == "paused"
    other.routine("tick", expect=0)
    assert origin.lines() == []
    repo.routine("pause", "nobody", expect=2)


def test_a_tick_whose_run_is_replaced_says_so_and_has_not_failed(origin, repo, stage):
    add_due(repo, "job", overlap="replace", **stage.fields)
    with repo.start("routine", "tick", "--json") as tick:
        stage.await_start(1)
        Machine(origin.clone(), Time(clock.iso(clock.now()))).admit("job", "newer")
        report = json.loads(tick.communicate()[0])
    assert (tick.returncode, report["runs"]) == (0, [])
    assert report["ended"][0]["outcome"] == origin.lines()[0]["outcome"] == "replaced"


def test_a_tick_that_loses_the_remote_still_says_where_its_result_is(origin, repo):
    away = origin.path.with_suffix(".away")
    repo.configure(leaseSeconds=5)
    add_due(repo, "job", command=f"mv {origin.path} {away}; {GREEN_COMMAND}")
    said = repo.routine("tick", expect=1).stdout
    assert "NOT SAVED" in said and "kept in this clone" in said
    away.rename(origin.path)
    repo.routine("tick", expect=0)
    assert [(line["outcome"], line["attempt"]) for line in origin.lines()] == [("completed", 1)]


def test_pausing_says_where_a_moved_or_unpushed_routine_is(repo):
    repo.configure(formerNames={"after": ["before"]})
    repo.add_routine("after")
    repo.push()
    repo.add_routine("draft")
    assert "before has been moved, and is now after" in repo.routine("pause", "before", expect=2).stderr
    assert "draft on the default branch; a new one" in repo.routine("pause", "draft", expect=2).stderr
