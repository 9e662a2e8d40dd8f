"""A fault before each step of a run: exit 0 always means that the line and the work are on the remote."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import faulty
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import GREEN_COMMAND

REPORT = "reports/x/a.md"
BEFORE_THE_VERDICT = [
    "runner.run.preflight:problems_running",
    "runner.run.preflight:open_environment",
    "runner.run.environment:RunEnvironment.run_script",
    "runner.run.agent_work:run_session",
    "runner.run.outputs:Collector.collect",
    "runner.run.environment:RunEnvironment.verify",
    "runner.run.run:_follow_up",
]
STEPS = [
    "runner.scheduler.dispatch:admit",
    *BEFORE_THE_VERDICT,
    "runner.occurrences.lease:LeaseKeeper.finish",
    "runner.ledger.ledger:Ledger.prepare_landing",
    "runner.run.run:_update_unsaved_alert",
    "runner.drift.check:check",
]


@pytest.mark.parametrize("fault", ["crash", "bug", "terminate", "lose_the_remote"])
@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.partition(":")[2])
def test_exit_zero_only_with_the_line_on_the_remote(repo, origin, step, fault):
    script = (
        None if step.endswith("run_session") else f"mkdir -p reports/x; echo a > {REPORT}; {GREEN_COMMAND}"
    )
    work = {"command": script} if script else {}
    repo.add_routine(
        "x", gate="echo news", verify=f"test -s {REPORT}", sandbox="none", expect=[REPORT], **work
    )
    repo.configure(leaseSeconds=5)
    repo.push()
    with MessagesApi([use("Write", file_path=REPORT, content="a\n"), finish()]) as api:
        argv = [sys.executable, "-P", faulty.__file__, step, fault, "run", "x"]
        env = {**repo.env, **api.env, "REMOTE": str(origin.path)}
        done = subprocess.run(argv, cwd=repo.path, env=env, capture_output=True, text=True)
    if (away := Path(f"{origin.path}.away")).exists():
        away.rename(origin.path)

    assert "fault injected" in done.stderr
    assert "Traceback" not in done.stderr
    assert done.returncode in (0, 1, 2)
    statuses = [line["status"] for line in origin.lines("x")]
    assert (REPORT in origin.files()) == (statuses == ["green"])
    if done.returncode == 0:
        assert statuses == ["green"]
    if step in BEFORE_THE_VERDICT and fault in ("crash", "bug"):
        assert statuses == ["red"]
    if step in BEFORE_THE_VERDICT and fault == "terminate":
        assert len(statuses) == 1
