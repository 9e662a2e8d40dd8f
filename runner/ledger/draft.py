"""Builds one commit on the ledger branch from submissions.

It never overwrites a file that someone else has changed.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from runner.errors import Failed
from runner.git.commits import Blob, NewCommit, is_safe_path, write_commits
from runner.git.control_files import is_control_file
from runner.git.files import FOLDER, CommitFiles
from runner.git.repository import Repository
from runner.ledger.appender import Appender
from runner.ledger.entry import VERSION, Entry, dump_json
from runner.ledger.expiry import expiry_changes
from runner.ledger.layout import Layout
from runner.ledger.line_size import fitted
from runner.ledger.submission import FileChange, Receipt, Submission

# This ends the message of a commit that changes only the ledger, so that it starts no build.
SKIP_CI = "\n\n[skip ci]"


class Blocked(Failed):
    """Something on the branch stands where the ledger must write."""


class CommitDraft:
    """A commit in the making. Call `add` for each submission, and then `write`."""

    def __init__(
        self,
        repository: Repository,
        tip: CommitFiles,
        layout: Layout,
        *,
        own_branch: bool,
        keep_days: int | None,
    ) -> None:
        """`own_branch` is true when the ledger is not on the branch that writers check out.

        The commit removes records that are older than `keep_days`, unless that is None.
        """
        self.removes_records = False  # This is known once the commit is written.
        self._keep_days = keep_days
        self.layout = layout
        self.added: dict[str, Entry] = {}  # The keys are line ids.
        self._repository = repository
        self._tip = tip
        self._own_branch = own_branch
        self._appender = Appender(tip, layout)
        self._placed: dict[str, Blob | None] = {}
        self._folders: Counter[str] = Counter()  # This counts the placed files below each folder.

    def saved_entry(self, submission: Submission) -> Entry | None:
        """Return the submission's entry as the branch or this draft has it, or None if neither does."""
        line_id = submission.line_id
        return self.added.get(line_id) or self._appender.saved_entry(submission.entry, line_id)

    def receipt(self, submission: Submission, entry: Entry, commit: str | None) -> Receipt:
        """`entry` is the submission's entry as it was saved."""
        return Receipt(
            entry,
            where="landed",
            path=self.layout.lines_path(entry),
            commit=commit,
            notes=entry.notes,
            digest_path=self._appender.digest_path(entry),
            deleted=self._deleted(submission),
        )

    def check(self, entry: Entry, *more: str) -> None:
        """Raise Blocked if the entry's line, its digest or one of the `more` paths cannot be written."""
        for path in (self.layout.lines_path(entry), self._appender.digest_path(entry), *more):
            obstacle = self._tip.obstacle(path)
            if obstacle:
                raise Blocked(f"cannot write {path}, as {obstacle} is in the way; move it, or set ledger.dir")

    def add(self, submission: Submission) -> None:
        """Add the submission's files, record and line. Raises Blocked before anything is added."""
        entry = submission.entry
        has_record = submission.record is not None or submission.files or submission.set_aside
        self.check(entry, *([self.layout.record_path(entry)] if has_record else []))
        entry = self._place_files(submission)
        record = None if submission.record is None else dict(submission.record)
        # A list of files that is too long for the line is kept whole in the record.
        if has_record and fitted(entry).artifacts != entry.artifacts:
            record = record or {
                "v": VERSION,
                "run_id": entry.run_id,
                "routine": entry.routine,
                "status": entry.status,
            }
            record["artifacts"] = entry.artifacts
        if record is not None:
            record.pop("deleted", None)  # A restored record has the list from its first landing.
            deleted = self._deleted(submission)
            if deleted:
                record["deleted"] = deleted
            new_notes = entry.notes[len(submission.entry.notes) :]
            if new_notes:
                reasons = record.get("reasons")
                earlier_reasons = reasons if isinstance(reasons, list | tuple) else ()
                record |= {"status": entry.status, "reasons": [*earlier_reasons, *new_notes]}
            self._place(self.layout.record_path(entry), Blob(dump_json(record, indent=1)))
        self._appender.append(entry, submission.line_id)
        self.added[submission.line_id] = entry

    def write(self) -> str:
        """Store the commit in this clone, and return its id."""
        # The message has no bullets, because a host acts on "fixes #1", "@name" and "[skip ci]" in one.
        titles = [
            f"{_safe_for_commit_message(entry.routine)} digest — {entry.status}"
            for entry in self.added.values()
        ]
        message = titles[0] if len(titles) == 1 else "\n".join([f"{len(titles)} digests", "", *titles])
        appended = {path: Blob(content) for path, content in self._appender.changes().items()}
        if all(path.startswith(f"{self.layout.directory}/") for path in self._placed):
            message += SKIP_CI
        expired = self._expiry_changes()
        self.removes_records = bool(expired)
        files = {**expired, **self._placed, **appended}
        commit = NewCommit(self._tip.commit, f"chore(routine): {message}", files)
        return write_commits(self._repository, [commit], self._tip)[0]

    def _expiry_changes(self) -> dict[str, Blob | None]:
        if self._keep_days is None or not self.added:
            return {}
        entries = self.added.values()
        first_kept = max(entry.ts for entry in entries) - timedelta(days=self._keep_days)
        folders = map(self.layout.records_of, entries)
        return expiry_changes(self._tip, self.layout.records, folders, first_kept.date())

    def _place_files(self, submission: Submission) -> Entry:
        """Place each file at its own path or beside the record. Return the entry that lists them."""
        entry = submission.entry
        artifacts = []
        conflicting = []
        # Deletions go first, since they may make room for the other files.
        for change in sorted(submission.files, key=lambda change: change.content is not None):
            if self._conflicts(change):
                conflicting.append(change)
            else:
                artifacts += self._place(change.path, _blob(change))
        for change in (*conflicting, *submission.set_aside):
            beside = self.layout.beside_record(entry, change.path)
            if not is_safe_path(beside) or self._is_obstructed(beside):
                beside = self.layout.beside_record(entry, f"renamed-{len(artifacts)}")
            if change.content is not None:
                artifacts += self._place(beside, _blob(change))
        unwritten = name_some(change.path for change in conflicting if change.content is not None)
        if unwritten:
            where = f"Ours is in {self.layout.beside_record(entry, '')}"
            note = f"Not written, as someone else changed it or it is reserved: {unwritten}. {where}"
            entry = entry.lowered("a file conflicted and was set aside", note)
        undeleted = name_some(change.path for change in conflicting if change.content is None)
        if undeleted:
            note = f"Not deleted, as someone else changed it or it is reserved: {undeleted}"
            entry = entry.lowered("a deletion conflicted", note)
        return (
            replace(entry, artifacts=tuple(artifacts)) if submission.files or submission.set_aside else entry
        )

    def _conflicts(self, change: FileChange) -> bool:
        if not is_safe_path(change.path) or self.layout.owns(change.path) or self._is_obstructed(change.path):
            return True
        current = self._current_blob(change.path)
        # Nobody may change a file such as .gitattributes this way. The change could turn off a filter, and
        # the next run would then publish a secret file unencrypted.
        if is_control_file(change.path):
            return current != self._blob_id(_blob(change))
        # A separate ledger branch may lack files that the writer's checkout had, and that is no conflict.
        if current is None and self._own_branch:
            return False
        return current != change.base and current != self._blob_id(_blob(change))

    def _current_blob(self, path: str) -> str | None:
        """Return the id of what the path holds in this draft."""
        if path in self._placed:
            return self._blob_id(self._placed[path])
        node = self._tip.node(path)
        return node.id if node and node.mode != FOLDER else None

    def _deleted(self, submission: Submission) -> tuple[str, ...]:
        """Return the files that the submission deletes, apart from those that a conflict has kept."""
        paths = (change.path for change in submission.files if change.content is None)
        return tuple(path for path in paths if not self._has_file(path))

    def _has_file(self, path: str) -> bool:
        return self._placed[path] is not None if path in self._placed else self._tip.has(path)

    def _is_obstructed(self, path: str) -> bool:
        """Return whether a file at this path would collide with a folder, a link or a file above it."""
        obstacle = self._tip.obstacle(path)
        return (
            bool(obstacle and not self._is_deleted(obstacle))
            or self._folders[path] > 0
            or any(self._placed.get(folder) for folder in _folders_above(path))
        )

    def _is_deleted(self, path: str) -> bool:
        """Return whether this draft deletes all that the tip has at or below the path."""
        return all(held in self._placed and self._placed[held] is None for held in self._tip.paths_in(path))

    def _place(self, path: str, blob: Blob | None) -> list[dict[str, str]]:
        """Set the file, or delete it if `blob` is None. Return the artifacts that this adds to the line."""
        if self._placed.get(path):
            self._folders.subtract(_folders_above(path))
        self._placed[path] = blob
        if blob is None:
            return []
        self._folders.update(_folders_above(path))
        return [{"path": path, "blob": self._repository.blob_id(blob.content)}]

    def _blob_id(self, blob: Blob | None) -> str | None:
        return self._repository.blob_id(blob.content) if blob else None


def name_some(paths: Iterable[str], most: int = 5) -> str:
    """Join the first few paths for a message, and count the rest."""
    listed = list(paths)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def _blob(change: FileChange) -> Blob | None:
    return None if change.content is None else Blob(change.content, change.executable)


def _folders_above(path: str) -> list[str]:
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def _safe_for_commit_message(name: str) -> str:
    return name.translate(dict.fromkeys(map(ord, "#@[]"), "_"))
