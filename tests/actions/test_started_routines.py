"""A job starts the jobs of the routines that its runs fire, and runs none of them itself."""

import pytest

from tests.actions.test_jobs import publish, with_model
from tests.support.actions import parse_workflow
from tests.support.chains import add_step, followed, make_red, run_ids
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BIN


def job_of(repo, name):
    return parse_workflow((repo.path / f".github/workflows/routine-{name}.yml").read_text())[1]


def dispatched(actions):
    return [(one["workflow"], one["inputs"].get("member")) for one in actions.api.dispatches]


def test_a_chain_goes_from_job_to_job_and_each_has_only_its_own_secret(origin, repo, actions):
    add_step(repo, "a", secrets=["A_KEY"])
    add_step(repo, "b", '[ -n "$B_KEY" ] || exit 1', after="a", secrets=["B_KEY"])
    add_step(repo, "c", after="b")
    publish(repo)
    actions.secrets |= {"A_KEY": "secret-of-a", "B_KEY": "secret-of-b"}
    assert "Started the job of b." in actions.run("routine-a.yml", "workflow_dispatch").log
    for name in "bc":
        assert (dispatched(actions), origin.lines(name)) == ([(f"routine-{name}.yml", None)], [])
        assert [job.returncode for job in actions.run_dispatched()] == [0]
    assert (followed(origin, "c"), dispatched(actions)) == ([run_ids(origin, "b")], [])
    assert "B_KEY" not in str(job_of(repo, "a")) and "A_KEY" not in str(job_of(repo, "b"))
    assert [job_of(repo, name)["permissions"].get("actions") for name in "abc"] == ["write", "write", None]


def test_one_dispatch_starts_a_whole_matrix_and_its_last_member_starts_the_next(origin, repo, actions):
    add_step(repo, "a")
    add_step(repo, "each", after="a", matrix={"customer": ["x", "y"]})
    add_step(repo, "total", after="each")
    publish(repo)
    actions.run("routine-a.yml", "workflow_dispatch")
    assert dispatched(actions) == [("routine-each.yml", None)]
    actions.run_dispatched()
    assert dispatched(actions) == [("routine-total.yml", None)]
    actions.run_dispatched()
    assert followed(origin, "total") == [run_ids(origin, "each.x") + run_ids(origin, "each.y")]


def test_only_the_members_that_were_fired_get_a_job(origin, repo, actions):
    customers = {"customer": ["x", "y", "z"]}
    add_step(repo, "first", matrix=customers)
    add_step(repo, "second", after="first", matrix=customers)
    publish(repo)
    repo.routine("pause", "second.z", expect=0)
    make_red(repo, "first.x")
    actions.run("routine-first.yml", "workflow_dispatch")
    assert dispatched(actions) == [("routine-second.yml", "y")]
    assert [list(jobs) for jobs in actions.run_dispatched()] == [["y"]]
    assert followed(origin, "second.y") == [run_ids(origin, "first.y")]
    assert [line["outcome"] for line in origin.lines("second.x") + origin.lines("second.z")] == ["skipped"]


def test_an_escalation_and_an_agents_fire_start_their_jobs(origin, repo, actions):
    add_step(repo, "fragile", escalates_to="helper")
    repo.add_routine("helper", tools=["Routines"])
    add_step(repo, "cleanup")
    publish(repo)
    make_red(repo, "fragile")
    assert actions.run("routine-fragile.yml", "workflow_dispatch").returncode == 1
    with MessagesApi([use("Routines", action="fire", name="cleanup"), finish()]) as api:
        with_model(actions, api)
        actions.run_dispatched()
    actions.run_dispatched()
    assert [line["trigger"] for line in (*origin.lines("helper"), *origin.lines("cleanup"))] == [
        "escalation",
        "routine",
    ]


def test_a_job_without_the_permission_stays_green_and_the_watchdog_takes_over(origin, repo, actions):
    add_step(repo, "a")
    publish(repo)
    add_step(repo, "b", after="a")
    repo.routine("sync", expect=0)
    repo.git("checkout", ".github/workflows/routine-a.yml")
    repo.push()
    job = actions.run("routine-a.yml", "workflow_dispatch")
    assert (job.returncode, dispatched(actions)) == (0, [])
    assert "b is waiting, and its job could not be started" in job.log
    actions.run("routines-watchdog.yml", "schedule")
    actions.run_dispatched()
    assert followed(origin, "b") == [run_ids(origin, "a")]


def test_a_job_runs_what_was_fired_while_it_kept_the_routine_busy(origin, repo, actions):
    other = origin.clone()
    add_step(repo, "a")
    fire_once = f"(cd {other.path}; git pull -q; HOME={repo.env['HOME']} {BIN}/routine run a --no-followers)"
    add_step(repo, "b", f'case "$ROUTINE_OCCURRENCE" in github-*) {fire_once};; esac', after="a")
    publish(repo)
    assert actions.run("routine-b.yml", "workflow_dispatch").returncode == 0
    assert [line["trigger"] for line in origin.lines("b")] == ["manual", "after"]


@pytest.mark.needs("actionlint", "zizmor")
def test_the_workflows_pass_the_linters_and_deleting_the_follower_takes_the_permission_back(repo, actions):
    add_step(repo, "a")
    add_step(repo, "b", after="a")
    publish(repo)
    repo.run("actionlint", expect=0)
    repo.run("zizmor", "--offline", ".github/workflows", expect=0)
    repo.routine("delete", "b", expect=0)
    repo.routine("sync", "--check", expect=0)
    assert "actions" not in job_of(repo, "a")["permissions"]
