"""A fleet on three unreliable machines: the real tick, admit and ledger code on real git.

Routines with a ladder or `batch` get real runs against a scripted model, and the others scripted runs.
Time is simulated. The fires that should have happened come from cronsim, which the product does not use.
"""

import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import repeat, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from runner.clock import iso
from runner.git.remote import Pushed, Remote
from runner.ledger.deferred import is_deferred_ref
from runner.ledger.submission import FileChange
from runner.occurrences.admission import LeaseLost
from runner.run.options import RunOptions
from runner.scheduler.dispatch import run_lease
from runner.scheduler.tick import tick
from tests.support.batches_api import BatchesApi
from tests.support.machines import Machine, Time, end_run, held_by_hand, push_at
from tests.support.messages_api import finish, use

BUDGET_USD = 0.5
SKEWS = (timedelta(minutes=-2), timedelta(), timedelta(minutes=3))
ZONES = ("America/New_York", "Europe/London", "Australia/Sydney", "UTC")
SCHEDULES = ("30 1 * * *", "0 9 * * 1-5", "15 2 * * *", "0 7 * * 1", "45 0,13 * * *", "0 18 * * 2,6")
OVERLAPS = ("queue_all", "skip", "coalesce", "replace", "parallel")
CATCH_UPS = ("latest", "all", "none", "latest")
LADDER = {"model": ["haiku", "sonnet"], "tools": ["Glob"]}
KINDS = (
    {"gate": "true"},
    {},
    LADDER,
    {"gate": "true"},
    {"batch": True, "tools": ["Glob"]},
    {},
    {**LADDER, "batch": True},
)


class Killed(BaseException):
    """The machine died here."""


@dataclass(frozen=True)
class Scenario:
    seed: int
    routines: int
    start: str
    days: int
    daily_usd: float
    minutes_between_ticks: int = 60
    dropped: float = 0.7
    mishaps: float = 0.08  # For each of: killed, frozen past its lease, overlapped by another tick.


@dataclass
class Findings:
    fires: int = 0
    events: Counter = field(default_factory=Counter)
    outcomes: Counter = field(default_factory=Counter)
    dearest_run_usd: float = 0.0
    dearest_day_usd: float = 0.0
    violations: list = field(default_factory=list)


class UnreliableRemote(Remote):
    def __init__(self, repository, world):
        super().__init__(repository)
        self._world = world

    def push(self, updates, **options):
        self._world.maybe_die("killed before a push", 0.1)
        pushed = super().push(updates, **options)
        self._world.maybe_die("killed after a push", 0.1)
        if pushed.outcome == "done" and self._world.happens("reply lost", 0.3):
            return Pushed("raced", in_doubt=True)
        return pushed


