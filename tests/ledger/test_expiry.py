"""Old records leave the branch's tip, and are still found in its history."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from runner.clock import now
from runner.ledger import expiry
from runner.ledger.entry import new_run_id
from runner.ledger.submission import FileChange
from tests.support.ledgers import emit_command, ledger_of, submission
from tests.support.repos import GREEN_COMMAND


def ran(repo, days_ago, routine="daily", set_aside=()):
    """Land a run with a record, as a release that removes none would have."""
    ts = now() - timedelta(days=days_ago)
    run_id = new_run_id(ts)
    record = {"v": 1, "run_id": run_id, "response": f"The answer of {days_ago} days ago"}
    item = submission(routine, record=record, ts=ts, run_id=run_id, outcome="completed")
    item = replace(item, set_aside=set_aside)
    assert ledger_of(repo).publish(item).where == "landed"
    return run_id


def kept(origin, branch="main"):
    paths = [path for path in origin.files(branch) if "/records/" in path and path.endswith(".json")]
    return {path.rpartition("/")[2].removesuffix(".json") for path in paths}


def emit(repo, routine="daily"):
    repo.run(*emit_command(routine=routine), expect=0)


def shown(clone, run_id, *more):
    return json.loads(clone.routine("show", run_id, "--json", *more, expect=0).stdout)


def test_a_runs_own_commit_removes_the_records_past_ninety_days_and_keeps_every_line(origin, repo):
    repo.add_routine("daily", command=GREEN_COMMAND)
    repo.push()
    ids = {days: ran(repo, days) for days in (400, 92, 89)}
    before = origin.git("rev-parse", "main")

    repo.routine("run", "daily", expect=0)

    assert origin.git("rev-parse", "main^") == before
    assert "[skip ci]" in origin.git("log", "-1", "--format=%B", "main")
    lines = origin.lines("daily")
    assert kept(origin) == {ids[89], lines[-1]["run_id"]} and len(lines) == 4
    for days, run_id in ids.items():
        assert shown(repo, run_id)["response"] == f"The answer of {days} days ago"


@pytest.mark.parametrize(
    "options", ["--depth=1", "--filter=blob:none", "--filter=tree:0", "--depth=1 --filter=blob:none"]
)
def test_a_clone_without_the_history_fetches_an_old_record(origin, repo, options):
    origin.git("config", "uploadpack.allowFilter", "true")
    run_id = ran(repo, 100, set_aside=(FileChange("reports/half.md", b"Half a report", None),))
    for _ in range(3):
        emit(repo)
    assert not [path for path in origin.files() if run_id in path]
    clone = origin.clone(*options.split())

    run = shown(clone, run_id)

    assert run["response"] == "The answer of 100 days ago"
    assert clone.git("show", f"{run['record_commit']}:{run['artifacts'][0]['path']}") == "Half a report"
    if "--depth" in options:
        assert clone.git("rev-list", "--count", "origin/main") == "1"
    emit(clone)
    clone.git("fsck")


def test_keep_days_sets_the_age_and_local_readers_find_the_record_too(origin, repo):
    repo.configure(ledger={"keepDays": 7})
    repo.push()
    old = ran(repo, 9)
    new = ran(repo, 6)
    emit(repo)
    repo.git("pull", "--quiet")

    assert kept(origin) == {new}
    assert shown(repo, old, "--local")["response"] == "The answer of 9 days ago"


def test_a_record_is_found_after_the_history_was_rewritten(origin, repo):
    run_id = ran(repo, 100)
    emit(repo)
    repo.git("pull", "--quiet")
    repo.git("rebase", "--quiet", "--root", "--signoff")
    repo.git("push", "--quiet", "--force")
    origin.git("gc", "--quiet", "--prune=now")

    assert shown(origin.clone("--depth=1"), run_id)["response"] == "The answer of 100 days ago"


def test_a_shallow_clone_with_no_remote_in_reach_shows_the_line_and_says_why(origin, repo):
    run_id = ran(repo, 100)
    emit(repo)
    clone = origin.clone("--depth=1")
    clone.git("remote", "set-url", "origin", "/nowhere")

    text = " ".join(clone.routine("show", run_id, "--local", expect=0).stdout.split())

    assert "Checked 14 feeds" in text and "in the branch's history" in text


def test_the_records_of_a_deleted_routine_leave_with_other_commits(origin, repo):
    ran(repo, 100, "gone")
    ran(repo, 100, "team/gone")
    emit(repo)
    assert kept(origin) == set()


def test_a_backlog_goes_a_bounded_part_at_a_time_and_other_files_stay(origin, repo):
    folder = "ledger/records/daily/2020-01"
    for number in range(expiry.MAX_REMOVED_IN_COMMIT + 5):
        repo.write(f"{folder}/20200105T000000Z-{number:010}.json", "{}")
    repo.write(f"{folder}/notes.md", "Ours")
    repo.push()

    emit(repo)
    assert len(kept(origin)) == 5
    emit(repo)
    assert [path for path in origin.files() if "records" in path] == [
        f"{folder}.expired",
        f"{folder}/notes.md",
    ]


def test_a_remote_that_refuses_deletions_still_gets_each_line(origin, repo):
    run_id = ran(repo, 100)
    origin.hook("update", '[ "$1" != refs/heads/main ] || git diff --quiet --diff-filter=D "$2" "$3"')
    repo.add_routine("daily", command=GREEN_COMMAND)
    repo.push()

    emit(repo)
    repo.routine("run", "daily", expect=0)

    assert [line["status"] for line in origin.lines()] == ["green"] * 3 and run_id in kept(origin)


def test_the_dashboard_shows_an_old_record_and_links_to_its_files_by_commit(origin, repo):
    repo.add_routine("daily", command=GREEN_COMMAND)
    repo.push()
    run_id = ran(repo, 100, set_aside=(FileChange("half.md", b"Half a report", None),))
    holder = origin.git("rev-parse", "main")
    emit(repo)

    repo.routine("dashboard", "--out", "site", env={"GITHUB_REPOSITORY": "acme/ops"}, expect=0)

    page = next(repo.path.glob(f"site/**/{run_id}*")).read_text()
    assert "The answer of 100 days ago" in page and f"/blob/{holder}/ledger/records/" in page
