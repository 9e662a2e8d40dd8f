"""Gets a finished run's result to the remote, through outages, refusals and a full disk.

The result is first kept on this machine's disk. If the remote cannot take it now, a later tick or run in
this clone publishes it.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from runner.clock import Deadline
from runner.errors import Failed, RunnerError
from runner.git.remote import Remote
from runner.git.repository import DISK_FULL
from runner.ledger.large_files import after_upload
from runner.ledger.submission import Receipt, Submission
from runner.occurrences import circuit_breaker, kept_results, rejections, service
from runner.occurrences.admission import LeaseLost
from runner.occurrences.circuit_breaker import BreakerChange
from runner.occurrences.kept_results import FinishedAttempt
from runner.outbox import service as outbox
from runner.project import Project
from runner.routine.model import Routine
from runner.state.optional_refs import OptionalRefs
from runner.state.outage import outage_deadline
from runner.state.store import Refused, Transaction
from runner.temporary import roomiest_folder, temporary_folder

_SECONDS_BETWEEN_REFUSALS_IN_CI = (2.0, 10.0, 30.0)


@dataclass
class KeptResultsReport:
    """What `publish_kept` did."""

    receipts: list[Receipt] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    # This says, by routine, why a result is still kept.
    failures: dict[str, RunnerError] = field(default_factory=dict)


class _SavedEnd(NamedTuple):
    """What the push that ended a run did, and what it left to do."""

    breaker_change: BreakerChange | None
    optional: OptionalRefs
    # This is the result's receipt, if that push landed all of its lines.
    receipt: Receipt | None
    # These lines are to land now, the result's first. There are none if it may stay parked.
    lines: list[Submission]


def save_result(
    project: Project, routine: Routine, attempt: FinishedAttempt, submission: Submission
) -> Receipt:
    """Publish the result, or else keep it in this clone. Raises LeaseLost if the lease is gone."""
    outage = outage_deadline(project.env, project.config.lease_seconds)
    entry = submission.entry
    with kept_results.keeping(project.repository.local_dir, attempt, submission) as kept_file:
        try:
            if kept_file:
                receipt = _publish_even_if_disk_is_full(project, routine, attempt, submission, outage)
            else:
                receipt = _publish_from_another_disk(project, routine, attempt, submission, outage)
        except LeaseLost:
            if kept_file:
                kept_file.unlink(missing_ok=True)
            raise
        except (RunnerError, OSError) as error:
            if kept_file is None:
                raise Failed(
                    f"run {entry.run_id} could not be published ({error}), and the disk under "
                    f"{project.repository.git_dir} would not keep it; free some space"
                ) from error
            note = f"{error}. The result is kept in this clone, and the next tick or run here publishes it"
            lines_path = project.ledger.local_layout().lines_path(entry)
            return Receipt(entry, "parked locally", lines_path, notes=(note,))
        if kept_file:
            kept_file.unlink(missing_ok=True)
    return receipt


def publish_kept(project: Project, names: Collection[str] | None = None) -> KeptResultsReport:
    """Publish the results that earlier runs in this clone kept, if those runs still have their leases."""
    report = KeptResultsReport()
    local_dir = project.repository.local_dir
    for kept_file, attempt, submission in kept_results.left_behind(local_dir, report.messages.append):
        entry = submission.entry
        name = project.storage.names.current(entry.routine)
        if names and name not in names:
            continue
        try:
            routine = project.fleet.routines.get(name)
            attempt = attempt._replace(transcripts=project.transcripts.unsent(str(entry.run_id)))
            report.receipts.append(
                _publish_even_if_disk_is_full(project, routine, attempt, submission, outage=None)
            )
            report.messages.append(f"{entry.routine}: published the kept result of run {entry.run_id}")
        except LeaseLost:
            report.messages.append(
                f"{entry.routine}: run {entry.run_id} was saved or taken over; its kept result is dropped"
            )
        except (RunnerError, OSError) as error:
            report.failures[name] = RunnerError(
                f"{name}: the kept result of run {entry.run_id} cannot be published: {error}. "
                f"The routine waits for it here; to give it up, delete {kept_file}"
            )
            continue
        kept_file.unlink(missing_ok=True)
    return report


def _publish_even_if_disk_is_full(
    project: Project,
    routine: Routine | None,
    attempt: FinishedAttempt,
    submission: Submission,
    outage: Deadline | None,
) -> Receipt:
    try:
        return _publish(project, routine, attempt, submission, outage)
    except (RunnerError, OSError) as error:
        if not re.search(DISK_FULL, str(error)):
            raise
    return _publish_from_another_disk(project, routine, attempt, submission, outage)


def _publish_from_another_disk(
    project: Project,
    routine: Routine | None,
    attempt: FinishedAttempt,
    submission: Submission,
    outage: Deadline | None,
) -> Receipt:
    """Publish from the temporary folder with the most room. Git can push only objects that are on a disk."""
    with temporary_folder("objects", roomiest_folder()) as objects_folder:
        remote = Remote(project.repository.writing_to(objects_folder), project.remote.name)
        receipt = _publish(project.with_remote(remote), routine, attempt, submission, outage)
    note = f"The disk under {project.repository.git_dir} is full or cannot be written; free some space"
    # The commit is not in this clone, so the user's checkout cannot be moved to it.
    return receipt._replace(commit=None, notes=(*receipt.notes, note))


def _publish(
    project: Project,
    routine: Routine | None,
    attempt: FinishedAttempt,
    submission: Submission,
    outage: Deadline | None,
) -> Receipt:
    """End the run on the remote. If the remote refuses one of its files, end it without that file."""
    submission = after_upload(project.remote, submission)
    # A refusal may be a temporary fault whose message we do not recognise. A CI job tries again now, because
    # its clone is deleted with the job, and the kept result with it.
    retry_pauses = list(_SECONDS_BETWEEN_REFUSALS_IN_CI) if project.env.get("CI") else []
    has_screened_files = False
    while True:
        try:
            receipt, messages = _end_run(project, routine, attempt, submission, outage)
        except Refused:
            without_refused_files = (
                None if has_screened_files else project.ledger.without_refused_files(submission)
            )
            has_screened_files = True
            if without_refused_files:
                submission = without_refused_files
            elif not (retry_pauses and outage and outage.sleep(retry_pauses.pop(0))):
                raise
        else:
            return receipt._replace(notes=(*receipt.notes, *messages))


def _end_run(
    project: Project,
    routine: Routine | None,
    attempt: FinishedAttempt,
    submission: Submission,
    outage: Deadline | None,
) -> tuple[Receipt, list[str]]:
    """End a run in one push: save its result, release its lease, charge its spend and fill the outbox.

    The first try lands the result in that same push. Later ones park it first, so that a branch which is busy
    or closed cannot keep the run from ending.

    Returns the result's receipt, and messages for the log. Raises LeaseLost if the lease is gone.
    """
    entry = submission.entry
    editor = service.queue_editor(project)
    alerts = service.breaker_alerts(project)
    try_numbers = count(1)

    def change(tx: Transaction) -> _SavedEnd:
        with editor.editing(tx, entry.routine, routine) as queue:
            occurrence = queue.state.held_by(attempt.holder)
            if occurrence is None:
                raise LeaseLost(str(entry.run_id))
            queue.finish(occurrence, replace(submission, writes=(), calls=(), approval=()))
            breaker_change = circuit_breaker.count_result(
                queue.state,
                entry,
                attempt.fingerprint,
                failed=attempt.counts_to_trip,
                limit=project.config.pause_after_failures,
                now=queue.now,
            )
            alerts.stage(queue, breaker_change)
            if breaker_change == "tripped" and occurrence.trigger != "manual":
                queue.skip_what_cannot_run()
        outbox.stage_run_writes(tx, submission, project.clock())
        is_repeat = rejections.note_if_repeated_spec(tx, entry)
        if routine and not is_repeat:
            editor.stage_posts(tx, routine, occurrence, replace(submission, entry=entry))
        outbox.hold_for_approval(project, tx, routine, submission)
        can_wait = is_repeat and not rejections.lines_to_land_now(tx)
        project.transcripts.add_to_push(tx, attempt.transcripts)
        project.transcripts.expire(tx)
        is_landing = next(try_numbers) == 1 and not can_wait
        receipt = _land_in_same_push(project, tx, attempt) if is_landing else None
        return _SavedEnd(breaker_change, tx.optional, receipt, [] if can_wait else tx.submissions)

    end = project.store.transact(change, project.ledger.saving_updates, outage, from_known=True)
    messages = project.transcripts.after_push(attempt.transcripts, end.optional.failure)
    if end.receipt:
        receipt = end.receipt
    elif end.lines:
        receipt = project.ledger.land(end.lines)[0]
    else:
        lines_path = project.ledger.local_layout().lines_path(entry)
        receipt = Receipt(entry, "parked", lines_path, is_left_parked=True)
    return receipt, messages + alerts.announce(entry.routine, end.breaker_change)


def _land_in_same_push(project: Project, tx: Transaction, attempt: FinishedAttempt) -> Receipt | None:
    """Add the landing to the transaction, if it can be. Return the result's receipt if nothing is left."""
    landing = project.ledger.prepare_landing(tx.submissions, tx.snapshot)
    if not (landing and landing.updates):
        return None
    tx.land_lines(landing.updates)
    if attempt.on_landing:
        attempt.on_landing(tx)  # This may add lines, which are then parked.
    return landing.receipts[0] if len(landing.receipts) == len(tx.submissions) else None
