"""`routine status` on 1,000 daily routines with a month of lines, beside the last release.

It is measured cold, with nothing that an earlier command has kept, as on a new CI runner, and then again.
"""

import shutil
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from runner import clock
from runner.ledger.entry import Entry
from runner.project import Project
from runner.state.store import Transaction
from runner.state.tallies import Tally, read_tally, tally_key, write_tally
from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from scripts.bench.operate import MONTH_DAYS, fill
from scripts.bench.released import released_routine
from tests.support.repos import Clone


def schedule_of(number: int) -> str:
    """No two are alike."""
    minute_of_day = number * 7 % (24 * 60)
    return f"{minute_of_day % 60} {minute_of_day // 60} * * *"


def add_to_tallies(repo: Clone, runs: Sequence[Entry]) -> None:
    """Note the runs on the state refs, as the runner does. `status` checks the ledger against these."""

    def change(tx: Transaction) -> None:
        names = {run.routine for run in runs}
        tx.preload(map(tally_key, names))
        tallies = {name: read_tally(tx, name) or Tally() for name in names}
        for run in runs:
            tallies[run.routine].add(run)
        for name, tally in tallies.items():
            write_tally(tx, name, tally)

    Project.local(repo.path, repo.env).store.transact(change)


def main() -> None:
    with scratch_origin() as origin:
        repo = origin.first_clone
        fill(repo, MONTH_DAYS, schedule_of=schedule_of, last_fire=clock.now() - timedelta(minutes=1))
        repo.git("reset", "--quiet", "--hard")
        reader = Project.local(repo.path, repo.env).ledger.local_reader()
        runs = reader.since(clock.now() - timedelta(days=MONTH_DAYS))
        add_to_tallies(repo, sorted(runs, key=lambda run: run.ts))

        def status(program: str) -> Cost:
            return measure([program, "status"], repo.path, repo.env, expect=1)

        def cold() -> Cost:
            shutil.rmtree(repo.path / ".git/routine-runner", ignore_errors=True)
            return status("routine")

        again = partial(status, "routine")
        costs = medians({"cold": cold, "again": again, "released": partial(status, released_routine())})
    released = costs.pop("released")
    for name, ours in costs.items():
        report(f"status, {name}, wall", ours.seconds, released.seconds, "s", at_most=0.5)
        report(f"status, {name}, CPU", ours.cpu_seconds, released.cpu_seconds, "s", at_most=0.5)


if __name__ == "__main__":
    main()
