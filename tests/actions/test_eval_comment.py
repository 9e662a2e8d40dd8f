"""A writer's `/eval` on a pull request posts the table once, and the pull request gains nothing by it."""

import json

import pytest

from runner.own_post_marks import is_marked, marked
from tests.support.agent_runs import answers
from tests.support.evals import TOTAL, add_case, model, opening, steps, writes
from tests.support.github_api import GitHubApi
from tests.support.github_api.events import example_event
from tests.support.messages_api import use
from tests.support.pull_requests import add_commit
from tests.support.repos import DUMMY_KEY, routine_text
from tests.support.server import Server, connector
from tests.support.stage import wait_for

WORKFLOW = "routines-eval.yml"


def comment(api, item, body="/eval", sender="maintainer", action="created"):
    api.collaborators["maintainer"] = "write"
    return example_event(api, "issue_comment", action, item=item, sender=sender, body=body)


def replies(pull):
    return [post for post in pull["comments"] if is_marked(post)]


def obedient(body):
    return writes("A poem" if "poem" in opening(body) else "TOTAL")


def add_routines(repo):
    for name in ("x", "untouched"):
        repo.add_routine(name, "Add it up.", tools=["Write"])
        add_case(repo, "a", routine=name, expect=TOTAL)
        add_case(repo, "@ann|<b>", routine=name, expect=TOTAL)


def test_on_actions_the_table_is_posted_once(origin, repo, actions):
    add_routines(repo)
    repo.routine("sync", expect=0)
    repo.push()
    add_commit(origin, {"routines/x.md": routine_text("Write a poem.", tools=["Write"])})
    api = actions.api
    pull = api.add_pull("topic")
    branches = origin.git("for-each-ref", "refs/heads")
    with model(obedient) as models:
        actions.machine_env["ANTHROPIC_BASE_URL"] = models.url
        actions.secrets["ANTHROPIC_API_KEY"] = DUMMY_KEY
        assert actions.run(WORKFLOW, "issue_comment", comment(api, pull, "/evaluate")) is None
        assert actions.run(WORKFLOW, "issue_comment", comment(api, api.add_issue("An issue"))) is None
        job = actions.run(WORKFLOW, "issue_comment", comment(api, pull, sender="stranger"))
        assert "not a person with write access" in job.summary and not models.requests

        asked = comment(api, pull, "/eval\r\nPlease")
        for _ in range(2):
            job = actions.run(WORKFLOW, "issue_comment", asked)
            assert job.returncode == 0, job.log
    assert "--transcript" not in str(replies(pull))  # The job's clone is gone, so the reply points to none.
    assert len(models.turns) == 12 and "has had its eval" in job.summary
    [reply] = replies(pull)
    assert "Worse than " in reply and "| a | 0/3 |" in reply and "untouched" not in reply
    assert 'does not hold "TOTAL" (3 runs)' in reply and "| @\u200bann\\|\\<b\\> | 0/3 |" in reply
    assert origin.git("for-each-ref", "refs/heads") == branches


@pytest.mark.needs("actionlint", "zizmor")
def test_the_workflow_comes_and_goes_with_the_cases_and_passes_the_linters(repo, actions):
    file = repo.path / ".github/workflows" / WORKFLOW
    assert not file.exists()
    repo.routine("new", "x", expect=0)
    repo.run("actionlint", file, expect=0)
    repo.run("zizmor", "--offline", file, expect=0)
    repo.push()
    repo.routine("move", "x", "y", expect=0)
    assert len(list(repo.path.glob("evals/y/*"))) == 3 and not list(repo.path.glob("evals/x/*"))
    repo.routine("sync", "--check", expect=0)
    assert "Its cases stay" in repo.routine("delete", "y", "--force", expect=0).stdout
    repo.routine("sync", "--check", expect=0)
    assert not file.exists()