class World:
    def __init__(self, origin, scenario):
        self.origin, self.scenario = origin, scenario
        self.random = random.Random(scenario.seed)
        self.time = Time(scenario.start)
        self.began = self.time.now
        self.findings = Findings()
        self.calm = False
        self.spent = defaultdict(float)  # What the provider would really bill, by run.
        self.finished = Counter()
        self.busy = set()
        self.schedules = self._write_fleet()
        self.api = BatchesApi(repeat(self._reply), hit_rate=0.7, seed=scenario.seed)

    def run(self):
        with self.api:
            self.machines = [self._machine(skew) for skew in SKEWS]
            return self._run()

    def _run(self):
        end = self.began + timedelta(days=self.scenario.days)
        while self.time.now < end:
            self.time.advance(minutes=self.scenario.minutes_between_ticks)
            if self.random.random() >= self.scenario.dropped:
                self.tick()
        self.calm = True
        for machine in self.machines:  # Each may hold a result of its own, and the last sees leases expire.
            self.time.advance(minutes=20)
            self.tick(machine)
        self._audit(self.time.now + SKEWS[-1])
        return self.findings

    def tick(self, machine=None):
        idle = [each for each in self.machines if each not in self.busy]
        if not idle:
            return
        machine = machine or self.random.choice(idle)
        self.busy.add(machine)
        self.findings.events["ticks"] += 1
        began = self.time.now
        try:
            ticked = tick(machine.local, (), RunOptions(), jobs=1, work=self._work)
            self.findings.violations += [text for text in ticked.problems if "taken over" not in text]
            self._audit_deferred(machine, began)
        except Killed:
            pass
        self.busy.remove(machine)

    def happens(self, event, weight=1.0):
        if hit := not self.calm and self.random.random() < self.scenario.mishaps * weight:
            self.findings.events[event] += 1
        return hit

    def maybe_die(self, event, weight=1.0):
        if self.happens(event, weight):
            raise Killed

    def _work(self, project, routine, lease, options):
        self.findings.events["resumed" if lease.attempt > 1 else "started"] += 1
        if routine.batch or routine.ladder:
            return self._run_agent(project, routine, lease, options)
        held, cost = held_by_hand(project, routine, lease), 0.0
        try:
            is_idle = bool(routine.gate) and self.random.random() < 0.7
            for step in range(0 if is_idle else 2):
                worst = min(0.2, lease.ceiling_usd - lease.spent_usd - cost)
                held.authorise(lease.spent_usd + cost + worst)
                billed = worst * self.random.choice((0.1, 0.3, 1.0))
                cost += billed
                self.spent[lease.run_id] += billed
                self.maybe_die("killed in a request", 0.5)
                if not step and self.happens("checkpoint", 3):
                    file = FileChange(f"reports/{routine.name}/part.md", b"So far", None)
                    held.checkpoint("half", [file], lease.spent_usd + cost, 1)
            self._meanwhile()
            result = end_run(project, routine, lease, cost_usd=cost, idle=is_idle)
        except LeaseLost:
            self.findings.events["fenced"] += 1
            raise
        self.finished[routine.name, lease.fire.occurrence] += 1
        return result

    def _run_agent(self, project, routine, lease, options):
        billed_before = self.api.billed_usd
        options = replace(options, progress=lambda _: self.maybe_die("killed in an agent's run", 0.08))
        try:
            result = run_lease(project, routine, lease, options)
        finally:
            self.spent[lease.run_id] += self.api.billed_usd - billed_before
        self.finished[routine.name, lease.fire.occurrence] += 1
        return result

    def _reply(self, body):
        """Write a file and then finish, at some length. The cheap model fails half of the time."""
        length = self.random.choice((100, 3000, 12_000))
        if len(body["messages"]) == 1:
            return use("Glob", pattern="*.md").but(output_tokens=length)
        has_failed = "haiku" in body["model"] and self.random.random() < 0.5
        return finish("red" if has_failed else "green").but(output_tokens=length)

    def _meanwhile(self):
        if self.happens("frozen past its lease", 1):
            self.time.advance(minutes=self.random.choice((20, 900)))
            self.tick()
        elif self.happens("overlapped by a tick"):
            self.time.advance(minutes=4)
            self.tick()

    def _write_fleet(self):
        clone, schedules = self.origin.first_clone, {}
        for index in range(self.scenario.routines):
            name, cron, zone = (
                f"job-{index}",
                SCHEDULES[index % len(SCHEDULES)],
                ZONES[index // 2 % len(ZONES)],
            )
            clone.add_routine(
                name,
                schedule=cron,
                timezone=zone,
                overlap=OVERLAPS[index % len(OVERLAPS)],
                **KINDS[index % len(KINDS)],
                catch_up=self.random.choice(CATCH_UPS),
                budget={"max_cost_usd": BUDGET_USD, "max_runtime_minutes": 30},
            )
            schedules[name] = cron, zone
        clone.configure(pauseAfterFailures=1000, budget={"dailyUsd": self.scenario.daily_usd})
        push_at(clone, self.began)
        return schedules

    def _machine(self, skew):
        clone = self.origin.clone()
        clone.env |= self.api.env
        machine = Machine(clone, self.time, skew)
        machine.local = replace(machine.local, remote=UnreliableRemote(machine.local.repository, self))
        return machine

    def _audit(self, until):
        found, lines = self.findings, self.origin.lines()
        found.outcomes.update(line["outcome"] for line in lines)
        for name, (cron, zone) in self.schedules.items():
            local = takewhile(
                lambda fire: fire <= until, CronSim(cron, self.began.astimezone(ZoneInfo(zone)))
            )
            fires = [iso(fire.astimezone(UTC)) for fire in local]
            counted = Counter(f for line in lines if line["routine"] == name for f in _covered(line, fires))
            found.fires += len(fires)
            wrong = sorted(fire for fire in {*fires, *counted} if counted[fire] != (fire in fires))
            found.violations += [f"{name} {fire} has {counted[fire]} lines" for fire in wrong]
        found.violations += [f"{key} finished {n} times" for key, n in self.finished.items() if n > 1]
        found.violations += [
            f"{ref} is left" for ref in self.origin.refs() if re.search("parked/(?!.*-idle-)|checkpoint", ref)
        ]
        found.events["batched turns"] = sum(self.api.in_batches)
        found.events["ladders climbed"] = sum(len(line.get("rungs", ())) > 1 for line in lines)
        found.violations += self.api.refusals
        self._audit_money(lines)

    def _audit_deferred(self, machine, tick_began):
        """A tick that was not killed leaves no line waiting for over a day."""
        for ref in filter(is_deferred_ref, machine.local.remote.latest.refs):
            since = datetime.fromtimestamp(int(ref.rpartition("/")[2].partition("-")[0]) / 1000, UTC)
            self.findings.events["batches seen deferred"] += 1
            if tick_began - since > timedelta(days=1):
                self.findings.violations.append(f"{ref} has waited since {since}")

    def _audit_money(self, lines):
        found, days = self.findings, defaultdict(float)
        recorded = {line["run_id"]: line.get("cost_usd", 0.0) for line in lines}
        for run_id, usd in self.spent.items():
            if not usd - 1e-6 <= recorded.get(run_id, 0.0) <= BUDGET_USD + 1e-6:
                found.violations.append(f"{run_id} spent {usd}, and its line says {recorded.get(run_id)}")
        for line in lines:
            days[datetime.fromisoformat(line["ts"]).date()] += line.get("cost_usd", 0.0)
        found.dearest_run_usd, found.dearest_day_usd = max(self.spent.values()), max(days.values())
        cap = self.scenario.daily_usd
        found.violations += [f"{day} cost {usd}" for day, usd in days.items() if usd > cap + 1e-6]


def _covered(line, fires):
    """The fires that a line accounts for. A missed line names its range, and how many that holds."""
    if line["outcome"] == "missed" and (
        span := re.search(r"(\d+) fires, from (\S+) to (\S+)", line["bullets"][1])
    ):
        inside = [fire for fire in fires if span[2] <= fire <= span[3]]
        return inside if len(inside) == int(span[1]) else [f"{span[0]} (miscounted)"]
    return [line["occurrence"]]
