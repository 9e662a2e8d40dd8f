"""`routine status` says the same whatever state its cache is in, and reads only what has changed."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.clock import parse_instant
from runner.ledger import summary_cache
from runner.ledger.reader import Reader
from runner.ledger.storage import MonthlyFiles
from runner.ledger.submission import Submission
from runner.ledger.summary_cache import FILE_NAME, SummaryCache
from runner.occurrences.service import shortfall
from runner.state.tallies import add_to_tally
from runner.views.fleet_view import FleetView
from runner.views.overview import overview
from tests.support.machines import push_at
from tests.support.repos import Origin
from tests.support.sample_fleet import LAYOUT, project_at, run_at, write_runs

START = parse_instant("2026-06-30T10:20:00Z")
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


class Fleet:
    """A small fleet with a history. Each method in CHANGES alters something that a summary depends on."""

    def __init__(self, clone, seed=0):
        self.clone = clone
        self.chance = random.Random(seed)
        self.now = START
        self.names = ["team/plan", "watch"]
        self.cache_file = clone.path / ".git/routine-runner" / FILE_NAME
        self.runs = {name: [] for name in self.names}
        self.configure()
        for name in self.names:
            clone.add_routine(name, schedule="0 9 * * *")
            for back in reversed(range(33)):
                self.write_run(name, START - back * DAY - HOUR)
        push_at(clone, START - 40 * DAY)
        for runs in self.runs.values():
            self.tally(runs[-1])

    def configure(self, **settings):
        self.clone.configure(
            budget={"monthlyUsd": 9}, workspaces={"team": {"budget": {"dailyUsd": 2}}}, **settings
        )

    def new_run(self, name, at, **fields):
        usual = {
            "cost_usd": self.chance.uniform(0.1, 0.2),
            "status": self.chance.choice(["green", "green", "amber", "red"]),
            "tokens": {"input": self.chance.randrange(9000)},
            "model": self.chance.choice(["one", "another"]),
            "tool_calls": 3,
        }
        return run_at(name, at, **usual | fields)

    def write_run(self, name, at, **fields):
        run = self.new_run(name, at, **fields)
        self.runs.setdefault(name, []).append(run)
        write_runs(self.clone, [run])

    def report(self):
        fleet = overview(FleetView.open(project_at(self.clone, self.now)))
        return json.dumps(
            [fleet.to_json(), fleet.costs.to_json(), [row.last and row.last.ran_as for row in fleet.routines]]
        )

    def report_without_cache(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(FleetView, "open_summary_cache", lambda view: SummaryCache(view.reader, view.now))
            return self.report()

    def run(self):
        self.write_run(self.names[0], self.now, cost_usd=3, tool_calls=0, status="green")

    def run_by_hand_many_times(self):
        for number in range(13):
            self.write_run(self.names[0], self.now - timedelta(seconds=number), trigger="manual")

    def amend(self):
        write_runs(self.clone, [replace(self.runs["team/plan"][-2], ts=self.now, status="red", cost_usd=2)])

    def miss(self):
        self.write_run(self.names[0], self.now - 23 * HOUR, outcome="missed", cost_usd=None)
        self.write_run(self.names[0], self.now - 2 * HOUR)

    def write_future_line(self):
        self.write_run(self.names[0], self.now + HOUR)

    def damage_a_line(self):
        with (self.clone.path / LAYOUT.lines_path(self.runs["team/plan"][-1])).open("a") as file:
            file.write('{"ts":"2026-06-30T\n')

    def move(self):
        (self.clone.path / "routines/team/plan.md").unlink(missing_ok=True)
        self.names[0] = "moved"
        self.clone.add_routine("moved", schedule="0 9 * * *")
        self.configure(formerNames={"moved": ["team/plan"]})

    def drop_schedule_and_tools(self):
        self.clone.add_routine(self.names[0], command="true")

    def defer(self):
        self.save(self.new_run(self.names[0], self.now, outcome="idle", status="green", cost_usd=None))

    def park(self):
        self.save(self.new_run(self.names[0], self.now))

    def park_a_landed_run(self):
        self.save(replace(self.runs["team/plan"][-1], cost_usd=1.5))

    def save(self, entry):
        project = project_at(self.clone, self.now)
        project.remote.push(project.ledger.saving_updates([Submission(entry)], project.remote.snapshot()))

    def lose_a_run(self):
        self.tally(self.new_run(self.names[0], self.now, cost_usd=4))

    def tally(self, entry):
        project = project_at(self.clone, self.now)
        project.store.transact(lambda tx: add_to_tally(tx, project.ledger, entry))

    def wait_two_hours(self):
        self.now += 2 * HOUR

    def wait_a_day(self):
        self.now += DAY

    def set_clock_back(self):
        self.now -= 3 * HOUR

    def damage_the_cache(self):
        content = bytearray(self.cache_file.read_bytes())
        digits = [index for index, byte in enumerate(content) if byte in b"12345678"]
        for index in self.chance.sample(digits[len(digits) // 4 :], 20):
            content[index] += 1
        self.cache_file.write_bytes(content)

    def check_after(self, changes):
        assert self.report() == self.report_without_cache()
        for change in changes:
            self.now += timedelta(minutes=1)
            getattr(self, change)()
            if self.clone.git("status", "--porcelain"):
                push_at(self.clone, START - 40 * DAY)
            expected = self.report_without_cache()
            assert self.report() == expected, change
        assert self.report() == expected


CHANGES = (
    *("run", "run_by_hand_many_times", "amend", "miss", "write_future_line", "damage_a_line", "move"),
    *("drop_schedule_and_tools", "defer", "park", "park_a_landed_run", "lose_a_run"),
    *("wait_two_hours", "wait_a_day", "set_clock_back", "damage_the_cache"),
)


@pytest.mark.parametrize(
    "changes",
    [
        ("set_clock_back", "wait_a_day", "amend", "damage_the_cache", "run", "drop_schedule_and_tools"),
        ("defer", "defer", "park_a_landed_run", "park", "lose_a_run", "move", "defer"),
        ("miss", "wait_two_hours", "write_future_line", "wait_two_hours", "damage_a_line"),
        ("run_by_hand_many_times", "wait_a_day", "wait_a_day", "drop_schedule_and_tools"),
    ],
    ids=lambda changes: changes[0],
)
def test_each_change_shows_through_a_warm_cache(repo, changes):
    Fleet(repo).check_after(changes)


@settings(max_examples=4)
@given(changes=st.permutations(CHANGES), seed=st.integers(0, 1000))
def test_the_cache_never_changes_the_report(tmp_path_factory, changes, seed):
    Fleet(Origin(tmp_path_factory.mktemp("fleet")).first_clone, seed).check_after(changes[:8])


@pytest.fixture
def routines_read(monkeypatch):
    names = set()
    month_lines = MonthlyFiles.month_lines

    def noting(storage, routine, month):
        names.add(routine)
        return month_lines(storage, routine, month)

    monkeypatch.setattr(MonthlyFiles, "month_lines", noting)
    return names


def test_only_the_routines_that_ran_are_read_again(repo, routines_read):
    fleet = Fleet(repo)
    fleet.report()
    summaries = len(fleet.cache_file.read_text().splitlines())
    fleet.run()
    repo.push()
    routines_read.clear()

    fleet.report()

    assert routines_read == {"team/plan"}
    assert len(fleet.cache_file.read_text().splitlines()) == summaries


def test_other_code_does_not_use_the_cache(repo, routines_read, monkeypatch):
    fleet = Fleet(repo)
    fleet.report()
    routines_read.clear()
    monkeypatch.setattr(summary_cache, "_code_id", lambda: "upgraded")

    fleet.report()

    assert routines_read == {"team/plan", "watch"}


def test_a_cache_past_its_limit_keeps_what_fits(repo, monkeypatch):
    fleet = Fleet(repo)
    monkeypatch.setattr(summary_cache, "MAX_BYTES", 1500)

    assert fleet.report() == fleet.report() == fleet.report_without_cache()
    assert 500 < fleet.cache_file.stat().st_size < 1600


def test_the_command_prints_the_same_with_a_cache_that_is_unusable(repo):
    fleet = Fleet(repo)

    def status():
        done = repo.run("routine", "status")
        return done.returncode, done.stdout, done.stderr

    expected = status()
    assert "Spent" in expected[1]
    fleet.cache_file.write_bytes(b"\xff[[[")
    assert status() == expected
    fleet.cache_file.unlink()
    fleet.cache_file.mkdir()  # Not even root can read or replace it.
    assert status() == expected


def test_a_cap_is_checked_without_the_cache(repo, monkeypatch):
    fleet = Fleet(repo)
    fleet.report()
    monkeypatch.delattr(Reader, "lines_id")
    project = project_at(repo, START)
    june = [run.cost_usd for runs in fleet.runs.values() for run in runs if run.ts.month == 6]

    assert shortfall(project, project.store.view(), "watch", 9).spent_usd == pytest.approx(sum(june))
