"""The tutorial and this repository's own set-up, exactly as they are written."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.support.actions import Actions, scheduled_jobs
from tests.support.manual import Reader
from tests.support.messages_api import finish, say, use

ROOT = Path(__file__).parents[2]
BULLETS = ["Read 12 commits", "The checkout page now takes vouchers", "Nothing needs attention today"]


def writes(day):
    path = f"reports/morning-digest/{day}.md"
    return [use("Write", file_path=path, content="A digest"), finish(bullets=BULLETS)]


def test_the_tutorial_followed_word_for_word_gives_a_working_watched_fleet(origin, repo, initialised):
    with Actions(origin, initialised[1]) as actions:
        reader = Reader(ROOT / "docs/tutorial.md", repo, actions)
        reader.follow()
        reader.follow()
        reader.follow(say("Hello"))
        reader.follow(*writes("2027-01-04"))
        reader.follow()
        reader.follow()
        summary = reader.dispatched_job(*writes("2027-01-05"))
        assert "Add a morning digest" in str(reader.model.turns[-1]) and BULLETS[0] in summary
        reader.job("routines-watchdog.yml", "schedule", None)
        reader.follow()
        assert "retro: added" in reader.follow()
        reader.follow()
        reader.assert_done()

    assert [line["status"] for line in origin.lines("morning-digest")] == ["green", "green"]
    assert {f"reports/morning-digest/2027-01-0{day}.md" for day in (4, 5)} <= set(origin.files())
    assert repo.git("status", "--short") == ""


def test_the_tutorials_fleet_bills_at_most_150_minutes_a_month(repo):
    for line in re.findall(r"(?m)^routine (?:init|new).*", (ROOT / "docs/tutorial.md").read_text()):
        repo.run(*line.split(), expect=0)
    repo.routine("sync", "--check", expect=0)
    # This month has 31 days, 23 weekdays and five Fridays, which is the most of each.
    month = datetime(2027, 12, 1, tzinfo=UTC), datetime(2028, 1, 1, tzinfo=UTC)

    jobs = {file.stem: len(scheduled_jobs(file, *month)) for file in repo.path.glob(".github/workflows/*")}

    assert (jobs["routine-morning-digest"], jobs["routine-retro"]) == (23, 5)
    # Each job is billed in whole minutes. One that calls a model is given a second minute.
    assert sum(jobs.values()) + jobs["routine-morning-digest"] + jobs["routine-retro"] <= 150, jobs


def test_this_repository_passes_its_own_pre_commit_hooks(repo):
    (local,) = yaml.safe_load((ROOT / ".pre-commit-config.yaml").read_text())["repos"]
    offered = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    repo.run(
        "cp", "-r", *(ROOT / name for name in ("routines", "routines.config.json", ".github")), ".", expect=0
    )
    for entry in {hook["entry"] for hook in (*local["hooks"], *offered)}:
        repo.run(*entry.split(), expect=0)


@pytest.mark.needs("actionlint", "zizmor")
def test_this_repositorys_workflows_pass_actionlint_and_zizmor(repo):
    workflows = sorted((ROOT / ".github/workflows").iterdir())
    repo.run("actionlint", *workflows, expect=0)
    repo.run("zizmor", "--offline", *workflows, expect=0)
