"""An imported routine runs, and its agent can do what the instruction says with the tools that it has."""

import json
import re

import pytest

from runner.github.write_table import WRITES
from runner.importing.gh_aw.glossary import WRITE_TOOLS
from tests.support.agent_runs import answers
from tests.support.github_api import GitHubApi, example_event
from tests.support.github_runs import shown
from tests.support.imports import source_text
from tests.support.messages_api import MessagesApi, finish, use

pytestmark = pytest.mark.needs("bwrap")

SURVEY = """\
---
on:
  schedule: daily
  workflow_dispatch:
    inputs:
      area: {default: docs}
permissions: read-all
tools:
  repo-memory: {allowed-extensions: [.json], max-file-size: 100}
steps:
  - name: Count the files
    env:
      AREA: ${{ inputs.area }}
    run: |
      echo "3 in $AREA" > /tmp/gh-aw/agent/count.txt
      echo "done=yes" >> "$GITHUB_OUTPUT"
      exit 0
  - run: cp /tmp/gh-aw/agent/count.txt /tmp/gh-aw/survey.txt
safe-outputs:
  create-issue: {title-prefix: "[survey] "}
  create-pull-request: {protected-files: blocked}
---
This is run ${{ github.run_id }} in ${{ github.repository }}. Read `/tmp/gh-aw/survey.txt`.
Compare it with `/tmp/gh-aw/repo-memory/default/seen.json`, and look for reports with `search_issues`.
Call `create_issue` if it is new, and otherwise `noop`.
"""


@pytest.fixture
def api(origin):
    with GitHubApi(origin=origin) as api:
        yield api


def import_and_push(repo, api, text):
    repo.write(".github/workflows/x.md", text)
    repo.routine("import", ".github/workflows/x.md", env=api.env, expect=0)
    repo.push()


def run(repo, api, script, *args, expect=0):
    with MessagesApi(script) as model:
        repo.routine("run", "x", *args, env=api.env | model.env, expect=expect)
    return model


def test_the_agent_follows_the_paths_and_the_names_that_it_is_given(repo, origin, api):
    import_and_push(repo, api, SURVEY)
    prepared, memory = re.findall(r"`(\S+/\S+\.(?:txt|json))`", (repo.path / "routines/x.md").read_text())[:2]
    script = [
        use("Read", file_path=prepared) + use("GitHub", action="search", query="survey"),
        use("Bash", command="echo draft > .scratch/agent/draft.txt && echo More >> guide.md"),
        use("Write", file_path=memory, content="[3]"),
        use("GitHub", action="create_issue", title="Three files", body="Three."),
        finish(),
    ]
    model = run(repo, api, script)
    prompt = json.dumps(model.turns[0]["messages"])
    assert f"This is run {shown(repo)['run_id']} in acme/ops." in prompt
    assert "`noop` means: call `Finish`" in prompt and "action `search`" in prompt
    assert "3 in docs" in answers(model.turns[1])[0]
    assert shown(repo)["status"] == "green"
    assert [write["state"] for write in shown(repo)["github"]] == ["sent"]
    assert origin.git("diff", "--name-only", "main...routine/x") == "guide.md"

    repo.git("pull", "--quiet")
    model = run(repo, api, [use("Read", file_path=memory), finish()])
    assert "[3]" in answers(model.turns[1])[0]
    assert shown(repo)["status"] == "green"


def test_a_memory_past_its_size_is_not_kept(repo, origin, api):
    import_and_push(repo, api, SURVEY)
    path = "reports/x/repo-memory/default/seen.json"
    run(repo, api, [use("Write", file_path=path, content="1" * 101), *[finish()] * 5], expect=1)
    assert path not in origin.files()


@pytest.mark.needs("jq")
@pytest.mark.parametrize(("title", "outcome"), [("Crash $(touch ran) 'x'", "completed"), ("Hello", "idle")])
def test_a_check_sees_the_event_as_data_and_holds_the_agent_back(repo, api, title, outcome):
    # Only the first line of the check can fail, so its later lines must not hide that.
    check = {
        "id": "bug",
        "env": {"TITLE": "${{ github.event.issue.title }}"},
        "run": '[[ "$TITLE" == Crash* ]]\ntrue',
    }
    keep = {"run": 'echo "${{ github.event.issue.title }}" > /tmp/gh-aw/title.txt; test ! -e ran'}
    header = {
        "on": {"issues": None, "steps": [check]},
        "if": "needs.pre_activation.outputs.bug_result == 'success'",
        "steps": [keep],
    }
    import_and_push(repo, api, source_text(header))
    event = example_event(api, "issues", "opened", item=api.add_issue(title, user="sam"))
    payload = repo.write("../event.json", json.dumps(event))
    model = run(repo, api, [use("Read", file_path=".scratch/title.txt"), finish()], "--payload", payload)
    assert shown(repo)["outcome"] == outcome
    assert title in answers(model.turns[1])[0] if outcome == "completed" else not model.turns


@pytest.mark.needs("gh")
def test_a_search_that_matches_holds_the_agent_back(repo, api):
    on = {"schedule": "daily", "skip-if-match": {"query": 'is:issue is:open in:title "survey"', "max": 2}}
    import_and_push(repo, api, source_text({"on": on, "permissions": "read-all"}))
    for outcome in ("completed", "idle"):
        api.add_issue("A survey", user="sam")
        run(repo, api, [use("Glob", pattern="*"), finish()])
        assert shown(repo)["outcome"] == outcome


def test_a_clone_of_the_wiki_is_there_for_the_agent(repo, origin, api):
    wiki = origin.path.parent / "acme/ops.wiki"
    origin.git("clone", "--quiet", "--bare", origin.path, wiki)
    step = {
        "env": {"GH_TOKEN": "${{ github.token }}"},
        "run": 'gh repo clone "${GITHUB_REPOSITORY}.wiki" /tmp/gh-aw/wiki',
    }
    import_and_push(repo, api, source_text({"on": "gollum", "steps": [step]}))
    model = run(
        repo, api, [use("Bash", command="cat .scratch/wiki/*.md; git -C .scratch/wiki log"), finish()]
    )
    assert "# A project" in answers(model.turns[1])[0] and "Start" in answers(model.turns[1])[0]
    assert shown(repo)["status"] == "green"


def test_each_action_that_the_glossary_names_exists():
    assert {action for action, _ in WRITE_TOOLS.values()} <= WRITES.keys()


def test_an_events_own_key_overrules_the_placeholder_of_the_run(repo, api):
    repo.add_routine("x", "Run {{run_id}} at {{run_url}}.")
    repo.push()
    payload = repo.write("../event.json", '{"run_id": 12}')
    with MessagesApi([use("Glob", pattern="*"), finish()]) as model:
        repo.routine("run", "x", "--payload", payload, env=api.env | model.env | {"GITHUB_RUN_ID": "77"})
    assert re.search(r"Run 12 at \S+/acme/ops/actions/runs/77\.", json.dumps(model.turns[0]))
