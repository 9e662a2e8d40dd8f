"""Finds the runs that a follower comes after, and gives its checkout their outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from runner import globs
from runner.clock import iso
from runner.errors import RunnerError
from runner.git.commits import Blob, NewCommit, is_safe_path, write_commits
from runner.git.files import CommitFiles
from runner.git.history import fetch_whole_history
from runner.git.remote import Remote, Snapshot
from runner.ledger.entry import Entry, UnreadableData
from runner.ledger.ledger import Ledger
from runner.ledger.reader import Reader
from runner.ledger.submission import Submission
from runner.routine.definitions import Definitions
from runner.routine.fields import unique
from runner.routine.model import Routine
from runner.run.last_good import last_good_run
from runner.run.source import Source

_EXECUTABLE_MODE = "100755"


class UpstreamRun(NamedTuple):
    """A run that a follower is shown. Its files are in the form that Git stores."""

    entry: Entry
    # A landed run has the id of each output that it changed, and a parked one has the content.
    blob_ids: Mapping[str, str]
    parked_files: Mapping[str, Blob]
    unchanged: Sequence[str]  # It wrote these outputs as they already were.
    deleted: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        entry = self.entry
        return {
            "routine": entry.routine,
            "run_id": entry.run_id,
            "ended_at": iso(entry.ts),
            "status": entry.status,
            "bullets": list(entry.bullets),
            "link": entry.link,
            "approval": (entry.approval or {}).get("state"),
            "outputs": sorted({*self.blob_ids, *self.parked_files, *self.unchanged}),
        }


def with_upstream(
    source: Source,
    routine: Routine,
    run_ids: Mapping[str, str],
    definitions: Definitions,
    ledger: Ledger,
    snapshot: Snapshot | None,
) -> tuple[Source, list[UpstreamRun]]:
    """Return a source that has the upstream routines' outputs, and the runs that the routine is shown.

    Those are `run_ids` if `after` fired it. Any other run gets the last good run of each upstream routine,
    and the outputs as they are now.
    """
    finder = _RunFinder(definitions, ledger, snapshot)
    fleet = definitions.fleet
    names = list(map(fleet.former.current, run_ids)) or fleet.dependencies.upstream_of(routine.name)
    source = replace(
        source, upstream_globs=unique(glob for name in names for glob in definitions.outputs_of(name))
    )
    if not run_ids:
        return source, finder.last_good_runs(names)
    runs = list(map(finder.run, names, run_ids.values()))
    return _with_outputs_of(source, runs, routine.outputs), runs


class _RunFinder:
    """Reads upstream runs from the ledger as `snapshot` has it. An offline dry run has no snapshot."""

    def __init__(self, definitions: Definitions, ledger: Ledger, snapshot: Snapshot | None) -> None:
        self._definitions = definitions
        self._ledger = ledger
        self._snapshot = snapshot
        self._reader = ledger.reader(snapshot) if snapshot else ledger.local_reader()

    def last_good_runs(self, names: Iterable[str]) -> list[UpstreamRun]:
        entries = (last_good_run(self._reader, name) for name in names)
        return [self._landed(self._reader, entry) for entry in entries if entry]

    def run(self, name: str, run_id: str) -> UpstreamRun:
        """Return a run, whether it has landed or is parked. Raises RunnerError if it is gone."""
        entry = self._reader.find_of_routine(name, run_id)
        if entry:
            return self._landed(self._reader, entry)
        assert self._snapshot
        for submission in self._ledger.parked_submissions(self._snapshot):
            if submission.entry.run_id == run_id:
                return self._parked(submission)
        # Another writer may have landed it since the snapshot was taken.
        reader = self._ledger.reader(self._ledger.remote.snapshot())
        entry = reader.find_of_routine(name, run_id)
        if entry is None:
            raise RunnerError(f"the ledger has lost run {run_id} of {name}, which this follows; run it again")
        return self._landed(reader, entry)

    def _landed(self, reader: Reader, entry: Entry) -> UpstreamRun:
        try:
            record = reader.record(entry) or {}
        except UnreadableData:
            record = {}
        # An output that met a conflict is beside the run's record, and the follower gets it at its own path.
        beside_record = reader.layout.beside_record(entry, "")
        blob_ids = {}
        for artifact in entry.all_artifacts(record):
            path = artifact["path"].removeprefix(beside_record)
            if "blob" in artifact and self._is_output(entry, path):
                blob_ids[path] = artifact["blob"]
        unchanged = self._outputs_in(record, "unchanged", entry)
        return UpstreamRun(entry, blob_ids, {}, unchanged, self._outputs_in(record, "deleted", entry))

    def _parked(self, submission: Submission) -> UpstreamRun:
        entry = submission.entry
        changes = [change for change in submission.files if self._is_output(entry, change.path)]
        files = {
            change.path: Blob(change.content, change.executable)
            for change in changes
            if change.content is not None
        }
        deleted = [change.path for change in changes if change.content is None]
        return UpstreamRun(entry, {}, files, self._outputs_in(submission.record, "unchanged", entry), deleted)

    def _outputs_in(self, record: Mapping[str, Any] | None, key: str, entry: Entry) -> list[str]:
        """Return the outputs in one of the record's lists. Anyone may edit a record, so types are checked."""
        listed = (record or {}).get(key)
        paths = listed if isinstance(listed, list) else []
        return [path for path in paths if isinstance(path, str) and self._is_output(entry, path)]

    def _is_output(self, entry: Entry, path: str) -> bool:
        is_note = path.startswith(f"{self._ledger.memory_dir}/")
        outputs = self._definitions.outputs_of(entry.routine)
        return is_safe_path(path) and not is_note and globs.matches(outputs, path)


def _with_outputs_of(source: Source, runs: Sequence[UpstreamRun], own_outputs: Sequence[str]) -> Source:
    """Return a source whose checkout has the outputs as these runs left them, whatever has come since.

    A landed file among `own_outputs` stays as the ledger has it, or the run's edit of it would conflict.
    """
    if source.published is None:
        return source
    repository = source.remote.repository
    tip = CommitFiles(repository, source.published.commit)
    files: dict[str, Blob | None] = {}
    for run in sorted(runs, key=lambda run: run.entry.ts):
        outdated = {}
        for path, blob_id in run.blob_ids.items():
            node = tip.node(path)
            if not (node and node.id == blob_id) and not globs.matches(own_outputs, path):
                outdated[path] = (blob_id, bool(node and node.mode == _EXECUTABLE_MODE))
        contents = _read_blobs(source.remote, tip.commit, {blob_id for blob_id, _ in outdated.values()})
        files |= {
            path: Blob(contents[blob_id], executable) for path, (blob_id, executable) in outdated.items()
        }
        files |= {
            path: None for path in run.deleted if tip.has(path) and not globs.matches(own_outputs, path)
        }
        files |= run.parked_files
    files = {path: blob for path, blob in files.items() if not source.protected.covers(path)}
    if not files:
        return source
    [commit] = write_commits(repository, [NewCommit(tip.commit, "Outputs of upstream runs", files)])
    return replace(source, upstream_commit=commit)


def _read_blobs(remote: Remote, tip: str | None, blob_ids: set[str]) -> dict[str, bytes]:
    """Return the content of files that the ledger's branch once had."""
    if not (blob_ids and tip):
        return {}
    contents = remote.repository.read_objects(blob_ids)
    if len(contents) < len(blob_ids):
        fetch_whole_history(remote, tip)
        contents = remote.repository.read_objects(blob_ids)
    if len(contents) < len(blob_ids):
        raise RunnerError("the outputs of the run that this follows are no longer in Git; run that again")
    return contents
