"""`routine run --on` tries an event's routine on an issue, a pull request or a workflow run that exists."""

import json

import pytest

from runner.events.github_events import event_name
from tests.support.messages_api import MessagesApi
from tests.support.pull_requests import add_commit
from tests.support.repos import GREEN_COMMAND

SAVE_EVENT = f'mkdir -p reports/x && cp "$ROUTINE_PAYLOAD_FILE" reports/x/event.json && {GREEN_COMMAND}'


@pytest.fixture
def items(origin, api):
    """Issue 1, pull request 2 and workflow run 4711."""
    api.add_issue("Crash", user="sam")
    add_commit(origin, {"a.py": "A\n"})
    api.add_pull("topic", "Add a")
    api.add_run("CI", {"test": {"Run": "ok"}}, id=4711)
    return api


@pytest.mark.parametrize(
    ("trigger", "number", "name", "action", "key", "fields"),
    [
        ({"github": "issues"}, 1, "issues", "opened", "issue", {"title": "Crash"}),
        ({"github": "issues", "filter": "action == 'closed'"}, 1, "issues", "closed", "issue", {"number": 1}),
        ({"label": "look"}, 2, "pull_request", "labeled", "label", {"name": "look"}),
        ({"github": "pull_request"}, 2, "pull_request", "opened", "pull_request", {"title": "Add a"}),
        (
            {"github": "workflow_run", "workflows": "CI"},
            4711,
            "workflow_run",
            "completed",
            "workflow",
            {"name": "CI"},
        ),
    ],
)
def test_the_run_gets_the_event_that_its_trigger_waits_for(
    repo, origin, items, trigger, number, name, action, key, fields
):
    repo.add_routine("x", trigger=trigger, command=SAVE_EVENT)
    repo.routine("run", "x", "--on", number, env=items.env, expect=0)
    event = json.loads(origin.read("reports/x/event.json"))
    assert (event_name(event), event["action"]) == (name, action)
    assert event["repository"]["full_name"] == items.repository
    assert fields.items() <= event[key].items()


@pytest.mark.parametrize(
    ("trigger", "args", "env", "message"),
    [
        ({"github": "issues"}, ["9"], {}, "9 is not the number of an issue in acme/ops"),
        ({"github": "issues"}, ["2"], {}, "#2 is a pull request, and the routine fires on issues"),
        ({"github": "workflow_run", "workflows": "CI"}, ["1"], {}, "1 is not the number of a workflow run"),
        ({"github": "issues"}, ["1"], {"GITHUB_TOKEN": None}, "GITHUB_TOKEN is not set"),
        ({"github": "issues"}, ["1"], {"GITHUB_REPOSITORY": None}, "is not on GitHub"),
        ({"github": "issues"}, ["1", "--payload", "README.md"], {}, "do not go together"),
        ({"command": "fix"}, ["1"], {}, "use --payload"),
        (None, ["1"], {}, "use --payload"),
    ],
)
def test_what_cannot_be_an_event_is_refused(repo, origin, items, trigger, args, env, message):
    repo.add_routine("x", command=SAVE_EVENT, **({"trigger": trigger} if trigger else {}))
    assert message in repo.routine("run", "x", "--on", *args, env=items.env | env, expect=2).stderr
    assert origin.lines() == []


def test_a_payload_that_names_no_item_is_refused_before_anything_is_spent(repo, api):
    repo.routine("new", "x", "--template", "issue-triage", expect=0)
    repo.write("event.json", '{"issue": {"number": 1}}')
    with MessagesApi() as model:
        done = repo.routine("run", "x", "--payload", "event.json", env=model.env | api.env, expect=2)
    assert "repository.full_name" in done.stderr and "--on NUMBER" in done.stderr
    assert model.requests == []
