"""After a common slip, the runner says what is wrong, and names a remedy that works where the reader is."""

import json

import pytest

from tests.support.messages_api import MessagesApi, finish
from tests.support.repos import GREEN_COMMAND

ON_ACTIONS = {"GITHUB_ACTIONS": "true"}


def warnings(repo):
    problems = json.loads(repo.routine("validate", "--json", expect=0).stdout)["problems"]
    return [problem["message"] for problem in problems]


@pytest.mark.parametrize(
    ("settings", "is_warned"),
    [
        ({"budget": {"dailyUsd": 0.6}}, True),
        ({"budget": {"dailyUsd": 5, "monthlyUsd": 0.6}}, True),
        ({"workspaces": {"team": {"budget": {"dailyUsd": 0.6}}}}, True),
        ({"workspaces": {"team": {}, "other": {"budget": {"dailyUsd": 0.6}}}}, False),
        ({"budget": {"dailyUsd": 1}}, False),
    ],
)
def test_validate_warns_of_a_budget_that_no_cap_has_room_for(repo, settings, is_warned):
    repo.configure(**{"workspaces": {"team": {}}, **settings})
    repo.add_routine("team/job")
    found = [message for message in warnings(repo) if "more than the cap of $0.6" in message]
    assert len(found) == is_warned


def test_a_budget_above_the_cap_is_not_told_to_wait(repo):
    repo.configure(budget={"dailyUsd": 0.6})
    repo.add_routine("job")
    repo.push()
    done = repo.routine("run", "job", expect=2)
    said = done.stdout + done.stderr
    assert "Waiting cannot help" in said and "raise the cap on the default branch" in said


@pytest.mark.parametrize(
    ("name", "is_warned"),
    [
        ("CI", True),
        ("Tests", True),
        ("tests: NODE", False),
        (".github/workflows/unnamed.yaml", False),
        ("pages-build-deployment", False),
    ],
)
def test_validate_warns_of_following_a_workflow_that_does_not_exist(repo, name, is_warned):
    repo.write(".github/workflows/tests.yml", "\ufeffname: 'Tests: node'\r\non: push\r\n")
    repo.write(".github/workflows/unnamed.yaml", "on: push\n")
    repo.write(".github/workflows/broken.yml", "name: [\n")
    repo.add_routine("job", trigger={"github": "workflow_run", "workflows": [name]})
    found = [message for message in warnings(repo) if f"is named {name}," in message]
    assert len(found) == is_warned
    assert all('"Tests: node"' in message for message in found)


@pytest.mark.parametrize(("env", "remedy"), [({}, "export it"), (ON_ACTIONS, "`gh secret set`")])
def test_a_missing_secret_has_the_remedy_for_this_machine(repo, env, remedy):
    repo.add_routine("job", secrets=["PANTRY"])
    lines = repo.routine("run", "job", "--dry-run", env=env, expect=2).stderr.splitlines()
    for name in ("PANTRY", "ANTHROPIC_API_KEY"):
        (line,) = [line for line in lines if f"{name} is not set" in line]
        assert remedy in line


@pytest.mark.parametrize(("env", "state"), [({}, "skipped"), (ON_ACTIONS, "failed")])
def test_the_doctor_wants_a_repositorys_token_only_in_a_job(repo, env, state):
    repo.add_routine(
        "job", command=GREEN_COMMAND, repositories=[{"repo": "acme/api", "tokenEnv": "READ_TOKEN"}]
    )
    parts = json.loads(repo.routine("doctor", "--json", env=env).stdout)["parts"]
    (secrets,) = [part for part in parts if part["part"] == "secrets"]
    assert secrets["state"] == state and "READ_TOKEN (for job)" in secrets["detail"]


def test_a_run_names_the_branch_that_has_its_report(repo, origin):
    repo.configure(ledger={"branch": "routine-ledger"})
    repo.add_routine("job", command=f"mkdir -p reports/job; echo A > reports/job/a.md; {GREEN_COMMAND}")
    repo.push()
    said = repo.routine("run", "job", expect=0).stdout
    assert "saved on the remote's branch routine-ledger, in ledger/runs/job/" in said
    assert "Published: reports/job/a.md, on the branch routine-ledger" in said
    assert origin.read("reports/job/a.md", "routine-ledger") == "A\n"


def test_cost_says_why_a_cap_has_counted_more_than_the_routines(repo):
    repo.configure(budget={"dailyUsd": 10})
    repo.add_routine("job")
    repo.push()
    with MessagesApi([finish(), finish()]) as api:
        repo.routine("run", "job", env=api.env)
        assert "dry runs" not in repo.routine("cost", expect=0).stdout
        repo.routine("run", "job", "--dry-run", env=api.env)
    assert "The caps also count dry runs" in repo.routine("cost", expect=0).stdout
