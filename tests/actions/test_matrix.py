"""The one workflow of a matrix, which has a job for each member."""

from datetime import UTC, datetime, timedelta

import pytest

from runner.actions.render import MAX_LINES
from runner.occurrences.fire import Fire
from runner.occurrences.service import queue_fire
from runner.project import Project
from runner.routine.matrix_field import MAX_MEMBER_PART_LENGTH, MAX_MEMBERS
from runner.routine.schemas import routine_schema
from tests.actions.test_jobs import ISSUE, WATCHDOG, publish
from tests.actions.test_sync import configure, generated, secrets_of
from tests.support.machines import outcomes
from tests.support.repos import GREEN_COMMAND

CUSTOMERS = {"customer": ["acme", "globex"]}
WORKFLOW = "routine-job.yml"


def codes(jobs):
    return {member: job.returncode for member, job in jobs.items()}


def ran(origin):
    return [(line["routine"], line["status"]) for line in origin.lines()]


@pytest.mark.needs("actionlint", "zizmor")
def test_the_largest_matrix_has_one_short_workflow_within_githubs_limits(repo):
    configure(repo)
    longest = [f"{number:x>{MAX_MEMBER_PART_LENGTH}}" for number in range(MAX_MEMBERS)]
    setup = {"run": "make", "cache": ["README.md"]}
    repo.add_routine("team/job", matrix={"customer": longest}, schedule="@daily", setup=setup)
    most_inputs = routine_schema()["properties"]["inputs"]["maxProperties"]
    inputs = {f"field{number}": {"default": ""} for number in range(most_inputs)}
    odd = {"member": ["true", "1e3", "it's $(id)"]}
    repo.add_routine("odd", matrix=odd, inputs=inputs, trigger={"command": "fix"})
    repo.routine("sync", expect=0)
    files = {file.name: file.read_text() for file in repo.path.glob(".github/workflows/routine-*")}
    assert set(files) == {"routine-team.job.yml", "routine-odd.yml"}
    assert all(text.count("\n") <= MAX_LINES and "$(id)" not in text for text in files.values())
    assert len(generated(repo, "team.job")[1]["strategy"]["matrix"]["member"]) < 21_000
    repo.run("actionlint", expect=0)
    repo.run("zizmor", "--offline", ".github/workflows", expect=0)


def test_the_workflow_has_the_secrets_of_every_members_channel(repo):
    channels = {
        f"to-{name}": {"type": "discord", "urlEnv": f"{name.upper()}_URL"} for name in ("acme", "globex")
    }
    configure(repo, channels=channels)
    repo.add_routine("job", matrix=CUSTOMERS, command=GREEN_COMMAND, delivery="to-{{inputs.customer}}")
    assert secrets_of(generated(repo)[1]) == {"ACME_URL", "GLOBEX_URL"}


def test_an_event_gives_each_member_one_job_and_a_red_one_cancels_no_other(origin, repo, actions):
    command = f'[ "$ROUTINE_INPUT_CUSTOMER" != acme ] && {GREEN_COMMAND}'
    repo.add_routine("job", matrix=CUSTOMERS, command=command, trigger={"github": "issues", "from": "anyone"})
    publish(repo)
    for _ in range(2):  # The second is a re-run.
        assert codes(actions.run(WORKFLOW, "issues", ISSUE, run_id=7)) == {"acme": 1, "globex": 0}
    assert ran(origin) == [("job.acme", "red"), ("job.globex", "green")]
    chosen = actions.run(WORKFLOW, "workflow_dispatch", {"inputs": {"member": "globex"}})
    assert codes(chosen) == {"globex": 0} and len(ran(origin)) == 3


def test_the_watchdog_starts_the_whole_matrix_or_only_the_members_that_are_due(origin, repo, actions):
    due = datetime.now(UTC) - timedelta(hours=1)
    repo.add_routine(
        "job", matrix=CUSTOMERS, command=GREEN_COMMAND, schedule=f"{due.minute} {due.hour} * * *"
    )
    publish(repo, due - timedelta(hours=1))
    actions.run(WATCHDOG, "schedule")
    assert [one["inputs"] for one in actions.api.dispatches] == [{"tick": "true"}]
    actions.api.dispatches.clear()
    repo.routine("tick", "job.acme", expect=0)
    actions.run(WATCHDOG, "schedule")
    assert list(map(codes, actions.run_dispatched())) == [{"globex": 0}]
    assert ran(origin) == [("job.acme", "green"), ("job.globex", "green")]


def test_a_workflow_from_before_the_matrix_fires_every_member(origin, repo, actions):
    repo.add_routine("job", command=GREEN_COMMAND)
    publish(repo)
    queue_fire(Project.local(repo.path, repo.env).on_remote(), Fire("job", "earlier", "routine"))
    repo.add_routine("job", matrix=CUSTOMERS, command=GREEN_COMMAND)
    repo.push()
    assert actions.run(WORKFLOW, "workflow_dispatch").returncode == 0
    assert ran(origin) == [("job.acme", "green"), ("job.globex", "green")]

    # What the routine left behind under its old name is ended by the watchdog, which runs no member.
    assert "routine-job.yml is out of date" in actions.run(WATCHDOG, "schedule").log
    assert outcomes(origin, "job") == [("earlier", "skipped")]
    assert not actions.api.dispatches and len(origin.lines("job.acme")) == 1
