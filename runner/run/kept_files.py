"""Knows which files of a kept checkout are still as git wrote them, and removes all the others.

There are two ways to tell. A check has git compare each file's stamp with the index. It misses nothing, and
takes time for each file. A watch takes next to none, and reports all but a write through a hard link. So
every file is checked before each run, and again after any code that might hide a write on purpose.
"""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from runner.run.folder_stamps import FolderStamps
from runner.run.folder_watch import FolderWatch, topmost
from runner.run.git_dir import PrivateGitDir
from runner.temporary import remove_path

EVERYWHERE = ("",)


class KeptFiles:
    """The files at `stamps.root`, which were those of the commit or tree `tree` when `index` was written."""

    def __init__(
        self, stamps: FolderStamps, index: Path, git_dir: Path, tree: str, submodules: Sequence[str]
    ) -> None:
        self.stamps = stamps
        self.index = index
        self.tree = tree
        self.submodules = submodules  # Finding these again would take a list of the whole index.
        self._git_dir = git_dir
        self._watch: FolderWatch | None = None
        self._found_by_checks: set[str] = set()
        self._is_check_due = False

    def start_watching(self) -> None:
        with suppress(OSError):  # Without a watch, every file is looked at.
            self._watch = FolderWatch(self.stamps.root, self.stamps.folders)

    def stop_watching(self) -> None:
        if self._watch:
            self._watch.close()

    def distrust_watch(self) -> None:
        """Have `touched` check every file once more, as code is about to run that could hide a write."""
        self._is_check_due = True

    def reported(self) -> set[str] | None:
        """Return the paths at or below which a change has been seen, or None if there is no watch."""
        watched = self._watch.touched(self.stamps.root) if self._watch else None
        return None if watched is None else topmost(watched | self._found_by_checks)

    def touched(self, checking: Collection[str] = ()) -> set[str] | None:
        """Return what `reported` does, after a check of the files at or below the paths in `checking`."""
        roots = EVERYWHERE if self._is_check_due else checking
        if roots and self.reported() is not None:
            self._found_by_checks.update(self._check(roots))
            self._is_check_due = False
        return self.reported()

    def remove_touched(self) -> None:
        """Remove what a run has left. Raises OSError or GitError if that cannot be done."""
        touched = self.touched()
        if touched is None:
            self.clean()
            return
        self.stamps.check_root()
        for path in touched:
            remove_path(self.stamps.root / path)

    def clean(self) -> list[str]:
        """Check everything, and remove all that is not as git wrote it. Return the paths that are then gone.

        Raises OSError or GitError if that cannot be done.
        """
        root = self.stamps.root
        # Folders come first, so that no path leads through a link.
        self.stamps.remove_strays()
        # Git reads each file that is as new as the index, for fear of a change that its stamp does not show.
        # The newest files have exact stamps here, so that would be wasted.
        os.utime(self.index)
        missing = self._check(EVERYWHERE)
        for path in missing:
            remove_path(root / path)
        return [*missing, *(path for path in self.submodules if not (root / path).is_dir())]

    def _check(self, roots: Collection[str]) -> set[str]:
        """Return the files at or below these paths whose stamps have changed, and perhaps some others."""
        git_dir = PrivateGitDir(self.stamps.root, self._git_dir)
        return {*git_dir.stale_files(self.index, roots), *self.stamps.changed_newest_files()}
