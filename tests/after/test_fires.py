"""Which results fire a follower, in this process and with a clock that the test moves."""

import pytest

from runner.drift.check import check
from runner.occurrences.admission import LeaseLost
from runner.occurrences.service import pause
from runner.run.options import RunOptions
from runner.scheduler.tick import tick
from tests.support.machines import Machine, Time, end_run, outcomes, push_at
from tests.support.repos import GREEN_COMMAND

TWO = {"customer": ["x", "y"]}


class Fleet:
    def __init__(self, repo):
        self.repo = repo
        self.time = Time()
        self.machine = Machine(repo, self.time)

    def add(self, **routines):
        for name, fields in routines.items():
            self.repo.add_routine(name, **{"command": GREEN_COMMAND, **fields})
        push_at(self.repo, self.time.now)

    def tick(self, *names, red=(), days=0):
        """Return the leases that the tick ran, by routine."""
        self.time.advance(days=days, seconds=1)
        leases = {}

        def work(project, routine, lease, _):
            leases.setdefault(routine.name, []).append(lease)
            return end_run(project, routine, lease, "red" if routine.name in red else "green")

        tick(self.machine.local, names, RunOptions(), jobs=1, work=work)
        return leases

    def by_hand(self, name, status="green", **more):
        self.time.advance(seconds=1)
        lease = self.machine.admit(name, f"manual-{self.time.now}", "manual", **more)
        self.machine.end(lease, status=status)
        return lease.run_id

    def drift(self, name):
        return next(result for result in check(self.machine.project).results if result.name == name)

    def held(self, name):
        return "".join(finding.detail for finding in self.drift(name).findings if finding.kind == "held")


@pytest.fixture
def fleet(repo):
    return Fleet(repo)


def test_each_green_or_amber_run_fires_once_and_a_red_one_holds_back_the_whole_chain(fleet):
    fleet.add(a={}, b={"after": "a"}, c={"after": "b"})
    run_ids = [fleet.by_hand("a", status) for status in ("green", "amber", "red")]
    ran = fleet.tick()
    assert [lease.upstream for lease in ran["b"]] == [{"a": run_id} for run_id in run_ids[:2]]
    assert len(ran["c"]) == 2 and fleet.tick() == {}
    assert fleet.held("b") == f"it is held back, as run {run_ids[2]} of a was red"
    assert fleet.held("c") == "it is held back, as b is held back"
    fleet.by_hand("a")
    assert fleet.held("b") == fleet.held("c") == ""


def test_a_chain_may_be_longer_than_agents_may_fire_one_another(fleet):
    fleet.add(s0={}, **{f"s{number + 1}": {"after": f"s{number}"} for number in range(5)})
    fleet.by_hand("s0")
    assert list(fleet.tick()) == ["s1", "s2", "s3", "s4", "s5"]


def test_one_days_success_does_not_stand_in_for_the_next_days_red_run(origin, fleet):
    fleet.add(m={"matrix": TWO, "schedule": "0 7 * * *"}, total={"after": "m"})
    assert "total" not in fleet.tick(days=1, red=["m.x"])
    assert list(fleet.tick("m.x", days=1)) == ["m.x"]
    assert (fleet.held("total"), "it waits for m.y" in fleet.drift("total").detail) == ("", True)
    second = fleet.tick(red=["m.y"])
    assert list(second) == ["m.y"]
    assert second["m.y"][0].run_id in fleet.held("total")

    mended = fleet.by_hand("m.y")
    [lease] = fleet.tick()["total"]
    assert lease.upstream["m.y"] == mended
    assert lease.upstream["m.x"] == origin.lines("m.x")[1]["run_id"]


def test_a_trial_by_hand_does_not_stand_in_for_the_first_scheduled_run(fleet):
    fleet.add(m={"matrix": TWO, "schedule": "0 7 * * *"}, total={"after": "m"})
    fleet.by_hand("m.x")
    assert list(fleet.tick("m.y", days=1)) == ["m.y"]
    assert list(fleet.tick(red=["m.x"])) == ["m.x"]


def test_branches_of_different_lengths_are_joined_by_the_run_that_they_came_from(fleet):
    fleet.add(
        a={}, short={"after": "a"}, one={"after": "a"}, two={"after": "one"}, end={"after": ["short", "two"]}
    )
    fleet.by_hand("a")
    assert "end" not in fleet.tick(red=["one"])
    assert fleet.held("end") == "it is held back, as two is held back"
    fleet.by_hand("a")
    assert list(fleet.tick("one")) == ["one", "two"]
    ran = fleet.tick()
    assert [lease.upstream["short"] for lease in ran["end"]] == [ran["short"][0].run_id]


def test_a_matrix_after_a_matrix_is_held_back_member_by_member(fleet):
    fleet.add(m={"matrix": TWO, "schedule": "0 7 * * *"}, n={"matrix": TWO, "after": "m"})
    assert sorted(fleet.tick(days=1, red=["m.x"])) == ["m.x", "m.y", "n.y"]
    assert (bool(fleet.held("n.x")), fleet.held("n.y")) == (True, "")


