"""`routine eval --save` turns a run into a case that gives a later run the same world."""

import json
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.evals.saving import as_yaml
from runner.routine.cases import parse_case
from runner.routine.problems import FileReport
from tests.support.agent_runs import answers
from tests.support.evals import model, opening, run_eval, steps, writes
from tests.support.github_api import GitHubApi
from tests.support.messages_api import finish, use
from tests.support.repos import GREEN_COMMAND
from tests.support.template_runs import github

SECRET = "crm-7c1e94ab02"


@pytest.fixture
def github_api(origin):
    with GitHubApi(origin=origin) as api:
        yield api


def test_a_failed_run_becomes_a_case_that_the_mended_routine_passes(repo, origin, github_api, tmp_path):
    number = github_api.add_issue("Login fails", body="It says KeyError")["number"]
    server = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    repo.write(".mcp.json", json.dumps({"mcpServers": {"time": server}}))
    fields = {
        "tools": ["Write"],
        "mcpServers": ["time"],
        "github": {"read": ["issues"]},
        "gate": 'echo "3 new, $CRM_TOKEN"',
        "secrets": ["CRM_TOKEN"],
        "inputs": {"customer": {"default": "acme"}},
    }
    repo.configure(public=True)
    repo.add_routine("x", "Give up on {{inputs.customer}}.", **fields)
    repo.push()
    commit = repo.git("rev-parse", "HEAD")
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"issue": {"number": number, "title": "007", "locked": False}}))

    def agent(body):
        last = finish("red") if "Give up" in opening(body) else writes("A")
        clock = use("mcp__time__get_current_time", timezone="UTC")
        return steps(github("get", number=number), clock, last)(body)

    with model(agent) as real:
        argv = ["run", "x", "--json", "--payload", event, "--text", "Hurry", "--input", "customer=globex"]
        done = repo.routine(*argv, env=real.env | github_api.env | {"CRM_TOKEN": SECRET}, expect=1)
    run_id = json.loads(done.stdout)["run_id"]

    said = repo.routine("eval", "x", "--save", run_id, expect=0).stdout
    for words in ("every reader of the repository", "the event (", "1 call of GitHub", "the gate's output"):
        assert words in said.partition("created")[0]
    text = (repo.path / f"evals/x/{run_id}.yaml").read_text()
    case = yaml.safe_load(text)
    assert (case["payload"], case["commit"]) == (json.loads(event.read_text()), commit) and SECRET not in text
    assert repo.git("status", "--short") == "?? evals/"
    repo.routine("validate", expect=0)
    assert "already there" in repo.routine("eval", "x", "--save", run_id, expect=2).stderr

    (repo.path / ".mcp.json").write_text(json.dumps({"mcpServers": {"time": {"command": "false"}}}))
    with model(agent) as api:
        run_eval(repo, api, expect=1)
    assert [tool for tool in api.turns[0]["tools"] if "__" in tool["name"]] == [
        tool for tool in real.turns[0]["tools"] if "__" in tool["name"]
    ]
    assert [answers(turn) for turn in api.turns[1:]] == [answers(turn) for turn in real.turns[1:]]
    assert all(words in opening(api.turns[0]) for words in ("Hurry", "globex", "3 new"))
    repo.add_routine("x", "Help {{inputs.customer}}.", **fields)
    with model(agent) as api:
        run_eval(repo, api)

    repo.add_routine("y")
    assert "is a run of x" in repo.routine("eval", "y", "--save", run_id, expect=2).stderr


def test_a_follower_is_saved_with_the_run_that_it_followed(repo, origin):
    repo.add_routine(
        "first", command=f"mkdir -p reports/first; echo 42 > reports/first/a.md; {GREEN_COMMAND}"
    )
    repo.add_routine("x", tools=["Read", "Write"], after="first")
    repo.push()
    with model(steps(use("Read", file_path="reports/first/a.md"), writes("A"))) as api:
        repo.routine("run", "first", env=api.env, expect=0)
        run_id = origin.lines("x")[-1]["run_id"]
        assert "runs that it followed" in repo.routine("eval", "x", "--save", run_id, expect=0).stdout
        run_eval(repo, api)
    assert all(text in opening(api.turns[-1]) for text in ("Checked 14 feeds", "Outputs: reports/first/a.md"))
    assert "42" in answers(api.turns[-1])[0]


def test_a_run_with_no_transcript_is_refused(repo):
    repo.add_routine("x")
    assert "transcript" in repo.routine("eval", "x", "--save", "20270101T000000Z-0123456789", expect=2).stderr
    assert not (repo.path / "evals").exists()


TEXT = st.text(st.characters(codec="utf-8"), max_size=30) | st.sampled_from(
    ["7", "1e3", "true", "null", "~", "a\n b\n"]
)
SCALARS = st.none() | st.booleans() | st.integers(-(10**20), 10**20) | st.floats(-1e30, 1e30) | TEXT
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3)
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(JSON)
def test_any_event_comes_back_as_it_was_saved(payload):
    case = parse_case(as_yaml({"payload": {"body": payload}}), FileReport("evals/x/a.yaml"))
    assert repr(case.payload) == repr({"body": payload})
