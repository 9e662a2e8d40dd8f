import json
import re
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from runner.actions.install import requirement
from runner.actions.render import Expression, WorkflowJob, render
from runner.actions.sync import apply, compare
from runner.actions.triggers import schedule_of
from runner.errors import RunnerError
from runner.events.github_events import EVENTS
from runner.project import Project
from runner.routine.scaffold import templates
from runner.schedule.timer import parse_at, parse_schedule
from tests.support.actions import EXPRESSION, parse_workflow
from tests.support.repos import GREEN_COMMAND

SOURCE = "git+https://example.com/acme/routine-runner@" + "a" * 40
HOSTILE = "${{ secrets.OTHER }} $(id) `id` \"; '\n- run: id"


def configure(repo, **settings):
    repo.configure(install=SOURCE, **settings)


def compared(repo):
    return compare(Project.local(repo.path, repo.env).definitions)


def generated(repo, name="job"):
    sync = compared(repo)
    assert not sync.failed, sync.problems
    return parse_workflow(sync.workflows[f".github/workflows/routine-{name}.yml"])


def secrets_of(job):
    return set(re.findall(r"secrets\.(\w+)", json.dumps(job)))


def install_step(job):
    return next(step for step in job["steps"] if "REQUIREMENT" in step.get("env", ()))


@pytest.mark.needs("actionlint", "zizmor")
def test_every_kind_of_workflow_is_short_and_passes_actionlint_and_zizmor(repo):
    configure(
        repo,
        minIntervalMinutes=1,
        alerts="email",
        heartbeatUrlEnv="HEARTBEAT_URL",
        ledger={"branch": "ledger"},
        workspaces={"team": {}},
        actions={"modelEnv": ["ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_ORGANIZATION_ID"]},
    )
    for template in templates():
        repo.routine("new", template, "--template", template, "--enable", expect=0)
    for event in EVENTS:
        trigger = {"github": event, "filter": "action != 'no-such-action'"}
        if event == "workflow_run":
            trigger |= {"workflows": ["C++ ✅", "${{ x }}"], "filter": "workflow_run.conclusion != 'success'"}
        repo.add_routine(f"on-{event}", trigger=trigger, tools="Bash")
    repo.add_routine("commanded", trigger={"command": "fix"}, tools="Bash")
    repo.add_routine("labelled", trigger={"label": "🤖 it's ${{ secrets.OTHERS }}".lower()})
    schedules = ["0 9 * * 7", "* * * * *", "@monthly", "0 9 L * *", "0 9 * * 1#2", "0 9 * JAN MON-FRI"]
    for number, schedule in enumerate(schedules):
        repo.add_routine(f"team/timed-{number}", schedule=schedule, timezone="europe/london")
    repo.add_routine("once", at="2031-02-03T23:59:30Z")
    repo.add_routine("on", title=HOSTILE, description=HOSTILE, command=HOSTILE, body=HOSTILE)
    repo.add_routine(
        "everything",
        schedule="@daily",
        trigger={"github": [event for event in EVENTS if event != "release"], "workflows": "CI"},
        tools="Bash",
        propose=True,
        secrets=[f"KEY_{number}" for number in range(60)],
        delivery=["slack", "github-issue", "apprise"],
    )
    repo.routine("sync", expect=0)

    files = list((repo.path / ".github/workflows").iterdir())
    assert len(files) == len(templates()) + len(EVENTS) + len(schedules) + 8
    assert max(file.read_text().count("\n") for file in files) <= 80
    assert not any("OTHER" in file.read_text() for file in files)
    repo.run("actionlint", expect=0)
    repo.run("zizmor", "--offline", ".github/workflows", expect=0)


@given(st.text() | st.sampled_from([HOSTILE, "on", "null", "1e3", "a: b", "a #b", "${{ x }}", "yes"]))
def test_any_value_is_refused_or_stays_data(value):
    def job(text):
        env = {"ROUTINE": text, "KEY": Expression.secret("KEY")}
        return WorkflowJob("run", text, {"push": {}}, text, 10, {"contents": "read"}, text, env)

    try:
        text = render(job(value))
    except RunnerError:
        assert "${{" in value or not (value.isascii() and value.isprintable())
        return
    workflow, found = parse_workflow(text)
    plain = parse_workflow(render(job("plain")))[1]
    assert workflow["name"] == found["runs-on"] == found["steps"][-1]["env"]["ROUTINE"] == value
    assert [step.get("run") for step in found["steps"]] == [step.get("run") for step in plain["steps"]]
    assert EXPRESSION.findall(text) == ["runner.temp", "secrets.KEY"]


