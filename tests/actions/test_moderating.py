"""What a routine needs to look at strangers' posts: `skip_roles`, `forks` and `lock` in its trigger."""

import json

import pytest

from tests.support.github_api import GitHubApi, example_event
from tests.support.github_runs import last_line, tick_later, write
from tests.support.stage import wait_for

COMMENT = {"write": {"comment": True}}
WORK = f"echo '{last_line([write('comment', body='Seen')])}'"


def publish(repo, **trigger):
    repo.add_routine("x", trigger={"from": "anyone", **trigger}, github=COMMENT, command=WORK)
    repo.routine("sync", expect=0)
    repo.push()


def lock_history(issue):
    return [event["event"] for event in issue["history"] if "locked" in event["event"]]


def test_a_job_passes_over_the_roles_and_locks_a_strangers_issue_until_it_writes(repo, origin, actions):
    publish(repo, github="issues", skip_roles=["write", "triage"], lock=True)
    api = actions.api
    api.collaborators |= {"maintainer": "maintain", "helper": "triage"}
    for sender in ("maintainer", "helper", "sam"):
        issue = api.add_issue("Question", user=sender)
        event = example_event(api, "issues", "opened", item=issue, sender=sender)
        actions.run("routine-x.yml", "issues", event, actor=sender)
        assert len(issue["comments"]) == (sender == "sam")
    assert lock_history(issue) == ["locked", "unlocked"]
    assert not [ref for ref in origin.refs() if "expiries" in ref]


@pytest.mark.parametrize("private", [False, True])
def test_a_job_for_a_fork_runs_only_where_github_can_give_it_secrets(repo, origin, actions, private):
    publish(repo, github="pull_request", forks=True)
    repo.git("push", "origin", "HEAD:refs/heads/topic")
    api = actions.api
    pull = api.add_pull("topic", fork="sam/ops", user="sam")
    event = example_event(
        api, "pull_request", "opened", item=pull, sender="sam", repository={"private": private}
    )
    actions.run("routine-x.yml", "pull_request", event, actor="sam")
    assert len(pull["comments"]) == private


@pytest.fixture
def api(origin):
    with GitHubApi(origin=origin) as api:
        yield api


def run_on(repo, api, issue, *options, command=WORK):
    repo.add_routine("x", trigger={"github": "issues", "lock": True}, command=command, github=COMMENT)
    repo.push()
    event = repo.write("../event.json", json.dumps(example_event(api, "issues", "opened", item=issue)))
    return repo.routine("run", "x", "--payload", event, *options, env=api.env)


def test_a_dry_run_locks_nothing_and_a_persons_lock_stays(repo, api):
    issue = api.add_issue("Question")
    run_on(repo, api, issue, "--dry-run")
    assert not lock_history(issue)
    issue["locked"] = True
    api.add_to_history(issue, "locked", "maintainer")
    run_on(repo, api, issue)
    assert issue["locked"] and lock_history(issue) == ["locked"]


def test_a_red_run_unlocks_the_issue(repo, api):
    issue = api.add_issue("Question")
    assert run_on(repo, api, issue, command="exit 1").returncode == 1
    assert lock_history(issue) == ["locked", "unlocked"]


@pytest.mark.parametrize("locked_again", [False, True])
def test_a_tick_undoes_the_lock_of_a_runner_that_was_lost(repo, api, locked_again):
    issue = api.add_issue("Question")
    trigger = {"github": "issues", "lock": True}
    repo.add_routine("x", trigger=trigger, command="sleep 20")
    repo.push()
    event = repo.write("../event.json", json.dumps(example_event(api, "issues", "opened", item=issue)))
    with repo.start("routine", "run", "x", "--payload", event, env=api.env) as runner:
        wait_for(lambda: issue.get("locked"))
        runner.kill()
    repo.add_routine("x", trigger=trigger, command="true", enabled=False)
    repo.push()
    if locked_again:
        api.add_to_history(issue, "unlocked", "maintainer")
        api.add_to_history(issue, "locked", "maintainer")
    tick_later(repo, api, 24 * 60)
    assert issue["locked"] is locked_again
    assert not [ref for ref in api.origin.refs() if "expiries" in ref]


@pytest.mark.parametrize(
    "trigger",
    [
        {"github": "push", "lock": True},
        {"github": "issues", "forks": True},
        {"connector": "hub", "skip_roles": ["admin"]},
    ],
)
def test_a_key_that_could_do_nothing_is_an_error(repo, trigger):
    repo.add_routine("x", trigger=trigger)
    assert f"trigger.{list(trigger)[1]} " in repo.routine("validate", expect=1).stdout


@pytest.mark.parametrize(
    "power", [{"secrets": ["PANTRY"]}, {"sandbox": "none"}, {"repositories": ["acme/api"]}]
)
def test_a_routine_that_forks_can_start_has_no_more_than_a_run_on_a_fork(repo, power):
    repo.add_routine("x", trigger={"github": "pull_request", "forks": True}, tools=["Bash"], **power)
    assert "any fork can start" in repo.routine("validate", expect=1).stdout
