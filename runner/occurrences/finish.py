"""Gets a finished run's result to the remote, through outages, refusals and a full disk.

The result is first kept on this machine's disk. If the remote cannot take it now, a later tick or run in
this clone publishes it.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from runner.clock import Deadline
from runner.errors import Failed, RunnerError
from runner.git.remote import Remote
from runner.git.repository import DISK_FULL
from runner.ledger.large_files import after_upload
from runner.ledger.submission import Receipt, Submission
from runner.occurrences import kept_results, service
from runner.occurrences.kept_results import FinishedAttempt
from runner.occurrences.service import LeaseLost
from runner.project import Project
from runner.routine.model import Routine
from runner.state.outage import outage_deadline
from runner.state.store import Refused
from runner.temporary import roomiest_folder, temporary_folder

_SECONDS_BETWEEN_REFUSALS_IN_CI = (2.0, 10.0, 30.0)


@dataclass
class KeptResultsReport:
    """What `publish_kept` did."""

    receipts: list[Receipt] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    # This says, by routine, why a result is still kept.
    failures: dict[str, RunnerError] = field(default_factory=dict)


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
    return replace(receipt, commit=None, notes=(*receipt.notes, note))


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
            receipt, messages = service.finish(project, routine, attempt, submission, outage)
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
            return replace(receipt, notes=(*receipt.notes, *messages))
