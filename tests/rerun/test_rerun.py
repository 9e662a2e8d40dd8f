"""`routine rerun` gives a new run what an earlier one was given, and no more power than that one had."""

import json
import random

import pytest

from runner.occurrences.fire import MAX_CHAIN, TOO_DEEP, Fire
from runner.occurrences.service import queue_fire
from runner.project import Project
from tests.support.chains import add_step, followed, make_red, run_ids
from tests.support.github_api import GitHubApi
from tests.support.github_runs import minutes_later
from tests.support.ledgers import emit_command
from tests.support.messages_api import MessagesApi, finish, results, use
from tests.support.pull_requests import add_commit, command_on, run_on
from tests.support.repos import GREEN_COMMAND
from tests.support.server import FIREABLE, Server, connector
from tests.support.stage import Stage
from tests.support.transcripts import REFS, add_reader, key_file_of, load_transcript, new_key

SECRET = "crm-7c1e94ab02"


@pytest.fixture
def given(tmp_path):
    """The file to which the script from `keep` adds a line with all that a run was given."""
    return tmp_path / "given.txt"


def keep(given):
    payload = '$(cat "${ROUTINE_PAYLOAD_FILE:-/dev/null}")'
    text = '$(cat "${ROUTINE_TEXT_FILE:-/dev/null}")'
    return f'echo "{payload}|{text}|$ROUTINE_INPUT_CUSTOMER" >> {given}\n{GREEN_COMMAND}'


def seen(given):
    return given.read_text().splitlines()


def run(repo, *args, expect=0, env=None):
    return json.loads(repo.routine("run", *args, "--json", expect=expect, env=env).stdout)["run_id"]


def rerun(repo, *args, expect=0, env=None):
    return json.loads(repo.routine("rerun", *args, "--json", expect=expect, env=env).stdout)


def refusal(repo, *args, env=None):
    return rerun(repo, *args, expect=2, env=env)["error"]


def event_file(repo, payload):
    file = repo.path.parent / "event.json"
    file.write_text(json.dumps(payload))
    return file


def test_a_red_run_is_repeated_from_another_clone_under_the_mended_file(repo, origin, given):
    add_reader(repo)
    inputs = {"customer": {"default": "acme"}}
    repo.add_routine("x", command="exit 3", inputs=inputs)
    repo.push()
    event = event_file(repo, {"n": 7})
    first = run(repo, "x", "--payload", event, "--text", "Hurry", "--input", "customer=globex", expect=1)
    other = origin.clone()
    shown = other.routine("show", first).stdout
    for command in (f"show {first} --transcript", f"eval x --save {first}", f"rerun {first}"):
        assert f"routine {command}" in shown.partition("Next")[2]
    other.add_routine("x", command=keep(given), inputs=inputs)

    assert rerun(other, first, "--dry-run")["dry_run"] and len(origin.lines()) == 1
    assert f"rerun of {first}" in other.routine("rerun", first, expect=0).stdout
    second = origin.lines()[-1]
    third = rerun(other, second["run_id"], "--input", "customer=initech")

    assert seen(given) == ['{"n": 7}|Hurry|globex'] * 2 + ['{"n": 7}|Hurry|initech']
    assert (second["rerun_of"], third["rerun_of"]) == (first, second["run_id"])
    assert len({line["occurrence"] for line in origin.lines()}) == 3
    shown = other.routine("show", second["run_id"]).stdout
    assert f"Rerun of       {first}" in shown and "Next" not in shown


def test_without_its_transcript_only_a_run_that_was_given_nothing_is_repeated(repo, origin, given):
    add_reader(repo)
    repo.add_routine("x", command=keep(given), schedule="@hourly", inputs={"customer": {"default": "acme"}})
    repo.push()
    repo.routine("tick", env=minutes_later(61), expect=0)
    [scheduled] = [line["run_id"] for line in origin.lines() if line["outcome"] == "completed"]
    later = minutes_later(62)
    by_hand = run(repo, "x", "--text", "Hurry", env=later)
    stranger = repo.path.parent / "stranger.txt"
    new_key(stranger)
    env = later | {"ROUTINE_TRANSCRIPT_KEY_FILE": str(stranger)}

    assert "age1" in refusal(repo, by_hand, env=env)
    [ref] = origin.refs(f"{REFS}{by_hand}.*")
    origin.git("update-ref", ref, "main")
    assert "damaged" in refusal(repo, by_hand, env=later)
    origin.git("update-ref", "-d", ref)
    said = refusal(repo, by_hand, env=later)
    assert "keepDays" in said and "routine run x" in said

    repo.add_routine("x", command=keep(given), inputs={"customer": {"default": "globex"}})
    assert "was 'acme' and is now 'globex'" in rerun(repo, scheduled, env=env)["warnings"][0]
    assert seen(given) == ["||acme", "|Hurry|acme", "||globex"]


