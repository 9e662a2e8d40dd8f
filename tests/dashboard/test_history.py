import re
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from runner.clock import iso
from runner.dashboard.history import RUNS_PER_PAGE, history_pages
from runner.dashboard.site import Site
from runner.dashboard.strip import Watch
from runner.occurrences.model import Occurrence
from runner.schedule.timer import parse_schedule
from runner.views.fleet_view import FleetView
from runner.views.run import Unfinished
from tests.support.machines import push_at
from tests.support.sample_fleet import NOW, project_at, run_at, write_runs

HOUR = timedelta(hours=1)
LAST_FIRE = NOW.replace(minute=0)


def pages_of(entries, hours, grace=0):
    watch = Watch(parse_schedule("@hourly"), LAST_FIRE - hours * HOUR, NOW, NOW - grace * HOUR)
    return history_pages(entries, (), watch)


@given(st.sets(st.integers(0, 99)), st.integers(0, 6))
def test_each_fire_is_counted_once_and_the_pages_are_in_order(ran, grace):
    pages = pages_of([run_at("x", LAST_FIRE - back * HOUR) for back in sorted(ran)], 99, grace)
    rows = [row for page in pages for row in page]
    assert sum(row.gap.fires if row.gap else 1 for row in rows) == 100
    assert sum(row.gap.fires for row in rows if row.gap and not row.gap.is_overdue) == len(
        {*range(grace)} - ran
    )
    assert [row.at for row in rows] == sorted((row.at for row in rows), reverse=True)
    assert all(sum(bool(row.entry) for row in page) == RUNS_PER_PAGE for page in pages[:-1])


def test_fires_that_a_missed_line_counts_are_not_counted_again():
    missed = run_at("x", LAST_FIRE - HOUR, status="amber", outcome="missed")
    (rows,) = pages_of([run_at("x", LAST_FIRE), missed, run_at("x", LAST_FIRE - 24 * HOUR)], 24)
    assert [row.gap for row in rows] == [None] * 3


def test_a_queued_fire_is_never_said_not_to_have_run():
    fires = [LAST_FIRE - back * HOUR for back in range(50)]
    queue = [Unfinished("x", Occurrence("id", iso(fire), "schedule", NOW), "queued") for fire in fires]
    (rows,) = history_pages([], queue, Watch(parse_schedule("@hourly"), fires[-1], NOW, NOW))
    assert [bool(row.unfinished) for row in rows] == [True] * RUNS_PER_PAGE


def test_a_day_of_silence_is_a_dated_row_and_last_week_can_be_reached(repo):
    repo.add_routine("x", schedule="@hourly")
    push_at(repo, NOW - 300 * HOUR)
    runs = [run_at("x", LAST_FIRE - back * HOUR) for back in [*range(200, 24, -1), 0]]
    write_runs(repo, runs)
    push_at(repo, NOW)
    site = Site(FleetView.open(project_at(repo)))
    page = site["routines/x.html"].decode()
    text = re.sub("<.*?>", "", page)
    assert "19 fires, from 17 Jun 2026, 10:00 UTC to 18 Jun 2026, 04:00 UTC, did not run." in text
    seen = re.findall(r'<div><a href="../runs/(.*?).html"', page)
    while older := re.search(r'href="../(.*?)#history" rel="next"', page):
        page = site[older[1]].decode()
        seen += re.findall(r'<div><a href="../runs/(.*?).html"', page)
    assert seen == [run.run_id for run in reversed(runs)]
