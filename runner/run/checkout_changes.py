"""Has git list what has changed in a run's checkout. In a kept one it looks only at what was touched."""

import os
from collections.abc import Collection, Sequence
from itertools import chain

from runner.git.files import Node
from runner.git.links import is_within
from runner.git.stdin import index_rows
from runner.run.folder_watch import parents_of, topmost
from runner.run.git_dir import PrivateGitDir
from runner.run.kept_files import EVERYWHERE, KeptFiles

_MAX_TOUCHED_PATHS = 500  # Git compares each file with each path, so with more a full look is quicker.


class ChangeLister:
    """`kept` is None unless the checkout is kept. The folders in `left_out` are in its tree, not on disk."""

    def __init__(self, git_dir: PrivateGitDir, kept: KeptFiles | None, left_out: Sequence[str]) -> None:
        self._git_dir = git_dir
        self._kept = kept
        self._left_out = left_out

    def list_files(
        self, *options: str, within: Collection[str] = EVERYWHERE, checking: Collection[str] | None = None
    ) -> list[str]:
        """Return the paths at or below those in `within` that `git ls-files` lists with these options.

        A write through a hard link may be missed, unless `checking` is given, as for `KeptFiles.touched`.
        """
        touched = self._touched(checking)
        if touched is None:
            return self._git_dir.list_files(*options, "--", *(() if "" in within else within))
        paths = _in_both(touched, within)
        if not paths:
            return []
        with self._git_dir.small_index(self._index_rows(paths)) as env:
            return self._git_dir.list_files(*options, "--", *paths, env=env)

    def may_have_changed(self, paths: Collection[str]) -> Collection[str]:
        touched = self._touched(None)
        if touched is None:
            return paths
        folders = tuple(f"{path}/" for path in touched)
        return [path for path in paths if path in touched or path.startswith(folders)]

    def _touched(self, checking: Collection[str] | None) -> set[str] | None:
        """Return the paths at or below which the files may differ from the kept tree, if they are few."""
        kept = self._kept
        # Once the index has converted or proposed files, a change is a difference from those.
        if not (kept and kept.index.samefile(self._git_dir.path / "index")):
            return None
        touched = kept.reported() if checking is None else kept.touched(checking)
        if touched is None:
            return None
        # Git does not look into a submodule, or into the run's own .git.
        submodules = set(kept.submodules).intersection(chain.from_iterable(map(parents_of, touched)))
        touched = topmost(touched | submodules) - {".git"}
        return touched if len(touched) <= _MAX_TOUCHED_PATHS else None

    def _index_rows(self, paths: Collection[str]) -> bytes:
        """Return the rows of an index with which git sees these paths as it would with the whole index."""
        assert self._kept
        tree = self._kept.tree
        left_out = tuple(os.fsencode(f"{folder}/") for folder in self._left_out)
        listed = self._git_dir.git("ls-tree", "-r", "-z", tree, "--", *paths).split(b"\0")[:-1]
        rows = [row for row in listed if not row.partition(b"\t")[2].startswith(left_out)]
        # Git takes a folder that holds a .git for another repository, unless the index has a file in it.
        placeholder = os.urandom(8).hex()
        folders = {path.rpartition("/")[0] for path in paths} - {""}
        placeholders = {f"{folder}/{placeholder}": Node("100644", tree) for folder in folders}
        return b"".join(row + b"\0" for row in rows) + index_rows(placeholders)


def _in_both(first: Collection[str], second: Collection[str]) -> list[str]:
    """Return paths that stand for all that is at or below both a path of `first` and one of `second`."""
    paths = set()
    for one in first:
        for other in second:
            if is_within(one, other):
                paths.add(one)
            elif is_within(other, one):
                paths.add(other)
    return sorted(paths)
