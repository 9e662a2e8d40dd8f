"""An agent stages writes with the GitHub tool, on each way of running."""

import json
from itertools import repeat
from types import SimpleNamespace

from runner.agent.tools.github import build
from runner.github.access import open_access
from runner.github.grants import read_github_grants
from runner.github.write_table import WRITES
from runner.github.writes.stager import WriteStager
from runner.redact import Redactor
from tests.support.agent_runs import answers
from tests.support.github_api import TOKEN, example_event
from tests.support.github_runs import ANY, shown
from tests.support.messages_api import MessagesApi, finish, hang, is_review, use
from tests.support.server import Server, connector
from tests.support.stage import wait_for

TRIGGER = {"github": "issues"}


def github(action, **arguments):
    return use("GitHub", action=action, **arguments)


def run_on_issue(repo, api, script, **fields):
    issue = api.add_issue("Crash", user="sam")
    repo.add_routine("x", trigger=TRIGGER, **fields)
    repo.push()
    payload = repo.write("../event.json", json.dumps(example_event(api, "issues", "opened", item=issue)))
    with MessagesApi(script) as model:
        repo.routine("run", "x", "--payload", payload, env=api.env | model.env, expect=0)
    assert not model.refusals
    return issue, model


def test_the_agent_mends_a_refused_write_and_a_missing_one(repo, api):
    script = [
        github("add_labels", labels=["urgent"]),
        github("comment", body="Thanks, @sam") + finish(),
        github("add_labels", labels=["bug"]) + finish(),
    ]
    grants = {"write": {"comment": True, "add_labels": {"allowed": ["bug"]}}}
    issue, model = run_on_issue(repo, api, script, github=grants, expect=["github:add_labels"])
    assert "Choose from: bug" in answers(model.turns[1])[0]
    assert "Expected add_labels on GitHub" in answers(model.turns[2])[1]
    assert issue["labels"] == ["bug"] and "@sam" not in issue["comments"][0]
    # A call was denied and no file was written, so only the staged writes keep the run green.
    assert shown(repo)["status"] == "green"
    (review,) = filter(is_review, model.requests)
    assert "Staged: add_labels on acme/ops#1" in json.dumps(review)
    assert TOKEN not in json.dumps(model.requests)
    (tool,) = [tool for tool in model.turns[0]["tools"] if tool["name"] == "GitHub"]
    assert set(tool["input_schema"]["properties"]) == {"action", "body", "labels"}


def test_the_schema_with_every_grant_is_under_6_kb(api):
    grants = {name: ANY if facts.item else True for name, facts in WRITES.items()}
    grants |= {"dispatch_workflow": {"allowed": ["ci.yml"]}} | ({"push": True} if "push" in grants else {})
    fields = {"read": True, "write": grants, "repos": ["acme/api"], "tokenEnv": "APP_TOKEN"}
    # The tool is built here, since a run is offered `push` only on a pull request's head.
    event = example_event(api, "pull_request", "opened")
    access = open_access(read_github_grants(fields), api.env | {"APP_TOKEN": TOKEN}, "", event)
    built = build(SimpleNamespace(github=WriteStager(access, Redactor()), deadline=None, redactor=Redactor()))
    tool = {"name": built.name, "description": built.description, "input_schema": built.input_schema}
    assert set(WRITES) < set(tool["input_schema"]["properties"]["action"]["enum"])
    assert len(json.dumps(tool)) < 6000, len(json.dumps(tool))


def test_a_resumed_run_keeps_the_writes_of_its_checkpoint_and_their_count(repo, api):
    issue = api.add_issue("Crash", user="sam")
    repo.configure(connectors={"hub": connector()}, leaseSeconds=3000)
    repo.add_routine(
        "x", trigger={"connector": "hub"}, github={"write": {"comment": True, "add_labels": True}}
    )
    repo.push()
    script = [
        github("comment", body="Before") + use("Checkpoint", marker="commented"),
        github("add_labels", labels=["bug"]),
        hang(),
        github("comment", body="After"),
        *repeat(finish(), 2),
    ]
    with MessagesApi(script) as model, Server(repo, api.env | model.env, "--drain", 0) as server:
        server.hook(example_event(api, "issues", "opened", item=issue))
        wait_for(lambda: len(model.turns) == 3)
        assert server.stop() == 0 and api.writes == []
        server.start().wait_until_idle()
        wait_for(lambda: issue["comments"])
    assert "Already staged: comment on acme/ops#1" in json.dumps(model.turns[3]["tools"])
    assert "max of 1" in answers(model.turns[4])[0]
    assert [comment.split("\n")[0] for comment in issue["comments"]] == ["Before"] and issue["labels"] == []
