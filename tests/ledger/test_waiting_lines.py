"""Parked and deferred lines when something goes wrong: damage, obstacles, and a read as they land."""

import json

import pytest

from tests.ledger.conftest import at
from tests.support.git_http import GitHttp
from tests.support.machines import push_at

PARKED = "refs/routines/parked/"
DEFERRED_REF = f"{PARKED}1000-idle-0123456789abcdef"
PARKED_REF = f"{PARKED}1000-abcd-0123456789abcdef"


def add_batch(repo, ref, manifest):
    repo.write("parked.json", manifest)
    blob = repo.git("hash-object", "-w", "parked.json")
    (repo.path / "parked.json").unlink()
    tree = repo.run("sh", "-c", f"printf '100644 blob {blob}\tparked.json\n' | git mktree").stdout.strip()
    commit = repo.git("commit-tree", "-m", "Park", tree)
    repo.git("push", "origin", f"{commit}:{ref}")
    return commit


def count_pushes(origin):
    log = origin.path / "pushes"
    log.write_text("")
    origin.hook("pre-receive", "echo >> pushes")
    return lambda: len(log.read_text())


def run_ids(clone):
    runs = json.loads(clone.routine("runs", "watch", "--json", env=at(2), expect=0).stdout)["runs"]
    return sorted(run["run_id"] for run in runs)


@pytest.mark.parametrize("ref", [DEFERRED_REF, PARKED_REF])
def test_a_damaged_batch_is_reported_with_a_remedy_and_holds_nothing_up(origin, repo, idle_twice, ref):
    commit = add_batch(repo, ref, '{"v": 1, "entr')
    pushes = count_pushes(origin)
    report = json.loads(repo.routine("tick", "--json", env=at(2), expect=1).stdout)
    (problem,) = report["problems"]
    assert report["completed"] and pushes() == 0
    assert problem in repo.routine("tick", "other", env=at(2), expect=0).stderr
    assert ref in repo.routine("status", "--json", env=at(2)).stdout

    repo.routine("tick", env=at(3), expect=1)
    assert not origin.landed_lines()
    before = pushes()
    repo.routine("run", "other", env=at(3), expect=0)
    assert pushes() == before + 2
    assert len(origin.landed_lines("watch")) == 3
    assert origin.refs(PARKED) == [ref]

    for command in problem.split("`")[1::2]:
        repo.run(*command.split(), expect=0)
    assert repo.git("rev-parse", ref) == commit
    assert not origin.refs(PARKED)
    repo.routine("tick", env=at(3), expect=0)


def test_a_routine_goes_on_deferring_beside_its_damaged_batch_and_those_lines_land(origin, repo, idle_twice):
    (ref,) = origin.refs(PARKED)
    origin.git("update-ref", "-d", ref)
    add_batch(repo, ref, "[]")
    repo.routine("tick", env=at(3))
    repo.routine("tick", "other", env=at(22), expect=0)
    assert not origin.landed_lines()
    repo.routine("tick", "other", env=at(0, day=2), expect=0)
    assert len(origin.landed_lines("watch")) == 1
    assert origin.refs(PARKED) == [ref]


@pytest.mark.parametrize("ref", [DEFERRED_REF, PARKED_REF])
def test_a_batch_from_a_newer_release_asks_for_an_upgrade_and_not_for_its_removal(repo, ref):
    add_batch(repo, ref, '{"v": 2}')
    said = repo.routine("tick", expect=1).stderr
    assert "upgrade routine-runner" in said and "git push" not in said


@pytest.mark.parametrize("ref", [DEFERRED_REF, PARKED_REF])
def test_a_batch_for_another_ledger_file_is_left_to_its_writers(origin, repo, idle_twice, ref):
    manifest = json.loads(origin.git("show", f"{origin.refs(PARKED)[0]}:parked.json"))
    add_batch(repo, ref, json.dumps({**manifest, "single_file": "elsewhere.jsonl"}))
    pushes = count_pushes(origin)
    assert repo.routine("tick", env=at(2), expect=0).stdout == "Nothing to run.\n"
    assert pushes() == 0


def test_a_tick_says_what_is_in_the_way_of_overdue_lines(origin, repo, idle_twice):
    repo.write("ledger/runs/watch", "A file, where a folder must be")
    push_at(repo, "2026-06-01T02:00:00Z")
    assert "ledger/runs/watch is in the way" in repo.routine("tick", "other", env=at(22), expect=1).stderr
    assert [line["run_id"] for line in origin.deferred_lines()] == idle_twice


def test_a_tick_says_how_many_waiting_lines_it_landed(origin, repo, idle_twice):
    (ref,) = origin.refs(PARKED)
    manifest = json.loads(origin.git("show", f"{ref}:parked.json"))
    said = repo.routine("tick", "other", env=at(22), expect=0).stdout
    assert said == "Committed 2 parked or deferred lines to the ledger.\n"

    manifest["entries"] = [{**manifest["entries"][0], "line_id": "f" * 16}]
    add_batch(repo, PARKED_REF, json.dumps(manifest))
    assert json.loads(repo.routine("tick", "other", "--json", env=at(22), expect=0).stdout)["landed"] == 1
    assert repo.routine("tick", "other", env=at(22), expect=0).stdout == "Nothing to run.\n"


@pytest.mark.parametrize("lander", [("run", "other"), ("tick", "other")])
def test_a_listing_that_a_landing_overtakes_hides_no_line(origin, repo, idle_twice, lander):
    with GitHttp(origin) as server:
        clone = server.clone()
        before = origin.git("rev-parse", "main").encode()
        repo.routine(*lander, env=at(2 if lander[0] == "run" else 22), expect=0)
        after = origin.git("rev-parse", "main").encode()
        # The server read the branch before the landing, and the other refs after it.
        server.edit_next_listing = lambda listing: listing.replace(after, before)
        assert run_ids(clone) == idle_twice
        assert server.edit_next_listing is None
        server.calls = 0
        assert run_ids(clone) == idle_twice
        assert server.calls == 1


def test_a_batch_that_lands_between_its_listing_and_its_fetch_hides_no_line(origin, repo, idle_twice):
    def land_and_forget(listing):
        repo.routine("run", "other", env=at(2), expect=0)
        for ref in origin.refs("refs/routines/replaced/"):
            origin.git("update-ref", "-d", ref)
        origin.git("gc", "--quiet", "--prune=now")
        # The state that was listed is left out, as it is the batch that must be found missing.
        return b"".join(row for row in listing.splitlines(keepends=True) if b"/state/" not in row)

    with GitHttp(origin) as server:
        clone = server.clone()
        server.edit_next_listing = land_and_forget
        assert run_ids(clone) == idle_twice


def test_one_mark_is_kept_and_a_branch_that_was_put_back_is_read_as_it_is(origin, repo, idle_twice):
    repo.routine("run", "other", env=at(2), expect=0)
    repo.routine("tick", env=at(3), expect=0)
    before = origin.git("rev-parse", "main")
    repo.routine("run", "other", env=at(3), expect=0)
    assert len(origin.refs("refs/routines/replaced/")) == 1
    origin.git("update-ref", "refs/heads/main", before)
    assert "has lost 1 of its latest runs" in origin.clone().routine("drift", env=at(3), expect=1).stdout
