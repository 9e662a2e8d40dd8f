"""Finds runs that the ledger once had and has lost, as after a force-push, and restores or forgets them.

Each routine's tally, in the state refs, remembers its latest run ids. A run is lost if the tally has it and
the ledger does not.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import islice

from runner.drift.earlier_runs import EarlierRuns
from runner.errors import RunnerError
from runner.git.files import CommitFiles
from runner.ledger.draft import name_some
from runner.ledger.entry import Entry, month_of
from runner.ledger.layout import Layout
from runner.ledger.ledger import Ledger
from runner.ledger.reader import END_OF_TIME, Reader
from runner.ledger.submission import Receipt, Submission
from runner.state.store import Store, Transaction
from runner.state.tallies import Tally, read_tallies, write_tally
from runner.state.transactions import save_lines

MAX_RUNS_IN_A_PUSH = 50

# This maps a routine's present name to the ids of its lost runs, oldest first.
Missing = dict[str, list[str]]


def missing_runs(
    store: Store,
    ledger: Ledger,
    view: Transaction,
    reader: Reader,
    tallies: Mapping[str, Tally] | None = None,
) -> Missing:
    """Return the runs that are neither in the ledger nor parked. `reader` must read the view's snapshot.

    `tallies` are the view's, if the caller has read them already.
    """
    tallies = tallies or read_tallies(view)
    if not _missing(ledger, view, reader, tallies):
        return {}
    # A listing of refs is not atomic, so a line that was just landing may have been in neither place.
    # A run counts as lost only if a second look does not find it either.
    later = store.view()
    return _missing(ledger, later, ledger.reader(later.snapshot), read_tallies(later), among=tallies)


def describe(run_ids: list[str]) -> str:
    """Tell the user of a routine's lost runs, and what to do about them."""
    return (
        f"the ledger has lost {len(run_ids)} of its latest runs ({name_some(run_ids, 3)}); "
        "run `routine ledger --restore COMMIT` or `routine ledger --accept`"
    )


def accept(store: Store, missing: Missing) -> None:
    """Stop reporting these runs. What they spent still counts."""
    accepted = {run_id for run_ids in missing.values() for run_id in run_ids}

    def change(tx: Transaction) -> None:
        for name, tally in read_tallies(tx).items():
            if accepted & tally.runs.keys():
                tally.runs = {run_id: month for run_id, month in tally.runs.items() if run_id not in accepted}
                write_tally(tx, name, tally)

    store.transact(change)


def restore(
    store: Store, ledger: Ledger, revision: str, *, ledger_dir: str, env: Mapping[str, str]
) -> list[Receipt]:
    """Land again each run that the commit has and the ledger lacks, with its record and its files."""
    repository = ledger.remote.repository
    commit = repository.resolve(f"{revision}^{{commit}}")
    if commit is None:
        raise RunnerError(f"this clone has no commit {revision}; fetch it, or use a clone that has it")
    files = CommitFiles(repository, commit)
    earlier = Reader(files, Layout.of(files, ledger_dir, env), END_OF_TIME, remote=ledger.remote)
    entries = sorted(earlier.since(datetime(1970, 1, 1, tzinfo=UTC)), key=lambda entry: entry.ts)
    runs = EarlierRuns(repository, commit, earlier)

    def next_batch(tx: Transaction) -> list[Submission]:
        lacking = filter(_is_lacking(ledger, tx, entries), entries)
        return [runs.submission(entry) for entry in islice(lacking, MAX_RUNS_IN_A_PUSH)]

    receipts: list[Receipt] = []
    while batch := save_lines(store, ledger, next_batch):
        receipts += batch
    return receipts


def _missing(
    ledger: Ledger,
    view: Transaction,
    reader: Reader,
    tallies: Mapping[str, Tally],
    among: Mapping[str, Tally] | None = None,
) -> Missing:
    """Return the runs in `tallies` that are lost. If `among` is given, a run must be in those tallies too."""
    missing: Missing = {}
    questions = [(view.names.current(ran_as), tally.runs) for ran_as, tally in tallies.items()]
    for ran_as, absent in zip(tallies, reader.absent_runs_of_each(questions), strict=True):
        if among is not None:
            absent = [run_id for run_id in absent if run_id in among.get(ran_as, Tally()).runs]
        if absent:
            missing.setdefault(view.names.current(ran_as), []).extend(absent)
    parked = ledger.parked_run_ids(view.snapshot) if missing else set()
    unparked = {name: [run_id for run_id in ids if run_id not in parked] for name, ids in missing.items()}
    return {name: run_ids for name, run_ids in unparked.items() if run_ids}


def _is_lacking(ledger: Ledger, view: Transaction, entries: list[Entry]) -> Callable[[Entry], bool]:
    """Return a test for whether one of these entries is neither in the ledger nor parked."""
    months: dict[str, dict[str, str]] = {}
    for entry in entries:
        if entry.run_id:
            months.setdefault(view.names.current(entry.routine), {})[entry.run_id] = month_of(entry.ts)
    reader = ledger.reader(view.snapshot)
    absent = {run_id for name, runs in months.items() for run_id in reader.absent_runs(name, runs)}
    absent -= ledger.parked_run_ids(view.snapshot)
    return lambda entry: entry.run_id in absent
