"""Finds a routine's last good run, from which its scripts and its agent go on."""

from itertools import islice

from runner.ledger.entry import Entry
from runner.ledger.reader import Reader

MAX_LINES_SEARCHED = 2000


def last_good_run(reader: Reader, name: str) -> Entry | None:
    """Return the routine's newest completed run that was green or amber, if it has a recent one."""
    for entry in islice(reader.newest_first(name), MAX_LINES_SEARCHED):
        if entry.status != "red" and entry.outcome in ("completed", None):
            return entry
    return None
