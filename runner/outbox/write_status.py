"""Keeps a run's GitHub writes and its ledger entry in step.

The entry lists each write with its state and address. A green run is amber for as long as one of its writes
is in trouble, which means that it failed, waits for a retry or may not have arrived.
"""

from dataclasses import replace
from datetime import datetime

from runner.ledger.entry import Entry
from runner.ledger.writes import listed_write, within_limit
from runner.outbox.landed_runs import MAX_WAIT_FOR_LINE, LandedRuns, with_trouble_shown
from runner.outbox.writes import WriteGroup


def note_landed_run(runs: LandedRuns, group: WriteGroup, now: datetime) -> bool:
    """Copy the run's landed status and bullets into the group. Return False if it has yet to land."""
    if group.id in runs.parked_run_ids:
        return False
    entry = runs.entry_of(group)
    if entry:
        group.status = entry.status
        group.bullets = list(entry.bullets)
    return entry is not None or group.age(now) > MAX_WAIT_FOR_LINE


def amend_run(runs: LandedRuns, group: WriteGroup, now: datetime) -> Entry | None:
    """Add a ledger line if the writes have all ended or their trouble has changed, and return the run."""
    statuses = [task.status for task in group.writes]
    is_going_well = any(task.is_open for task in group.writes) and not any(
        task.error for task in group.writes
    )
    if statuses == group.recorded or is_going_well:
        return None
    entry = runs.entry_of(group)
    if entry is None:
        return None
    run = _with_write_status(entry, group)
    group.recorded = statuses
    group.recorded_at = runs.amend(run, group.recorded_at, now)
    return run


def _with_write_status(entry: Entry, group: WriteGroup) -> Entry:
    listed = (
        listed_write(task.action, task.repo, task.number, task.status, url=task.url, error=task.error)
        for task in group.writes
    )
    entry = replace(entry, github=within_limit(listed))
    if group.status != "green":
        return entry
    return with_trouble_shown(replace(entry, status="green", bullets=tuple(group.bullets)))
