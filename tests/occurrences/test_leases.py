from datetime import timedelta

import pytest

from runner.clock import Deadline
from runner.ledger.submission import FileChange
from runner.occurrences.admission import Lease, LeaseLost, Waiting
from runner.occurrences.lease import LEASE_TAKEN
from runner.occurrences.service import pause
from tests.support.machines import Machine, Time, end_run, outcomes

PART = FileChange("reports/job/part.md", b"So far \xff", None, executable=True)


@pytest.fixture
def time():
    return Time()


@pytest.fixture
def pair(origin, repo, time):
    repo.add_routine("job")
    repo.configure(leaseSeconds=600)
    repo.push()
    return Machine(repo, time), Machine(origin.clone(), time)


def test_a_holder_that_wakes_after_its_lease_was_taken_can_save_nothing(origin, pair, time):
    first, second = pair
    stale, stop = first.admit("job", "one"), Deadline()
    time.advance(minutes=11)
    fresh = second.admit("job", "one")
    assert (fresh.run_id, fresh.attempt) == (stale.run_id, 2)
    held = first.hold(stale, stop)
    for act in (
        lambda: held.authorise(stale.authorised_usd + 0.01),
        lambda: held.checkpoint("late", [PART], 0, 0),
        lambda: first.end(stale, files=[PART]),
    ):
        with pytest.raises(LeaseLost):
            act()
    assert stop.reason == LEASE_TAKEN
    second.end(fresh)
    assert [line["attempt"] for line in origin.lines()] == [2]
    assert b"So far" not in origin.all_objects()


def test_a_holder_that_is_late_but_was_not_taken_over_still_publishes(origin, pair, time):
    lease = pair[0].admit("job", "one")
    time.advance(hours=3)
    assert pair[0].end(lease).receipt.where == "landed"


@pytest.mark.parametrize(("holder", "ticker"), [(-5, 0), (0, 5)])
def test_a_clock_five_minutes_off_steals_nothing(origin, repo, time, holder, ticker):
    repo.add_routine("job")
    repo.push()
    running, other = (Machine(origin.clone(), time, timedelta(minutes=skew)) for skew in (holder, ticker))
    lease = running.admit("job", "one")
    time.advance(minutes=4)  # Three renewals in a row have failed, too.
    assert other.tick().runs == []
    assert isinstance(other.admit("job", "one"), Waiting)
    assert running.end(lease).receipt.where == "landed"


def test_a_dead_run_resumes_with_its_checkpoint_and_pays_for_its_last_request(origin, pair, time):
    first, second = pair
    held = first.hold(first.admit("job", "one"))
    held.authorise(0.7)
    gone = FileChange("reports/job/old.md", None, "0" * 40)
    held.checkpoint("page 3", [gone, PART], 0.1, 7)
    held.authorise(0.4)
    time.advance(minutes=11)
    second.tick(cost_usd=0.05)
    (lease,) = second.started
    assert lease.checkpoint[:3] == ("page 3", (gone, PART), True)
    assert (lease.tool_calls, lease.ceiling_usd) == (7, 1)
    assert 0.4 <= lease.spent_usd <= 0.5
    assert origin.refs() == ["refs/routines/state/routine/job", "refs/routines/state/tally/job"]


def test_spend_is_pushed_in_steps(origin, pair):
    held, seen = pair[0].hold(pair[0].admit("job", "one")), set()
    for cents in range(1, 51):
        held.authorise(cents / 100)
        seen.add(charged := pair[1].state("job").leases[0].charged_usd)
        assert charged >= cents / 100
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("fields", "is_authorised"), [({}, True), ({"gate": "true"}, False), ({"setup": "true"}, False)]
)
def test_a_lease_records_spend_ahead_only_where_the_model_is_asked_at_once(repo, pair, fields, is_authorised):
    repo.add_routine("job", **fields)
    repo.push()
    lease = pair[0].admit("job", "one")
    assert lease.spent_usd == 0
    assert pair[1].state("job").leases[0].charged_usd == lease.authorised_usd < 0.5
    assert (lease.authorised_usd > 0) == is_authorised


def test_three_dead_attempts_end_as_one_lost_line_that_keeps_the_files(origin, pair, time):
    for attempt in (1, 2, 3):
        lease = pair[attempt % 2].admit("job", "one")
        pair[attempt % 2].hold(lease).checkpoint("x", [PART], lease.spent_usd + 0.1, 1)
        time.advance(minutes=11)
    assert pair[0].tick().exit_code == 1
    (line,) = origin.lines()
    assert (line["status"], line["outcome"], line["attempt"]) == ("red", "lost", 3)
    assert line["cost_usd"] == pytest.approx(0.3)
    assert PART.path not in origin.files()
    assert any(path.endswith(PART.path) for path in origin.files())


def test_a_dead_run_with_nothing_left_to_spend_is_lost(origin, pair, time):
    pair[0].hold(pair[0].admit("job", "one")).authorise(1.0)
    time.advance(minutes=11)
    assert pair[1].admit("job", "one").outcome == "lost"
    assert origin.lines()[0]["cost_usd"] == 1


@pytest.mark.parametrize("change", ["none", "edited", "paused", "deleted"])
def test_a_tick_resumes_a_dead_manual_run_only_if_it_would_be_the_same_run(origin, repo, pair, time, change):
    pair[0].admit("job", "by-hand", "manual")
    if change == "edited":
        repo.add_routine("job", "Something else.")
    elif change == "deleted":
        (repo.path / "routines/job.md").unlink()
    elif change == "paused":
        pause(pair[0].project, "job")
    repo.push()
    time.advance(minutes=11)
    pair[1].tick()
    assert outcomes(origin) == [("by-hand", "completed" if change == "none" else "lost")]


def test_a_result_outlives_an_outage_and_is_not_run_again(origin, repo, time):
    repo.add_routine("job")
    repo.configure(leaseSeconds=1)
    repo.push()
    machine = Machine(repo, time)
    lease = machine.admit("job", "one")
    project, away = machine.project, origin.path.with_name("away")
    origin.path.rename(away)
    receipt = end_run(project, project.fleet.get("job"), lease, files=[PART]).receipt
    away.rename(origin.path)
    assert (receipt.where, origin.lines()) == ("parked locally", [])
    time.advance(hours=1)
    assert machine.tick().exit_code == 0
    assert (machine.started, outcomes(origin)) == ([], [("one", "completed")])
    assert PART.path in origin.files()
    assert machine.tick().messages == []


def test_a_kept_result_is_fenced_too(origin, pair, time):
    first, second = pair
    lease = first.admit("job", "one")
    origin.hook("pre-receive", "exit 1")
    assert first.end(lease, files=[PART]).receipt.where == "parked locally"
    origin.hook("pre-receive", "exit 0")
    time.advance(minutes=11)
    second.tick()
    assert "its kept result is dropped" in first.tick().messages[0]
    assert [line["attempt"] for line in origin.lines()] == [2]


def test_files_that_the_remote_refuses_do_not_hold_back_the_line(origin, pair):
    scan = 'while read old new ref; do git grep -q "So far" $new 2>/dev/null && exit 1; done; exit 0'
    origin.hook("pre-receive", scan)
    result = pair[0].end(pair[0].admit("job", "one"), files=[PART])
    assert result.receipt.where == "landed"
    assert origin.lines()[0]["status"] != "green"
    assert [file.read_bytes() for file in pair[0].clone.path.glob(".git/**/part.md")] == [PART.content]
    assert isinstance(pair[1].admit("job", "two"), Lease)
