"""Takes old records off the branch's tip, in commits that are made anyway.

Beside each month's folder, an index lists the commits that still hold what was removed. A reader therefore
needs no search of the history, however long that is.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import chain, islice

from runner.git.commits import Blob, is_safe_path
from runner.git.files import CommitFiles

INDEX_SUFFIX = ".expired"
MAX_REMOVED_IN_COMMIT = 1000
# A routine that was deleted makes no commits, so each commit also looks in this many other folders.
MAX_OTHER_FOLDERS = 3

_MONTH = re.compile(r"\d{4}-\d\d", re.ASCII)
_RECORD = re.compile(r"(?P<day>\d{8})T\d{6}Z-.*\.(?:json|files)", re.ASCII)


def day_of_record(name: str) -> str | None:
    """Return the day, as YYYYMMDD, in the name of a record or of the folder beside it."""
    match = _RECORD.fullmatch(name)
    return match["day"] if match else None


def expiry_changes(
    tip: CommitFiles, records: str, written: Iterable[str], first_kept: date
) -> dict[str, Blob | None]:
    """Return the changes that remove records from before that day, and add them to the indexes.

    `records` is the folder of all records. `written` are the folders of the routines that the commit is for.
    """
    others = islice(_routine_folders(tip, records), MAX_OTHER_FOLDERS)
    folders = dict.fromkeys(chain(written, others))
    expired = (item for folder in folders for item in _expired_in(tip, folder, first_kept))
    changes: dict[str, Blob | None] = {}
    days_by_index: dict[str, set[str]] = {}
    for month_folder, name, day in islice(expired, MAX_REMOVED_IN_COMMIT):
        changes[f"{month_folder}/{name}"] = None
        days_by_index.setdefault(month_folder + INDEX_SUFFIX, set()).add(day)
    for index, days in days_by_index.items():
        rows = (tip.read(index) or b"").splitlines()
        rows += [f"{day} {tip.commit}".encode() for day in sorted(days)]
        changes[index] = Blob(b"\n".join(rows) + b"\n")
    return changes


def _expired_in(tip: CommitFiles, folder: str, first_kept: date) -> Iterator[tuple[str, str, str]]:
    """Yield the month's folder, the name and the day of each of one routine's old records, oldest first."""
    first_day = first_kept.isoformat().replace("-", "")
    for month, is_folder in tip.names(folder).items():
        if not is_folder or not _MONTH.fullmatch(month) or f"{month}-01" >= first_kept.isoformat():
            continue
        month_folder = f"{folder}/{month}"
        if tip.obstacle(month_folder + INDEX_SUFFIX):
            continue
        for name in tip.names(month_folder):
            day = day_of_record(name)
            if day and day < first_day and is_safe_path(f"{month_folder}/{name}{INDEX_SUFFIX}"):
                yield month_folder, name, day


def _routine_folders(tip: CommitFiles, parent: str) -> Iterator[str]:
    """Yield the folders below `parent` that may be a routine's.

    The commit's id chooses where to start, so that each gets its turn without anything being stored.
    """
    names = [
        name for name, is_folder in tip.names(parent).items() if is_folder and not _MONTH.fullmatch(name)
    ]
    if not names or not tip.commit:
        return
    turn = int(tip.commit, 16) >> (16 * parent.count("/"))  # Each depth uses other digits of the id.
    start = turn % len(names)
    for name in names[start:] + names[:start]:
        yield f"{parent}/{name}"
        yield from _routine_folders(tip, f"{parent}/{name}")
