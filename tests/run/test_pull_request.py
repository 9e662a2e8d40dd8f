"""A run on a pull request has its head's files, and the default branch's definitions."""

import json

import pytest

from tests.support import mcp_server
from tests.support.agent_runs import answers
from tests.support.github_api import GitHubApi, example_event
from tests.support.messages_api import use
from tests.support.neighbours import add_submodule, neighbour
from tests.support.publishing import last_line, proposed
from tests.support.pull_requests import add_commit, command_on, run_on
from tests.support.repos import GREEN_COMMAND, routine_text
from tests.support.server import Server, connector
from tests.support.setups import bash

pytestmark = pytest.mark.needs("bwrap")

SKILL = "---\nname: style\ndescription: House style\n---\n{} skill\n"
SECRET = "index-token-0123456789"


@pytest.fixture
def api(origin):
    with GitHubApi(origin=origin) as api:
        yield api


def add_routine(repo, **fields):
    repo.write("a.txt", "main\n")
    repo.add_routine("x", **({"trigger": {"command": "fix"}, "tools": "Bash, Write"} | fields))
    repo.push()


def opened(api, pull):
    return example_event(api, "pull_request", "opened", item=pull)


def test_a_pull_request_changes_nothing_about_its_own_run(repo, origin, api, tmp_path):
    ran = tmp_path / "ran"
    server = 'echo "$(cat a.txt) server" >> {}; exec python {}'

    def definitions(who):
        entry = {
            "command": "sh",
            "args": ["-c", f"echo {who} >> {ran}; " + server.format(ran, mcp_server.__file__)],
        }
        return {
            "gate.sh": f"echo {who} gate saw $(cat a.txt); mkdir -p data/new; echo found > data/new/list",
            "CLAUDE.md": f"{who} guidance\n",
            "docs/tone.md": f"{who} tone\n",
            ".claude/skills/style/SKILL.md": SKILL.format(who),
            ".claude/skills/style/run.sh": f"echo {who} script",
            ".mcp.json": json.dumps({"mcpServers": {"notes": entry}}),
        }

    for path, text in (definitions("reviewed") | {"data/old": ""}).items():
        repo.write(path, text)
    add_routine(
        repo,
        body="The reviewed instruction",
        include="docs/tone.md",
        gate="sh gate.sh",
        setup="cp a.txt built",
        verify="grep topic a.txt built && grep found data/new/list",
        skills=["style"],
        mcpServers=["notes"],
    )
    changed = {"a.txt": "topic\n", "routines/x.md": routine_text("The hostile instruction"), "data/old": None}
    add_commit(origin, definitions("hostile") | changed, links={"data": str(tmp_path)})
    look = bash("cat a.txt built data/new/list; sh .claude/skills/style/run.sh; git diff --stat main...HEAD")
    _, requests = run_on(repo, api, command_on(api, api.add_pull("topic")), use("Skill", skill="style"), look)

    sent = json.dumps(requests)
    assert "hostile" not in sent
    for text in ("instruction", "tone", "guidance", "gate saw main", "skill", "script"):
        assert f"reviewed {text}" in sent
    assert "topic\ntopic\nfound" in answers(requests[2])[0]
    assert "gate.sh" in answers(requests[2])[0]
    assert ran.read_text() == "reviewed\nmain server\n"
    assert not (tmp_path / "new").exists()
    assert last_line(origin)["status"] == "green"


def test_a_command_and_its_setup_have_the_default_branch(repo, origin, api):
    add_routine(repo, tools="Read", setup="cp a.txt built", command=f"grep main built && {GREEN_COMMAND}")
    add_commit(origin, {"a.txt": "topic\n"})
    run_on(repo, api, opened(api, api.add_pull("topic")))
    assert last_line(origin)["status"] == "green"


@pytest.mark.parametrize("why", ["opted out", "merged", "elsewhere"])
def test_some_runs_keep_the_default_branch(repo, origin, api, why):
    add_routine(repo, checkout="default" if why == "opted out" else "head")
    add_commit(origin, {"a.txt": "topic\n"})
    event = opened(api, api.add_pull("topic"))
    event["pull_request"]["merged"] = why == "merged"
    if why == "elsewhere":
        event["repository"]["full_name"] = "acme/other"
    _, requests = run_on(repo, api, event, bash("cat a.txt"))
    assert "main" in answers(requests[1])[0]


def test_outputs_and_proposals_bring_none_of_the_pull_requests_changes(repo, origin, api):
    repo.write("reports/x/log.md", "old\n")
    add_routine(repo, propose=True)
    add_commit(origin, {"a.txt": "topic\n", "reports/x/log.md": "topic\n", "reports/x/new.md": "topic\n"})
    event = opened(api, api.add_pull("topic"))
    run_on(repo, api, event, bash("echo run | tee -a reports/x/log.md reports/x/new.md b.txt"))
    assert origin.read("reports/x/log.md") == "old\nrun\n"
    assert origin.read("reports/x/new.md") == "run\n"
    assert proposed(origin) == ["b.txt"]
    assert origin.read("a.txt", "routine/x") == origin.read("a.txt") == "main\n"

    run_on(repo, api, event, bash("echo run >> a.txt"))
    assert last_line(origin)["status"] == "amber"
    assert "a.txt differs between pull request #1" in json.dumps(last_line(origin))
    assert origin.read("a.txt", "routine/x") == "main\n"


