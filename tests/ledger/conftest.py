import json

import pytest

from tests.support.clocks import clock_at
from tests.support.machines import push_at
from tests.support.repos import GREEN_COMMAND

SCRIPT = {"command": GREEN_COMMAND, "sandbox": "none"}


def at(hour, day=1):
    return clock_at(f"2026-06-{day:02}T{hour:02}:01:00+00:00")


@pytest.fixture
def idle_twice(origin, repo):
    repo.configure(graceMinutes=120)
    repo.add_routine("watch", schedule="0 * * * *", gate="true", catch_up="all", **SCRIPT)
    repo.add_routine("other", **SCRIPT)
    push_at(repo, "2026-06-01T00:30:00Z")
    tip = origin.git("rev-parse", "main")
    for hour in (1, 2):
        report = json.loads(repo.routine("tick", "--json", env=at(hour), expect=0).stdout)
        assert [run["saved"] for run in report["runs"]] == ["deferred"]
    assert origin.git("rev-parse", "main") == tip
    assert len(origin.refs("refs/routines/parked/")) == 1
    return [line["run_id"] for line in origin.deferred_lines()]
