"""Keeps each routine's tally, which is its latest run ids and what it spent on each day.

A tally is stored outside the ledger, so it shows when the ledger has lost lines, as after a force-push.
"""

from dataclasses import dataclass, field

from runner.clock import iso
from runner.ledger.entry import Entry, month_of
from runner.ledger.ledger import Ledger
from runner.state.records import StateRecord, to_document
from runner.state.store import Transaction, UnreadableState

PREFIX = "tally/"
# Seventy days always cover this month and the last.
MAX_DAYS = 70
RUNS_REMEMBERED = 32
MAX_MISSING_RUNS = 1000


@dataclass
class Tally(StateRecord):
    # This maps run ids to the months of their lines, oldest first. It has the newest runs and all lost ones.
    runs: dict[str, str] = field(default_factory=dict)
    # This maps each UTC day to the dollars spent on it.
    spent: dict[str, float] = field(default_factory=dict)

    def add(self, entry: Entry) -> None:
        if entry.run_id:
            self.runs[entry.run_id] = month_of(entry.ts)
        if entry.cost_usd:
            day = iso(entry.ts)[:10]
            self.spent[day] = round(self.spent.get(day, 0.0) + entry.cost_usd, 9)
            self.spent = dict(list(self.spent.items())[-MAX_DAYS:])


def tally_key(name: str) -> str:
    """Return the tally's key. A moved routine gets a new one, since its old workspace keeps the old spend."""
    return PREFIX + name


def read_tally(view: Transaction, name: str) -> Tally | None:
    """Return the tally, or a new one if it is damaged. None means a newer format, which is left alone."""
    try:
        return view.read(tally_key(name), Tally) or Tally()
    except UnreadableState as error:
        return None if error.is_newer else Tally()


def read_tallies(view: Transaction) -> dict[str, Tally]:
    names = (key.removeprefix(PREFIX) for key in view.keys(PREFIX))
    tallies = {name: read_tally(view, name) for name in names}
    return {name: tally for name, tally in tallies.items() if tally}


def write_tally(tx: Transaction, name: str, tally: Tally) -> None:
    tx.put(tally_key(name), to_document(tally))


def add_to_tally(tx: Transaction, ledger: Ledger, entry: Entry) -> None:
    """Note a line in the push that parks it. Older runs are forgotten once they are seen in the ledger."""
    tally = read_tally(tx, entry.routine)
    if tally is None:
        return
    tally.add(entry)
    if len(tally.runs) > RUNS_REMEMBERED and len(tally.runs) % RUNS_REMEMBERED == 0:
        older = dict(list(tally.runs.items())[:-RUNS_REMEMBERED])
        missing = ledger.reader(tx.snapshot).absent_runs(tx.names.current(entry.routine), older)
        for run_id in older.keys() - missing[:MAX_MISSING_RUNS]:
            del tally.runs[run_id]
    write_tally(tx, entry.routine, tally)


def has_latest_run(view: Transaction, ledger: Ledger, name: str) -> bool:
    """Return whether the view's ledger has the line of the routine's latest run, if it has had one."""
    tally = read_tally(view, name) or Tally()
    latest = dict(list(tally.runs.items())[-1:])
    return not (latest and ledger.reader(view.snapshot).absent_runs(name, latest))
