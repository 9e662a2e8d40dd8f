"""`batch: true` through the real commands: its line, its pushes, and the batch of a runner that dies."""

import json
import signal
from datetime import timedelta
from itertools import repeat

import pytest

from runner import clock
from runner.run.options import RunOptions
from runner.scheduler.tick import tick
from tests.support.batches_api import BatchesApi
from tests.support.machines import Machine, Time, push_at
from tests.support.messages_api import finish, say, use
from tests.support.stage import wait_for

BUDGET = {"max_cost_usd": 1, "max_runtime_minutes": 60}
WRITE = use("Write", file_path="reports/job/one.md", content="One")


def add_due_job(repo, **settings):
    repo.configure(compliance=False, **settings)
    repo.add_routine("job", batch=True, budget=BUDGET, at=clock.iso(clock.now() - timedelta(minutes=10)))
    push_at(repo, clock.iso(clock.now() - timedelta(hours=2)))


def other_machine(origin, api):
    """It finds every lease expired."""
    clone = origin.clone()
    clone.env |= api.env
    return Machine(clone, Time(clock.iso(clock.now() + timedelta(hours=1))))


def kill_once_recorded(repo, api, watcher):
    with repo.start("routine", "tick", env=api.env) as doomed:
        wait_for(lambda: api.batches)
        wait_for(lambda: watcher.state("job").leases[0].batch_id)
        doomed.kill()


def test_ten_batched_turns_make_no_more_pushes_and_the_line_has_the_saving(origin, repo, tmp_path):
    for name in ("job", "plain"):
        repo.add_routine(name, batch=name == "job", budget=BUDGET)
    repo.push()
    pushes = tmp_path / "pushes"
    origin.hook("pre-receive", f"echo >> {pushes}")
    billed_usd, push_counts = {}, {}
    for name in ("job", "plain"):
        pushes.write_text("")
        write = use("Write", file_path=f"reports/{name}/one.md", content="One").but(output_tokens=300)
        with BatchesApi([*[write] * 9, finish()]) as api:
            repo.routine("run", name, env=api.env, expect=0)
        billed_usd[name] = api.billed_usd
        push_counts[name] = len(pushes.read_text())
    (line,) = origin.lines("job")
    assert 0 < push_counts["job"] <= min(3, push_counts["plain"])
    assert (line["batch"]["turns"], line["cost_usd"]) == (10, pytest.approx(billed_usd["job"]))
    assert line["batch"]["saved_usd"] == pytest.approx(billed_usd["plain"] - billed_usd["job"], rel=0.02)
    assert "10 turns, waited" in repo.routine("show", line["run_id"], expect=0).stdout
    assert "batch" not in origin.lines("plain")[0]


def test_each_rung_of_a_ladder_is_batched(origin, repo):
    repo.add_routine("job", batch=True, budget=BUDGET, model=["haiku", "sonnet"], expect=["reports/job/*"])
    repo.push()

    def reply(body):
        return say("I give up.") if "haiku" in body["model"] else WRITE + finish()

    with BatchesApi(repeat(reply)) as api:
        repo.routine("run", "job", env=api.env, expect=0)
    (line,) = origin.lines()
    assert (len(line["rungs"]), api.in_batches, line["batch"]["turns"]) == (2, [True] * 3, 3)
    assert line["cost_usd"] == pytest.approx(api.billed_usd)


def test_a_dry_run_does_not_wait_for_batches(repo):
    repo.add_routine("job", batch=True, budget=BUDGET)
    with BatchesApi([finish()]) as api:
        done = repo.routine("run", "job", "--dry-run", env=api.env, expect=0)
    assert (api.batches, "uses ordinary requests" in done.stderr) == ([], True)


def test_a_provider_without_batches_is_refused_by_preflight_and_by_validate(repo):
    repo.add_routine("job", batch=True, budget=BUDGET)
    repo.push()
    done = repo.routine("run", "job", env={"CLAUDE_CODE_USE_FOUNDRY": "1"}, expect=2)
    assert "Foundry has no Message Batches API" in done.stderr
    repo.configure(actions={"modelEnv": ["CLAUDE_CODE_USE_BEDROCK", "AWS_REGION"]})
    (problem,) = json.loads(repo.routine("validate", "--json").stdout)["problems"]
    assert (problem["line"], "Bedrock has no Message Batches API" in problem["message"]) == (2, True)


def test_validate_warns_of_a_time_limit_that_leaves_no_room_for_batches(repo):
    repo.add_routine("job", batch=True)
    assert "raise max_runtime_minutes" in repo.routine("validate", expect=0).stdout


@pytest.mark.parametrize("fate", ["stuck", "too late"])
def test_the_machine_that_takes_a_killed_run_over_cancels_its_batch(origin, repo, fate):
    add_due_job(repo, leaseSeconds=10)
    with BatchesApi([finish(), finish()], fates=[fate]) as api:
        other = other_machine(origin, api)
        kill_once_recorded(repo, api, other)
        assert tick(other.local, (), RunOptions()).runs
    (line,) = origin.lines()
    assert (line["status"], line["attempt"]) == ("green", 2)
    assert api.batches[0].cancelled and all(batch.deleted for batch in api.batches)
    assert api.billed_usd <= line["cost_usd"] <= BUDGET["max_cost_usd"]


def test_the_machine_that_gives_a_killed_run_up_cancels_its_batch(origin, repo):
    add_due_job(repo, leaseSeconds=10)
    with BatchesApi(fates=["stuck"]) as api:
        other = other_machine(origin, api)
        kill_once_recorded(repo, api, other)
        repo.git("rm", "--quiet", "routines/job.md")
        repo.push()
        tick(other.local, (), RunOptions())
    assert [line["outcome"] for line in origin.lines()] == ["lost"]
    assert api.batches[0].cancelled


def test_a_batch_that_no_renewal_recorded_is_collected_and_its_cost_is_counted(origin, repo):
    add_due_job(repo)
    with BatchesApi([WRITE.but(output_tokens=16_000), finish()], fates=["stuck"]) as api:
        with repo.start("routine", "tick", env=api.env) as doomed:
            wait_for(lambda: api.batches)
            doomed.kill()
        api.batches[0].fate = "succeeded"
        other = other_machine(origin, api)
        assert other.state("job").leases[0].batch_id is None
        assert tick(other.local, (), RunOptions()).runs
    assert [batch.deleted for batch in api.batches] == [True, True]
    assert 0.08 < api.billed_usd <= origin.lines()[0]["cost_usd"]


def test_a_shutdown_cancels_the_batch_and_hands_over_with_nothing_spent(origin, repo):
    add_due_job(repo)
    with BatchesApi([finish()], fates=["stuck"]) as api:
        with repo.start("routine", "tick", env=api.env) as stopped:
            wait_for(lambda: api.looks)
            stopped.send_signal(signal.SIGTERM)
            stopped.communicate(timeout=100)
        assert api.batches[0].cancelled
        assert tick(other_machine(origin, api).local, (), RunOptions()).runs
    (line,) = origin.lines()
    assert (line["status"], line["attempt"], line["cost_usd"]) == ("green", 1, pytest.approx(api.billed_usd))
