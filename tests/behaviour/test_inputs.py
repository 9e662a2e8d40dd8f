"""However a fire is sent, its inputs stay with its occurrence until it has run."""

import json
from datetime import timedelta

import pytest

from runner.run.options import RunOptions
from runner.scheduler.tick import tick
from tests.mcp_server.test_client import connected
from tests.outbox.test_deliver import machine as later_machine
from tests.support.agent_runs import answers, run_agent
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import GREEN_COMMAND
from tests.support.server import ENV, FIREABLE, ROUTINE_ID, TOKEN, Server
from tests.support.stage import wait_for
from tests.support.temporal import Cluster, DevServer

FIRE_PATH = f"/v1/claude_code/routines/{ROUTINE_ID}/fire"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
WRITE = 'mkdir -p out && echo "$ROUTINE_INPUT_DAYS" > "out/$ROUTINE_INPUT_CUSTOMER.md"'


def add_job(repo, command=GREEN_COMMAND, **fields):
    inputs = {"customer": None, "days": {"type": "number", "default": 7}}
    expect = ["out/{{inputs.customer}}.md"]
    repo.add_routine(
        "job",
        **fields | {"inputs": inputs, "expect": expect, "command": f"{WRITE} && {command}"},
    )
    repo.push()


def reports(origin):
    return {path: origin.read(path).strip() for path in origin.files() if path.startswith("out/")}


def attempts(origin):
    return [(line["status"], line["attempt"]) for line in origin.lines("job")]


def test_a_tick_takes_over_a_killed_run_with_its_inputs(origin, repo, stage):
    add_job(repo, **stage.fields)
    with repo.start("routine", "run", "job", "--input", "customer=globex", "--input", "days=30") as runner:
        stage.await_start(1)
        runner.kill()
    stage.release("all")
    tick(later_machine(repo, ahead=timedelta(hours=1)), (), RunOptions())
    assert (attempts(origin), reports(origin)) == ([("green", 2)], {"out/globex.md": "30"})


def test_a_killed_server_still_has_the_inputs_of_a_running_and_a_waiting_fire(origin, repo, stage):
    repo.configure(leaseSeconds=5)
    add_job(repo, **stage.fields, **FIREABLE)
    with Server(repo, None, "--poll", 1) as server:
        server.post(FIRE_PATH, json={"inputs": {"customer": "acme", "days": 1}}, headers=BEARER)
        stage.await_start(1)
        origin.clone().routine("fire", "job", "--url", server.url, "--input=customer=b", env=ENV, expect=0)
        server.kill()
        stage.release("all")
        server.start().wait_until_idle()
    assert reports(origin) == {"out/acme.md": "1", "out/b.md": "7"}


def test_the_server_refuses_bad_inputs_and_a_key_that_comes_back_with_others(origin, repo):
    add_job(repo, **FIREABLE)
    refused = {
        "the input customer is missing": {},
        "no input named 'team'": {"inputs": {"customer": "acme", "team": "a"}},
        "goes into `expect`": {"inputs": {"customer": "*"}},
        "must be text, a number": {"inputs": {"customer": ["acme"]}},
        "looks like a secret": {"inputs": {"customer": "ghp_" + "a1B2" * 9}},
        "the body must be like": {"inputs": "customer=acme"},
        "Idempotency-Key": {"inputs": {"customer": "globex"}},
    }
    headers = BEARER | {"Idempotency-Key": "one"}
    with Server(repo) as server:
        assert (
            server.post(FIRE_PATH, json={"inputs": {"customer": "acme"}}, headers=headers).status_code == 200
        )
        for words, body in refused.items():
            reply = server.post(FIRE_PATH, json=body, headers=headers)
            assert (reply.status_code, words in reply.text) == (400, True), reply.text
        server.wait_until_idle()
    assert attempts(origin) == [("green", 1)]


@pytest.mark.needs("temporal")
def test_another_temporal_worker_takes_over_with_the_inputs(origin, repo, stage):
    repo.configure(leaseSeconds=5)
    add_job(repo, **stage.fields, **FIREABLE)
    with DevServer() as temporal, Cluster(temporal, origin, ENV) as cluster:
        worker = cluster.add_worker()
        cluster.serve()
        cluster.request(FIRE_PATH, json.dumps({"inputs": {"customer": "acme", "days": 2}}).encode(), BEARER)
        stage.await_start(1)
        cluster.kill_worker(worker)
        stage.release("all")
        cluster.add_worker()
        wait_for(origin.lines)
    assert (attempts(origin), reports(origin)) == ([("green", 2)], {"out/acme.md": "2"})


def test_an_agent_fires_a_routine_once_for_each_set_of_inputs(origin, repo):
    repo.add_routine("x", tools=["Routines"])
    add_job(repo)
    given = [
        {"customer": "acme"},
        {"customer": "globex", "days": 3},
        {"customer": "acme"},
        {"customer": "a/b"},
    ]
    _, requests = run_agent(repo, *(use("Routines", action="fire", name="job", inputs=one) for one in given))
    assert "goes into `expect`" in str(answers(requests[-1]))
    origin.clone().routine("tick", expect=0)
    assert (len(attempts(origin)), reports(origin)) == (2, {"out/acme.md": "7", "out/globex.md": "3"})


def test_a_queued_value_that_the_file_no_longer_takes_is_red_before_any_work(origin, repo):
    repo.add_routine("x", tools=["Routines"])
    add_job(repo)
    run_agent(repo, use("Routines", action="fire", name="job", inputs={"customer": "globex"}))
    editor = origin.clone()
    editor.add_routine("job", inputs={"customer": {"choices": ["acme"]}}, command=GREEN_COMMAND)
    editor.push()
    editor.routine("tick")
    [line] = origin.lines("job")
    assert line["status"] == "red" and "must be one of acme" in str(line["bullets"])


def test_a_reminder_that_a_run_sets_for_itself_keeps_its_inputs(repo):
    repo.configure(compliance=False)
    repo.add_routine(
        "x", "Watch {{inputs.app}}.", tools=["Routines"], inputs={"app": {"choices": ["web", "api"]}}
    )
    repo.push()
    assert "the input app is missing" in repo.routine("remind", "in 1 hour", "Go", "--routine", "x").stderr
    with MessagesApi(
        [use("Routines", action="remind", when="in 1 hour", text="Again"), finish(), finish()]
    ) as api:
        repo.env |= api.env
        repo.routine("run", "x", "--input", "app=api", expect=0)
        ticked = tick(later_machine(repo, ahead=timedelta(minutes=61)), (), RunOptions())
    assert [(run.entry.trigger, run.entry.status) for run in ticked.runs] == [("reminder", "green")]
    assert "Watch api." in json.dumps(api.turns[-1])


def test_an_mcp_client_gives_inputs_and_they_are_shown(origin, repo):
    add_job(repo)
    with connected(repo) as call:
        fired = call("fire_routine", name="job", inputs={"customer": "acme", "days": 5}, wait_seconds=280)
    assert reports(origin) == {"out/acme.md": "5"}
    assert "customer: acme" in repo.routine("show", fired["run_id"], expect=0).stdout
    repo.routine("dashboard", "--out", "site", expect=0)
    assert any("customer: acme" in page.read_text() for page in repo.path.glob("site/**/*.html"))


def test_inputs_are_not_sent_to_an_endpoint_that_would_drop_them(repo):
    add_job(repo, **FIREABLE)
    done = repo.routine("fire", "job", "--input", "customer=acme", expect=2)
    assert "takes no inputs" in done.stderr
