"""Which of GitHub's events fire a trigger, and for whom, on GitHub's own example payloads."""

import json

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from runner.actions.conditions import job_condition
from runner.events.commands import command_args
from runner.events.firing import GitHubEvent, why_not_allowed, why_not_wanted
from runner.events.github_events import EVENTS, event_name
from runner.events.trigger import read_trigger
from tests.support.github_api import example_event
from tests.support.github_api.published import published_file
from tests.support.github_api.repository import Repository
from tests.support.job_conditions import starts_job

REPOSITORY = "acme/ops"


@pytest.fixture
def hub():
    return Repository(REPOSITORY)


def fires(fields, name, payload, forks=()):
    trigger = read_trigger(fields)
    event = GitHubEvent(name, payload, payload["sender"]["login"])
    refusal = why_not_allowed(trigger, event, "maintainer".__eq__, forks.__contains__)
    return not (why_not_wanted(trigger, event) or refusal)


def starts(fields, name, payload):
    return starts_job({"if": " || ".join(job_condition(read_trigger(fields)))}, name, payload, REPOSITORY)


def test_every_example_payload_is_known_by_its_shape_and_none_is_taken_for_another():
    wrong = set()
    for event in json.loads(published_file("webhooks-examples").read_bytes()):
        name = event["name"]
        for example in event["examples"]:
            is_supported = name in EVENTS and (not EVENTS[name] or example["action"] in EVENTS[name].split())
            if event_name(example) != (name if is_supported else None):
                wrong.add((name, example.get("action"), event_name(example)))
    assert not wrong


@pytest.mark.parametrize(
    ("body", "args"),
    [
        ("/fix", ""),
        ("/Fix  the tests ", "the tests"),
        ("/fix\r\n\r\none\r\ntwo", "one\r\ntwo"),
        ("/fix\tit", "it"),
        ("/fixx", None),
        ("/fix-it", None),
        ("/fix/it", None),
        ("> /fix", None),
        ("`/fix`", None),
        ("Try this:\n/fix", None),
        (None, None),
    ],
)
@pytest.mark.parametrize("post", ["comment", "review"])
def test_a_command_starts_the_text_and_nothing_else_starts_a_job(post, body, args):
    payload = {post: {"body": body}}
    assert command_args("fix", payload) == args
    assert starts({"command": "fix"}, "issue_comment", payload) is (args is not None)


@seed(1)
@given(st.text("'\"\\${} é🤖a", min_size=1).filter(str.strip), st.text(max_size=4))
def test_the_condition_starts_a_job_for_whatever_fires(label, rest):
    assert starts({"label": label}, "issues", {"label": {"name": label.strip()}})
    assert not starts({"label": label}, "issues", {"label": {"name": f"{label}b"}})
    assert "${{" not in "".join(job_condition(read_trigger({"label": label})))
    comment = {"comment": {"body": f"/fix{rest}"}}
    assert command_args("fix", comment) is None or starts({"command": "fix"}, "issue_comment", comment)


@pytest.mark.parametrize(
    ("name", "action", "expected"),
    [
        ("issue_comment", "created", True),
        ("issue_comment", "edited", False),
        ("issue_comment", "deleted", False),
        ("pull_request_review", "submitted", True),
        ("pull_request_review", "dismissed", False),
        ("pull_request_review_comment", "created", True),
        ("pull_request_review_comment", "edited", False),
    ],
)
def test_only_a_new_comment_or_review_is_a_command(hub, name, action, expected):
    payload = example_event(hub, name, action, item=hub.add_pull("topic"), body="/fix it")
    assert fires({"command": "/fix", "filter": ["command.args == 'it'"]}, name, payload) is expected


