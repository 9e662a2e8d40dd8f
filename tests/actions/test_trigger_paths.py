"""`trigger.paths` lets a push or a pull request fire a routine only if it changes certain files."""

import json

import pytest

from runner.events.changed_paths import is_wanted_path
from tests.support.actions import parse_workflow
from tests.support.github_api import GitHubApi, example_event
from tests.support.pull_requests import add_commit
from tests.support.repos import GREEN_COMMAND
from tests.support.server import Server, connector

PATHS = ["docs/**", "!**/*.png", "docs/logo.png"]


@pytest.mark.parametrize(
    ("path", "wanted"),
    [("docs/a/b.md", True), ("docs/a.png", False), ("docs/logo.png", True), ("src/docs/a.md", False)],
)
def test_the_last_pattern_that_matches_decides(path, wanted):
    assert is_wanted_path(PATHS, path) is wanted


def test_a_job_runs_for_a_pull_request_once_it_changes_such_a_file(repo, origin, actions):
    repo.add_routine("x", trigger={"github": "pull_request", "paths": PATHS}, command=GREEN_COMMAND)
    repo.routine("sync", expect=0)
    repo.push()
    workflow, _ = parse_workflow(origin.read(".github/workflows/routine-x.yml"))
    assert workflow["on"]["pull_request"] == {"paths": PATHS}
    api = actions.api
    api.collaborators["maintainer"] = "write"
    add_commit(origin, {"docs/a.png": "x"})
    pull = api.add_pull("topic")
    actions.run("routine-x.yml", "pull_request", example_event(api, "pull_request", "opened", item=pull))
    assert not origin.lines("x")
    add_commit(origin, {"docs/a.md": "x"})
    actions.run("routine-x.yml", "pull_request", example_event(api, "pull_request", "synchronize", item=pull))
    assert [line["status"] for line in origin.lines("x")] == ["green"]


def test_the_server_looks_at_the_files_of_each_push(repo, origin):
    repo.configure(connectors={"hub": connector()})
    repo.add_routine("x", trigger={"github": "push", "paths": PATHS}, command=GREEN_COMMAND)
    repo.push()
    with GitHubApi(origin=origin) as api, Server(repo, api.env) as server:
        before = "0" * 40
        for path in ("src/a.py", "docs/a.md", "src/b.py"):
            add_commit(origin, {path: "x"})
            after = origin.git("rev-parse", "topic")
            facts = {"ref": "refs/heads/topic", "before": before, "after": after, "deleted": False}
            server.hook(example_event(api, "push", **facts, created=before == "0" * 40)).raise_for_status()
            server.wait_until_idle()
            before = after
        assert json.dumps(server.events()).count("changes no file") == 2
    assert [line["status"] for line in origin.lines("x")] == ["green"]


@pytest.mark.parametrize(
    "trigger",
    [
        {"github": "issues", "paths": "docs/**"},
        {"label": "go", "paths": "docs/**"},
        {"github": "push", "paths": "!docs/**"},
        *({"github": "push", "paths": [pattern]} for pattern in ("**.md", "docs/", "a?", "${{ x }}")),
    ],
)
def test_paths_that_could_not_work_are_an_error(repo, trigger):
    repo.add_routine("x", trigger=trigger)
    assert "trigger.paths" in repo.routine("validate", expect=1).stdout
