"""A force-push removes commits from the default branch while a proposal still rests on them."""

import json

import pytest

from tests.support.agent_runs import answers, run_agent
from tests.support.github_api import GitHubApi
from tests.support.messages_api import use
from tests.support.publishing import last_line, proposed, run_command, set_aside

BRANCH = "routine/x"
PURGED = "the purged words"
ODD_NAME = "é a\nb.txt"
CODE = "one\n\n\ntwo\n\n\nthree\n"


@pytest.fixture
def github(origin):
    with GitHubApi(origin=origin) as api:
        yield api


@pytest.fixture
def clean(repo):
    """The commit to which the default branch is reset. The next one is the mistake."""
    repo.write("code.txt", CODE)
    repo.add_routine("x", propose=True, tools=["Read", "Write", "Edit"])
    repo.push()
    commit = repo.git("rev-parse", "HEAD")
    repo.write("oops.txt", f"{PURGED}\n")
    repo.write("code.txt", CODE.replace("three", PURGED))
    repo.push("The mistake")
    return commit


def reset(repo, commit):
    repo.git("reset", "--hard", commit)
    repo.git("push", "--force")


def write(path, text="New\n"):
    return use("Write", file_path=path, content=text)


def edit(path, old, new):
    return [use("Read", file_path=path), use("Edit", file_path=path, old_string=old, new_string=new)]


def look():
    return [use("Read", file_path="oops.txt"), use("Read", file_path="code.txt")]


def result(origin):
    line = last_line(origin)
    return line["status"], " ".join([*line["bullets"], *line.get("notes", ())])


def assert_rebuilt(origin, paths):
    assert origin.git("rev-list", "--count", f"main..{BRANCH}") == "1"
    assert proposed(origin) == paths
    assert PURGED not in origin.git("log", "--patch", "--branches")


@pytest.mark.parametrize("name", ["more.txt", ODD_NAME])
def test_the_branch_and_the_checkout_get_only_the_runs_own_changes(repo, origin, github, clean, name):
    repo.write(name, PURGED)
    repo.push()
    run_agent(repo, *edit("code.txt", "one", "ONE"), env=github.env)
    reset(repo, clean)

    _, turns = run_agent(repo, *look(), write("other.txt"), env=github.env)

    assert PURGED not in json.dumps(turns) and "ONE" in answers(turns[2])[0]
    assert_rebuilt(origin, ["code.txt", "other.txt"])
    assert origin.read("code.txt", BRANCH) == CODE.replace("one", "ONE")
    status, words = result(origin)
    assert status == "green" and f"Rebuilt {BRANCH} without" in words
    assert last_line(origin)["link"] == github.pulls[0]["html_url"]


def test_a_command_that_changes_nothing_rebuilds_the_branch_too(repo, origin, clean):
    run_command(repo, "echo A > a.txt", fields={"propose": True})
    reset(repo, clean)

    run_command(repo, "true", fields={"propose": True})

    assert_rebuilt(origin, ["a.txt"])


def test_the_default_branch_may_have_a_wholly_new_history(repo, origin, clean):
    run_agent(repo, write("a.txt"))
    reset(repo, repo.git("commit-tree", "-m", "A fresh start", f"{clean}^{{tree}}"))

    run_agent(repo, write("b.txt"))

    assert_rebuilt(origin, ["a.txt", "b.txt"])


def test_a_branch_of_the_first_release_is_rebuilt(repo, origin, clean):
    repo.write("a.txt", "A\n")
    repo.git("add", "--all")
    repo.git("commit", "--message", f"Add a\n\nProposed-on: {repo.git('rev-parse', 'HEAD')}")
    repo.git("push", "origin", f"HEAD:refs/heads/{BRANCH}")
    reset(repo, clean)

    run_agent(repo, write("b.txt"))

    assert_rebuilt(origin, ["a.txt", "b.txt"])


