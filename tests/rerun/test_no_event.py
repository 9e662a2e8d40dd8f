"""A routine that needs an event is refused without one, however it is started."""

import json

import pytest

from tests.mcp_server.test_client import Refused, connected
from tests.support.agent_runs import answers, run_agent
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.server import FIREABLE, Server

TRIGGER = {"github": "issues"}
EXPECTS_A_WRITE = {"trigger": TRIGGER, "github": {"write": {"comment": True}}, "expect": ["github:comment"]}
NO_EVENT = "this run has no event"


def dispatch(repo, inputs):
    file = repo.path.parent / "dispatch.json"
    file.write_text(json.dumps({"inputs": inputs}))
    job = {"GITHUB_EVENT_NAME": "workflow_dispatch", "GITHUB_EVENT_PATH": str(file), "GITHUB_RUN_ID": "7"}
    return repo.routine("actions", "run", "triage", env=job | {"GITHUB_ACTOR": "maintainer"})


@pytest.mark.parametrize(
    ("body", "fields"),
    [("Answer it.", EXPECTS_A_WRITE), ("Label {{issue.title}}.", {"trigger": TRIGGER})],
    ids=["write", "placeholder"],
)
def test_every_way_of_starting_it_is_refused(repo, origin, body, fields):
    repo.add_routine("triage", body, inputs={"depth": {"default": "quick"}}, **fields, **FIREABLE)
    repo.add_routine("x", tools=["Routines"])
    repo.push()

    assert NO_EVENT in repo.routine("run", "triage", expect=2).stderr
    job = dispatch(repo, {"depth": "quick", "text": ""})
    assert job.returncode and NO_EVENT in job.stdout + job.stderr
    with Server(repo) as server:
        reply = server.fire()
    assert reply.status_code == 400 and NO_EVENT in reply.text
    with connected(repo) as call, pytest.raises(Refused, match=NO_EVENT):
        call("fire_routine", name="triage")
    _, requests = run_agent(repo, use("Routines", action="fire", name="triage"))
    assert NO_EVENT in json.dumps(answers(requests[-1]))
    assert not origin.lines("triage")


def test_a_text_or_a_schedule_stands_in_for_a_placeholder_but_not_for_an_item(repo, origin):
    repo.add_routine("triage", "Label {{issue.title}}.", trigger=TRIGGER)
    repo.add_routine("timed", "Label {{issue.title}}.", trigger=TRIGGER, schedule="@yearly")
    repo.add_routine("answer", **EXPECTS_A_WRITE)
    repo.push()
    with MessagesApi([finish(), finish()]) as model:
        repo.routine("run", "triage", "--text", "Do number 7", env=model.env, expect=0)
        repo.routine("run", "timed", env=model.env, expect=0)
    assert NO_EVENT in repo.routine("run", "answer", "--text", "Do number 7", expect=2).stderr
    assert NO_EVENT in repo.routine("remind", "in 1 hour", "Go", "--routine", "answer", expect=2).stderr