def test_an_unfinished_run_and_an_event_too_large_to_keep_are_refused(repo, origin, tmp_path):
    event = event_file(repo, {"noise": random.Random(1).randbytes(2_400_000).hex()})
    with Stage(tmp_path / "stage") as stage:
        repo.add_routine("x", **stage.fields)
        repo.push()
        with repo.start("routine", "run", "x", "--payload", event) as running:
            try:
                stage.await_start(1)
                run_id = json.loads(repo.routine("show", "x", "--json").stdout)["run_id"]
                assert "has not ended" in refusal(repo, run_id)
            finally:
                stage.release("all")
            running.communicate()
    assert "too large for the transcript" in refusal(repo, run_id)
    assert len(origin.lines()) == 1


def test_a_routine_that_has_moved_changed_its_inputs_or_gone(repo, origin, given):
    repo.add_routine("x", command=keep(given), inputs={"customer": {}})
    repo.push()
    first = run(repo, "x", "--input", "customer=acme")
    repo.add_routine("x", command=keep(given), inputs={"client": {"default": "globex"}})
    assert "does not take the inputs" in refusal(repo, first)

    repo.add_routine("x", command=keep(given), matrix={"customer": ["acme", "globex"]})
    assert rerun(repo, first, "--dry-run")["routine"] == "x.acme"
    repo.git("checkout", "routines")
    repo.routine("move", "x", "y", expect=0)
    repo.push()
    moved = rerun(repo, first)
    assert (moved["routine"], moved["warnings"]) == ("y", ["x is now y"])

    repo.git("rm", "routines/y.md")
    repo.push()
    assert "restore its file" in refusal(repo, first)
    assert seen(given) == ["||acme"] * 3


def test_a_member_of_a_matrix_is_repeated_alone(repo, origin, given):
    repo.add_routine("x", command=keep(given), matrix={"customer": ["acme", "globex"]})
    repo.push()
    repo.routine("run", "x", expect=0)
    [first] = run_ids(origin, "x.globex")

    assert rerun(repo, first)["routine"] == "x.globex"
    assert seen(given) == ["||acme", "||globex", "||globex"]
    repo.add_routine("x", command=keep(given), matrix={"customer": ["acme"]})
    repo.push()
    assert "`matrix`" in refusal(repo, first)


def test_a_follower_is_shown_the_same_run_and_a_rerun_fires_followers(repo, origin):
    add_step(repo, "first")
    add_step(repo, "second", after="first")
    repo.push()
    make_red(repo, "second")
    repo.routine("run", "first", expect=1)
    make_red(repo)
    [old] = run_ids(origin, "first")
    [failed] = run_ids(origin, "second")

    new = rerun(repo, old)["run_id"]
    rerun(origin.clone(), failed)

    assert followed(origin, "second") == [[new], [old]]


def test_a_rerun_joins_the_round_of_its_own_event(repo, origin):
    repo.configure(connectors={"hub": connector("github")})
    add_step(repo, "part", matrix={"side": ["a", "b"]}, trigger={"connector": "hub"})
    add_step(repo, "sum", after="part")
    repo.push()
    make_red(repo, "part.a")
    with Server(repo) as server:
        for number in (1, 2):
            server.hook({"n": number}, delivery=f"d-{number}")
            server.wait_until_idle()
    make_red(repo)
    older, newer = run_ids(origin, "part.a")

    rerun(repo, older)
    assert not origin.lines("sum")
    mended = rerun(repo, newer)["run_id"]
    assert followed(origin, "sum") == [[mended, run_ids(origin, "part.b")[1]]]


def test_a_reminders_run_keeps_its_text_and_other_lines_are_refused(repo, origin, given):
    repo.add_routine("x", command=keep(given))
    repo.push()
    repo.routine("remind", "in 10 minutes", "Water the plants", "--routine", "x", expect=0)
    repo.routine("remind", "in 10 minutes", "Go home", expect=0)
    later = minutes_later(11)
    repo.routine("tick", env=later, expect=0)
    repo.run(*emit_command(), env=later, expect=0)
    by_routine = {line["routine"]: line["run_id"] for line in origin.lines()}

    rerun(repo, by_routine.pop("x"), env=later)
    assert seen(given) == ["|Water the plants|"] * 2
    assert "from outside" in refusal(repo, by_routine.pop("daily"), env=later)
    assert "routine remind" in refusal(repo, *by_routine.values(), env=later)
    assert "not a run's id" in refusal(repo, "x")
    assert "there is no run" in refusal(repo, "20270101T000000Z-0123456789")


