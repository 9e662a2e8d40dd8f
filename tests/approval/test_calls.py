"""An MCP tool that needs approval is checked when it is asked for, and called later at most once."""

import json

import pytest

from tests.support.agent_runs import answers, run_agent
from tests.support.github_runs import minutes_later, shown
from tests.support.mail_mcp_server import mail_server
from tests.support.messages_api import MessagesApi, finish, hang, use
from tests.support.server import Server, connector
from tests.support.stage import wait_for

SEND = "mcp__mail__send"


@pytest.fixture
def sent(tmp_path):
    path = tmp_path / "sent"
    path.touch()
    return path


def set_up(repo, approval=SEND, **fields):
    repo.write(".mcp.json", json.dumps({"mcpServers": {"mail": mail_server()}}))
    repo.add_routine("x", mcpServers=["mail"], approval=approval, **fields)
    repo.push()


def arrived(sent):
    return [(name, arguments["to"]) for name, arguments in map(json.loads, sent.read_text().splitlines())]


def test_calls_are_checked_staged_and_made_in_order_where_the_server_can_start(origin, repo, sent):
    set_up(repo)
    env = {"SENT": str(sent)}
    script = [
        use(SEND, text="No address"),
        use(SEND, to="kim", text="ghp_" + "a1B2" * 9),
        use(SEND, to="kim", text="Hello"),
        use(SEND, to="kim", text="Hello"),
        use(SEND, to="sam"),
        use("mcp__mail__draft", to="me"),
    ]
    _, requests = run_agent(repo, *script, env=env)
    replies = [str(answers(request)[-1]) for request in requests[1:]]
    for reply, expected in zip(
        replies, ["required", "secret", "Staged", "already", "Staged", "sent"], strict=True
    ):
        assert expected in reply
    run = shown(repo)
    assert (run["status"], arrived(sent)) == ("amber", [("draft", "me")])
    assert [item["content"] for item in run["would_send"]] == [{"to": "kim", "text": "Hello"}, {"to": "sam"}]

    assert "SENT is not set" in repo.routine("approve", run["run_id"], expect=0).stdout
    assert "not yet called" in repo.routine("status").stdout
    origin.clone().routine("tick", env=env, expect=0)
    assert arrived(sent) == [("draft", "me"), ("send", "kim"), ("send", "sam")]
    run = shown(repo)
    assert (run["status"], [call["state"] for call in run["calls"]]) == ("green", ["sent", "sent"])


def test_a_call_that_fails_or_gets_no_answer_says_so_and_is_not_repeated(origin, repo, sent):
    set_up(repo, approval="mcp__mail__*")
    env = {"SENT": str(sent)}
    run_agent(repo, use(SEND, to="crash"), use(SEND, to="nobody"), env=env)
    approved = repo.routine("approve", shown(repo)["run_id"], env=env, expect=1)
    assert "may or may not have happened" in approved.stdout
    repo.routine("tick", env=env | minutes_later(90), expect=0)
    run = shown(repo)
    assert (run["status"], [call["state"] for call in run["calls"]]) == ("amber", ["unknown", "failed"])
    assert arrived(sent) == [("send", "crash")]
    assert b"it fell over" not in origin.all_objects()


def test_a_call_whose_runner_is_killed_is_unknown_and_the_next_is_still_made(repo, sent):
    set_up(repo)
    env = {"SENT": str(sent)}
    run_agent(repo, use(SEND, to="slow"), use(SEND, to="kim"), env=env)
    with repo.start("routine", "approve", shown(repo)["run_id"], env=env) as approve:
        wait_for(sent.read_text, seconds=60)
        approve.kill()
    repo.routine("tick", env=env | minutes_later(6), expect=0)
    run = shown(repo)
    assert (run["status"], [call["state"] for call in run["calls"]]) == ("amber", ["unknown", "sent"])
    assert arrived(sent) == [("send", "slow"), ("send", "kim")]


def test_a_resumed_run_keeps_the_calls_of_its_checkpoint(origin, repo, sent):
    repo.configure(connectors={"hub": connector()}, leaseSeconds=3000)
    set_up(repo, trigger={"connector": "hub"})
    script = [use(SEND, to="kim") + use("Checkpoint", marker="wrote to kim"), hang(), finish(), finish()]
    with MessagesApi(script) as model, Server(repo, model.env | {"SENT": str(sent)}, "--drain", 0) as server:
        server.hook({"order": 1})
        wait_for(lambda: len(model.turns) == 2, seconds=60)
        assert server.stop() == 0
        server.start()
        wait_for(origin.lines, seconds=60)
    assert [item["content"] for item in shown(repo)["would_send"]] == [{"to": "kim"}]
    assert arrived(sent) == []


def test_a_misspelt_tool_stops_the_run_before_the_real_one_can_act(repo, sent):
    set_up(repo, approval="mcp__mail__sned")
    done, requests = run_agent(repo, use(SEND, to="kim"), env={"SENT": str(sent)}, expect=2)
    assert "has no tool sned" in done.stderr
    assert (requests, arrived(sent)) == ([], [])


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_dry_run_prints_its_calls_and_neither_makes_nor_holds_them(origin, repo, sent, options):
    set_up(repo)
    refs = origin.refs("refs/heads/")
    with MessagesApi([use(SEND, to="kim", text="Hello there"), finish()]) as model:
        done = repo.routine("run", "x", "--dry-run", *options, env=model.env | {"SENT": str(sent)}, expect=0)
    assert "mail" in done.stdout
    assert "Hello there" in done.stdout
    assert (arrived(sent), origin.lines(), origin.refs("refs/heads/")) == ([], [], refs)
    assert not [ref for ref in origin.refs() if "approvals" in ref or "calls" in ref]
