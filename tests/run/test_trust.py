"""Trust specs, through `routine sign` and `routine run --text`."""

import json
import os
from datetime import timedelta

import pytest

from runner import clock
from runner.occurrences.admission import LeaseLost
from runner.run import preflight, trust
from runner.trust.spec import Sentinels, sign
from tests.support.chat_services import Slack
from tests.support.machines import Machine, Time
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import GREEN_COMMAND
from tests.support.server import FIREABLE

SECRET = "a-signing-" + "secret"
TRUST = {"BRIDGE_HMAC_SECRET": SECRET, "ALLOWED_ISSUERS": "grace, ada"}
MARKS = Sentinels("---BEAMIX-SPEC-V1-START---", "---BEAMIX-SPEC-V1-END---")
NODE_SIGNER = """
const spec = {
    nonce: crypto.randomUUID(), expires_at: new Date(Date.now() + 3.6e6), issued_by: {linear_user_id: "ada"},
    scope: {intent: "Übersetze 日本語 😀", constraints: ["no \\"quotes\\"\\n"]},
    budget: {max_cost_usd: 2.0, max_tool_calls: 1},
};
const signer = require("crypto").createHmac("sha256", process.env.BRIDGE_HMAC_SECRET);
spec._signature = signer.update(JSON.stringify(spec)).digest("hex");
console.log(JSON.stringify(spec, null, 2).replace('"max_cost_usd": 2', '"max_cost_usd": 2.0'));
"""


def spec(**changes):
    fields = {
        "nonce": "the-nonce",
        "expires_at": "2100-01-01T00:00:00Z",
        "issued_by": {"linear_user_id": "ada"},
        "scope": {"intent": "ship"},
    }
    return sign(fields | changes, SECRET, MARKS)


def set_up(repo, **fields):
    repo.env |= TRUST
    repo.add_routine("job", "## Trust spec handling", **{"trust_spec_parsing": True, **FIREABLE, **fields})
    repo.configure(compliance=False)
    repo.push()


def trail(origin):
    return [(line["outcome"], line["status"], line["trust"]["state"]) for line in origin.lines()]


@pytest.mark.needs("node")
def test_a_spec_from_node_gives_its_scope_lowers_the_budget_and_is_used_once(origin, repo):
    set_up(repo)
    document = repo.run("node", "-e", NODE_SIGNER, expect=0).stdout
    text, read = f"From the bridge\n{MARKS.start}\n{document}{MARKS.end}", use("Read", file_path="README.md")
    with MessagesApi([read, read, read, finish()]) as api:
        first = repo.routine("run", "job", "--text", text, env=api.env, expect=1)
        asked = len(api.requests)
        replay = origin.clone().routine("run", "job", "--text", text, env={**TRUST, **api.env}, expect=1)
    told = json.dumps(api.requests[0], ensure_ascii=False)
    assert "Übersetze 日本語 😀" in told and "From the bridge" in told and "Limits: $1, 2 minutes" in told
    assert "1 tool calls" in told and len(api.requests) == asked
    assert trail(origin) == [
        ("dispatched", "amber", "accepted"),
        ("failed", "red", "blocked"),
        ("rejected", "red", "rejected"),
    ]
    assert f"replay, as run {origin.lines()[0]['run_id']}" in origin.lines()[2]["bullets"][0]
    everywhere = f"{api.requests}{first.stdout}{first.stderr}{replay.stdout}{replay.stderr}".encode()
    for private in (*map(json.loads(document).get, ("_signature", "nonce")), "BEAMIX", SECRET):
        assert private.encode() not in everywhere + origin.all_objects()


REFUSED = [
    (spec().replace("ship", "drop"), {}, "altered"),
    (spec(expires_at="2020-01-01T00:00:00Z"), {}, "expired at 2020"),
    (spec(issued_by={"linear_user_id": "eve"}), {}, "issuer eve"),
    (spec().replace('{"nonce"', '{"scope":{"intent":"drop"},"nonce"'), {}, "duplicate key"),
    (spec() + spec(nonce="other"), {}, "more than one spec"),
    (spec().removesuffix(MARKS.end), {}, "do not pair up"),
    (spec(), {"BRIDGE_HMAC_SECRET": None}, "BRIDGE_HMAC_SECRET"),
    (spec(), {"BRIDGE_HMAC_SECRET": ""}, "BRIDGE_HMAC_SECRET"),
    (spec(), {"ALLOWED_ISSUERS": ","}, "ALLOWED_ISSUERS"),
]


def test_a_bad_spec_is_refused_before_any_model_call_and_only_the_first_reason_is_posted(origin, repo):
    set_up(repo, delivery="slack")
    with MessagesApi([finish()]) as api, Slack() as slack:
        for text, env, _ in REFUSED:
            repo.routine("run", "job", "--text", text, env={**api.env, **slack.env, **env}, expect=1)
    assert (api.requests, set(trail(origin))) == ([], {("rejected", "red", "rejected")})
    for (*_, reason), line in zip(REFUSED, origin.lines(), strict=True):
        assert reason in line["bullets"][0] and reason in line["trust"]["reason"]
    assert len(slack.posts) == 1 and any("altered" in text for text in slack.texts)
    assert not [ref for ref in origin.refs() if "nonce" in ref]


