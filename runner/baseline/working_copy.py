"""Lends a snapshot's files to a run. A copy is used again, with only the files that were touched replaced."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.baseline import listing
from runner.baseline.listing import Listing
from runner.baseline.snapshot import FILES, BaselineSnapshot, copy, describe
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.temporary import remove_path


class DamagedSnapshot(RunnerError):
    """A snapshot's files are not those that were saved."""


class WorkingCopy:
    """A copy of a snapshot that commands may change. It waits in `folder` while no run has it.

    A file is trusted only while it has the stamp that it had when it was known to match the snapshot. So a
    copy may be left in any state, by an agent or by a kill. `folder` must be on the run folder's file system.
    """

    def __init__(self, snapshot: BaselineSnapshot, folder: Path) -> None:
        self.snapshot = snapshot
        self._folder = folder
        self._stamps_file = folder / f"{snapshot.manifest.id}.json"
        self._stamps: Listing = {}
        (folder / FILES).mkdir(parents=True, exist_ok=True)
        with suppress(OSError, ValueError):
            self._stamps = {path: tuple(stamp) for path, stamp in json.loads(self._stamps_file.read_bytes())}

    def adopt(self, stamps: Listing) -> None:
        """Take the files from which the snapshot was saved as this copy. They are in a run's folder."""
        self._record(stamps)

    def refresh(self, deadline: Deadline) -> None:
        """Make the copy match the snapshot. Raises DamagedSnapshot, RunnerError or OSError."""
        intact = self._remove_touched()
        if self._stamps and len(intact) == len(self._stamps):
            return
        try:
            contents = self.snapshot.contents()
        except (OSError, ValueError) as error:
            raise DamagedSnapshot("its list of files cannot be read") from error
        for path in contents:
            if path not in intact:
                self._require(os.path.lexists(self.snapshot.folder / path))
                copy(self.snapshot.folder / path, self._folder / path, deadline)
                intact |= listing.list_files(self._folder, path)
        self._require(contents == describe(intact))
        self._record(intact)

    def move_into(self, run_folder: Path) -> None:
        """Do to a run's folder what the script did."""
        manifest = self.snapshot.manifest
        for path in manifest.deleted:
            if _is_plain_route(run_folder, path):
                remove_path(run_folder / path)
        for number, path in enumerate(manifest.written):
            target = run_folder / path
            if _is_plain_route(run_folder, path):
                remove_path(target)
                target.parent.mkdir(parents=True, exist_ok=True)
                (self._folder / FILES / str(number)).rename(target)

    def take_back(self, run_folder: Path) -> None:
        """Move out whatever is left of the files. The next `refresh` replaces any that cannot be moved."""
        for number, path in enumerate(self.snapshot.manifest.written):
            with suppress(OSError):
                if _is_plain_route(run_folder, path):
                    (run_folder / path).rename(self._folder / FILES / str(number))

    @contextmanager
    def lent_to(self, run_folder: Path, deadline: Deadline) -> Iterator[None]:
        self.refresh(deadline)
        try:
            self.move_into(run_folder)
            yield
        finally:
            self.take_back(run_folder)

    def clean(self) -> None:
        """Remove all that a run wrote, which may be large or private, from a copy that is to be kept."""
        self._remove_touched()

    def _remove_touched(self) -> Listing:
        """Remove whatever lacks its stamp, and return the rest."""
        intact = {}
        pending = [FILES]
        while pending:
            parent = pending.pop()
            for name, stamp in listing.entries(f"{self._folder}/{parent}"):
                path = f"{parent}/{name}"
                if self._stamps.get(path) != stamp:
                    remove_path(self._folder / path)
                    continue
                intact[path] = stamp
                if stat.S_ISDIR(stamp[0]):
                    pending.append(path)
        return intact

    def _record(self, stamps: Listing) -> None:
        # This also waits for the clock to step, so any later write changes a stamp.
        if listing.stamps_show_every_write(self._folder):
            self._stamps = stamps
            with suppress(OSError):  # Without this file, the next run copies everything.
                self._stamps_file.write_text(json.dumps(list(stamps.items())))

    def _require(self, is_whole: bool) -> None:
        if not is_whole:
            raise DamagedSnapshot("some of its files are missing or cut short")


def _is_plain_route(folder: Path, path: str) -> bool:
    """Return whether no folder above the path is a file, or a link that could lead elsewhere."""
    parents = (folder / parent for parent in Path(path).parents)
    return not any(parent.is_symlink() or parent.is_file() for parent in parents)
