"""When results add up to a fire. The origins here are those that `followers` gives them."""

from hypothesis import given
from hypothesis import strategies as st

from runner.occurrences.joins import MAX_ROUNDS, add_result
from runner.occurrences.model import UpstreamResult


class Join:
    def __init__(self, *upstream):
        self.upstream = upstream
        self.rounds = []
        self.fires = []

    def add(self, name, run_id, ending="green", **origins):
        outcome = {"green": "completed", "amber": "completed", "red": "failed"}.get(ending, ending)
        result = UpstreamResult(run_id, "red" if ending == "red" else "green", outcome, origins)
        fired = add_result(self.rounds, self.upstream, name, result)
        if fired:
            self.fires.append(sorted(result.run_id for result in fired.results.values()))


@given(
    st.data(), st.lists(st.lists(st.sampled_from(["green"] * 4 + ["red", "idle"]), min_size=3, max_size=3))
)
def test_rounds_with_one_origin_fire_once_each_in_whatever_order_their_results_come(data, rounds):
    events = [
        (name, number, ending)
        for number, endings in enumerate(rounds)
        for name, ending in zip("abc", endings, strict=True)
    ]
    join = Join(*"abc")
    for name, number, ending in data.draw(st.permutations(events)):
        join.add(name, f"{name}{number}", ending, daily=str(number))
    green = [number for number, endings in enumerate(rounds) if set(endings) == {"green"}]
    assert sorted(join.fires) == sorted([f"{name}{number}" for name in "abc"] for number in green)


@given(st.lists(st.tuples(*[st.sampled_from(["green", "green", "red", "idle", "skipped"])] * 2)))
def test_two_daily_schedules_fire_on_the_days_on_which_both_succeed(days):
    join = Join("a", "b")
    for day, (at_eight, at_nine) in enumerate(days):
        join.add("a", f"a{day}", at_eight, eight=str(day))
        join.add("b", f"b{day}", at_nine, nine=str(day))
    assert join.fires == [[f"a{day}", f"b{day}"] for day, both in enumerate(days) if set(both) == {"green"}]


def test_a_rare_routine_is_paired_with_the_newest_run_of_a_frequent_one_and_never_with_an_older():
    join = Join("hourly", "daily")
    for hour in range(3 * MAX_ROUNDS):
        join.add("hourly", f"h{hour}", hour=str(hour))
    assert len(join.rounds) == MAX_ROUNDS
    join.add("daily", "d1", day="1")
    join.add("daily", "d2", day="2")
    assert join.fires == [["d1", f"h{hour}"]]


def test_a_second_run_for_the_same_origin_takes_the_place_of_the_first():
    join = Join("a", "b")
    join.add("a", "a1", day="1", a="a1")
    join.add("a", "a2", "red", day="1", a="a2")
    join.add("b", "b1", day="1")
    assert join.fires == []
    join.add("a", "a3", day="1", a="a3")
    assert (join.fires, join.rounds) == ([["a3", "b1"]], [])


def test_the_result_of_a_routine_that_is_no_longer_followed_counts_for_nothing():
    join = Join("a", "b")
    join.add("a", "a1")
    join.upstream = ("b", "c")
    join.add("b", "b1")
    assert join.fires == []
    join.add("c", "c1")
    assert join.fires == [["b1", "c1"]]
