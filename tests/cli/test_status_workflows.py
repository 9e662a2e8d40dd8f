"""`routine status` says when the generated workflows no longer match the routines."""

import json

import pytest

from tests.support.repos import GREEN_COMMAND

INSTALL = "git+https://example.com/team/routine-runner@v1"
STALE = "out of date: routine-report.yml; run `routine sync`, and push"


def attention(repo, *options):
    report = json.loads(repo.routine("status", "--json", *options, expect=0).stdout)
    return [(item["level"], item["kind"], item["detail"]) for item in report["attention"]]


@pytest.fixture
def synced(repo):
    repo.configure(install=INSTALL)
    repo.add_routine("report", command=GREEN_COMMAND)
    repo.routine("sync", expect=0)
    repo.push()
    return repo


def test_an_edit_that_was_not_synced_is_listed_until_it_is(synced):
    assert attention(synced) == []

    synced.add_routine("report", command=GREEN_COMMAND, budget={"max_runtime_minutes": 50})
    assert attention(synced) == []
    assert attention(synced, "--local") == [("amber", "workflows", STALE)]
    synced.push()
    assert f"workflows  {STALE}" in synced.routine("status", expect=0).stdout

    synced.routine("sync", expect=0)
    synced.push()
    assert attention(synced) == []


def test_a_config_that_sync_refuses_is_named(synced):
    synced.configure(install="routine-runner")
    synced.push()
    refusal = synced.routine("sync", "--check").stderr

    [(level, kind, detail)] = attention(synced)

    assert (level, kind) == ("amber", "workflows") and detail in refusal


@pytest.mark.parametrize("settings", [{}, {"install": INSTALL}])
def test_a_fleet_with_no_workflows_is_not_told_of_them_and_does_not_load_their_code(repo, settings):
    repo.configure(**settings)
    repo.add_routine("report", command=GREEN_COMMAND)
    repo.write(".github/workflows/ci.yml", "on: push\n")
    repo.push()

    done = repo.routine("status", env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=0)

    assert done.stdout.startswith("Nothing needs attention")
    assert "runner.views" in done.stderr and "runner.actions" not in done.stderr
