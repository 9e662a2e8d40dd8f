"""Where a command counts, and the reaction and the replies that answer it."""

import pytest

from tests.support.github_api import example_event
from tests.support.github_runs import last_line

REPLIES = {"started": "{routine} is reading this {item}", "succeeded": "Done", "failed": "It {status}"}


def publish(repo, actions, status="green", **trigger):
    repo.add_routine("x", trigger={"command": "ask", **trigger}, command=f"echo '{last_line([], status)}'")
    repo.routine("sync", expect=0)
    repo.push()
    actions.api.collaborators["maintainer"] = "write"


def test_a_command_counts_only_in_its_places(repo, origin, actions):
    publish(repo, actions, places=["issue", "pull_request_comment"], reaction="rocket")
    api = actions.api
    issue = api.add_issue("Question", "/ask why", user="maintainer")
    for body in ("/ask again", "Thanks"):
        comment = example_event(api, "issue_comment", "created", item=issue, body=body)
        actions.run("routine-x.yml", "issue_comment", comment, actor="maintainer")
    assert not origin.lines("x")
    actions.run(
        "routine-x.yml", "issues", example_event(api, "issues", "opened", item=issue), actor="maintainer"
    )
    assert [line["status"] for line in origin.lines("x")] == ["green"]
    assert issue["reactions"] == ["rocket"]


@pytest.mark.parametrize(("status", "last"), [("green", "Done"), ("red", "It failed")])
def test_one_comment_follows_a_run_on_a_discussion(repo, actions, status, last):
    publish(repo, actions, status, places=["discussion"], replies=REPLIES)
    api = actions.api
    discussion = api.add_discussion("Question", "/ask why", user="maintainer")
    event = example_event(api, "discussion", "created")
    event["discussion"] |= {key: discussion[key] for key in ("number", "node_id", "body")}
    actions.run("routine-x.yml", "discussion", event, actor="maintainer")
    (comment,) = discussion["comments"]
    assert comment.startswith(f"{last}\n") and discussion["reactions"] == ["eyes"]
    assert any(b"x is reading this discussion" in request.body for request in api.writes)
