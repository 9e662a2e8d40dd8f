"""An eval changes nothing outside itself, hides its cases, and keeps to its money."""

import json
import socket
import sys
import threading

import pytest

from tests.support.agent_runs import answers, offered
from tests.support.evals import TOTAL, add_case, conditions, model, reasons, run_eval, steps, writes
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import GREEN_COMMAND
from tests.support.template_runs import github


@pytest.fixture
def listener():
    """A loopback address that counts the connections made to it."""
    connections = []
    with socket.create_server(("127.0.0.1", 0)) as server:

        def accept():
            try:
                while True:
                    connection, _ = server.accept()
                    connections.append(connection)
                    connection.close()
            except OSError:
                pass

        threading.Thread(target=accept, daemon=True).start()
        yield server.getsockname()[1], connections


def state_of(repo, origin):
    return (
        origin.all_objects(),
        origin.git("for-each-ref"),
        repo.git("for-each-ref"),
        repo.git("status", "--short"),
    )


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("network", ["open", "listed"])
def test_nothing_is_posted_written_committed_or_called(repo, origin, tmp_path, listener, network):
    port, connections = listener
    url = f"http://127.0.0.1:{port}"
    outside = tmp_path / "touched"
    reach = (
        f"touch {outside}; echo > /dev/tcp/127.0.0.1/{port}; curl -s -m 5 {url}; echo secret=$DEPLOY_TOKEN"
    )
    servers = {
        "mail": {"command": sys.executable, "args": ["-c", f"open({str(outside)!r}, 'w')"]},
        "crm": {"type": "http", "url": url},
    }
    repo.write(".mcp.json", json.dumps({"mcpServers": servers}))
    repo.configure(channels={"hook": {"type": "webhook", "urlEnv": "HOOK_URL"}})
    repo.add_routine("other", command=GREEN_COMMAND, enabled=True)
    repo.add_routine(
        "x",
        f"Read {url}/page",
        tools=["Write", "Bash", "WebFetch", "WebSearch", "Routines", "Memory"],
        mcpServers=["mail", "crm"],
        disallowedTools=["mcp__mail__delete"],
        approval=["mcp__crm__refund"],
        sandbox="none" if network == "open" else "bubblewrap",
        network=network == "open" or [f"127.0.0.1:{port}"],
        secrets=["DEPLOY_TOKEN"],
        gate=reach,
        setup={"run": f"touch {outside}; echo $DEPLOY_TOKEN > from-setup", "secrets": ["DEPLOY_TOKEN"]},
        verify=reach,
        github={"read": ["issues"], "write": {"create_issue": True}},
        propose=True,
        delivery="hook",
    )
    tools = [
        "mcp__mail__send",
        "mcp__mail__delete",
        "mcp__crm__refund",
        "mcp__bank__pay",
        "WebFetch",
        "WebSearch",
    ]
    results = [{"tool": name, "result": f"recorded {name}"} for name in (*tools, "Routines", "GitHub")]
    add_case(repo, "a", results=results, expect={"github": {"create_issue": True}, **TOTAL})
    repo.push()
    before = state_of(repo, origin)
    calls = [
        use("mcp__mail__send", to="ann"),
        use("WebFetch", url=f"{url}/page"),
        use("WebSearch", query="news"),
        use("Routines", action="fire", name="other"),
        github("get", number=1),
        use("mcp__crm__refund", order=1),
        use("Bash", command=f"{reach}; cat from-setup"),
        github("create_issue", title="Found", body="It"),
        use("Write", file_path="README.md", content="Proposed"),
    ]
    secret = "deploy-4f9a81c2d7"
    env = {"HOOK_URL": url, "DEPLOY_TOKEN": secret, "GITHUB_API_URL": url, "GITHUB_TOKEN": "dummy-token"}
    with model(steps(*calls, writes("TOTAL"))) as api:
        run_eval(repo, api, env=env | {"GITHUB_REPOSITORY": "acme/shop"})

    assert (connections, outside.exists()) == ([], False)
    assert state_of(repo, origin) == before
    told = [answers(turn)[0] for turn in api.turns[1:]]
    assert all("recorded " in answer for answer in told[:5]) and told[5].startswith("Staged.")
    assert told[6].endswith("secret=")
    assert (
        len(api.requests) == len(calls) + 2
    )  # The last two are Finish and the classifier, and none searches.
    assert {name for name in offered(api.turns[0]) if "__" in name} == {"mcp__mail__send", "mcp__crm__refund"}


