"""Builds the pages of a routine's history: its runs, those under way, and the fires that did not run."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from runner.dashboard.strip import LENGTH, Watch, fires_of
from runner.ledger.entry import Entry
from runner.views.run import Unfinished

RUNS_PER_PAGE = LENGTH
_SECOND = timedelta(seconds=1)


class Gap(NamedTuple):
    """Scheduled fires in a row that have no ledger line."""

    first: datetime
    last: datetime
    fires: int
    is_overdue: bool  # If this is False, they are within the grace period and may yet run.


class HistoryRow(NamedTuple):
    """One row, which has just one of `entry`, `unfinished` and `gap`."""

    at: datetime
    entry: Entry | None = None
    unfinished: Unfinished | None = None
    gap: Gap | None = None


def page_count(entries: Sequence[Entry]) -> int:
    return max(1, -(-len(entries) // RUNS_PER_PAGE))


def history_pages(
    entries: Sequence[Entry], unfinished: Sequence[Unfinished], watch: Watch | None
) -> list[list[HistoryRow]]:
    """Return the rows of each page, newest first. `entries` are the routine's newest, in that order."""
    pages: list[list[HistoryRow]] = [[] for _ in range(page_count(entries))]
    for index, entry in enumerate(entries):
        pages[index // RUNS_PER_PAGE].append(HistoryRow(entry.ts, entry=entry))
    pages[0] += [HistoryRow(run.occurrence.claimed_at, unfinished=run) for run in unfinished[:RUNS_PER_PAGE]]
    tops = [entry.ts for entry in entries[RUNS_PER_PAGE::RUNS_PER_PAGE]]
    for gap in _gaps(entries, unfinished, watch) if watch else ():
        pages[sum(gap.last <= top for top in tops)].append(HistoryRow(gap.last, gap=gap))
    return [sorted(rows, key=lambda row: row.at, reverse=True) for rows in pages]


def _gaps(entries: Sequence[Entry], unfinished: Sequence[Unfinished], watch: Watch) -> Iterator[Gap]:
    answered = fires_of(watch.timer, entries, unfinished)
    # One `missed` line stands for all the fires since the one before it, and counts them itself.
    counted = set(fires_of(watch.timer, [entry for entry in entries if entry.outcome == "missed"], ()))
    inside = [fire for fire in answered if watch.since <= fire <= watch.until]
    for after, before in pairwise([watch.since - _SECOND, *inside, watch.until + _SECOND]):
        if before not in counted:
            until = before - _SECOND
            yield from _gap(watch, after, min(until, watch.overdue_at), is_overdue=True)
            yield from _gap(watch, max(after, watch.overdue_at), until, is_overdue=False)


def _gap(watch: Watch, after: datetime, until: datetime, *, is_overdue: bool) -> Iterator[Gap]:
    """Yield the gap that the fires in this period make, if there are any."""
    first = watch.timer.next_after(after) if after < until else None
    if first and first <= until:
        fires, last = deque(enumerate(watch.timer.between(after, until), start=1), maxlen=1)[0]
        yield Gap(first, last, fires, is_overdue)
