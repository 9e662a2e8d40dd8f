"""The tutorial and this repository's own set-up, exactly as they are written."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.support.actions import Actions, scheduled_jobs
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BULLETS, Clone

ROOT = Path(__file__).parents[2]

# Keeps what the two `gh` commands would have sent to GitHub, and refuses any other.
GH = """#!/bin/sh
case "$1 $2" in
  "secret set") cat > "$HOME/secret-$3" ;;
  "workflow run") git cat-file -e "origin/main:.github/workflows/$3" && echo "$3" > "$HOME/dispatched" ;;
  *) exit 1 ;;
esac
"""


def writes(report):
    return [use("Write", file_path=f"reports/morning-digest/{report}.md", content="A digest"), finish()]


def test_the_tutorial_followed_word_for_word_gives_a_working_watched_fleet(origin, repo, initialised):
    home = Clone(Path(repo.env["HOME"]), {})
    home.write("bin/gh", GH).chmod(0o755)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)

    with (
        MessagesApi([*writes("local"), *writes("hosted")]) as api,
        Actions(origin, initialised[1]) as actions,
    ):
        env = api.env | {"PATH": f"{home.path}/bin:{repo.env['PATH']}"}
        printed = [repo.run("sh", "-ec", block, env=env, expect=0).stdout for block in blocks]

        actions.machine_env["ANTHROPIC_BASE_URL"] = api.url
        actions.secrets = {
            f.name.removeprefix("secret-"): f.read_text().strip() for f in home.path.glob("secret-*")
        }
        job = actions.run((home.path / "dispatched").read_text().strip(), "workflow_dispatch")
        watchdog = actions.run("routines-watchdog.yml", "schedule")

    assert (job.returncode, watchdog.returncode) == (0, 0), job.log + watchdog.log
    assert [line["status"] for line in origin.lines("morning-digest")] == ["green", "green"]
    assert {"reports/morning-digest/local.md", "reports/morning-digest/hosted.md"} <= set(origin.files())
    assert "Add a morning digest" in str(api.turns[-1]) and BULLETS[0] in job.summary
    assert "retro: added" in printed[-1]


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
