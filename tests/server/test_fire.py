"""/fire, and `routine fire` as a client of it and of a stand-in for Anthropic's."""

import json

import pytest

from runner import clock
from tests.support.messages_api import MessagesApi, finish
from tests.support.repos import BULLETS, GREEN_COMMAND
from tests.support.server import ENV, FIREABLE, ROUTINE_ID, TOKEN, Server
from tests.support.service import Service, accept_then_drop, failing, limited


def error(kind):
    return {"type": "error", "error": {"type": kind, "message": f"It says {kind}"}}


class HostedFire(Service):
    """As Anthropic documents the endpoint. It has no idempotency key, so each request starts a session."""

    sessions = 0

    def rate_limit(self, seconds):
        return 429, error("rate_limit_error"), {"Retry-After": str(seconds)}

    def answer(self, request):
        headers = request.headers
        if (request.method, request.path) != ("POST", f"/v1/claude_code/routines/{ROUTINE_ID}/fire"):
            return 404, error("not_found_error")
        if headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, error("authentication_error")
        versions = headers.get("anthropic-version"), headers.get("anthropic-beta")
        if versions != ("2023-06-01", "experimental-cc-routine-2026-04-01"):
            return 400, error("invalid_request_error")
        self.sessions += 1
        session = {
            "claude_code_session_id": "session_01",
            "claude_code_session_url": f"{self.url}/session_01",
        }
        return 200, {"type": "routine_fire", **session}


@pytest.fixture
def job(repo):
    repo.add_routine("job", command=GREEN_COMMAND, **FIREABLE)
    repo.push()


def fire(repo, url, *options, env=ENV, expect):
    return repo.routine("fire", "job", "--url", url, *options, env=env, expect=expect)


def test_a_signed_spec_goes_from_sign_through_fire_to_one_run(origin, repo):
    trust = {"BRIDGE_HMAC_SECRET": "a-signing-" + "secret", "ALLOWED_ISSUERS": "ada"}
    repo.add_routine("job", "## Trust", trust_spec_parsing=True, **FIREABLE)
    repo.configure(compliance=False)
    repo.push()
    spec = repo.routine("sign", "--issuer", "ada", stdin='{"scope": {"intent": "Ship it"}}', env=trust).stdout
    with MessagesApi([finish()]) as api, Server(origin.clone(), {**api.env, **trust}) as server:
        options = ("--text", f"Please\n{spec}", "--idempotency-key", "one", "--json")
        first, again = (json.loads(fire(repo, server.url, *options, expect=0).stdout) for _ in range(2))
        assert first["session_url"] == again["session_url"] == f"{server.url}/sessions/{first['session_id']}"
        assert "another text" in server.fire("Other", key="one").json()["error"]["message"]
        server.wait_until_idle()
        server.fire(spec, key="k" * 5000)
        server.wait_until_idle()
        shown = json.dumps([server.events(), api.requests]) + server.log_text
    assert len(api.requests) == 1 and "Ship it" in json.dumps(api.requests[0])
    assert [line["trust"]["state"] for line in origin.lines() if "trust" in line] == [
        "accepted",
        "complete",
        "rejected",
    ]
    signature = json.loads(spec.splitlines()[1])["_signature"]
    assert signature.encode() not in shown.encode() + origin.all_objects()


def test_a_pause_refuses_a_fire_at_once_and_a_cap_refuses_its_run(origin, repo):
    repo.add_routine("job", budget={"max_cost_usd": 2, "max_runtime_minutes": 1}, **FIREABLE)
    repo.configure(budget={"dailyUsd": 5})
    now = clock.iso(clock.now())
    spent = {"ts": now, "routine": "old", "status": "green", "bullets": BULLETS, "cost_usd": 4.5}
    repo.write(f"ledger/runs/old/{now[:7]}.jsonl", json.dumps(spent) + "\n")
    repo.push()
    with MessagesApi([finish()]) as api, Server(repo, api.env) as server:
        assert server.fire().json()["type"] == "routine_fire"
        server.wait_until_idle()
        repo.routine("pause", "job", expect=0)
        assert "400: The routine has been paused" in fire(repo, server.url, expect=1).stderr
    assert ([line["outcome"] for line in origin.lines("job")], api.requests) == (["rejected"], [])


def test_a_refusal_is_retried_and_the_line_is_no_report(origin, repo):
    with HostedFire(limited(0)) as hosted:
        repo.add_routine("job", **FIREABLE)
        repo.configure(fireUrl=hosted.url)
        repo.push()
        said = repo.routine(
            "fire", "job", "--text", "Private ü", "--url", hosted.url, env=ENV, expect=0
        ).stdout
    assert (hosted.sessions, hosted.requests[-1].json) == (1, {"text": "Private ü"})
    (line,) = origin.lines()
    assert (line["outcome"], line["status"]) == ("dispatched", "amber") and line["link"] in said
    assert b"Private" not in origin.all_objects()
    drift = json.loads(repo.routine("drift", "--json").stdout)
    assert [result["lastStatus"] for result in drift["results"] if result["name"] == "job"] == [None]


@pytest.mark.parametrize("fault", [accept_then_drop, failing(500), failing(503), failing(200)], ids=range(4))
def test_a_fire_whose_fate_is_unknown_is_not_sent_again(origin, repo, job, fault):
    with HostedFire(fault) as hosted:
        said = fire(repo, hosted.url, expect=1).stderr
    assert len(hosted.requests) == 1 and hosted.requests[0].headers["idempotency-key"] in said
    assert "not known" in said and "not known" in origin.lines()[0]["bullets"][0]


def test_a_fire_that_started_nothing_says_why_and_leaves_no_line(origin, repo, job):
    with HostedFire(limited(7200)) as hosted:
        assert "try again in 7200 seconds" in fire(repo, hosted.url, expect=1).stderr
        wrong = {**ENV, "JOB_TOKEN": "wrong"}
        assert "401: It says authentication_error" in fire(repo, hosted.url, env=wrong, expect=1).stderr
        assert "JOB_ID is not set" in fire(repo, hosted.url, env={}, expect=2).stderr
    assert (len(hosted.requests), origin.lines()) == (2, [])
