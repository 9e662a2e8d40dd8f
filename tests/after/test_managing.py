"""`after` in the plan, in moves and in deletions."""

import json

from tests.support.chains import add_step, followed, queue, run_ids


def planned(repo):
    plan = json.loads(repo.routine("plan", "--base", "main", "--json", expect=0).stdout)
    return {change["name"]: change for change in plan["routines"]}


def test_the_plan_counts_a_followers_fires_from_the_schedules_above_it(repo):
    repo.add_routine("daily", schedule="0 9 * * *")
    repo.add_routine("on-issues", trigger={"github": "issues"})
    repo.push()
    repo.add_routine("each", after="daily", matrix={"customer": ["x", "y"]})
    repo.add_routine("total", after=["each", "on-issues"])
    repo.add_routine("unlimited", after="on-issues")
    changes = planned(repo)
    assert changes["daily"]["gains"] == {"followers": ["each"]}
    forecast = changes["total"]["after"]
    assert (forecast["when"], forecast["fires_per_month"]) == ("after each, on-issues", 30)
    assert (forecast["worst_monthly_usd"], changes["unlimited"]["after"]["worst_monthly_usd"]) == (30, None)

    repo.push()
    repo.add_routine("daily", schedule="0 9,21 * * *")
    changes = planned(repo)
    assert sorted(changes) == ["daily", "each.x", "each.y", "total"]
    assert [changes["total"][when]["worst_monthly_usd"] for when in ("before", "after")] == [30, 60]


def test_a_move_rewrites_the_references_and_keeps_an_open_round(origin, repo):
    add_step(repo, "a", matrix={"customer": ["x", "y"]})
    add_step(repo, "b")
    add_step(repo, "c", after=["a.x", "b"])
    repo.push()
    queue(repo, "a.x", "once")
    repo.routine("tick", expect=0)
    repo.routine("move", "a", "first", expect=0)
    assert "after:\n- first.x\n- b\n" in (repo.path / "routines/c.md").read_text()
    repo.push()
    queue(repo, "b", "once")
    repo.routine("tick", expect=0)
    assert followed(origin, "c") == [run_ids(origin, "a.x") + run_ids(origin, "b")]


def test_a_routine_that_was_never_pushed_can_be_moved_too(repo):
    add_step(repo, "team/a")
    add_step(repo, "team/b", after="a")
    repo.routine("move", "team/a", "team/first", expect=0)
    assert "after: first\n" in (repo.path / "routines/team/b.md").read_text()
    repo.routine("validate", expect=0)


def test_nothing_is_moved_or_deleted_that_would_leave_a_reference_wrong(repo):
    add_step(repo, "a")
    add_step(repo, "b", after="a")
    repo.push()
    for command in (["delete", "a", "--force"], ["move", "a", "team/"]):
        assert "take it out of `after` in routines/b.md" in repo.routine(*command, expect=1).stderr
    assert "a is in another workspace" in repo.routine("move", "b", "team/", expect=1).stderr
    assert repo.git("status", "--porcelain") == ""