def test_a_job_gets_only_what_its_routine_needs(repo):
    configure(repo, channels={"ops": {"type": "slack", "urlEnv": "OPS_URL"}, "unused": {"type": "discord"}})
    repo.add_routine("other", secrets=["OTHER_KEY"], tools="Bash")
    repo.add_routine("job")
    _, job = generated(repo)
    assert secrets_of(job) == {"ANTHROPIC_API_KEY", "ANTHROPIC_WORKSPACE_ID"}
    assert job["permissions"] == {"contents": "write"}
    assert "bubblewrap" not in json.dumps(job) and "fetch-depth" not in job["steps"][0]["with"]
    assert install_step(job)["env"] == {"REQUIREMENT": f"routine-runner[media] @ {SOURCE}"}

    repo.add_routine("job", command=GREEN_COMMAND, secrets=["CRM_KEY", "HOME"], escalates_to="ops")
    assert secrets_of(generated(repo)[1]) == {"CRM_KEY", "OPS_URL"}


def test_servers_channels_and_proposals_bring_their_secrets_extras_and_permissions(repo):
    configure(repo, alerts="slack")
    servers = {
        "hub": {"command": "hub", "env": {"TOKEN": "${GITHUB_PERSONAL_ACCESS_TOKEN}"}},
        "unused": {"command": "other", "env": {"TOKEN": "${UNUSED}"}},
    }
    repo.write(".mcp.json", json.dumps({"mcpServers": servers}))
    repo.add_routine("job", mcpServers=["hub"], delivery=["apprise", "github-issue"], propose=True)

    _, job = generated(repo)

    assert secrets_of(job) == {
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_WORKSPACE_ID",
        "GH_PERSONAL_ACCESS_TOKEN",
        "APPRISE_URL",
        "SLACK_WEBHOOK_URL",
    }
    assert "GITHUB_PERSONAL_ACCESS_TOKEN" in job["steps"][-1]["env"]
    assert set(job["permissions"]) == {"contents", "issues", "pull-requests", "checks", "statuses"}
    assert install_step(job)["env"]["REQUIREMENT"] == f"routine-runner[apprise,mcp,media] @ {SOURCE}"


def test_another_provider_gets_its_switch_and_its_package(repo):
    configure(repo, actions={"modelEnv": ["CLAUDE_CODE_USE_BEDROCK", "AWS_BEARER_TOKEN_BEDROCK"]})
    repo.add_routine("job")
    _, job = generated(repo)
    assert secrets_of(job) == {"AWS_BEARER_TOKEN_BEDROCK"}
    assert job["steps"][-1]["env"]["CLAUDE_CODE_USE_BEDROCK"] == "1"
    assert "[bedrock,media]" in install_step(job)["env"]["REQUIREMENT"]


def test_the_check_is_read_only_and_has_no_secrets(repo):
    configure(repo, alerts="slack")
    _, job = parse_workflow(compared(repo).workflows[".github/workflows/routines-check.yml"])
    assert job["permissions"] == {"contents": "read"}
    assert EXPRESSION.findall(json.dumps(job)) == ["runner.temp"]


def test_a_disabled_routine_can_only_be_started_by_hand(repo):
    configure(repo)
    repo.add_routine("job", enabled=False, schedule="@daily", trigger={"github": "issues"})
    assert list(generated(repo)[0]["on"]) == ["workflow_dispatch"]


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        (
            {"github": "pull_request", "filter": "event.action=='closed'"},
            {"pull_request": {"types": ["closed"]}},
        ),
        ({"github": "label", "filter": "action != 'deleted'"}, {"label": {"types": ["created", "edited"]}}),
        ({"github": ["push", "issues"], "filter": "sender.type == 'User'"}, {"push": {}, "issues": {}}),
    ],
)
def test_filters_on_the_action_become_activity_types(repo, trigger, expected):
    configure(repo)
    repo.add_routine("job", trigger=trigger)
    workflow, job = generated(repo)
    del workflow["on"]["workflow_dispatch"]
    assert workflow["on"] == expected
    assert "default_branch" in job["steps"][0]["with"]["ref"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"trigger": {"github": "pull_request_target"}}, "use pull_request"),
        ({"trigger": {"github": "issue"}}, "use one of"),
        ({"trigger": {"github": "issues", "filter": "action == 'created'"}}, "its actions are opened"),
        ({"secrets": ["GITHUB_TOKEN"]}, "can push to this repository"),
        ({"secrets": ["ROUTINE"]}, "give the secret another"),
        ({"shedule": "@daily"}, "schedule"),
    ],
)
def test_a_routine_with_a_fault_keeps_its_workflow_and_stops_no_other(repo, fields, message):
    configure(repo)
    repo.add_routine("job")
    apply(repo.path, compared(repo).changes)
    repo.add_routine("job", **fields)
    repo.add_routine("sound")

    sync = compared(repo)

    assert [change.path for change in sync.changes] == [".github/workflows/routine-sound.yml"]
    (problem,) = sync.problems
    assert problem.path == "routines/job.md" and message in problem.message


