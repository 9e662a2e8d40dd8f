"""Rebuilds the line, record and files of a run that the ledger has lost, from a commit that still has it."""

from dataclasses import replace

from runner.git.files import CommitFiles
from runner.git.repository import Repository
from runner.ledger.entry import Entry
from runner.ledger.reader import Reader
from runner.ledger.submission import FileChange, Submission


class EarlierRuns:
    """The runs of one commit. `reader` reads that commit's ledger."""

    def __init__(self, repository: Repository, commit: str, reader: Reader) -> None:
        self._repository = repository
        self._commit = commit
        self._reader = reader
        self._rebuilt: dict[str | None, Submission] = {}
        # Runs that landed in one commit may have written the same path in turn. The keys are commit and path.
        self._left_by_earlier_run: dict[tuple[str, str], str | None] = {}

    def submission(self, entry: Entry) -> Submission:
        """Return the run's line, record and files. Ask for the oldest run first.

        Each file may replace only the version that it replaced the first time, as for any run.
        """
        if entry.run_id not in self._rebuilt:
            self._rebuilt[entry.run_id] = self._rebuild(entry)
        return self._rebuilt[entry.run_id]

    def _rebuild(self, entry: Entry) -> Submission:
        record = self._reader.record(entry)
        beside = self._reader.layout.beside_record(entry, "")
        blobs = {artifact["path"]: str(artifact.get("blob")) for artifact in entry.all_artifacts(record)}
        stored = self._repository.read_objects(blobs.values())
        contents: dict[str, bytes | None] = {
            path: stored[blob] for path, blob in blobs.items() if blob in stored
        }
        deleted = (record or {}).get("deleted")
        if isinstance(deleted, list):
            contents |= {path: None for path in deleted if isinstance(path, str)}
        changes = self._changes(contents, self._landing(entry, bool(record))) if contents else []
        return Submission(
            entry,
            files=tuple(change for change in changes if not change.path.startswith(beside)),
            set_aside=tuple(
                replace(change, path=change.path.removeprefix(beside))
                for change in changes
                if change.path.startswith(beside)
            ),
            record=record,
        )

    def _landing(self, entry: Entry, has_record: bool) -> str:
        """Return the commit that first brought the run to the branch."""
        layout = self._reader.layout
        if has_record:
            search = ("--diff-filter=A", "--", layout.record_path(entry))
        else:
            search = (f"-S{entry.run_id}", "--", layout.lines_path(entry))
        options = ("-1", "--format=%H", "--no-patch", "--no-renames", "--no-follow", "--no-show-signature")
        return self._repository.text("log", *options, self._commit, *search).strip() or self._commit

    def _changes(self, contents: dict[str, bytes | None], landing: str) -> list[FileChange]:
        before = CommitFiles(self._repository, self._repository.resolve(f"{landing}^"))
        after = CommitFiles(self._repository, landing)
        changes = []
        for path, content in contents.items():
            old = before.node(path)
            new = after.node(path)
            base = self._left_by_earlier_run.get((landing, path), old.id if old else None)
            changes.append(FileChange(path, content, base, executable=bool(new and new.mode == "100755")))
            blob = None if content is None else self._repository.blob_id(content)
            self._left_by_earlier_run[landing, path] = blob
        return changes