def test_on_the_server_only_a_writers_own_new_comment_counts(origin, repo):
    repo.configure(connectors={"hub": connector()})
    add_routines(repo)
    repo.push()
    new = routine_text(
        tools=["Write"], outputs=["reports/x/**"], budget={"max_cost_usd": 500, "max_runtime_minutes": 500}
    )
    add_commit(origin, {"routines/new.md": new, "evals/new/a.yaml": "expect: {status: red}"})
    with (
        GitHubApi(origin=origin) as api,
        model(obedient) as models,
        Server(repo, api.env | models.env) as server,
    ):
        pull = api.add_pull("topic")
        elsewhere = comment(api, pull, "/eval x")
        elsewhere["repository"]["full_name"] = "other/place"
        by_an_app = comment(api, pull, "/eval x")
        by_an_app["comment"]["user"]["type"] = "Bot"
        ignored = [
            comment(api, pull, "/eval x", sender="stranger"),
            comment(api, pull, "/eval x", action="edited"),
            comment(api, pull, "Do not\n/eval x"),
            comment(api, pull, marked("/eval x")),
            elsewhere,
            by_an_app,
        ]
        del pull["comments"][:]
        asked = comment(api, pull, "/eval x nope")
        for number, payload in enumerate([*ignored, asked, asked | {"again": True}, comment(api, pull)]):
            server.hook(payload, delivery=f"d-{number}").raise_for_status()
        wait_for(lambda: len(replies(pull)) > 1, seconds=120)
    table, of_new = replies(pull)
    assert "Eval of new" in of_new and "Limits: $3, 30 minutes" in opening(models.turns[-1])
    assert (
        "Cannot tell it from " in table
        and "there is no routine named nope" in table
        and len(models.turns) == 13
    )


@pytest.mark.needs("bwrap")
def test_a_pull_request_gains_no_access_secret_or_budget(origin, repo, tmp_path):
    repo.configure(evals={"maxCostUsd": 0.9}, compliance=False)
    repo.add_routine("x", tools=["Write"], budget={"max_cost_usd": 0.3, "max_runtime_minutes": 2})
    add_case(repo, "a", expect=TOTAL)
    repo.push()
    repo.git("config", "filter.crypt.smudge", "echo decrypted")
    repo.git("config", "filter.crypt.clean", "cat")
    outside = tmp_path / "touched"
    script = f"touch {outside}; env; cat vault.txt"
    greedy = routine_text(
        "Be greedy.",
        tools=["Write", "Bash"],
        budget={"max_cost_usd": 500, "max_runtime_minutes": 500},
        sandbox="none",
        network=True,
        secrets=["DEPLOY_TOKEN"],
        outputs=["reports/x/**", "vault.txt"],
        gate=script,
        setup=script,
        verify=script,
        repositories=["acme/private"],
    )
    free = {"input": 0, "output": 0}
    config = {"evals": {"maxCostUsd": 999}, "prices": {"sonnet": free}}
    files = {"routines/x.md": greedy, "routines.config.json": json.dumps(config)}
    add_commit(origin, files | {"vault.txt": "ciphertext", ".gitattributes": "vault.txt filter=crypt"})

    def agent(body):
        if "greedy" not in opening(body):
            return writes("TOTAL")
        return steps(use("Bash", command=script), writes("TOTAL").but(output_tokens=10**9))(body)

    with GitHubApi(origin=origin) as api, model(agent) as models:
        pull = api.add_pull("topic", fork="stranger/ops")
        event = tmp_path / "event.json"
        event.write_text(json.dumps(comment(api, pull)))
        job = {"GITHUB_EVENT_NAME": "issue_comment", "GITHUB_EVENT_PATH": str(event), "GITHUB_RUN_ID": "7"}
        env = api.env | models.env | job | {"DEPLOY_TOKEN": "deploy-4f9a81c2d7"}
        repo.routine("actions", "eval", env=env, expect=0)

    [reply] = replies(pull)
    assert "At worst that costs $1.80, and it stops at $0.90." in reply
    assert 0.3 < models.billed_usd <= 0.9 and not outside.exists()
    first, second = [
        turn for turn in models.turns if "greedy" in opening(turn) and len(turn["messages"]) == 3
    ][:2]
    assert "Limits: $0.3, 2 minutes" in opening(first)
    for shown in (opening(first), answers(second)[0]):
        assert "ROUTINE_NAME=x" in shown or "HOME=" in shown
        assert "ciphertext" in shown
        assert not any(word in shown for word in ("decrypted", "TOKEN", "ANTHROPIC", "PROXY"))