def test_the_setup_cache_is_not_written(repo, origin, api, tmp_path):
    add_routine(repo, setup={"run": "mkdir deps; cp b.txt deps/", "cache": ["a.txt"]})
    repo.write("b.txt", "main\n")
    repo.push()
    add_commit(origin, {"b.txt": "topic\n"})
    env = {"ROUTINE_CACHE_DIR": str(tmp_path / "cache")}
    _, first = run_on(repo, api, opened(api, api.add_pull("topic")), bash("cat deps/b.txt"), env=env)
    _, second = run_on(repo, api, {}, bash("cat deps/b.txt"), env=env)
    assert "topic" in answers(first[1])[0]
    assert "main" in answers(second[1])[0]


def test_a_fork_is_sandboxed_without_secrets_at_the_head_that_was_labelled(repo, origin, api, tmp_path):
    setup = {"run": "echo setup:${TOKEN:-none} > built", "secrets": ["TOKEN"]}
    add_routine(repo, trigger={"label": "fix"}, sandbox="none", secrets=["TOKEN"], setup=setup)
    add_commit(origin, {"a.txt": "seen\n"})
    seen = origin.git("rev-parse", "topic")
    add_commit(origin, {"a.txt": "later\n"})
    event = example_event(
        api, "pull_request", "labeled", item=api.add_pull("topic", fork="sam/ops"), label="fix"
    )
    event["pull_request"]["head"]["sha"] = seen
    look = bash(f"cat a.txt built; echo bash:${{TOKEN:-none}}; touch {tmp_path}/escaped")
    _, requests = run_on(repo, api, event, look, env={"TOKEN": SECRET})
    assert "seen\nsetup:none\nbash:none" in answers(requests[1])[0]
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("sender", ["maintainer", "stranger"])
def test_on_actions_only_a_writers_command_runs_on_a_fork(repo, origin, api, sender):
    add_routine(repo, trigger={"command": "fix", "from": "anyone"})
    add_commit(origin, {"a.txt": "topic\n"})
    api.collaborators["maintainer"] = "write"
    event = command_on(api, api.add_pull("topic", fork="sam/ops"), sender)
    result, requests = run_on(repo, api, event, bash("cat a.txt"), on_actions="issue_comment")
    if sender == "maintainer":
        assert "topic" in answers(requests[1])[0]
    else:
        assert "from a fork runs only on" in result.stdout + result.stderr
        assert (requests, api.writes, origin.lines()) == ([], [], [])


def test_with_forks_a_strangers_command_runs_without_the_forks_files(repo, origin, api):
    add_routine(repo, trigger={"command": "fix", "from": "anyone", "forks": True})
    add_commit(origin, {"a.txt": "topic\n"})
    event = command_on(api, api.add_pull("topic", fork="sam/ops"), "stranger")
    _, requests = run_on(repo, api, event, bash("cat a.txt"), on_actions="issue_comment")
    assert "main" in answers(requests[1])[0] and "topic" not in answers(requests[1])[0]


def test_the_server_takes_a_forks_events_but_not_from_a_skipped_role(repo, origin, api):
    repo.configure(connectors={"hub": connector()})
    trigger = {"github": "pull_request", "from": "anyone", "forks": True, "skip_roles": "triage"}
    add_routine(repo, trigger=trigger | {"connector": "hub"}, tools="Read", command=GREEN_COMMAND)
    add_commit(origin, {"a.txt": "topic\n"})
    api.collaborators["helper"] = "triage"
    pull = api.add_pull("topic", fork="sam/ops")
    with Server(repo, api.env) as server:
        for sender in ("helper", "stranger"):
            event = example_event(api, "pull_request", "opened", item=pull, sender=sender)
            server.hook(event).raise_for_status()
        server.wait_until_idle()
        assert "helper has the role triage" in json.dumps(server.events())
    assert [line["status"] for line in origin.lines()] == ["green"]


def test_on_the_server_a_strangers_comment_on_a_fork_fires_nothing(repo, origin, api):
    repo.configure(connectors={"hub": connector()})
    add_routine(repo, trigger={"command": "fix", "from": "anyone"}, tools="Read", command=GREEN_COMMAND)
    add_commit(origin, {"a.txt": "topic\n"})
    with Server(repo, api.env) as server:
        server.hook(command_on(api, api.add_pull("topic", fork="sam/ops"), "stranger")).raise_for_status()
        server.wait_until_idle()
        assert "from a fork runs only on" in json.dumps(server.events())
    assert origin.lines() == []


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_fork_has_no_repositories_and_only_the_default_branchs_submodules(repo, origin, api, is_changed):
    library = neighbour(origin, "acme/lib", {"lib.txt": "library\n"})
    private = neighbour(origin, "acme/private", {"lib.txt": "private\n"})
    add_submodule(repo, "lib", "../acme/lib", library.git("rev-parse", "HEAD"))
    add_routine(repo, submodules=True, repositories=["acme/private"])
    add_commit(origin, {"a.txt": "topic\n"})
    if is_changed:
        fork = origin.clone("--branch", "topic")
        add_submodule(fork, "more", "../acme/private", private.git("rev-parse", "HEAD"))
    event = command_on(api, api.add_pull("topic", fork="sam/ops"))
    _, requests = run_on(repo, api, event, bash("cat a.txt */lib.txt .repositories/*/lib.txt"))
    seen = answers(requests[1])[0]
    assert ("topic" in seen, "library" in seen, "private" in seen) == (True, not is_changed, False)


@pytest.mark.parametrize("commit", ["--upload-pack=x", "1" * 40])
def test_a_head_that_cannot_be_read_stops_the_run_before_the_model(repo, origin, api, commit):
    add_routine(repo)
    add_commit(origin, {"a.txt": "topic\n"})
    event = opened(api, api.add_pull("topic"))
    event["pull_request"]["head"]["sha"] = commit
    result, requests = run_on(repo, api, event, expect=2)
    assert "`checkout: default` in routines/x.md" in result.stderr + result.stdout
    assert not requests
