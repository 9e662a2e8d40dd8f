"""`routine validate` and `routine tick` on one matrix of 256, beside the same 256 routines as separate files.

Each program is timed whole, with its start-up. The remote is local, so a tick's CPU time includes the
server's side of git. With --runs N, a tick that runs N routines of each kind is timed too. For 256 that
takes ten minutes or more.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

from runner import clock
from runner.occurrences.model import RoutineState, write_state
from runner.project import Project
from runner.routine.matrix_field import MAX_MEMBERS
from runner.state.store import Transaction
from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from scripts.bench.validate import STEPS
from tests.support.repos import GREEN_COMMAND, Clone

CUSTOMERS = [f"customer-{number}" for number in range(MAX_MEMBERS)]
TARGET = 1.2


def add_routine(clone: Clone, name: str, customer: str, **fields: object) -> None:
    due = clock.now() - timedelta(hours=12)
    clone.add_routine(
        name,
        "\n".join([f"Report on {customer}.", *STEPS * 3]),
        schedule=f"0 {due.hour} * * *",
        outputs=[f"reports/{customer}/**"],
        **fields,
    )


def fill(clone: Clone, kind: str, count: int = MAX_MEMBERS, **fields: object) -> Clone:
    """The files repeat each other, as they would in a fleet that a matrix could replace."""
    if kind == "matrix":
        add_routine(clone, "report", "{{inputs.customer}}", matrix={"customer": CUSTOMERS[:count]}, **fields)
    else:
        for customer in CUSTOMERS[:count]:
            add_routine(clone, f"report-{customer}", customer, **fields)
    two_days_ago = clock.iso(clock.now() - timedelta(days=2))
    clone.env |= {"GIT_AUTHOR_DATE": two_days_ago, "GIT_COMMITTER_DATE": two_days_ago}
    clone.push()
    del clone.env["GIT_AUTHOR_DATE"], clone.env["GIT_COMMITTER_DATE"]
    return clone


def claim_until(clone: Clone, ago: timedelta) -> None:
    """Give each routine the state that it has once its fires have been claimed up to that long ago."""
    project = Project.local(clone.path, clone.env)
    assert project.fleet.routines and not project.fleet.broken

    def claim_all(tx: Transaction) -> None:
        for name in project.fleet.routines:
            write_state(tx, name, RoutineState(counts_from=clock.now() - ago))

    project.store.transact(claim_all)


def idle_tick(clone: Clone) -> Cost:
    """The idle cache is removed first, since with it neither tick would read a routine."""
    (clone.path / ".git/routine-runner/lull").unlink(missing_ok=True)
    return measure(["routine", "tick"], clone.path, clone.env)


def tick_that_runs_all(kind: str, count: int) -> Cost:
    with scratch_origin() as origin:
        clone = fill(origin.first_clone, kind, count, command=GREEN_COMMAND)
        claim_until(clone, timedelta(days=1))
        cost = measure(["routine", "tick"], clone.path, clone.env)
        assert [line["status"] for line in origin.lines()] == ["green"] * count
        return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, metavar="N", help="also time a tick that runs N routines")
    arguments = parser.parse_args()
    contenders: dict[str, Callable[[], Cost]] = {}
    tomorrow = clock.iso(clock.now() + timedelta(days=1))
    with ExitStack() as stack:
        for kind in ("matrix", "files"):
            clone = fill(stack.enter_context(scratch_origin()).first_clone, kind)
            claim_until(clone, timedelta(0))
            run = partial(measure, cwd=clone.path, env=clone.env)
            contenders[f"validate, {kind}"] = partial(run, ["routine", "validate", "--strict"])
            contenders[f"idle tick, {kind}"] = partial(idle_tick, clone)
            contenders[f"plan of a tick with all due, {kind}"] = partial(
                run, ["routine", "tick", "--plan", "--now", tomorrow]
            )
        costs = medians(contenders)
    if arguments.runs:
        busy_ticks = {
            f"tick that runs {arguments.runs}, {kind}": partial(tick_that_runs_all, kind, arguments.runs)
            for kind in ("matrix", "files")
        }
        costs |= medians(busy_ticks, rounds=3)
    for name, ours in costs.items():
        what = name.removesuffix(", matrix")
        if what != name:
            baseline = costs[f"{what}, files"]
            report(what, ours.cpu_seconds, baseline.cpu_seconds, "s of CPU", at_most=TARGET)
            report(what, ours.seconds, baseline.seconds, "s", at_most=TARGET)


if __name__ == "__main__":
    main()
