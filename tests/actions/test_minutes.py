"""`routine plan` gives the minutes that Actions bills."""

import json
from datetime import timedelta

from runner.clock import iso, now
from tests.support.actions import scheduled_jobs
from tests.support.ledgers import line


def minutes(repo):
    return json.loads(repo.routine("plan", "--base", "HEAD", "--json", expect=0).stdout)["actions_minutes"]


def test_the_plan_counts_the_jobs_of_the_workflows_in_whole_minutes(repo):
    repo.configure(install="./runner")
    repo.add_routine("daily", schedule="0 9 * * *")
    past = now() - timedelta(days=1)
    runs = (line(iso(past), outcome="completed", duration_s=seconds) for seconds in (10, 100))
    repo.write(f"ledger/runs/daily/{past:%Y-%m}.jsonl", "".join(runs))
    repo.push()
    repo.add_routine("daily", schedule="0 9,15 * * *")
    repo.add_routine("follower", after="daily")
    repo.add_routine("off", schedule="@hourly", enabled=False)
    repo.routine("sync", expect=0)

    before, after = minutes(repo).values()

    assert before["routines"] == {"daily": {"least": 30, "likely": 60}}
    assert [(one["least"], one["likely"]) for one in after["routines"].values()] == [
        (60, 120),
        (60, 60),
        (0, 0),
    ]
    watchdog = repo.path / ".github/workflows/routines-watchdog.yml"
    assert after["watchdog"] == len(scheduled_jobs(watchdog, now(), now() + timedelta(days=30)))
    assert (after["least"], after["likely"]) == (120 + after["watchdog"], 180 + after["watchdog"])
    text = " ".join(repo.routine("plan", "--base", "HEAD", expect=0).stdout.split())
    assert "Actions minutes, after at least 60 a month, likely 120" in text
    assert f"likely {after['likely']}, with {after['watchdog']} for the watchdog" in text


def test_a_fleet_with_no_workflows_bills_none(repo):
    repo.add_routine("daily", schedule="@daily")
    assert minutes(repo) == {"before": None, "after": None}
    assert "minutes" not in repo.routine("plan", "--base", "HEAD", expect=0).stdout
