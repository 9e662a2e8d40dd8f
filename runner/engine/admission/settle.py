"""Ends a leased run: its line, its lease, its spend and its posts, in one fenced push."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from runner.clock import Deadline
from runner.engine.admission.control import announce, stage_alert
from runner.engine.admission.roster import Roster, fire_of
from runner.engine.project import Project
from runner.engine.transact import apply
from runner.errors import Failed, RunnerError
from runner.ledger.submission import Receipt
from runner.routine.model import Routine
from runner.state import tripping, unsettled
from runner.state.store import Refused, Transaction
from runner.state.unsettled import Result

# A CI job's clone ends with the job, so waiting is the only way to keep its result.
_OUTAGE_SECONDS, _OUTAGE_SECONDS_IN_CI = 10.0, 180.0


class Fenced(Failed):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} was replaced or taken over, so this attempt saved nothing")


class Recovered(NamedTuple):
    receipts: list[Receipt]
    messages: list[str]


def settle(project: Project, routine: Routine, result: Result) -> Receipt:
    """The result is on this machine's disk until the remote has it."""
    patience = _OUTAGE_SECONDS_IN_CI if project.env.get("CI") else _OUTAGE_SECONDS
    outage = Deadline(min(patience, project.config.lease_seconds))
    with unsettled.keeping(project.repository.local_dir, result) as discard:
        try:
            receipt = _publish(project, routine, result, outage)
        except Fenced:
            discard()
            raise
        except RunnerError as error:
            entry = result.submission.entry
            note = f"{error}. The result is kept in this clone, and the next tick or run here publishes it"
            return Receipt(
                entry, "parked locally", project.ledger.local_layout().lines_path(entry), notes=(note,)
            )
        discard()
    return receipt


def publish_kept(project: Project, names: Collection[str] | None = None) -> Recovered:
    """Publish the results that earlier runs in this clone could not, if their leases are still theirs."""
    recovered = Recovered([], [])
    for result, discard in unsettled.left_behind(project.repository.local_dir, recovered.messages.append):
        entry = result.submission.entry
        name = project.storage.names.current(entry.routine)
        if names and name not in names:
            continue
        try:
            routine = project.fleet.routines.get(name)
            recovered.receipts.append(_publish(project, routine, result, None))
            recovered.messages.append(f"{entry.routine}: published the kept result of run {entry.run_id}")
        except Fenced:
            recovered.messages.append(
                f"{entry.routine}: run {entry.run_id} was saved or taken over; its kept result is dropped"
            )
        discard()
    return recovered


def _publish(project: Project, routine: Routine | None, result: Result, outage: Deadline | None) -> Receipt:
    try:
        turn, receipts = apply(project, lambda tx: _end(project, tx, routine, result), outage)
    except Refused:
        if (rest := project.ledger.screened(result.submission)) is None:
            raise
        lighter = result._replace(submission=rest)
        turn, receipts = apply(project, lambda tx: _end(project, tx, routine, lighter), outage)
    said = announce(project, result.submission.entry.routine, turn)
    return replace(receipts[0], notes=(*receipts[0].notes, *said))


def _end(project: Project, tx: Transaction, routine: Routine | None, result: Result) -> tripping.Turn | None:
    entry, limit = result.submission.entry, project.config.pause_after_failures
    with Roster(project, tx, entry.routine, routine) as roster:
        if (claim := roster.state.held_by(result.holder)) is None:
            raise Fenced(str(entry.run_id))
        roster.end(claim, result.submission)
        turn = tripping.count_result(
            roster.state, entry, result.fingerprint, failed=result.counts_to_trip, limit=limit, now=roster.now
        )
        stage_alert(roster, turn)
        if turn == "tripped" and claim.trigger != "manual":
            roster.sweep()
    if routine:
        from runner.engine.posting.deliver import stage

        response = (result.submission.record or {}).get("response")
        stage(project, tx, routine, entry, response, fire_of(entry.routine, claim))
    return turn