@pytest.mark.parametrize("path", ["oops.txt", "code.txt"])
def test_a_change_that_needs_the_removed_commits_is_left_out_and_named(repo, origin, clean, path):
    run_agent(repo, *edit(path, "words", "words, and more"), write("a.txt"))
    reset(repo, clean)

    _, turns = run_agent(repo, *look())

    assert PURGED not in json.dumps(turns)
    assert_rebuilt(origin, ["a.txt"])
    status, words = result(origin)
    assert status == "amber" and f"changes to {path}" in words


@pytest.mark.parametrize("on_github", [False, True])
def test_a_branch_with_nothing_else_on_it_is_deleted(repo, origin, github, clean, on_github):
    env = github.env if on_github else {}
    run_agent(repo, *edit("oops.txt", "words", "words, and more"), env=env)
    reset(repo, clean)

    run_agent(repo, env=env)

    assert origin.refs("refs/heads/") == ["refs/heads/main"]
    assert [pull["state"] for pull in github.pulls] == ["closed"] * on_github
    status, words = result(origin)
    assert status == "amber" and "changes to oops.txt" in words


@pytest.mark.parametrize("how", ["commit", "amend", "commit before a run"])
def test_a_branch_with_a_persons_commit_is_left_alone(repo, origin, clean, how):
    run_agent(repo, write("a.txt"))
    reviewer = origin.clone("--branch", BRANCH)
    reviewer.write("a.txt", "New\nMine\n")
    reviewer.git("commit", "--all", *(["--amend", "--no-edit"] if how == "amend" else ["--message", "Mine"]))
    reviewer.git("push", "--force")
    if how == "commit before a run":
        run_agent(repo, write("b.txt"))
    tip = origin.git("rev-parse", BRANCH)
    reset(repo, clean)

    _, turns = run_agent(repo, *look(), write("other.txt"))

    assert PURGED not in json.dumps(turns)
    assert origin.git("rev-parse", BRANCH) == tip
    assert list(set_aside(origin)) == ["other.txt"]
    status, words = result(origin)
    assert status == "amber" and f"{BRANCH} holds commits that were removed from main" in words


def test_removed_commits_that_a_person_merged_in_are_found_until_the_branch_is_mended(repo, origin):
    repo.add_routine("x", propose=True, tools=["Read", "Write"])
    repo.push()
    run_agent(repo, write("a.txt"))
    repo.write("oops.txt", PURGED)
    repo.push("The mistake")
    reviewer = origin.clone("--branch", BRANCH)
    reviewer.git("merge", "--no-edit", "origin/main")
    reviewer.git("push")
    reset(repo, "HEAD^")

    _, turns = run_agent(repo, *look())
    assert PURGED not in json.dumps(turns) and result(origin)[0] == "amber"

    reviewer.git("reset", "--hard", "HEAD^")
    reviewer.git("push", "--force")
    run_agent(repo, write("b.txt"))
    assert_rebuilt(origin, ["a.txt", "b.txt"])


def test_a_closed_pull_request_does_not_show_the_removed_files(repo, origin, github, clean):
    run_agent(repo, write("a.txt", "Unwanted\n"), env=github.env)
    github.set_state(github.pulls[0], "closed")
    reset(repo, clean)

    _, turns = run_agent(repo, write("b.txt"), env=github.env)

    assert "Unwanted" in json.dumps(turns[0]) and PURGED not in json.dumps(turns)
    assert_rebuilt(origin, ["b.txt"])


def test_a_persons_file_with_a_name_that_no_run_may_write_stays_on_the_branch(repo, origin, clean):
    run_agent(repo, write("a.txt"))
    reviewer = origin.clone("--branch", BRANCH)
    reviewer.write(ODD_NAME, "Mine\n")
    reviewer.push()

    run_agent(repo, write("b.txt"))

    assert (origin.read(ODD_NAME, BRANCH), origin.read("b.txt", BRANCH)) == ("Mine\n", "New\n")
    assert result(origin)[0] == "green"
