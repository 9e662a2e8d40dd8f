"""Keeps what a script left in a run's folder, in a place that no command of the run can reach."""

import json
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from runner import process
from runner.baseline.listing import Difference, Listing
from runner.clock import Deadline
from runner.errors import RunnerError

# The nth written path is kept as files/n, so that it needs none of the folders above it.
FILES = "files"
_MANIFEST = "manifest.json"
_CONTENTS = "contents.json"


class Manifest(NamedTuple):
    """Describes a snapshot, without listing its files."""

    id: str  # This is random, as two runs of one script need not leave the same files.
    written: list[str]
    deleted: list[str]
    size: int  # This is about the room that one copy takes on disk, in bytes.
    key: str  # This is the cache's key, or is empty.
    # This has what the checkout held before at each path. The snapshot fits only a checkout that agrees.
    replaced: dict[str, str | None]


class BaselineSnapshot(NamedTuple):
    """A script's files, which never change once they are saved."""

    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, folder: Path) -> "BaselineSnapshot | None":
        """Return the snapshot in the folder, or None if there is none that can be read."""
        try:
            return cls(folder, Manifest(**json.loads((folder / _MANIFEST).read_bytes())))
        except (OSError, ValueError, TypeError):
            return None

    def contents(self) -> dict[str, list[int]]:
        """Return what `describe` said of the saved files. A folder comes before all that is in it."""
        contents: dict[str, list[int]] = json.loads((self.folder / _CONTENTS).read_bytes())
        return contents


def as_saved(listing: Listing, written: list[str]) -> Listing:
    """Return the part of a run folder's listing that a snapshot holds, by its paths in the snapshot."""
    names = {path: f"{FILES}/{number}" for number, path in enumerate(written)}
    for path in listing:
        parent, _, name = path.rpartition("/")
        if parent in names:
            names[path] = f"{names[parent]}/{name}"
    return {name: listing[path] for path, name in names.items()}


def save(
    run_folder: Path,
    change: Difference,
    stamps: Listing,
    *,
    into: Path,
    deadline: Deadline,
    key: str = "",
    replaced: Mapping[str, str | None] | None = None,
) -> BaselineSnapshot:
    """Copy the written paths to the new folder `into`. `stamps` is what `as_saved` returns for them.

    Raises OSError or RunnerError if that fails, as on a full disk.
    """
    (into / FILES).mkdir(parents=True)
    for number, path in enumerate(change.written):
        copy(run_folder / path, into / FILES / str(number), deadline)
    (into / _CONTENTS).write_text(json.dumps(describe(stamps)))
    manifest = Manifest(
        id=os.urandom(8).hex(),
        written=change.written,
        deleted=change.deleted,
        size=disk_size(stamps),
        key=key,
        replaced=dict(replaced or {}),
    )
    (into / _MANIFEST).write_text(json.dumps(manifest._asdict()))
    return BaselineSnapshot(into, manifest)


def describe(stamps: Listing) -> dict[str, list[int]]:
    """Return each file's type and size. These survive an archive, which an inode or a mode may not."""
    return {path: [stat.S_IFMT(stamp[0]), stamp[1]] for path, stamp in stamps.items()}


def disk_size(stamps: Listing) -> int:
    """Return about how many bytes the files take on a disk, which stores them in whole blocks."""
    block = 4096
    return sum((stamp[1] // block + 1) * block for stamp in stamps.values())


def copy(source: Path, target: Path, deadline: Deadline) -> None:
    """Copy a file, a link or a folder, with its modes and times. The copy shares no inode with the source."""
    if source.is_symlink() or not source.is_dir():
        shutil.copy2(source, target, follow_symlinks=False)
        return
    # This is several times faster than shutil.copytree, and GNU's cp makes reflinks where it can.
    argv = ["cp", "-a", str(source), str(target)]
    finished = process.run(argv, deadline=deadline, env={"PATH": os.environ.get("PATH", os.defpath)})
    if finished.returncode:
        first_error = finished.stderr.decode(errors="replace").partition("\n")[0]
        raise RunnerError(deadline.reason if finished.stopped and deadline.reason else first_error)