@pytest.mark.parametrize(
    ("name", "action", "sender", "more", "expected"),
    [
        ("push", None, "deploy-key", {}, True),
        ("release", "published", "release-please[bot]", {}, True),
        ("issues", "opened", "stranger", {}, False),
        ("issues", "opened", "renovate[bot]", {"bots": ["Renovate"]}, True),
        ("issues", "opened", "renovate[bot]", {"bots": ["dependabot[bot]"]}, False),
        ("issues", "opened", "renovate", {"bots": ["renovate"]}, False),
        ("gollum", None, "stranger", {}, False),
    ],
)
def test_who_may_fire(hub, name, action, sender, more, expected):
    assert (
        fires({"github": [name], **more}, name, example_event(hub, name, action, sender=sender)) is expected
    )


def test_a_forks_pull_request_fires_only_on_a_writers_request(hub):
    pull = hub.add_pull("topic", fork="sam/ops")
    for sender in ("maintainer", "sam"):
        labeled = example_event(hub, "pull_request", "labeled", item=pull, label="Review", sender=sender)
        assert fires({"label": "review", "from": "anyone"}, "pull_request", labeled) is (sender != "sam")
        assert not fires({"label": "other"}, "pull_request", labeled)
        assert not fires({"github": ["pull_request"], "from": "anyone"}, "pull_request", labeled)


@pytest.mark.parametrize(
    ("run", "expected", "starts_a_job"),
    [
        ({}, True, True),
        ({"event": "schedule"}, True, True),
        ({"event": "issue_comment"}, False, True),
        ({"name": "Docs"}, False, True),
        ({"path": ".github/workflows/routine-doctor.yml"}, False, True),
        ({"path": ".github/workflows/routines-check.yml"}, False, True),
        ({"fork": "sam/ops", "event": "pull_request"}, False, False),
        ({"conclusion": "success"}, False, False),
    ],
)
def test_a_workflow_run_fires_from_our_own_branches_and_never_for_the_fleet(hub, run, expected, starts_a_job):
    failed = "workflow_run.conclusion in ['failure', 'timed_out']"
    trigger = {"github": ["workflow_run"], "workflows": ["CI"], "filter": [failed]}
    item = hub.add_run(**{"conclusion": "failure", **run})
    payload = example_event(hub, "workflow_run", "completed", item=item, sender="stranger")
    assert fires(trigger, "workflow_run", payload) is expected
    assert starts(trigger, "workflow_run", payload) is starts_a_job
    assert not fires(trigger, "workflow_run", payload | {"action": "requested"})


@pytest.mark.parametrize("sender", ["maintainer", "sam", "renovate[bot]"])
def test_of_the_comments_on_a_forks_pull_request_only_a_writers_command_fires(hub, sender):
    pull = hub.add_pull("topic")
    comment = example_event(hub, "issue_comment", "created", item=pull, body="/fix", sender=sender)
    for trigger in ({"command": "fix"}, {"github": ["issue_comment"]}):
        opened_up = trigger | {"from": "anyone", "bots": ["renovate"]}
        is_writers_command = sender == "maintainer" and "command" in trigger
        assert fires(opened_up, "issue_comment", comment, forks=[pull["number"]]) is is_writers_command
        assert fires(opened_up, "issue_comment", comment)
        assert fires(trigger, "issue_comment", comment) is (sender == "maintainer")


def test_with_forks_a_forks_events_pass_by_the_usual_rules(hub):
    pull = hub.add_pull("topic", fork="sam/ops")
    opened = example_event(hub, "pull_request", "opened", item=pull, sender="sam")
    comment = example_event(hub, "issue_comment", "created", item=pull, body="Buy", sender="sam")
    trigger = {"github": ["pull_request", "issue_comment"], "forks": True}
    for name, payload in (("pull_request", opened), ("issue_comment", comment)):
        assert not fires(trigger, name, payload, forks=[pull["number"]])
        assert fires(trigger | {"from": "anyone"}, name, payload, forks=[pull["number"]])


def test_a_routine_that_locks_is_not_fired_by_locking(hub):
    locked = example_event(hub, "issues", "locked", item=hub.add_issue("Question"))
    assert fires({"github": ["issues"]}, "issues", locked)
    assert not fires({"github": ["issues"], "lock": True}, "issues", locked)
