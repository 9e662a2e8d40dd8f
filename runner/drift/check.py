"""Runs the drift check: reads the ledger and the state, and reports on every routine.

The modules that read state are imported late. A fleet that only uses `routine-digest` has no state, and its
check starts faster without them.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from runner.drift.report import DriftReport, RoutineDrift
from runner.drift.survey import Survey
from runner.git.remote import Snapshot, Unreachable
from runner.ledger.ledger import Ledger
from runner.ledger.reader import Reader
from runner.project import Project
from runner.routine.definitions import Definitions

if TYPE_CHECKING:
    from runner.occurrences.model import RoutineState
    from runner.routine.fleet import Fleet
    from runner.state.store import Store, Transaction


def check(
    project: Project, *, local: bool = False, now: datetime | None = None, snapshot: Snapshot | None = None
) -> DriftReport:
    """Judge every routine by the remote's ledger and state as they are now, or as `snapshot` has them.

    The routines are those of the default branch, unless the project or a snapshot came from the remote
    already. `local` reads only the checkout, which knows nothing of pauses and leases.
    Raises RunnerError if the config, the ledger or the remote cannot be read.
    """
    now = now or project.clock()
    if local:
        return _check_checkout(project, now)
    if not snapshot and not project.snapshot:
        published = project.on_remote()
        snapshot = published.snapshot
        if declares_routines(published.definitions):
            project = published
    snapshot = snapshot or project.remote.snapshot()
    reader = project.ledger.reader(snapshot, now)
    if snapshot.under(f"{project.config.storage.state_prefix}state/") or project.fleet.routines:
        view = project.store.view(snapshot)
        states = states_with_tallies(project.ledger, project.fleet, view)
        report = _judge(project, reader, states, now)
        if _may_have_missed_a_landing(project.ledger, view, report):
            report = _judge(project, project.ledger.reader(project.remote.snapshot(), now), states, now)
        report = _with_lost_history(project.store, project.ledger, view, reader, report)
    else:
        report = _judge(project, reader, {}, now)
    return report._replace(notes=(*report.notes, *_parked_notes(project.ledger, snapshot, report)))


def _check_checkout(project: Project, now: datetime) -> DriftReport:
    branch = project.config.storage.ledger_branch
    if branch and project.repository.current_branch() != f"refs/heads/{branch}":
        return DriftReport(
            blind=(f"the ledger is on the branch {branch}, not in this checkout; leave out --local",)
        )
    return _judge(project, project.ledger.local_reader(now), {}, now)


def check_checkout_and_deferred_lines(project: Project, now: datetime | None = None) -> DriftReport:
    """Judge by the checkout's ledger. The remote is asked only if a routine file's runs seem to have stopped.

    Such a routine may just have had nothing to do, and the lines of idle runs reach the branch late.
    """
    now = now or project.clock()
    report = _check_checkout(project, now)
    if not any(result.failing and result.name in project.fleet.routines for result in report.results):
        return report
    try:
        deferred = project.ledger.deferred(project.remote.snapshot())
        return _judge(project, project.ledger.local_reader(now, deferred), {}, now)
    except Unreachable as error:
        return report._replace(notes=(*report.notes, f"the latest idle runs are not counted: {error}"))


def _may_have_missed_a_landing(ledger: Ledger, view: "Transaction", report: DriftReport) -> bool:
    """A listing is not atomic, so deferred lines that were just landing can be in neither place."""
    from runner.state.tallies import has_latest_run

    silent = (result.name for result in report.results if result.state == "silent")
    return not all(has_latest_run(view, ledger, name) for name in silent)


def _parked_notes(ledger: Ledger, snapshot: Snapshot, report: DriftReport) -> list[str]:
    """Point out routines that may only look silent because their lines cannot land."""
    silent = {result.name for result in report.results if result.state == "silent"}
    parked = {entry.routine for entry in ledger.parked_entries(snapshot)} if silent else set()
    advice = "`routine-digest preflight` lands it, or says why it cannot"
    return [
        f"{name} has a parked line that is not in the ledger; {advice}" for name in sorted(silent & parked)
    ]


def declares_routines(definitions: Definitions) -> bool:
    """Return whether there is a config or any routine file."""
    return definitions.config.present or bool(definitions.fleet.routines or definitions.fleet.broken)


def states_with_tallies(ledger: Ledger, fleet: "Fleet", view: "Transaction") -> Mapping[str, "RoutineState"]:
    """Return every routine's state. The same fetch brings the totals and tallies, which callers read next."""
    from runner.occurrences import pause_file, spending
    from runner.occurrences.model import read_states, state_key
    from runner.state.tallies import tally_key

    keys = (key for name in fleet.routines for key in (state_key(view, name), tally_key(name)))
    view.preload([*keys, spending.KEY])
    return pause_file.with_restored(ledger, (*fleet.routines, *fleet.broken), view, read_states(view))


def _with_lost_history(
    store: "Store", ledger: Ledger, view: "Transaction", reader: Reader, report: DriftReport
) -> DriftReport:
    """Mark the routines whose runs the ledger has lost as incomplete, even routines that were deleted.

    That comes before any other drift, because the lost lines may be why a routine looks silent.
    """
    from runner.drift import lost_history

    results = {result.name: result for result in report.results}
    for name, run_ids in lost_history.missing_runs(store, ledger, view, reader).items():
        result = results.get(name, RoutineDrift(name, state="ok", detail=""))
        if result.exit_code() < 2:
            also = f"; it is also {result.state}: {result.detail}" if result.failing else ""
            results[name] = result._replace(state="incomplete", detail=lost_history.describe(run_ids) + also)
    return report._replace(results=tuple(results.values()))


def _judge(
    project: Project, reader: Reader, states: Mapping[str, "RoutineState"], now: datetime
) -> DriftReport:
    # Having no routines passes only if a config says so. Otherwise this may just be the wrong repository.
    if not declares_routines(project.definitions):
        missing = f"{project.config_path} is missing, and {project.config.routines_dir}/ holds no routines"
        return DriftReport(blind=(f"{missing}; list them, or run `routine init`",))
    report, _ = Survey(project.definitions, reader, now).judge(project.remote, states, project.clock)
    return report
