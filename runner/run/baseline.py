"""Remembers the checkout as it was before the work, to tell the files it wrote from those already there."""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

from runner import globs
from runner.baseline.cache_key import file_digest
from runner.baseline.listing import CHECKOUT, Difference, await_next_timestamp
from runner.run.checkout import Checkout

# A file's inode, mode, size and modification time. It is None for a file that is not there.
FileVersion = tuple[int, int, int, int] | None


class Baseline:
    """The versions of the committed outputs, and of what the gate and `setup` left, before the work."""

    def __init__(self, checkout: Checkout, outputs: Sequence[str]) -> None:
        self._checkout = checkout
        self._output_globs = outputs
        self._outputs: dict[str, FileVersion] = {}
        self._left_by_gate: dict[str, FileVersion] = {}
        self._gate_folders: set[PurePosixPath] = set()
        self.has_gate_leftovers = False  # This counts ignored files and the home folder too.
        self._left_by_setup: dict[str, FileVersion] = {}
        self._made_by_setup: set[PurePosixPath] = set()  # These are new files and folders.
        self._edited_by_setup: dict[str, str | None] = {}  # This has a hash for each such committed file.
        # No output can be in these folders, so nothing needs to look at their many files.
        self._skipped_gate_folders: list[str] = []
        self._skipped_setup_folders: list[str] = []

    @property
    def gate_files(self) -> Collection[str]:
        """The files that the gate made, changed or deleted, apart from ignored ones."""
        return self._left_by_gate.keys()

    def include_gate(self) -> None:
        """Record what the gate has left, such as a virtual environment, so it is not taken for work."""
        checkout = self._checkout
        changed = checkout.changed()
        self._left_by_gate = self._versions(
            [*changed, *checkout.ignored_outputs(), *checkout.in_submodules()]
        )
        self.has_gate_leftovers = bool(
            changed or any(checkout.home.iterdir()) or checkout.has_ignored_files()
        )
        if changed:
            folders = _folders_of(changed)
            self._gate_folders = {folder for folder in folders if not checkout.stored.has_folder(str(folder))}
            topmost = (folder for folder in self._gate_folders if folder.parent not in self._gate_folders)
            self._skipped_gate_folders = self._without_outputs(map(str, topmost))

    def include_setup(self, change: Difference) -> None:
        """Record what `setup` has left. Its new folders are recorded whole, and not file by file."""
        checkout = self._checkout
        prefix = f"{CHECKOUT}/"
        written = [path.removeprefix(prefix) for path in change.written if path.startswith(prefix)]
        made = [path for path in written if path not in checkout.stored]
        self._made_by_setup = set(map(PurePosixPath, made))
        folders = (path for path in made if (checkout.root / path).is_dir())
        self._skipped_setup_folders = self._without_outputs(folders)
        listed = [*self.changed(), *checkout.ignored_outputs(), *checkout.in_submodules()]
        left = [path for path in listed if not self.is_left_by_gate(path)]
        self._left_by_setup = self._versions(left)
        self._edited_by_setup = {path: self._digest(path) for path in left if path in checkout.stored}

    def include_outputs(self) -> None:
        """Record the committed outputs as the gate and `setup` have left them, just before the work."""
        self._outputs = self._versions(self._checkout.committed_outputs)

    def changed(self) -> list[str]:
        """Return the checkout's changed files, without looking into the folders of `setup`."""
        return self._checkout.changed(skipping=self._skipped_setup_folders)

    def changed_outside_folders(self) -> list[str]:
        """Do the same quickly, without looking into the gate's folders, as is done after each command."""
        skipped = [*self._skipped_setup_folders, *self._skipped_gate_folders]
        return self._checkout.changed(skipped, is_quick=True)

    def is_left_by_setup(self, path: str) -> bool:
        """Return whether `setup` made, changed or deleted the file, and it is still as `setup` left it."""
        if path not in self._left_by_setup:
            return False
        if self._left_by_setup[path] == self._version(path):
            return True
        # An installer that is run again writes its lock file again. For an output, that counts as work.
        digest = self._edited_by_setup.get(path)
        return digest is not None and digest == self._digest(path) and not self._is_output(path)

    def is_edited_by_setup(self, path: str) -> bool:
        """Return whether `setup` changed this committed file."""
        return self._edited_by_setup.get(path) is not None

    def is_made_by_setup(self, path: str) -> bool:
        """Return whether `setup` created the file, or a folder that it is in."""
        file = PurePosixPath(path)
        return not self._made_by_setup.isdisjoint((file, *file.parents))

    def is_left_by_gate(self, path: str) -> bool:
        """Return whether the gate made, changed or deleted the file, and nothing has written it since."""
        return path in self._left_by_gate and self._left_by_gate[path] == self._version(path)

    def is_in_gate_folder(self, path: str) -> bool:
        """Return whether the file is inside a folder that the gate created."""
        return bool(self._gate_folders) and not self._gate_folders.isdisjoint(PurePosixPath(path).parents)

    def rewritten_outputs(self) -> list[str]:
        """Return the committed outputs that the work wrote, even if it wrote the same bytes."""
        statuses = self._checkout.statuses(self._checkout.may_have_changed(self._outputs))
        return [path for path, status in statuses.items() if _version_of(status) != self._outputs[path]]

    def _is_output(self, path: str) -> bool:
        return globs.matches(self._output_globs, path)

    def _without_outputs(self, folders: Iterable[str]) -> list[str]:
        return [folder for folder in folders if not globs.can_match_below(self._output_globs, folder)]

    def _digest(self, path: str) -> str | None:
        status = self._checkout.status(path)
        return file_digest(self._checkout.root / path) if status and stat.S_ISREG(status.st_mode) else None

    def _version(self, path: str) -> FileVersion:
        return _version_of(self._checkout.status(path))

    def _versions(self, paths: Iterable[str]) -> dict[str, FileVersion]:
        versions = {path: _version_of(status) for path, status in self._checkout.statuses(paths).items()}
        if versions:
            await_next_timestamp(self._checkout.folder)
        return versions


def _version_of(status: os.stat_result | None) -> FileVersion:
    return (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns) if status else None


def _folders_of(paths: Iterable[str]) -> set[PurePosixPath]:
    """Return every folder that holds one of the paths, at any depth, apart from the root."""
    parent_names = {path.rpartition("/")[0] for path in paths}
    parents = {PurePosixPath(name) for name in parent_names}
    ancestors = parents.union(*(folder.parents for folder in parents))
    return ancestors - {PurePosixPath()}
