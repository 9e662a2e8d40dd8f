"""A large fleet's ledger is read in batches and only once, with the same result."""

from datetime import timedelta
from itertools import islice

from runner.clock import iso, now
from runner.git.files import Objects
from runner.ledger.entry import Entry, load_json, month_of
from tests.support.ledgers import ledger_of, line
from tests.support.repos import BULLETS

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
    copy = Objects.copy
    monkeypatch.setattr(Objects, "copy", lambda *args: read_singly.append(args) or copy(*args))
    reader = ledger.reader(ledger.remote.snapshot())

    runs = list(reader.since(since))
    newest = {name: list(islice(reader.newest_first(name), 11)) for name in NAMES}

    assert len(read_singly) < 10
    assert len(runs) == 16 * len(NAMES) and runs == list(ledger.local_reader().since(since))
    assert newest == ledger.local_reader().recent(NAMES, 11)
    assert reader.recent(NAMES[:2], 30) == ledger.local_reader().recent(NAMES[:2], 30)


def test_a_line_that_is_read_has_every_default():
    ts = now().replace(microsecond=0)
    assert Entry.from_json(load_json(line(iso(ts)).encode())) == Entry(ts, "daily", "green", tuple(BULLETS))