@pytest.mark.parametrize(
    ("minutes", "runs_on", "timeout", "warned"),
    [
        (0.5, "ubuntu-24.04", 12, False),
        (350, "ubuntu-24.04", 360, False),
        (600, "ubuntu-24.04", 360, True),
        (600, "self-hosted", 610, False),
    ],
)
def test_the_time_out_follows_the_budget_up_to_what_github_allows(repo, minutes, runs_on, timeout, warned):
    configure(repo, actions={"runsOn": runs_on})
    repo.add_routine("job", budget={"max_cost_usd": 1, "max_runtime_minutes": minutes})
    assert generated(repo)[1]["timeout-minutes"] == timeout
    assert any("six hours" in problem.message for problem in compared(repo).problems) == warned


@pytest.mark.parametrize(
    ("timer", "expected"),
    [
        (
            parse_schedule("30 10 * * 7", "europe/london"),
            {"cron": "30 10 * * 0", "timezone": "Europe/London"},
        ),
        (parse_schedule("@daily"), {"cron": "0 0 * * *"}),
        (parse_schedule("*/2 9 * * *"), {"cron": "*/5 9 * * *"}),
        (parse_at("2030-07-01 00:30", "Europe/Berlin"), {"cron": "30 22 30 6 *"}),
        (parse_at("2030-12-31T23:59:30Z"), {"cron": "0 0 1 1 *"}),
    ],
)
def test_schedules_are_written_in_githubs_dialect(timer, expected):
    assert schedule_of(timer) == expected


@pytest.mark.parametrize(
    "text", ["0 9 L * *", "0 9 * * 1#2", "0 9 15W * *", "0 9 */2 * 1", "0 9 1 * 5-7", "5 4 * * 5L"]
)
def test_githubs_cron_fires_whenever_the_routine_does(text):
    timer, start = parse_schedule(text), datetime(2030, 1, 1, tzinfo=UTC)
    for fire in islice(timer.after(start), 30):
        assert next(CronSim(schedule_of(timer)["cron"], fire - timedelta(seconds=1))) == fire


@pytest.mark.parametrize(
    "source",
    [
        None,
        "routine-runner",
        "routine-runner==0.1.0",
        "-e .",
        "/tmp/x.whl",
        "git+https://me:pw@example.com/x",
        "./${{ x }}",
    ],
)
def test_the_runner_is_never_installed_by_name_or_from_a_doubtful_source(source):
    with pytest.raises(RunnerError, match="routine init"):
        requirement(source)


def test_a_source_folder_is_installed_afresh_even_with_a_cache(repo):
    repo.configure(install=".")
    repo.add_routine("job")
    assert "if" not in install_step(generated(repo)[1])


def test_check_reports_and_sync_mends_without_touching_the_users_workflows(repo):
    configure(repo)
    repo.add_routine("old")
    repo.add_routine("job", schedule="@daily")
    mine = repo.write(".github/workflows/routine-mine.yml", "name: Mine\n")
    repo.routine("sync", expect=0)
    copy = repo.write(".github/workflows/copy.yml", (mine.parent / "routine-old.yml").read_bytes())
    watchdog = mine.parent / "routines-watchdog.yml"
    watchdog.write_bytes(b"\xef\xbb\xbf" + watchdog.read_bytes().replace(b"\n", b"\r\n"))
    repo.routine("sync", "--check", expect=0)

    (repo.path / "routines/old.md").unlink()
    repo.add_routine("job", schedule="@weekly")
    found = json.loads(repo.routine("sync", "--check", "--json", expect=1).stdout)
    assert found["changes"] == [
        {"path": ".github/workflows/routines-watchdog.yml", "action": "update"},
        {"path": ".github/workflows/routine-job.yml", "action": "update"},
        {"path": ".github/workflows/routine-old.yml", "action": "remove"},
    ]
    assert (mine.parent / "routine-old.yml").exists()

    repo.routine("sync", expect=0)
    assert not (mine.parent / "routine-old.yml").exists()
    assert mine.read_text() == "name: Mine\n" and copy.exists()


def test_a_workflow_in_the_way_is_an_error_unless_it_does_the_job(repo):
    configure(repo)
    repo.add_routine("job")
    file = repo.write(".github/workflows/routine-job.yml", "name: Mine\n")
    assert "did not write the file" in repo.routine("sync", expect=1).stderr
    assert file.read_text() == "name: Mine\n"

    file.write_text(compared(repo).workflows[".github/workflows/routine-job.yml"].partition("\n")[2])
    sync = compared(repo)
    assert (sync.changes, sync.problems) == ([], [])


def test_sync_records_how_to_install_where_the_config_does_not_say(repo):
    repo.configure(graceMinutes=60)
    repo.add_routine("job")
    assert "routine init" in repo.routine("sync", "--check", expect=1).stderr

    repo.routine("sync", expect=0)

    assert (
        repo.path / install_step(generated(repo)[1])["env"]["REQUIREMENT"].removesuffix("[media]")
    ).is_file()
    assert compared(repo).changes == []
