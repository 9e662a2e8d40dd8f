"""Finds the commit that holds a file as a run left it, whatever has been written to that path since."""

import posixpath
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from runner.errors import RunnerError
from runner.git.files import CommitFiles
from runner.git.history import revisions
from runner.git.remote import Remote
from runner.ledger.entry import Entry
from runner.ledger.layout import Layout

# This maps a path, and the blob that a commit replaced there or else None, to that commit and its parent.
_Changes = dict[tuple[str, str | None], tuple[str, str | None]]

_MAX_DAYS = 2**14


class FileVersions:
    """The history of the branch that runs publish to, which ends at `tip`. It reads no file on disk."""

    def __init__(self, remote: Remote, tip: str | None, layout: Layout, now: datetime) -> None:
        self._remote = remote
        self._tip = tip
        self._layout = layout
        self._now = now
        self._files_of = lru_cache(maxsize=8)(lambda commit: CommitFiles(remote.repository, commit))
        self._changes: dict[tuple[str, int], _Changes] = {}

    def holder(self, entry: Entry, path: str, blob: str | None) -> CommitFiles | None:
        """Return the files of a commit that has this version of the path, or None if none is found.

        `blob` is what the run's line lists. A file that it does not list is taken from the run's own commit.
        """
        added = self._changes_since(self._layout.records, entry).get((self._layout.record_path(entry), None))
        landed = self._files_of(added[0] if added else None)
        if blob is None:
            return landed if landed.has(path) else None
        # A run that was reported from outside has no record, and a rewritten history has other commits.
        for files in (landed, self._files_of(self._tip)):
            node = files.node(path)
            if node and node.id == blob:
                return files
        replaced = self._changes_since(path, entry).get((path, blob)) if _is_in_repository(path) else None
        return self._files_of(replaced[1]) if replaced else None

    def _changes_since(self, path: str, entry: Entry) -> _Changes:
        """Return the changes under the path, back to a day or more before the run ended.

        The span is a power of two in days, so that thousands of runs share a few readings of the history.
        """
        age_in_days = max(0, (self._now - entry.ts).days)
        days = min(2 ** (age_in_days + 1).bit_length(), _MAX_DAYS)
        if (path, days) not in self._changes:
            self._changes[path, days] = self._read_changes(path, self._now - timedelta(days=days))
        return self._changes[path, days]

    def _read_changes(self, path: str, since: datetime) -> _Changes:
        changes: _Changes = {}
        # If a shallow clone cannot be deepened, the page says of each older file that it was not found.
        with suppress(RunnerError):
            for revision in revisions(self._remote, self._tip, [path], since) if self._tip else ():
                changes |= dict.fromkeys(revision.before.items(), (revision.commit, revision.parent))
        return changes


def _is_in_repository(path: str) -> bool:
    """Return whether git will take the path. Other tools may write anything in a line."""
    return path.isprintable() and posixpath.normpath(f"/{path}") == f"/{path}" and not path.startswith("/")
