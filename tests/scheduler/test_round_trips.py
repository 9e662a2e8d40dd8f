"""How often a run talks to its remote, counted by a real HTTP server, and how often it starts git."""

import shutil
from datetime import timedelta

import pytest

from runner.clock import iso, now
from runner.ledger.branch import Branch
from runner.occurrences.fire import Fire
from runner.occurrences.service import admit
from tests.cli.test_tick import add_due, hours_ago
from tests.support.chat_services import Slack
from tests.support.clocks import clock_at
from tests.support.git_http import GitHttp
from tests.support.machines import Machine, Time, end_run, push_at
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import GREEN_COMMAND

NOTHING_NEW = {"gate": "true", "command": GREEN_COMMAND, "sandbox": "none"}


@pytest.mark.parametrize("budget_usd", [0.5, 5])
@pytest.mark.parametrize("settings", [{}, {"budget": {"dailyUsd": 20}, "ledger": {"branch": "ledger"}}])
def test_a_tick_with_a_ten_turn_run_and_a_post_makes_three_pushes(origin, repo, settings, budget_usd):
    repo.configure(channels={"slack": {"type": "slack", "urlEnv": "HOOK"}}, alerts="slack", **settings)
    budget = {"max_cost_usd": budget_usd, "max_runtime_minutes": 5}
    add_due(repo, "report", tools=["Write"], delivery="slack", budget=budget)
    writes = [use("Write", file_path=f"reports/report/{turn}.md", content="News") for turn in range(9)]
    with GitHttp(origin) as server, Slack() as slack, MessagesApi([*writes, finish()]) as api:
        clone = server.clone()
        server.calls = 0
        clone.routine("tick", env={**api.env, "HOOK": slack.url + slack.HOOK}, expect=0)
    assert server.pushes == 3
    assert server.calls <= 5  # A slow machine looks at the remote once more before it saves the result.
    assert len(slack.posts) == 1
    (line,) = origin.landed_lines(branch="ledger" if settings else "main")
    assert (line["status"], len(line["artifacts"])) == ("green", 9)
    assert not origin.refs("refs/routines/parked/") + origin.refs("refs/routines/state/outbox/")


def test_an_idle_run_on_a_machine_that_is_behind_makes_four_calls_and_no_commit(origin, repo):
    repo.configure(ledger={"branch": "ledger"})
    repo.add_routine("other", command=GREEN_COMMAND, sandbox="none")
    repo.push()
    with GitHttp(origin) as server:
        behind = server.clone()
        add_due(repo, "watch", **NOTHING_NEW)
        repo.routine("run", "other", expect=0)
        repo.routine("run", "watch", expect=0)
        branches = origin.git("for-each-ref", "refs/heads")
        server.calls = 0
        behind.routine("tick", expect=0)
    assert server.calls == 4
    assert origin.git("for-each-ref", "refs/heads") == branches
    assert [line["outcome"] for line in origin.deferred_lines()] == ["idle"]


def test_an_idle_run_starts_few_git_processes(origin, repo, tmp_path):
    machine = origin.clone()
    repo.add_routine("watch", schedule="0 * * * *", **NOTHING_NEW)
    push_at(repo, hours_ago(2))
    machine.routine("tick", expect=0)
    repo.push()
    log = tmp_path / "started"
    counting_git = tmp_path / "bin/git"
    counting_git.parent.mkdir()
    counting_git.write_text(f'#!/bin/sh\necho "$*" >> {log}\nexec {shutil.which("git")} "$@"\n')
    counting_git.chmod(0o755)
    env = {
        "PATH": f"{counting_git.parent}:{machine.env['PATH']}",
        **clock_at(iso(now() + timedelta(hours=1))),
    }

    assert "green, idle" in machine.routine("tick", env=env, expect=0).stdout

    commands = log.read_text().splitlines()
    assert sum(" push " in command for command in commands) == 2
    assert len(commands) <= 15, commands  # It is 12, but a slow machine may list or read once more.


def test_runs_that_start_together_are_leased_in_the_push_that_claims_them(origin, repo):
    for name in "abc":
        add_due(repo, name, **NOTHING_NEW)
    with GitHttp(origin) as server:
        server.clone().routine("tick", "--jobs", "3", expect=0)
    assert server.pushes == 1 + 3
    assert len(origin.deferred_lines()) == 3


@pytest.mark.parametrize(
    ("options", "settings", "listings"),
    [((), {}, 2), (("--dry-run",), {}, 2), (("--dry-run",), {"budget": {"dailyUsd": 20}}, 3)],
)
def test_a_run_by_hand_starts_from_the_listing_that_gave_its_settings(
    origin, repo, options, settings, listings
):
    repo.configure(**settings)
    repo.add_routine("job")
    repo.push()
    with GitHttp(origin) as server, MessagesApi([finish()]) as api:
        clone = server.clone()
        server.calls = 0
        clone.routine("run", "job", *options, env=api.env, expect=0)
    assert server.calls - server.pushes == listings


def test_a_result_that_lands_in_one_push_is_drafted_once_and_has_a_whole_receipt(origin, repo, monkeypatch):
    repo.add_routine("job")
    repo.push()
    project = Machine(repo, Time()).project
    routine = project.fleet.get("job")
    lease = admit(project, routine, Fire.manual("job"))
    drafts = []
    draft = Branch.draft
    monkeypatch.setattr(Branch, "draft", lambda *args: drafts.append(args) or draft(*args))
    receipt = end_run(project, routine, lease).receipt
    assert len(drafts) == 1
    assert (receipt.where, receipt.commit) == ("landed", origin.git("rev-parse", "main"))
    assert {receipt.path, receipt.digest_path} <= set(origin.files())