def test_a_paused_follower_skips_and_a_disabled_one_is_left_alone(origin, fleet):
    fleet.add(a={}, b={"after": "a"}, c={"after": "a", "enabled": False}, d={"after": "b"})
    pause(fleet.machine.project, "b")
    run_id = fleet.by_hand("a")
    assert fleet.tick() == {}
    assert (outcomes(origin, "b"), outcomes(origin, "c")) == ([(f"after-{run_id}", "skipped")], [])
    assert fleet.held("d") == "it is held back, as b is paused"


def test_overlap_and_caps_apply_to_a_follower(origin, fleet):
    fleet.repo.configure(budget={"dailyUsd": 0.5})
    fleet.add(
        a={},
        b={"after": "a", "overlap": "coalesce"},
        dear={"after": "a", "command": None},
        c={"after": "dear"},
    )
    fleet.by_hand("a")
    fleet.by_hand("a")
    assert list(fleet.tick()) == ["b"]
    assert [outcome for _, outcome in outcomes(origin, "b")] == ["coalesced", "completed"]
    assert [outcome for _, outcome in outcomes(origin, "dear")] == ["rejected"] * 2
    assert "of dear was rejected" in fleet.held("c")


def test_the_fire_of_a_follower_with_an_error_waits_until_it_is_mended(fleet):
    fleet.add(a={}, b={"after": "a", "overlap": "sometimes"})
    run_id = fleet.by_hand("a")
    assert fleet.tick() == {}
    fleet.add(b={"after": "a"})
    assert fleet.tick()["b"][0].upstream == {"a": run_id}


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("---\n", ""),
        ("after", "aftr"),
        ("after", "<<<<<<< HEAD\nafter"),
        ("first", "frist"),
        ("first", "[first"),
        ("first", "b"),
        ("customer", "include"),
    ],
)
def test_a_follower_that_cannot_be_read_gets_its_fires_once_it_is_mended(fleet, right, wrong):
    fleet.add(first={}, b={"after": "first", "matrix": TWO})
    text = (fleet.repo.path / "routines/b.md").read_text()
    for ending in ("", "A second edit, which mends nothing."):
        fleet.repo.write("routines/b.md", text.replace(right, wrong, 1) + ending)
        fleet.add()
    run_id = fleet.by_hand("first")
    assert fleet.tick() == {} and fleet.drift("b").state == "misconfigured"
    fleet.repo.write("routines/b.md", text)
    fleet.add()
    ran = {name: [lease.upstream for lease in leases] for name, leases in fleet.tick().items()}
    assert ran == {"b.x": [{"first": run_id}], "b.y": [{"first": run_id}]}
    assert fleet.tick() == {}


def test_a_broken_file_is_owed_nothing_if_it_was_disabled_or_followed_another_routine(fleet):
    fleet.add(a={}, other={}, off={"after": "a", "enabled": False}, changed={"after": "a"})
    fleet.add(changed={"after": "other"})
    for name in ("off", "changed", "new"):
        fleet.repo.write(f"routines/{name}.md", "---\nafter: [\n---\n")
    fleet.add()
    fleet.by_hand("a")
    fleet.add(off={"after": "a"}, changed={"after": "a"}, new={"after": "a"})
    assert fleet.tick() == {}


@pytest.mark.parametrize("fault", [{"matrix": ["x", "y"]}, {"schedule": "now and then"}])
def test_a_member_that_ends_while_its_matrix_is_broken_completes_its_round(fleet, fault):
    fields = {"matrix": TWO, "schedule": "0 7 * * *"}
    fleet.add(m=fields, each={"matrix": TWO, "after": "m"}, total={"after": "m"})
    assert "total" in fleet.tick(days=1)
    [first] = fleet.tick("m.x", days=1)["m.x"]
    routine = fleet.machine.project.fleet.routines["m.y"]
    today = fleet.machine.admit("m.y", first.fire.occurrence, "schedule")
    fleet.add(m=fields | fault)
    end_run(fleet.machine.project, routine, today, "green")
    ran = fleet.tick()
    assert sorted(ran) == ["each.y", "total"]
    assert [lease.upstream for lease in ran["total"]] == [{"m.x": first.run_id, "m.y": today.run_id}]


def test_drift_says_that_a_run_by_hand_has_mended_a_red_scheduled_one(fleet):
    fleet.add(a={"schedule": "0 7 * * *"})
    fleet.tick(days=1, red=["a"])
    fleet.by_hand("a")
    assert "(red), and a later manual run was green; next fire" in fleet.drift("a").detail


def test_a_fire_that_no_runner_comes_for_is_drift(fleet):
    fleet.add(a={}, b={"after": "a"})
    fleet.by_hand("a")
    assert fleet.drift("b").state == "ok"
    fleet.time.advance(days=1)
    assert (fleet.drift("b").state, "still queued" in fleet.drift("b").detail) == ("silent", True)


def test_a_runner_that_lost_its_lease_fires_nothing(fleet):
    fleet.add(a={}, b={"after": "a"})
    slow = fleet.machine.admit("a", "event")
    fleet.time.advance(hours=1)
    assert len(fleet.tick()["b"]) == 1
    with pytest.raises(LeaseLost):
        fleet.machine.end(slow)
    assert fleet.tick() == {}
