"""Files that no pull request may change, pull requests that lapse, and the other branches."""

import re

from tests.support.github_runs import shown, tick_later
from tests.support.messages_api import MessagesApi, finish, use


def run_agent(repo, api, *script):
    with MessagesApi([*script, finish()]) as model:
        repo.routine("run", "x", env=api.env | model.env, expect=0)
    return shown(repo)


def edit(path, content):
    return use("Write", file_path=path, content=content)


def test_a_change_to_a_barred_file_becomes_an_issue_whose_patch_applies(repo, origin, api):
    repo.write("web/package.json", "{}")
    repo.write("gone.txt", "Old\n")
    repo.add_routine(
        "x", tools="Write, Bash", propose={"except": "**/package.json", "fallback": "issue", "labels": "bot"}
    )
    repo.push()
    files = {
        "web/package.json": '{"a": 1}\n',
        ".github/workflows/ci.yml": "on: push",
        "a b.md": "```\n@sam\n```\n",
    }
    run = run_agent(repo, api, *(edit(*pair) for pair in files.items()), use("Bash", command="rm gone.txt"))
    assert run["status"] == "green" and not api.pulls and not origin.refs("refs/heads/routine/")
    (issue,) = api.issues.values()
    assert issue["labels"] == ["bot"]
    repo.run("git", "apply", stdin=re.search(r"(`{4,})diff\n(.*?)\1", issue["body"], re.DOTALL)[2], expect=0)
    assert {path: (repo.path / path).read_text() for path in files} == files
    assert not (repo.path / "gone.txt").exists()


def test_a_dry_run_shows_that_issue(repo, api):
    repo.add_routine("x", propose={"fallback": "issue"})
    repo.push()
    with MessagesApi([edit("AGENTS.md", "Be brief.\n"), finish()]) as model:
        done = repo.routine("run", "x", "--dry-run", env=api.env | model.env, expect=0)
    assert "create_issue" in done.stdout and "+Be brief." in done.stdout and not api.writes


def test_without_the_fallback_an_excepted_file_is_left_out(repo, origin, api):
    repo.add_routine("x", propose={"except": "**/package.json"})
    repo.push()
    run = run_agent(repo, api, edit("package.json", "{}"), edit("a.txt", "New\n"))
    assert run["status"] == "amber"
    assert "a.txt" in origin.files("routine/x") and "package.json" not in origin.files("routine/x")


def test_a_patch_that_an_issue_cannot_hold_makes_the_run_amber(repo, origin, api):
    repo.add_routine("x", tools="Bash", propose={"fallback": "issue"})
    repo.push()
    run = run_agent(repo, api, use("Bash", command="seq 20000 > AGENTS.md"))
    assert run["status"] == "amber" and "cannot go into an issue" in str(run)
    assert not api.issues and not [path for path in origin.files() if path.endswith("AGENTS.md")]


def test_a_lapsed_pull_request_is_closed_and_does_not_count_as_rejected(repo, api):
    repo.add_routine("x", propose={"close_after": "2d"})
    repo.push()
    run_agent(repo, api, edit("a.txt", "New\n"))
    tick_later(repo, api, 47 * 60)
    assert api.pulls[0]["state"] == "open"
    tick_later(repo, api, 49 * 60)
    assert run_agent(repo, api, edit("a.txt", "New\n"))["status"] == "green"
    assert [pull["state"] for pull in api.pulls] == ["closed", "open"]


def test_a_run_with_branches_can_read_each(repo, origin, api):
    other = origin.clone()
    other.write("topic.txt", "On the branch\n")
    other.git("add", ".")
    other.git("commit", "-m", "Add a file")
    other.git("push", "origin", "HEAD:refs/heads/team/topic")
    repo.add_routine("x", tools="Bash", branches=True, outputs="out.txt")
    repo.push()
    run_agent(repo, api, use("Bash", command="git show origin/team/topic:topic.txt > out.txt"))
    assert origin.read("out.txt").strip() == "On the branch"
