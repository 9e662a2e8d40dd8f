"""Records in the spool what becomes of each job, and logs and counts the jobs that end."""

from collections.abc import Sequence

from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.ledger.submission import as_parked
from runner.occurrences.admission import NotRun, Waiting
from runner.renames import Renames
from runner.run.options import RunResult
from runner.server.log import ServerLog
from runner.server.metrics import Metrics
from runner.server.spool import Spool, SpoolJob


class JobTracker:
    """Hands out the spool's pending jobs, and stores their progress. Any thread may call it."""

    def __init__(self, spool: Spool, log: ServerLog, metrics: Metrics) -> None:
        self._spool = spool
        self._log = log
        self._metrics = metrics

    def pending(self, names: Renames, count: int) -> dict[str, list[SpoolJob]]:
        """Return up to `count` of each routine's oldest pending jobs, under the name that it has now."""
        for name in self._spool.pending_counts():
            current_name = names.current(name)
            if current_name != name:
                self._spool.rename(name, current_name)
        return {name: self._spool.pending(name, count) for name in self._spool.pending_counts()}

    def save(self, jobs: Sequence[SpoolJob]) -> None:
        """Store pending jobs as they now stand."""
        self._spool.update(jobs)
        self.report_ended(jobs)

    def report_ended(self, jobs: Sequence[SpoolJob]) -> None:
        """Log and count those of the jobs that have an outcome."""
        for job in jobs:
            if not job.outcome:
                continue
            self._metrics.count("jobs", routine=job.routine, outcome=job.outcome)
            # A translator's error may quote the payload, which must stay out of the log.
            is_translator_error = job.outcome == "failed" and not job.routine
            self._log.write(
                "job",
                "error" if job.status == "red" else "info",
                id=job.event,
                outcome=job.outcome,
                routine=job.routine or None,
                reason="see `routine events`" if is_translator_error else job.reason,
                run_id=job.run_id,
            )


def with_result(job: SpoolJob, result: RunResult | Waiting | NotRun, ledger: Ledger) -> SpoolJob:
    """Return the job as it stands after a try at claiming or running it. It may still be pending."""
    if isinstance(result, Waiting):
        return job._replace(run_id=result.run_id, reason=f"waiting for {result.reason}")
    if isinstance(result, RunResult):
        if result.receipt and result.receipt.is_saved:
            return job.ended_as(result.entry)
        if result.receipt and result.receipt.where == "parked":
            reason = f"its result is parked, and not in the ledger: {' '.join(result.receipt.notes)}"
            return job.ended_as(result.entry)._replace(reason=reason)
        # The job stays pending, because another attempt may yet need the payload.
        return job._replace(run_id=result.entry.run_id, reason="waiting for the remote to show its end")
    entry = result.entry
    if not entry and job.run_id:
        entry = _find_entry(job, ledger)
    if entry:
        return job.ended_as(entry)
    return job._replace(outcome=result.outcome, reason=result.reason, run_id=result.run_id)


def _find_entry(job: SpoolJob, ledger: Ledger) -> Entry | None:
    """Find the ledger line of a job that another process ended, or that ended just before a crash."""
    snapshot = ledger.remote.snapshot()
    for entry in reversed(ledger.parked_entries(snapshot)):
        if entry.routine == job.routine and entry.occurrence == job.occurrence:
            return as_parked(entry)
    return ledger.reader(snapshot).find_occurrence(job.routine, job.occurrence)
