import json

import pytest

from runner.clock import Deadline
from runner.errors import RunnerError
from runner.occurrences.admission import Lease, Waiting
from runner.occurrences.fire import MAX_CHAIN, Fire
from runner.occurrences.model import MAX_QUEUED, Occurrence, read_state, write_state
from runner.occurrences.service import queue_editor
from runner.run.options import RunOptions
from runner.scheduler.dispatch import dispatch, dispatch_next
from runner.scheduler.tick import tick
from runner.state.transactions import transact_and_land
from tests.support.git_http import protect
from tests.support.machines import Machine, Time, outcomes, push_at
from tests.support.repos import GREEN_COMMAND


@pytest.fixture
def time():
    return Time()


@pytest.fixture
def machine(repo, time):
    repo.add_routine("job")
    repo.add_routine("skipper", overlap="skip")
    repo.add_routine("hourly", schedule="0 * * * *")
    push_at(repo, time.now)
    return Machine(repo, time)


def queue(machine, fires):
    project = machine.project
    return transact_and_land(
        project.store, project.ledger, lambda tx: [queue_editor(project).enqueue(tx, fire) for fire in fires]
    )[0]


def test_a_payload_stays_with_its_receiver_which_may_come_back_hours_later(origin, machine, time):
    first = machine.admit("job", "first", payload={"title": "private words"})
    assert isinstance(machine.admit("job", "second", text="more private words"), Waiting)
    time.advance(hours=5)
    assert machine.tick("job").runs == []
    assert isinstance(machine.admit("job", "first"), Waiting)
    again = machine.admit("job", "first", payload={"title": "private words"})
    assert (again.run_id, again.attempt) == (first.run_id, 2)
    machine.end(again)
    machine.end(machine.admit("job", "second", text="more private words"))
    assert outcomes(origin) == [("first", "completed"), ("second", "completed")]
    assert b"private words" not in origin.all_objects()


def test_receivers_that_are_gone_block_nothing_for_long_and_end_as_lost(origin, machine, time):
    running = machine.admit("hourly", "running")
    for number in range(6):
        machine.admit("hourly", f"gone-{number}", payload={})
    time.advance(hours=1)
    machine.end(running)
    for _ in range(4):
        machine.tick()
        time.advance(minutes=2)
    assert [lease.fire.occurrence for lease in machine.started] == ["2026-06-01T09:00:00Z"]
    assert "lost" not in dict(outcomes(origin)).values()
    time.advance(hours=6)
    machine.tick()
    assert [name for name, outcome in outcomes(origin) if outcome == "lost"] == [
        f"gone-{n}" for n in range(6)
    ]


def test_a_receiver_behind_a_very_long_run_is_not_given_up_on(machine, time):
    running = machine.admit("job", "running")
    machine.admit("job", "patient", payload={})
    time.advance(days=1)
    machine.hold(running).authorise(0.9)
    machine.tick("job")
    machine.end(running)
    machine.tick("job")
    assert isinstance(machine.admit("job", "patient", payload={}), Lease)


@pytest.mark.parametrize(("trigger", "lines"), [("manual", [("next", "skipped")]), ("event", [])])
def test_a_wait_that_is_stopped_gives_up_a_manual_fire_and_keeps_an_event(origin, machine, trigger, lines):
    machine.admit("job", "running")
    project, fire = machine.project, Fire("job", "next", trigger, payload={})
    dispatch(project, project.fleet.get("job"), fire, RunOptions(Deadline(0)))
    assert (outcomes(origin), len(machine.state("job").queue)) == (lines, 1 - len(lines))


def test_what_a_tick_had_no_time_to_start_is_left_for_a_worker(origin, repo, machine, time):
    repo.add_routine("script", schedule="0 * * * *", command=GREEN_COMMAND, sandbox="none")
    push_at(repo, time.now)
    time.advance(hours=1)
    ticked = tick(machine.local, ["script"], RunOptions(), start_by=Deadline(0))
    assert (ticked.runs, ticked.exit_code, len(ticked.messages)) == ([], 0, 1)
    project = machine.project
    ran, nothing = (dispatch_next(project, project.fleet.get("script"), RunOptions()) for _ in range(2))
    assert (ran.entry.status, nothing) == ("green", None)


def test_a_dead_run_cannot_wake_into_a_place_that_was_given_away(machine, time):
    dead = machine.admit("skipper", "dead", payload={})
    time.advance(minutes=12)
    assert isinstance(machine.admit("skipper", "next"), Lease)
    with pytest.raises(RunnerError, match="taken over"):
        machine.end(dead)


def test_state_stays_small_and_the_ledger_remembers_the_rest(origin, machine):
    machine.admit("skipper", "running")
    queue(machine, [Fire("skipper", f"event-{number}", "routine") for number in range(100)])
    machine.admit("skipper", "one more")
    assert len(origin.read("state.json", "refs/routines/state/routine/skipper")) < 3000
    assert machine.state("skipper").ended_run("event-0") is None
    again = machine.admit("skipper", "event-0")
    assert (again.outcome, again.run_id) == ("duplicate", origin.lines()[0]["run_id"])


def test_an_occurrence_is_not_forgotten_while_its_line_is_only_parked(origin, machine):
    protect(origin, "main")
    machine.admit("skipper", "running")
    queue(machine, [Fire("skipper", f"event-{number}", "routine") for number in range(70)])
    assert machine.admit("skipper", "event-0").outcome == "duplicate"


def test_a_full_queue_refuses_and_says_so(origin, machine, time):
    def fill(tx):
        state = read_state(tx, "job")
        state.queue = [Occurrence(f"run-{n}", f"event-{n}", "event", time.now) for n in range(MAX_QUEUED - 1)]
        write_state(tx, "job", state)

    machine.project.store.transact(fill)
    assert isinstance(machine.admit("job", "last"), Waiting)
    refused = machine.admit("job", "too many")
    assert (refused.outcome, refused.exit_code) == ("rejected", 1)
    assert "1,000" in json.dumps(origin.lines())


def test_any_tick_runs_an_enqueued_fire_once_and_chains_are_capped(origin, machine, time):
    places = {"slack": {"options": {}, "thread": "1.5"}}
    fire = Fire("job", "reminder-1", "reminder", "Look again.", depth=MAX_CHAIN, places=places)
    deeper, unknown = (
        Fire("job", "deeper", "routine", depth=MAX_CHAIN + 1),
        Fire("nobody", "x", "routine"),
    )
    answers = queue(machine, [fire, fire, deeper, unknown])
    assert [answer is None for answer in answers] == [True, True, False, False]
    other = Machine(origin.clone(), time)
    other.tick()
    queue(machine, [fire])
    other.tick()
    assert [lease.fire for lease in other.started] == [fire]


def test_what_is_queued_for_a_routine_that_is_then_disabled_is_accounted_for(origin, repo, machine):
    queue(machine, [Fire("job", "queued", "routine")])
    repo.add_routine("job", enabled=False)
    repo.push()
    machine.tick()
    assert machine.admit("job", "event").outcome == "skipped"
    assert outcomes(origin) == [("queued", "skipped"), ("event", "skipped")]
    assert isinstance(machine.admit("job", "by-hand", "manual"), Lease)
