"""The real engine on real clones, in this process, with a clock that the test moves."""

from dataclasses import replace
from datetime import timedelta

from runner.clock import Deadline, parse_instant
from runner.ledger.entry import Entry
from runner.ledger.submission import Submission
from runner.occurrences.fire import Fire
from runner.occurrences.lease import LeaseKeeper
from runner.occurrences.model import read_state
from runner.occurrences.service import admit
from runner.project import Project
from runner.run.options import RunOptions, RunResult
from runner.scheduler.tick import tick
from tests.support.repos import BULLETS


class Time:
    def __init__(self, start="2026-06-01T08:00:00Z"):
        self.now = parse_instant(start)

    def set(self, instant):
        self.now = parse_instant(instant)

    def advance(self, **length):
        self.now += timedelta(**length)


def push_at(clone, instant):
    """Push the clone's edits in a commit of that date."""
    clone.env["GIT_COMMITTER_DATE"] = clone.env["GIT_AUTHOR_DATE"] = parse_instant(str(instant)).isoformat()
    clone.push()
    del clone.env["GIT_COMMITTER_DATE"], clone.env["GIT_AUTHOR_DATE"]


def held_by_hand(project, routine, lease, stop=None):
    """A hold with no renewing thread, as real time means nothing here."""
    return LeaseKeeper(project, routine, lease, stop or Deadline())


def end_run(project, routine, lease, status="green", cost_usd=0.0, files=(), soft=False, idle=False):
    """Settle a lease as a run would, without running anything."""
    entry = Entry(
        project.clock(),
        routine.name,
        status,
        tuple(BULLETS),
        run_id=lease.run_id,
        outcome="failed" if status == "red" else "idle" if idle else "completed",
        occurrence=lease.fire.occurrence,
        trigger=lease.fire.trigger,
        attempt=lease.attempt,
        cost_usd=round(lease.spent_usd + cost_usd, 6),
    )
    held = held_by_hand(project, routine, lease)
    receipt = held.finish(Submission(entry, tuple(files)), counts_to_trip=soft)
    return RunResult(receipt.entry, receipt, None, (), int(status == "red"))


class Machine:
    def __init__(self, clone, time, skew=timedelta()):
        self.clone = clone
        self.local = replace(Project.local(clone.path, clone.env), clock=lambda: time.now + skew)
        self.started = []

    @property
    def project(self):
        return self.local.on_remote()

    def state(self, name):
        return read_state(self.local.store.view(), name)

    def admit(self, name, occurrence, trigger="event", **more):
        project = self.project
        return admit(project, project.fleet.get(name), Fire(name, occurrence, trigger, **more))

    def hold(self, lease, stop=None):
        project = self.project
        return held_by_hand(project, project.fleet.get(lease.fire.routine), lease, stop)

    def end(self, lease, **result):
        project = self.project
        return end_run(project, project.fleet.get(lease.fire.routine), lease, **result)

    def tick(self, *names, **result):
        """A tick whose runs end at once, with that result."""

        def work(project, routine, lease, _):
            self.started.append(lease)
            return end_run(project, routine, lease, **result)

        return tick(self.local, names, RunOptions(), jobs=1, work=work)


def outcomes(origin, name=""):
    return [(line["occurrence"], line["outcome"]) for line in origin.lines(name)]
