"""A large fleet's ledger is read in batches and only once, with the same result."""

from datetime import timedelta
from itertools import islice

import pytest

from runner.clock import iso, now
from runner.git.repository import Repository
from runner.ledger.entry import Entry, load_json, month_of
from tests.support.ledgers import ledger_of, line
from tests.support.repos import BULLETS
from tests.support.sample_fleet import run_at, write_runs

NAMES = [f"{team}r{number:03}" for team in ("", "team/") for number in range(70)]


def test_batches_give_the_same_runs_as_the_files_on_disk(repo, monkeypatch):
    times = [now() - timedelta(days=3 * back) for back in range(1, 25)]
    for name in NAMES:
        for month in set(map(month_of, times)):
            rows = (line(iso(ts), name) for ts in reversed(times) if month_of(ts) == month)
            repo.write(f"ledger/runs/{name}/{month}.jsonl", "".join(rows))
    repo.push()
    ledger = ledger_of(repo)
    since = now() - timedelta(days=50)
    read_singly = []
    copy = Repository.copy_object
    monkeypatch.setattr(Repository, "copy_object", lambda *args: read_singly.append(args) or copy(*args))
    reader = ledger.reader(ledger.remote.snapshot())

    runs = []
    newest = {}
    for name, own_runs in reader.since_by_routine(since):
        runs += own_runs
        newest[name] = list(islice(reader.newest_first(name), 11))

    assert len(read_singly) < 10
    assert len(runs) == 16 * len(NAMES) and runs == list(ledger.local_reader().since(since))
    assert newest == ledger.local_reader().recent(NAMES, 11)
    assert reader.recent(NAMES[:2], 30) == ledger.local_reader().recent(NAMES[:2], 30)


@pytest.mark.parametrize("days_read", [0, 20, 200])
def test_absent_runs_are_found_whichever_lines_were_read_before(repo, monkeypatch, days_read):
    runs = [run_at(name, now() - timedelta(days=20 * back)) for name in NAMES for back in (4, 3, 2, 1)]
    runs += [run_at(NAMES[0], now() - timedelta(days=1, seconds=back)) for back in range(100)]
    lost = [runs.pop(index) for index in (301, 7, 4)]
    write_runs(repo, runs)
    repo.push()
    months = {name: {} for name in NAMES}
    for run in [*runs, *lost]:
        months[run.routine][run.run_id] = month_of(run.ts)
    ledger = ledger_of(repo)
    reader = ledger.reader(ledger.remote.snapshot())
    list(reader.since(now() - timedelta(days=days_read)))
    read_singly = []
    copy = Repository.copy_object
    monkeypatch.setattr(Repository, "copy_object", lambda *args: read_singly.append(args) or copy(*args))

    absent = reader.absent_runs_of_each(months.items())

    assert absent == [[run.run_id for run in lost if run.routine == name] for name in NAMES]
    assert len(read_singly) < 10


def test_a_line_that_is_read_has_every_default():
    ts = now().replace(microsecond=0)
    assert Entry.from_json(load_json(line(iso(ts)).encode())) == Entry(ts, "daily", "green", tuple(BULLETS))
