"""Reads that withhold what outsiders wrote, reads of artifacts, and `gh` in the gate."""

import json

import pytest

from tests.support.agent_runs import answers
from tests.support.github_api import TOKEN
from tests.support.github_runs import last_line, shown
from tests.support.messages_api import MessagesApi, finish, use


def read(repo, api, github, *calls):
    repo.add_routine("x", github=github)
    repo.push()
    reply = sum((use("GitHub", **call) for call in calls[1:]), use("GitHub", **calls[0]))
    with MessagesApi([reply, finish()]) as model:
        repo.routine("run", "x", env=api.env | model.env)
    return answers(model.turns[1])


@pytest.mark.parametrize("is_private", [False, True])
def test_outsiders_are_withheld_from_every_read_of_a_public_repository(repo, api, is_private):
    repo.configure(public=True)
    repo.git("push", "origin", "HEAD:refs/heads/strange-branch")
    api.private = is_private
    api.collaborators["sam"] = "write"
    issue = api.add_issue("Member's title", "Member's text", user="sam")
    api.add_comment(issue, "Strange comment", user="stranger")
    api.add_comment(issue, "App's comment", user="renovate[bot]")
    api.add_issue("Strange title", "Strange text", user="stranger")
    api.add_pull("strange-branch", "Strange pull", user="stranger")
    api.add_discussion("Strange topic", "Strange talk", user="stranger")
    api.add_comment(api.add_discussion("Member's topic", user="sam"), "Strange reply", user="stranger")
    calls = [
        *({"action": "get", "number": number} for number in range(1, 6)),
        *({"action": "search", "query": f"is:{kind}"} for kind in ("issue", "pr", "discussion")),
        *({"action": "api", "path": path} for path in ("issues", "pulls", "issues/1/comments", "pulls/3")),
    ]
    results = read(repo, api, {"read": True, "from": "members"}, *calls)
    assert ["Strange" in result for result in results] == [is_private] * len(calls)
    assert ("strange-branch" in str(results)) == is_private
    assert "Member's text" in results[0] and "App's comment" in results[0] and "Member's topic" in results[7]


def test_an_artifact_is_listed_and_read(repo, api):
    run = api.add_run(artifacts={"usage": {"logs/tokens.jsonl": '{"input": 7}', "core": b"\0"}})
    call = {"action": "artifact", "run_id": run["id"]}
    named = call | {"name": "usage"}
    calls = [call, named, *(named | {"path": path} for path in ("logs/tokens.jsonl", "core", "../x"))]
    artifacts, files, text, binary, missing = read(repo, api, {"read": "actions"}, *calls)
    assert '"name":"usage"' in artifacts and '"path":"core"' in files
    assert '{"input": 7}' in text and "[binary]" in binary and "no such file" in missing


def run_gate(repo, api, gate, expect=0):
    command = f"cp \"$ROUTINE_GATE_FILE\" out.txt; echo '{last_line([])}'"
    repo.add_routine(
        "x", gate=gate, command=command, outputs="out.txt", github={"read": "issues", "gate": True}
    )
    repo.push()
    repo.routine("run", "x", env=api.env, expect=expect)


@pytest.mark.needs("gh")
def test_gh_reads_in_the_gate_without_the_token(repo, origin, api):
    for number in range(3):
        api.add_issue(f"[ci] Failure {number}")
    gate = """set -e
        gh issue list --search 'in:title "[ci]"' --json number --jq length
        gh api --paginate 'repos/{owner}/{repo}/issues?per_page=2' --jq '.[].number'
        gh api -X GET search/issues -f q="repo:$GITHUB_REPOSITORY is:issue" --jq .total_count
        echo "$ROUTINE_TRIGGER"
        env | rev"""
    run_gate(repo, api, gate)
    printed = origin.read("out.txt")
    assert printed.split()[:6] == ["3", "3", "2", "1", "3", "manual"]
    assert TOKEN[::-1] not in printed


@pytest.mark.needs("gh")
def test_gh_can_only_read_the_routines_repositories(repo, origin, api):
    api.add_issue("Crash")
    api.add_repository("acme/other").add_issue("Private")
    calls = [
        "repos/acme/ops/issues/1/comments -f body=Hi",
        "-X PATCH repos/acme/ops/issues/1 -f state=closed",
        "graphql -f query='query A { viewer { login } } mutation B { x }' -f operationName=B",
        "repos/acme/other/issues",
        "repos/acme/ops/%2e%2e/other/issues",
    ]
    run_gate(repo, api, "\n".join(f"gh api {call} 2>&1 >/dev/null || true" for call in calls))
    assert origin.read("out.txt").count("(HTTP 403)") == len(calls)
    assert not api.writes and "Private" not in json.dumps(shown(repo))