def test_a_run_at_the_end_of_a_chain_of_fires_may_still_fire_no_other(repo, origin):
    repo.add_routine("x", tools=["Routines"])
    repo.add_routine("y", command=GREEN_COMMAND)
    repo.push()
    places = {"team": {"thread": "17.5"}}
    fire = Fire("x", "routine-1", "routine", "Go on", depth=MAX_CHAIN, places=places)
    first = queue_fire(Project.local(repo.path, repo.env).on_remote(), fire).run_id
    with MessagesApi([finish(), use("Routines", action="fire", name="y"), finish()]) as model:
        repo.routine("tick", env=model.env, expect=0)
        second = rerun(repo, first, env=model.env)["run_id"]

    assert TOO_DEEP in json.dumps(results([body for body in model.requests if body.get("tools")][-1]))
    assert load_transcript(repo, second).run["places"] == places


def test_a_run_that_had_a_trust_spec_is_refused(repo, origin):
    repo.add_routine("x", command=GREEN_COMMAND, trust_spec_parsing=True, **FIREABLE)
    env = {"SPEC_SECRET": SECRET * 3, "SPEC_ISSUERS": "ops"}
    repo.configure(trust={"secretEnv": "SPEC_SECRET", "issuersEnv": "SPEC_ISSUERS"})
    repo.push()
    spec = repo.routine(
        "sign", "--issuer", "ops", stdin='{"scope": {"intent": "ship"}}', env=env, expect=0
    ).stdout
    accepted = run(repo, "x", "--text", spec, env=env)
    replayed = run(repo, "x", "--text", spec, env=env, expect=1)

    for run_id in (accepted, replayed):
        assert "routine sign" in refusal(repo, run_id, env=env)
    assert "routine rerun" not in repo.routine("show", replayed).stdout


def test_a_servers_spool_has_the_event_unmasked_and_needs_no_key(repo, origin, given):
    add_reader(repo, connectors={"hub": connector("github")})
    repo.add_routine("x", command=keep(given), trigger={"connector": "hub"}, **FIREABLE)
    repo.push()
    with Server(repo, {"CRM_TOKEN": SECRET}) as server:
        server.hook({"key": SECRET})
        server.wait_until_idle()
        server.fire("Hurry")
        server.wait_until_idle()
    event, fired = run_ids(origin, "x")
    originals = seen(given)

    [warning] = rerun(origin.clone(), event)["warnings"]
    assert "[REDACTED] in 1 place" in warning and seen(given)[2] == '{"key": "[REDACTED]"}||'
    key_file_of(repo).unlink()
    assert "If a server received it" in refusal(origin.clone(), event)
    assert [rerun(repo, run_id)["warnings"] for run_id in (event, fired)] == [[], []]
    assert seen(given)[3:] == originals == [f'{{"key": "{SECRET}"}}||', "|Hurry|"]


def test_a_rerun_has_a_forks_files_only_as_the_first_run_had_them(repo, origin):
    def read_in_rerun(run_id):
        with MessagesApi([use("Read", file_path="README.md"), finish()]) as model:
            rerun(repo, run_id, env=model.env | api.env)
        return json.dumps(results([body for body in model.requests if body.get("tools")][-1]))

    fields = {"trigger": {"command": "fix"}, "tools": ["Read"]}
    repo.add_routine("x", checkout="default", **fields)
    repo.push()
    add_commit(origin, {"README.md": "Asked for"})
    asked_for = origin.git("rev-parse", "topic")
    add_commit(origin, {"README.md": "Pushed later"})
    pushed_later = origin.git("rev-parse", "topic")
    origin.git("update-ref", "refs/heads/topic", asked_for)
    with GitHubApi(origin=origin) as api:
        api.collaborators["maintainer"] = "write"
        pull = api.add_pull("topic", fork="sam/ops")
        run_on(repo, api, command_on(api, pull), on_actions="issue_comment")
        repo.add_routine("x", **fields)
        repo.push()
        run_on(repo, api, command_on(api, pull))
        without_head, with_head = run_ids(origin, "x")
        origin.git("update-ref", f"refs/pull/{pull['number']}/head", pushed_later)

        assert "A project" in read_in_rerun(without_head)
        assert "Asked for" in read_in_rerun(with_head)
