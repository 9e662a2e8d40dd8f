"""The branch that holds the ledger, and the rule for which of another writer's files may land on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from runner import globs
from runner.errors import RunnerError
from runner.git.files import CommitFiles
from runner.git.remote import Remote, Snapshot
from runner.ledger.draft import CommitDraft, name_some
from runner.ledger.layout import Layout, notes_folder
from runner.ledger.submission import FileChange, Submission


class Branch(NamedTuple):
    """Finds the ledger branch in a snapshot, and starts commits on it."""

    remote: Remote
    directory: str
    configured: str | None  # This is a full ref name, or None for the remote's default branch.
    env: Mapping[str, str]
    outputs_of: Callable[[str], Sequence[str]]  # This takes a routine's name, and returns its output globs.
    keep_days: int | None = None  # If this is None, no record leaves the tip.

    def ref(self, snapshot: Snapshot) -> str:
        return self.configured or snapshot.default_branch

    def tip(self, snapshot: Snapshot) -> str | None:
        """Fetch the newest commit and return its id.

        A branch that does not exist yet starts from the default branch, so that the history carries on.
        """
        commit = snapshot.refs.get(self.ref(snapshot)) or snapshot.refs.get(snapshot.default_branch)
        self.remote.fetch([commit] if commit else [])
        return commit

    def draft(self, snapshot: Snapshot) -> CommitDraft:
        tip = CommitFiles(self.remote.repository, self.tip(snapshot))
        layout = Layout.of(tip, self.directory, self.env)
        own_branch = self.ref(snapshot) != snapshot.default_branch
        return CommitDraft(
            self.remote.repository, tip, layout, own_branch=own_branch, keep_days=self.keep_days
        )

    def files_outside_outputs(self, submission: Submission, layout: Layout) -> list[FileChange]:
        """Return the files outside the routine's outputs, which only their own writer may land."""
        routine = submission.entry.routine
        others = [change for change in submission.files if not _is_new_note(change, routine, layout)]
        try:
            # The default output globs hold the routine's name. A name with a wildcard, such as "*", would
            # match every routine's files, so it is given no outputs.
            outputs = self.outputs_of(routine) if others and globs.fixed_root(routine) == routine else ()
            return [
                change
                for change in others
                if not globs.matches(outputs, change.path) or change.path.startswith(f"{layout.memory}/")
            ]
        except RunnerError:
            return others


def with_files_set_aside(submission: Submission, changes: Sequence[FileChange], reason: str) -> Submission:
    """Return the submission with these files saved beside its record, not at their own paths."""
    paths = dict.fromkeys(change.path for change in changes)
    note = f"Saved beside the record, as {reason}: {name_some(paths)}"
    return replace(
        submission,
        entry=submission.entry.lowered("its files were set aside", note),
        files=tuple(change for change in submission.files if change.path not in paths),
        set_aside=(*submission.set_aside, *changes),
    )


def _is_new_note(change: FileChange, routine: str, layout: Layout) -> bool:
    """Return whether the change adds a memory note in the routine's own folder."""
    folder = notes_folder(layout.memory, routine)
    is_new = change.base is None and change.content is not None
    return is_new and change.path.rpartition("/")[0] == folder and change.path.endswith(".md")
