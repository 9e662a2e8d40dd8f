"""A fire with nothing to do makes no commit, yet its line is safe, is seen, and lands."""

import json

import pytest

from runner.ledger import deferred
from runner.occurrences.fire import Fire
from runner.occurrences.service import line_up
from tests.ledger.conftest import SCRIPT, at
from tests.support.git_http import protect
from tests.support.machines import Machine, Time, push_at
from tests.support.repos import BULLETS, GREEN_COMMAND


def test_every_reader_in_a_fresh_clone_sees_deferred_lines(origin, repo, idle_twice, tmp_path):
    repo.routine("run", "other", env=at(2), expect=0)
    now = at(6)
    repo.routine("tick", env=now, expect=0)
    run_ids = [line["run_id"] for line in origin.deferred_lines()]
    assert len(run_ids) == 4
    clone = origin.clone()
    runs = clone.routine("runs", "--json", env=now, expect=0).stdout
    assert all(run_id in runs for run_id in run_ids)
    assert "idle" in clone.routine("show", run_ids[0], env=now, expect=0).stdout
    assert run_ids[-1] in clone.routine("status", "--json", env=now, expect=0).stdout
    clone.routine("drift", env=now, expect=0)
    clone.run("routine-drift-check", env=now, expect=0)
    clone.routine("drift", "--local", env=now, expect=1)
    clone.routine("dashboard", "--out", tmp_path / "site", env=now, expect=0)
    assert any(run_ids[-1] in page.read_text() for page in (tmp_path / "site").rglob("*.html"))


@pytest.mark.parametrize("writer", ["run", "emit"])
def test_they_land_with_the_next_real_commit_and_have_no_record(origin, idle_twice, writer):
    commits = int(origin.git("rev-list", "--count", "main"))
    bullets = [word for bullet in BULLETS for word in ("--bullet", bullet)]
    emit = ["routine-digest", "emit", "--routine", "other", "--status", "green", *bullets]
    origin.clone().run(*(emit if writer == "emit" else ["routine", "run", "other"]), env=at(2), expect=0)
    assert int(origin.git("rev-list", "--count", "main")) == commits + 1
    assert [line["run_id"] for line in origin.landed_lines("watch")] == idle_twice
    assert not origin.refs("refs/routines/parked/")
    assert not [path for path in origin.files() if path.startswith("ledger/records/watch")]


def test_they_land_within_a_day_when_nothing_else_does(origin, repo, idle_twice):
    repo.routine("pause", "other", env=at(2), expect=0)
    repo.routine("tick", "other", env=at(20), expect=0)
    assert not origin.landed_lines()
    repo.routine("tick", "other", env=at(22), expect=0)
    assert [line["run_id"] for line in origin.landed_lines()] == idle_twice


def test_a_tick_fails_once_they_are_overdue_and_cannot_land(origin, repo, idle_twice):
    protect(origin, "main")
    assert "refuses pushes to main" in repo.routine("tick", "other", env=at(22), expect=1).stderr
    assert [line["run_id"] for line in origin.deferred_lines()] == idle_twice


def test_a_batch_that_outlives_its_landing_is_counted_once(origin, repo, idle_twice):
    (ref,) = origin.refs("refs/routines/parked/")
    batch = origin.git("rev-parse", ref)
    repo.routine("run", "other", env=at(2), expect=0)
    origin.git("update-ref", ref, batch)
    repo.routine("tick", env=at(3), expect=0)
    assert len(json.loads(repo.routine("runs", "watch", "--json", env=at(3), expect=0).stdout)["runs"]) == 3
    repo.routine("run", "other", env=at(3), expect=0)
    assert len(origin.landed_lines("watch")) == 3


def test_an_idle_run_by_hand_is_committed(origin, repo, idle_twice):
    repo.routine("run", "watch", env=at(2), expect=0)
    assert len(origin.landed_lines("watch")) == 3


def test_a_flood_of_skipped_events_lands_when_its_batch_is_full_and_none_is_taken_twice(origin, repo):
    repo.add_routine("job", enabled=False)
    repo.push()
    machine = Machine(repo, Time())

    def send(numbers):
        project = machine.project
        fires = [Fire("job", f"event-{number}", "event") for number in numbers]
        return {answer.outcome for answer in line_up(project, project.fleet.get("job"), fires)}

    assert send(range(deferred.MAX_LINES_IN_BATCH)) == {"skipped"}
    assert send(range(3)) == {"duplicate"}
    assert not origin.landed_lines()
    assert send([-1]) == {"skipped"}
    assert len(origin.landed_lines()) == deferred.MAX_LINES_IN_BATCH + 1
    assert not origin.refs("refs/routines/parked/")


def test_only_a_commit_that_changes_nothing_but_the_ledger_skips_ci(origin, repo):
    repo.add_routine("quiet", **SCRIPT)
    write = f"mkdir -p reports/writer; date > reports/writer/now.txt; {GREEN_COMMAND}"
    repo.add_routine("writer", command=write, sandbox="none")
    repo.push()
    for command, is_skipped in (("run quiet", True), ("run writer", False), ("pause quiet", True)):
        repo.routine(*command.split(), expect=0)
        assert ("[skip ci]" in origin.git("log", "-1", "--format=%B", "main")) == is_skipped


def test_they_land_in_one_commit_when_the_branch_refuses_a_runs_file(origin, repo, idle_twice):
    write = f"mkdir -p reports/writer; date > reports/writer/now.txt; {GREEN_COMMAND}"
    repo.add_routine("writer", command=write, sandbox="none")
    push_at(repo, "2026-06-01T02:00:00Z")
    origin.hook("update", '[ "$1" != refs/heads/main ] || git diff --quiet "$2" "$3" -- reports')
    commits = int(origin.git("rev-list", "--count", "main"))
    repo.routine("run", "writer", env=at(2), expect=0)
    assert [line["run_id"] for line in origin.landed_lines("watch")] == idle_twice
    assert [line["status"] for line in origin.landed_lines("writer")] == ["amber"]
    assert int(origin.git("rev-list", "--count", "main")) == commits + 2
    assert not origin.refs("refs/routines/parked/")


def test_a_batch_from_a_fast_clock_holds_no_later_line_back(origin, repo, idle_twice):
    (ref,) = origin.refs("refs/routines/parked/")
    origin.git("update-ref", ref.replace("parked/17", "parked/19"), ref)
    origin.git("update-ref", "-d", ref)
    repo.routine("tick", env=at(3), expect=0)
    repo.routine("tick", "other", env=at(0, day=2), expect=0)
    assert len(origin.landed_lines("watch")) == 3


def test_preflight_warns_of_a_batch_that_cannot_be_read(origin, repo):
    ref = "refs/routines/parked/1000-idle-0123456789abcdef"
    origin.git("update-ref", ref, "main")
    done = repo.run("routine-digest", "preflight", expect=0)
    assert f"{ref} is left where it is" in done.stdout + done.stderr
