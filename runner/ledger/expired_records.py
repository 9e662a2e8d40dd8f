"""Finds the records that have left the branch's tip. A shallow clone fetches only the commit it needs."""

import re
from contextlib import closing

from runner.errors import RunnerError
from runner.git.files import CommitFiles, Files
from runner.git.history import revisions
from runner.git.remote import Remote
from runner.ledger.entry import UnreadableData
from runner.ledger.expiry import INDEX_SUFFIX, day_of_record
from runner.text import decode_file

_INDEX_ROW = re.compile(r"(\d{8}) +([0-9a-f]{64}|[0-9a-f]{40})\b")


class ExpiredRecords:
    """The records that are only in the history of `files`, which are a commit's or the checkout's."""

    def __init__(self, remote: Remote, files: Files) -> None:
        self._remote = remote
        self._files = files
        self._tip = files.commit if isinstance(files, CommitFiles) else None
        self._commits: dict[str, CommitFiles | None] = {}

    def holder(self, path: str) -> CommitFiles | None:
        """Return the files of a commit that has the record at this path, or None if there never was one.

        Raises UnreadableData if the history cannot be fetched.
        """
        month_folder, _, name = path.rpartition("/")
        day = day_of_record(name)
        index = decode_file(self._files.read(month_folder + INDEX_SUFFIX) or b"", errors="replace")
        commits = [commit for listed_day, commit in _INDEX_ROW.findall(index) if listed_day == day]
        try:
            for commit in reversed(commits):
                files = self._files_of(commit) or self._last_holder(path)
                if files and files.has(path):
                    return files
        except RunnerError as error:
            raise UnreadableData(f"{path}: this record is in the branch's history, and {error}") from None
        return None

    def _files_of(self, commit: str) -> CommitFiles | None:
        if commit not in self._commits:
            is_here = self._remote.fetch_old_commit(commit)
            self._commits[commit] = CommitFiles(self._remote.repository, commit) if is_here else None
        return self._commits[commit]

    def _last_holder(self, path: str) -> CommitFiles | None:
        """Search the history, which may have been rebased, or be on a host that gives no commit by its id."""
        # The index is in every later commit, so asking about it too makes a shallow clone fetch more.
        paths = [path, path.rpartition("/")[0] + INDEX_SUFFIX]
        with closing(revisions(self._remote, self._tip or "HEAD", paths)) as history:
            parent = next((revision.parent for revision in history if revision.before.get(path)), None)
        return CommitFiles(self._remote.repository, parent) if parent else None
