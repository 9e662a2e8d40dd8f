"""What `routine init` decides about the ledger's branch and the daily cap."""

import json

import pytest

from runner.actions.push_workflows import started_by_results
from runner.git.tree import WorkTree
from tests.actions.test_setup import config_of, snapshot
from tests.support.github_api import GitHubApi
from tests.support.ledgers import emit_command
from tests.support.repos import GREEN_COMMAND

CI = ".github/workflows/ci.yml"


def init(repo, *args, **options):
    return " ".join(repo.routine("init", *args, expect=0, **options).stdout.split())


def branch_of(repo):
    return config_of(repo).get("ledger", {}).get("branch")


@pytest.mark.parametrize(
    ("on", "starts"),
    [
        ("push", True),
        ("[pull_request, push]", True),
        ("\n  push:\n  pull_request:", True),
        ("{push: {branches: main}}", True),
        ("{push: {branches: ['ma*'], tags: ['v*']}}", True),
        ("{push: {branches: ['**', '!main']}}", False),
        ("{push: {branches: ['mai[m-o]+', '+', {a: b}]}}", True),
        ("{push: {branches: [release]}}", False),
        ("{push: {branches-ignore: [main]}}", False),
        ("{push: {branches-ignore: ['dependabot/**']}}", True),
        ("{push: {tags: ['v*']}}", False),
        ("{push: {paths: ['src/**', '*.md']}}", False),
        ("{push: {paths: ['**.md']}}", True),
        ("{push: {paths: ['**/*.json']}}", True),
        ("{push: {paths-ignore: ['**.md']}}", True),
        ("{push: {paths-ignore: ['reports/**', 'ledger/**']}}", False),
        ("{pull_request: {}} # and no push", False),
        ("{push: [", False),
    ],
)
def test_a_workflow_counts_if_a_result_would_start_it(tmp_path, on, starts):
    (tmp_path / CI).parent.mkdir(parents=True)
    (tmp_path / CI).write_text(f"\ufeffname: CI\non: {on}\njobs: {{}}\n", newline="\r\n")
    assert started_by_results(WorkTree(tmp_path), "main", "ledger") == ["ci.yml"] * starts


def test_a_push_workflow_keeps_results_off_the_default_branch(origin, repo):
    repo.write(CI, "on: push\n")

    said = init(repo)

    assert "because a push to main starts ci.yml" in said and "routine-ledger starts ci.yml too" in said
    repo.routine("sync", "--check", expect=0)
    repo.add_routine("daily", command=GREEN_COMMAND)
    repo.routine("validate", "--strict", expect=0)
    repo.push()
    repo.routine("run", "daily", expect=0)
    assert (len(origin.lines(branch="routine-ledger")), origin.lines()) == (1, [])


@pytest.mark.parametrize("kind", ["branch", "ruleset", "none", "no rulesets"])
def test_github_is_asked_whether_the_default_branch_is_protected(origin, repo, kind):
    with GitHubApi(origin=origin) as api:
        api.protected = {"main"} if kind == "branch" else set()
        api.rules = {"ruleset": {"main": ["required_signatures"]}, "no rulesets": None}.get(kind, {})
        said = init(repo, env=api.env)
    is_protected = kind in ("branch", "ruleset")
    assert branch_of(repo) == ("routine-ledger" if is_protected else None)
    assert ("protected" in said) == is_protected


def test_if_github_will_not_say_the_user_is_told_how_to_decide(origin, repo):
    with GitHubApi(origin=origin) as api:
        said = init(repo, env=api.env | {"GITHUB_TOKEN": None})
    assert branch_of(repo) is None and "routine init --ledger-branch routine-ledger" in said


def test_the_options_decide_and_a_repeat_keeps_to_that(repo):
    repo.write(CI, "on: push\n")
    init(repo)
    init(repo, "--no-ledger-branch")
    assert "already set up" in init(repo) and branch_of(repo) is None
    repo.routine("sync", "--check", expect=0)

    assert json.loads(init(repo, "--ledger-branch", "ops/log", "--json"))["ledger_branch"] == "ops/log"
    assert branch_of(repo) == "ops/log"
    repo.routine("sync", "--check", expect=0)


@pytest.mark.parametrize(
    "words",
    [["--ledger-branch", "a b"], ["--ledger-branch", ""], ["--ledger-branch", "x", "--no-ledger-branch"]],
)
def test_a_bad_choice_writes_nothing(repo, words):
    before = snapshot(repo)
    assert "--ledger-branch" in repo.routine("init", *words, expect=2).stderr
    assert snapshot(repo) == before


def test_a_ledger_that_only_the_remote_has_is_neither_moved_nor_capped(origin, repo):
    origin.clone().run(*emit_command(), expect=0)
    repo.write(CI, "on: push\n")

    assert "never moves" in repo.routine("init", "--ledger-branch", "log", expect=2).stderr
    init(repo)

    assert not config_of(repo).keys() & {"ledger", "budget"}


def test_a_ledger_on_its_own_branch_stays_there(repo):
    repo.configure(ledger={"branch": "log"})
    repo.run(*emit_command(), expect=0)
    for words in (["--no-ledger-branch"], ["--ledger-branch", "other"]):
        assert "a ledger on log" in repo.routine("init", *words, expect=2).stderr


def test_the_cap_is_ten_dollars_even_with_no_remote(repo):
    repo.git("remote", "remove", "origin")
    assert "$10 a day" in init(repo)
    assert config_of(repo)["budget"] == {"dailyUsd": 10}


def test_the_cap_has_room_for_the_routines_that_are_there(repo):
    repo.add_routine("hourly", schedule="@hourly")
    init(repo)
    assert config_of(repo)["budget"] == {"dailyUsd": 24}


def test_a_cap_of_the_users_own_is_left_alone(repo):
    repo.configure(budget={"monthlyUsd": 5})
    init(repo)
    assert config_of(repo)["budget"] == {"monthlyUsd": 5}


def test_validate_warns_of_an_output_that_would_not_reach_the_default_branch(repo):
    repo.add_routine("docs", outputs=["reports/docs/**", "{reports,docs}/api.md"], expect=["CHANGES.md"])
    repo.add_routine("usual")
    repo.routine("validate", "--strict", expect=0)
    repo.configure(ledger={"branch": "log"})

    problems = json.loads(repo.routine("validate", "--json", expect=0).stdout)["problems"]

    assert [(problem["path"], problem["line"]) for problem in problems] == [
        ("routines/docs.md", 2),
        ("routines/docs.md", 5),
    ]
    assert "{reports,docs}/api.md would land on the branch log" in problems[0]["message"]
