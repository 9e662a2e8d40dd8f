import json

from tests.support.chains import add_step, followed, make_red, run_ids


def test_routine_run_carries_the_chain_through_and_fails_if_a_follower_does(origin, repo):
    add_step(repo, "a")
    add_step(repo, "b", after="a")
    add_step(repo, "c", after="b")
    repo.push()
    assert "c: green, completed" in repo.routine("run", "a", expect=0).stdout
    assert (repo.path / "reports/c/latest.txt").read_text().split() == run_ids(origin, "c")
    make_red(repo, "b")
    shown = json.loads(repo.routine("run", "a", "--json", expect=1).stdout)
    assert (shown["ok"], shown["status"]) == (False, "green")
    assert [(run["routine"], run["status"]) for run in shown["followers"]["runs"]] == [("b", "red")]
    assert len(origin.lines("c")) == 1


def test_followers_stay_queued_if_they_are_not_wanted_or_cannot_run_here(origin, repo):
    add_step(repo, "a")
    add_step(repo, "b", after="a")
    repo.add_routine("agent", after="a")
    repo.push()
    repo.routine("run", "a", "--no-followers", expect=0)
    assert origin.lines("b") == []
    assert "agent is left queued for another machine" in repo.routine("run", "a", expect=0).stderr
    assert (len(origin.lines("b")), origin.lines("agent")) == (2, [])


def test_running_a_whole_matrix_starts_a_round_and_running_one_member_mends_it(origin, repo):
    add_step(repo, "each", matrix={"customer": ["x", "y"]})
    add_step(repo, "total", after="each")
    repo.push()
    for red in ("each.x", "each.y"):
        make_red(repo, red)
        repo.routine("run", "each", expect=1)
    assert origin.lines("total") == []
    make_red(repo)
    repo.routine("run", "each.y", expect=0)
    assert followed(origin, "total") == [[run_ids(origin, "each.x")[1], run_ids(origin, "each.y")[2]]]


def test_a_paused_follower_is_named(repo):
    add_step(repo, "a")
    add_step(repo, "b", after="a")
    repo.push()
    repo.routine("pause", "b", expect=0)
    assert "b is paused, so it does not follow this run" in repo.routine("run", "a", expect=0).stderr


def test_a_shallow_clone_queues_the_fire_of_a_follower_that_cannot_be_read(origin, repo):
    add_step(repo, "a")
    add_step(repo, "b", after="a")
    repo.push()
    repo.write("routines/b.md", "")
    repo.push()
    repo.push()
    shallow = origin.clone("--depth=1")
    assert shallow.git("rev-list", "--count", "HEAD").strip() == "1"
    assert "b is misconfigured" in shallow.routine("run", "a", expect=0).stdout
    add_step(repo, "b", after="a")
    repo.push()
    repo.routine("tick", expect=0)
    assert followed(origin, "b") == [run_ids(origin, "a")]