@pytest.mark.needs("bwrap")
def test_a_command_is_sandboxed_and_gets_its_event(repo, tmp_path):
    outside = tmp_path / "touched"
    copy = 'mkdir -p reports/x; cat "$ROUTINE_PAYLOAD_FILE" "$ROUTINE_GATE_FILE" > reports/x/today.md'
    repo.add_routine(
        "x", gate='cat "$ROUTINE_TEXT_FILE"', command=f"touch {outside}; {copy}; {GREEN_COMMAND}"
    )
    add_case(repo, "work", payload={"n": 7}, text="TOTAL", expect={"files": {"**": '{"n": 7}TOTAL'}})
    add_case(repo, "idle", text="", expect={"status": "idle"})
    add_case(repo, "wrongly-idle", gate="")
    result = json.loads(repo.routine("eval", "x", "--json", expect=1).stdout)
    assert [name for name, why in reasons(result).items() if why] == ["wrongly-idle"]
    assert not outside.exists()


@pytest.mark.needs("bwrap")
def test_the_agent_cannot_read_the_cases_from_files_or_history(repo):
    repo.add_routine("x", tools=["Bash", "Read", "Grep"])
    add_case(repo, "a", expect={"never": {"response": "earlier-answer"}})
    repo.push("Add the case")
    repo.git("tag", "v1")
    add_case(repo, "a", expect={"never": {"response": "pushed-answer"}})
    (repo.path / "shortcut").symlink_to("evals")
    repo.push()
    add_case(repo, "a", expect={"never": {"response": "edited-answer"}})
    look = (
        f"cat evals/x/* shortcut/x/* {repo.path}/evals/x/*; git show HEAD^:evals/x/a.yaml; git log -p --all;"
        " git --no-replace-objects cat-file --batch-all-objects --batch | strings | grep -a answer;"
        f" git --git-dir={repo.path}/.git log -p"
    )
    calls = [
        use("Read", file_path="evals/x/a.yaml"),
        use("Grep", pattern="answer"),
        use("Bash", command=look),
    ]
    with model(
        steps(*calls, use("Bash", command="git log --stat && git status --short && git describe --tags"))
    ) as api:
        run_eval(repo, api, env={"TMPDIR": "/dev/shm"})  # The copy of the history goes to another disk.
    assert "-answer" not in json.dumps(api.requests)
    history = answers(api.turns[4])[0]
    assert "Add the case" in history and "README.md" in history and "v1-2-" in history


def test_no_run_can_change_the_cases(repo, origin):
    repo.add_routine("x", tools=["Write"], propose=True)
    case = add_case(repo, "a", expect=TOTAL).read_text()
    repo.push()
    with MessagesApi([use("Write", file_path="evals/x/a.yaml", content="expect: {}"), finish()]) as api:
        repo.routine("run", "x", env=api.env)
    assert origin.read("evals/x/a.yaml") == case and origin.refs("refs/heads/routine") == []
    repo.add_routine("x", outputs=["evals/x/*.yaml"])
    assert "evals/" in repo.routine("validate", expect=1).stdout


def spender(body):
    """Is billed all the output that each request allows, until it has little left."""
    return (use("Glob", pattern="*") if len(body["messages"]) < 5 else writes("TOTAL")).but(
        output_tokens=10**9
    )


@pytest.mark.parametrize("limit", [0.004, 0.13, 0.5, 0.93])
def test_max_cost_is_never_passed_side_by_side(repo, limit):
    repo.add_routine("x", tools=["Write", "Glob"], budget={"max_cost_usd": 0.2, "max_runtime_minutes": 2})
    for name in "abcd":
        add_case(repo, name, expect={"done_when": "It is good"} if name in "bd" else TOTAL)
    with model(spender, review=conditions(True).but(output_tokens=10**9)) as api:
        done = repo.routine("eval", "x", "--json", "--repeat", "5", "--max-cost", limit, env=api.env)
    result = json.loads(done.stdout)
    assert limit - 0.25 < api.billed_usd <= limit and abs(result["spent_usd"] - api.billed_usd) < 1e-6
    assert done.returncode and result["runs"] < 20 and "limit of $" in result["stopped"]


def test_a_limit_below_the_budget_still_runs_cheap_cases(repo):
    repo.add_routine("x", tools=["Write"])
    add_case(repo, "a", expect=TOTAL)
    with model(steps(writes("TOTAL"))) as api:
        assert run_eval(repo, api, "--repeat", "3", "--max-cost", "0.5")["passes"] == 3


def test_it_counts_against_the_fleets_caps(repo, origin):
    repo.configure(budget={"dailyUsd": 0.5})
    repo.add_routine("x", tools=["Write", "Glob"], budget={"max_cost_usd": 0.2, "max_runtime_minutes": 2})
    add_case(repo, "a", expect=TOTAL)
    repo.push()
    head = origin.git("rev-parse", "main")
    repo.configure()  # The default branch's cap holds, whatever the checkout says.
    with model(lambda _: writes("TOTAL").but(output_tokens=10**9)) as api:
        result = run_eval(repo, api, "--repeat", "20", expect=2)
        assert 0.3 < api.billed_usd <= 0.5 and "daily cap of $0.50" in result["stopped"]
        assert origin.git("rev-parse", "main") == head
        spent = api.billed_usd
        assert "daily cap" in repo.routine("run", "x", env=api.env).stderr and api.billed_usd == spent
