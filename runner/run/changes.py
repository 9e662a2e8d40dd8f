"""Holds the files that a run changed, sorted by what becomes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from runner import globs
from runner.git.conversion import Unconverted
from runner.ledger.submission import FileChange
from runner.withhold import Withheld


class PatchedFile(NamedTuple):
    """A change that goes into an issue's patch. A content of None means that there is no such file."""

    path: str
    before: bytes | None
    after: bytes | None
    is_executable: bool
    is_barred: bool  # This file is why the change cannot be a pull request.


@dataclass
class Changes:
    """The files that a run changed, sorted by what becomes of them.

    Each FileChange holds the bytes that Git stores, so an encrypted file is safe wherever it is sent.
    """

    outputs: list[FileChange] = field(default_factory=list)
    proposed: list[FileChange] = field(default_factory=list)
    # These were to be proposed, but their branch could not be pushed.
    unproposed: list[FileChange] = field(default_factory=list)
    # With `propose.fallback`, these may not be proposed. They are never committed anywhere, or set aside.
    barred: list[FileChange] = field(default_factory=list)
    # If there are any such, all the changes outside `outputs` are here, and those of `proposed` in the next.
    patched: list[PatchedFile] = field(default_factory=list)
    held_with_patched: list[FileChange] = field(default_factory=list)
    # This has each file's bytes as the run left them, before any filter. They are never pushed.
    plain: dict[str, bytes] = field(default_factory=dict)
    # These outputs were written again, just as they are already published.
    unchanged: list[str] = field(default_factory=list)
    # `setup` changed these committed files before the work did, so they hold the changes of both.
    with_setup_edits: list[str] = field(default_factory=list)
    # For each file that is discarded because the guidance imports it, this has the file that does.
    importers: dict[str, str] = field(default_factory=dict)

    # The files below are not published. Each list stands for one reason.
    discarded: list[str] = field(default_factory=list)  # They are not outputs, or are protected or special.
    too_large: list[str] = field(default_factory=list)
    too_many: list[str] = field(default_factory=list)
    withheld: list[Withheld] = field(default_factory=list)  # The run added a secret to them.
    unconverted: list[Unconverted] = field(default_factory=list)  # Their Git filter is missing or failed.
    undone: list[str] = field(default_factory=list)  # The run's git put these earlier outputs back.
    undeleted: list[str] = field(default_factory=list)  # The default branch keeps these deleted outputs.
    in_submodule: list[str] = field(default_factory=list)
    left_by_gate: list[str] = field(default_factory=list)
    in_gate_folder: list[str] = field(default_factory=list)  # Those that belong to `setup` are here too.
    ignored: list[str] = field(default_factory=list)  # A .gitignore covers them.
    # Write or Edit changed these, so they are no build's litter, but they are ignored or in the baseline.
    unsaved_edits: list[str] = field(default_factory=list)

    @property
    def produced(self) -> list[FileChange]:
        """The changes that are to be published or proposed."""
        return [*self.outputs, *self.proposed]

    @property
    def written_outputs(self) -> list[str]:
        """The paths of the outputs that the run wrote, whether or not their bytes changed."""
        return [*(change.path for change in self.outputs if change.content is not None), *self.unchanged]

    def described_discards(self, patterns: Sequence[str] | None = None) -> list[str]:
        """Return the discarded paths for a message, or only those that match `patterns`.

        An imported file's name does not show why it is there, so its importer is added.
        """
        return [
            f"{path} (imported by {self.importers[path]})" if path in self.importers else path
            for path in self.discarded
            if patterns is None or globs.matches(patterns, path)
        ]

    def as_written(self) -> list[FileChange]:
        """Return the outputs and the proposed files before any filter, for use on this machine."""
        return [replace(change, content=self.plain.get(change.path)) for change in self.produced]
