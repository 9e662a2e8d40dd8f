"""The generated workflows' own steps, run as a runner would run them."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from runner.clock import iso
from tests.support.git_http import WRITE_TOKEN
from tests.support.github_api import example_event
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BULLETS, DUMMY_KEY, GREEN_COMMAND
from tests.support.service import Service, failing, limited
from tests.support.template_runs import github

WATCHDOG, CHECK = "routines-watchdog.yml", "routines-check.yml"
RED_COMMAND = GREEN_COMMAND.replace("green", "red")
ISSUE = {"action": "opened", "issue": {"number": 1, "title": "Crash on start", "body": "It crashes."}}


class Monitor(Service):
    def answer(self, request):
        return 200, "OK"


def publish(repo, at=None):
    repo.routine("sync", expect=0)
    repo.env |= {f"GIT_{role}_DATE": iso(at) for role in ("AUTHOR", "COMMITTER") if at}
    repo.push()


def daily_that_was_due(repo, hours_ago, **fields):
    """Enabled an hour before its latest fire. A later commit hides that from a shallow clone."""
    due = (datetime.now(UTC) - timedelta(hours=hours_ago)).replace(second=0, microsecond=0)
    repo.add_routine("daily", schedule=f"{due.minute} {due.hour} * * *", **fields)
    publish(repo, due - timedelta(hours=1))
    repo.env = {name: value for name, value in repo.env.items() if not name.endswith("_DATE")}
    repo.push("Unrelated work")
    return iso(due)


def with_model(actions, api):
    actions.machine_env["ANTHROPIC_BASE_URL"] = api.url
    actions.secrets["ANTHROPIC_API_KEY"] = DUMMY_KEY


def change_config(repo, **settings):
    repo.configure(**json.loads((repo.path / "routines.config.json").read_text()) | settings)


def comments(actions):
    return [comment for issue in actions.api.issues.values() for comment in issue["comments"]]


def test_a_scheduled_job_that_starts_six_hours_late_runs_its_occurrence_once(origin, repo, actions):
    due = daily_that_was_due(repo, 6, expect=["reports/daily/*.md"])
    with MessagesApi([use("Write", file_path="reports/daily/a.md", content="Report"), finish()]) as api:
        with_model(actions, api)
        late = actions.run("routine-daily.yml", "schedule")
        again = actions.run("routine-daily.yml", "schedule")

    assert (late.returncode, again.returncode) == (0, 0), late.log + again.log
    (line,) = origin.lines()
    assert (line["occurrence"], line["trigger"], line["status"]) == (due, "schedule", "green")
    assert origin.read("reports/daily/a.md") == "Report"
    assert origin.git("log", "-1", "--format=%cn") == "github-actions[bot]"
    assert all(bullet in late.summary for bullet in BULLETS)
    assert again.summary == "Nothing was due.\n"
    assert not again.installed and not late.sudo
    assert WRITE_TOKEN.encode() not in origin.all_objects() and WRITE_TOKEN not in late.log


def test_the_watchdog_starts_a_dropped_fire_and_alerts_once(origin, repo, actions):
    change_config(repo, heartbeatUrlEnv="HEARTBEAT_URL")
    due = daily_that_was_due(repo, 7, command=GREEN_COMMAND)
    with Monitor() as monitor:
        actions.secrets["HEARTBEAT_URL"] = f"{monitor.url}/ping"
        first, second = (actions.run(WATCHDOG, "schedule") for _ in range(2))
        assert (first.returncode, second.returncode) == (1, 1), first.log
        assert "Started the job of daily" in first.summary
        (alert,) = comments(actions)
        assert "**daily**: alert" in alert and "daily is silent" in alert

        assert [job.returncode for job in actions.run_dispatched()] == [0, 0]
        assert [(line["occurrence"], line["status"]) for line in origin.lines()] == [(due, "green")]

        third = actions.run(WATCHDOG, "schedule")
    assert (third.returncode, actions.api.dispatches) == (0, []), third.log
    assert len(comments(actions)) == 2 and "no longer silent" in comments(actions)[1]
    assert len(monitor.requests) == 3


def test_the_watchdog_says_when_a_due_routine_has_no_workflow(repo, actions):
    daily_that_was_due(repo, 2, command=GREEN_COMMAND)
    (repo.path / ".github/workflows/routine-daily.yml").unlink()
    repo.push()

    job = actions.run(WATCHDOG, "schedule")

    assert job.returncode == 1
    assert "routine-daily.yml is out of date" in job.log
    (alert,) = comments(actions)
    assert "could not be started" in alert and "routine sync" in alert


def test_a_rate_limit_leaves_jobs_for_the_next_watchdog_run_and_alerts_nobody(repo, actions):
    daily_that_was_due(repo, 2, command=GREEN_COMMAND)
    actions.api.faults = [limited(60)]

    job = actions.run(WATCHDOG, "schedule")

    assert (job.returncode, len(actions.api.requests)) == (0, 1)
    assert "left for the next watchdog run" in job.summary


def test_a_cancelled_job_saves_a_red_line(origin, repo, actions):
    # The command stands in for GitHub, which sends SIGINT to the step's first process.
    repo.add_routine(
        "slow", command='kill -INT "$(cat "$STEP_PID_FILE")"; sleep 100', secrets=["STEP_PID_FILE"]
    )
    publish(repo)
    actions.secrets["STEP_PID_FILE"] = str(origin.path.parent / "job-1/temp/pid")

    job = actions.run("routine-slow.yml", "workflow_dispatch")

    (line,) = origin.lines()
    assert (job.returncode, line["status"]) == (1, "red") and line["duration_s"] < 100
    assert "SIGINT" in job.summary


def test_a_blind_watchdog_fails_and_withholds_the_heartbeat(origin, repo, actions):
    change_config(repo, heartbeatUrlEnv="HEARTBEAT_URL")
    publish(repo)
    change_config(repo, graceMinutes="soon")
    repo.push()
    with Monitor() as monitor:
        actions.secrets["HEARTBEAT_URL"] = monitor.url
        job = actions.run(WATCHDOG, "schedule")
    assert (job.returncode, monitor.requests) == (2, [])
    assert "graceMinutes" in job.summary


def test_the_watchdog_starts_jobs_for_an_unsent_post_and_a_queued_fire(origin, repo, actions):
    repo.add_routine("fragile", command=RED_COMMAND, delivery="webhook", escalates_to="mender")
    repo.add_routine("mender", command=GREEN_COMMAND)
    publish(repo)
    with Monitor() as receiver:
        actions.secrets |= {"ROUTINE_WEBHOOK_URL": receiver.url, "ROUTINE_WEBHOOK_SECRET": "c2lnbmluZy1rZXk="}
        receiver.faults = [failing(503)] * 20
        assert actions.run("routine-fragile.yml", "workflow_dispatch").returncode == 1
        receiver.faults, receiver.requests = [], []
        actions.api.dispatches.clear()  # The job that the escalation asked for never runs.

        job = actions.run(WATCHDOG, "schedule")
        assert [one["workflow"] for one in actions.api.dispatches] == [
            "routine-fragile.yml",
            "routine-mender.yml",
        ]
        assert (job.returncode, receiver.requests) == (0, [])
        actions.run_dispatched()
    assert len(receiver.requests) == 1
    assert [line["trigger"] for line in origin.lines("mender")] == ["escalation"]


def test_a_manual_fire_gets_its_text_as_data_and_a_re_run_repeats_nothing(origin, repo, actions):
    keep_text = 'mkdir -p reports/job && cp "$ROUTINE_TEXT_FILE" reports/job/text && env > reports/job/env'
    repo.add_routine("job", enabled=False, command=f"{keep_text} && {GREEN_COMMAND}")
    publish(repo)
    text = '$(echo shell) `echo word` "; ${{ github.token }}\n::error::not a command'
    payload = {"inputs": {"text": text, "tick": "false"}}

    first, re_run = (actions.run("routine-job.yml", "workflow_dispatch", payload, run_id=7) for _ in range(2))

    assert (first.returncode, re_run.returncode) == (0, 0), first.log + re_run.log
    assert [(line["trigger"], line["occurrence"]) for line in origin.lines()] == [("manual", "github-7")]
    assert origin.read("reports/job/text") == text
    assert not any(word in origin.read("reports/job/env") for word in ("GITHUB_TOKEN", "Authorization"))
    assert BULLETS[0] in re_run.summary and "Nothing was started" in re_run.summary


def test_a_missing_secret_is_a_red_job_and_a_re_run_cannot_turn_it_green(origin, repo, actions):
    publish(repo)

    first, re_run = (
        actions.run("routine-home-dashboard.yml", "workflow_dispatch", run_id=7) for _ in range(2)
    )

    assert (first.returncode, re_run.returncode) == (1, 1)
    assert "ANTHROPIC_API_KEY" in first.summary
    assert [line["status"] for line in origin.lines()] == ["red"]


def test_an_issue_from_a_member_is_triaged_and_one_from_a_stranger_is_not(origin, repo, actions):
    repo.routine("new", "triage", "--template", "issue-triage", "--enable", expect=0)
    repo.push()
    actions.api.collaborators = {"member": "maintain", "helper": "triage"}
    issue = actions.api.add_issue("Crash on start", "It crashes.", user_type="User")
    tip = origin.git("for-each-ref")
    opened = example_event(actions.api, "issues", "opened", item=issue)
    writes = github("add_labels", labels=["bug"]) + github("comment", body="A bug in start-up.")
    with MessagesApi([writes, finish()]) as api:
        with_model(actions, api)
        for actor in ("stranger", "helper"):
            refused = actions.run("routine-triage.yml", "issues", opened, actor=actor)
            assert refused.returncode == 0 and "no write access" in refused.summary
        assert (api.requests, origin.git("for-each-ref")) == ([], tip)

        jobs = [
            actions.run("routine-triage.yml", "issues", opened, actor="member", run_id=9) for _ in range(2)
        ]

    assert [job.returncode for job in jobs] == [0, 0], jobs[0].log
    assert {(line["trigger"], line["status"]) for line in origin.lines()} == {("event", "green")}
    assert len({line["run_id"] for line in origin.lines()}) == 1
    assert "Crash on start" in json.dumps(api.turns[0])
    (reply,) = issue["comments"]
    assert "A bug in start-up." in reply
    assert b"It crashes." not in origin.all_objects()


def test_filters_hold_and_a_trigger_can_be_opened_to_anyone(origin, repo, actions):
    trigger = {"github": "issues", "from": "anyone", "filter": "issue.number == 1"}
    repo.add_routine("open", command=GREEN_COMMAND, trigger=trigger)
    publish(repo)

    other = actions.run("routine-open.yml", "issues", {"action": "opened", "issue": {"number": 2}})
    assert "does not pass the filter" in other.summary and not origin.lines()

    assert actions.run("routine-open.yml", "issues", ISSUE, actor="stranger").returncode == 0
    assert len(origin.lines()) == 1


def test_an_event_runs_nothing_from_a_fork_or_when_github_cannot_say_who_sent_it(origin, repo, actions):
    repo.add_routine("reviewer", command=GREEN_COMMAND, trigger={"github": "pull_request"})
    publish(repo)
    actions.api.collaborators = {"maintainer": "admin"}

    def opened_from(head):
        sides = {"head": {"repo": {"full_name": head}}, "base": {"repo": {"full_name": "acme/ops"}}}
        return actions.run(
            "routine-reviewer.yml", "pull_request", {"action": "opened", "pull_request": sides}
        )

    assert "from a fork" in opened_from("maintainer/ops").summary
    actions.api.faults = [failing(500)]
    assert opened_from("acme/ops").returncode == 2
    assert not origin.lines()
    assert opened_from("acme/ops").returncode == 0
    assert len(origin.lines()) == 1


def test_a_public_repository_refuses_a_routine_that_reads_a_secret(origin, repo, actions):
    repo.add_routine("crm", command=GREEN_COMMAND, secrets=["CRM_TOKEN"])
    publish(repo)
    actions.secrets["CRM_TOKEN"], actions.api.private = "dummy-crm-token", False

    job = actions.run("routine-crm.yml", "workflow_dispatch")

    assert job.returncode == 1 and "acme/ops is public" in job.summary
    assert [line["status"] for line in origin.lines()] == ["red"]


@pytest.mark.needs("bwrap")
def test_a_routine_that_needs_the_sandbox_has_it_installed(origin, repo, actions):
    repo.add_routine("checked", command=GREEN_COMMAND, verify="test -f README.md")
    publish(repo)

    job = actions.run("routine-checked.yml", "workflow_dispatch")

    assert job.returncode == 0, job.log
    assert "apt-get install -qq bubblewrap" in job.sudo


def test_a_pull_request_that_breaks_a_routine_fails_with_its_line_marked(origin, repo, actions):
    repo.add_routine("daily", schedule="0 9 * * *")
    publish(repo)
    file = repo.path / "routines/daily.md"
    file.write_text(file.read_text().replace("schedule:", "shedule:"))
    repo.add_routine("unsynced", command="touch ran")

    job = actions.run(CHECK, "pull_request", ref=actions.open_pull_request(repo), actor="stranger")

    assert job.returncode == 1
    marks = [line for line in job.log.splitlines() if line.startswith("::error ")]
    assert [mark.split("::")[1] for mark in marks] == [
        "error file=.github/workflows/routine-unsynced.yml,line=1",
        "error file=routines/daily.md,line=2",
    ]
    assert "daily: broken" in job.summary and "unsynced: added" in job.summary
    assert not list(origin.path.parent.glob("job-*/work/ran")) and not origin.refs()


def test_a_sound_pull_request_passes_and_shows_its_plan(repo, actions):
    repo.add_routine("daily", schedule="0 9 * * *")
    publish(repo)
    repo.add_routine("daily", schedule="0 * * * *", tools=["Read", "Write", "WebFetch"])
    repo.routine("sync", expect=0)

    job = actions.run(CHECK, "pull_request", ref=actions.open_pull_request(repo))

    assert job.returncode == 0, job.log
    assert "- **new tools**: `WebFetch`" in job.summary
    # The daily cap that `routine init` wrote is lower than 24 budgets.
    assert "at most $30.00" in job.summary and "at most $300.00" in job.summary


def test_the_steps_say_what_to_use_outside_actions(repo):
    done = repo.routine("actions", "run", "daily", expect=2)
    assert "GITHUB_EVENT_NAME is not set" in done.stderr and "routine tick" in done.stderr