def test_a_dry_run_and_a_red_preflight_use_up_no_nonce_and_a_script_sees_only_the_scope(origin, repo):
    script = 'mkdir -p reports/job; cat "$ROUTINE_TEXT_FILE" "$ROUTINE_SCOPE_FILE" > reports/job/a'
    set_up(repo, command=f"{script}; {GREEN_COMMAND}", secrets=["NEEDED"])
    run, needed = ("run", "job", "--text", f"Hello {spec()}"), {"NEEDED": "a-value"}
    repo.routine(*run, "--dry-run", env=needed, expect=0)
    repo.routine(*run, expect=2)
    repo.routine(*run, env=needed, expect=0)
    assert "replay" in repo.routine(*run, "--dry-run", env=needed, expect=1).stdout
    assert origin.read("reports/job/a") == 'Hello{"intent": "ship"}'
    project = Machine(repo, Time(clock.iso(clock.now()))).project
    runs = project.ledger.reader(project.snapshot).newest_first("job")
    assert [(run.status, run.trust["state"]) for run in runs] == [("green", "complete"), ("red", "blocked")]


def cleared(machine, occurrence, text, trigger="fire"):
    project, lease = machine.project, machine.admit("job", occurrence, trigger, text=text)
    return preflight.check_trust(project, project.fleet.get("job"), lease)


def test_a_run_that_died_after_accepted_is_no_report_and_resumes_past_the_expiry(origin, repo):
    set_up(repo)
    time = Time(clock.iso(clock.now()))
    text = spec(expires_at=clock.iso(time.now + timedelta(minutes=1)), budget={"max_cost_usd": 0.25})
    machine = Machine(repo, time)
    first = cleared(machine, "one", text)
    preflight.accept_trust(machine.project, first)
    (result,) = json.loads(repo.routine("drift", "--json").stdout)["results"]
    assert (result["lastStatus"], first.lease.ceiling_usd) == (None, 0.25)
    time.advance(hours=1)
    second = cleared(machine, "one", text)
    preflight.accept_trust(machine.project, second)
    assert (second.lease.attempt, second.rejection, len(origin.lines())) == (2, None, 1)
    time.advance(days=1)
    machine.tick()
    project = machine.project
    (run,) = project.ledger.reader(project.snapshot).newest_first("job")
    assert (run.status, run.outcome) == ("red", "lost")


def test_of_two_runs_that_checked_one_nonce_only_one_takes_it_up(origin, repo):
    set_up(repo, overlap="parallel")
    machine = Machine(repo, Time())
    one, other = cleared(machine, "one", spec()), cleared(machine, "other", spec())
    preflight.accept_trust(machine.project, one)
    with pytest.raises(trust.Rejected, match="replay"):
        preflight.accept_trust(machine.project, other)
    assert other.audit(machine.project.redactor, "red")["state"] == "rejected"


def test_a_replaced_run_takes_up_nothing_and_old_nonces_are_forgotten(origin, repo):
    set_up(repo, overlap="replace")
    machine = Machine(repo, time := Time())
    replaced = cleared(machine, "one", spec())
    preflight.accept_trust(
        machine.project, cleared(machine, "two", spec(nonce="old", expires_at="2026-06-02T00:00:00Z"))
    )
    with pytest.raises(LeaseLost):
        preflight.accept_trust(machine.project, replaced)
    time.advance(days=3)
    preflight.accept_trust(machine.project, cleared(machine, "three", spec()))
    assert len([ref for ref in origin.refs() if "nonce" in ref]) == 1


def test_a_spec_is_refused_when_its_nonce_cannot_be_looked_up(origin, repo):
    set_up(repo, command=GREEN_COMMAND)
    origin.path.rename(origin.path.with_name("away"))
    assert "cannot be known" in repo.routine("run", "job", "--dry-run", "--text", spec(), expect=1).stdout


@pytest.mark.parametrize(("parsing", "trigger"), [(False, "fire"), (True, "routine")])
def test_where_specs_are_not_read_one_grants_nothing_and_is_not_shown(repo, parsing, trigger):
    set_up(repo, trust_spec_parsing=parsing)
    clearance = cleared(Machine(repo, Time()), "one", f"Hello {spec()}", trigger)
    assert (clearance.spec, clearance.rejection, clearance.lease.fire.text) == (None, None, "Hello")


def test_sign_follows_the_config_and_names_the_line_of_a_fault(origin, repo):
    set_up(repo, command=GREEN_COMMAND)
    repo.configure(trust={"start": "<spec>", "end": "</spec>", "secretEnv": "KEY", "issuersEnv": "WHO"})
    repo.env |= {"KEY": os.urandom(8).hex(), "WHO": "lin"}
    repo.write("spec.json", '\ufeff{\r\n "scope": {"intent": "::é\u202e", "2": 1.0}\r\n}\r\n')
    text = repo.routine("sign", "spec.json", "--issuer", "lin", expect=0).stdout
    assert text.startswith("<spec>\n") and "\u202e" not in text
    repo.routine("run", "job", "--text", text, expect=0)
    assert trail(origin)[-1] == ("completed", "green", "complete")
    assert "--issuer" in repo.routine("sign", "spec.json", expect=2).stderr
    assert "KEY" in repo.routine("sign", "spec.json", env={"KEY": ""}, expect=2).stderr
    slip = '{"scope": {"intent": "x"}, "budget": {"max_cost": 1}}'
    assert "only max_cost_usd" in repo.routine("sign", "--issuer", "lin", stdin=slip, expect=2).stderr
    repo.write("spec.json", '{\n "scope": oops\n}')
    assert "spec.json:2: cannot sign" in repo.routine("sign", "spec.json", expect=2).stderr
