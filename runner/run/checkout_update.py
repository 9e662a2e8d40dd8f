"""Brings a kept checkout and its index to another tree.

`git read-tree` can always do that, but it works on every entry, which takes a second for 350,000 files. Most
often a few files have been added or edited, and those are put in one by one.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from runner.git.commits import is_safe_path
from runner.git.files import Node
from runner.run.git_dir import PrivateGitDir

MAX_SINGLE_CHANGES = 3000  # Each takes room on git's command line.


class _Change(NamedTuple):
    path: str
    node: Node | None  # None deletes the file.
    is_left_out: bool  # It belongs in the index, and not in the checkout.

    @property
    def is_simple(self) -> bool:
        """Whether it is safe to make by itself. Nothing can be in a new file's way if nothing is deleted."""
        return is_safe_path(self.path) and (self.node.is_file if self.node else self.is_left_out)


def update_checkout(
    git_dir: PrivateGitDir, tree: str, missing: Sequence[str], left_out: Sequence[str]
) -> None:
    """Make the checkout hold `tree`, apart from the folders in `left_out`. Raises GitError if git cannot.

    The files must be just those of the index, but for the `missing` ones.
    """
    changes = _changes(git_dir, tree, left_out)
    if changes is None:
        # Only --reset looks at the files that are the same in both trees.
        git_dir.git("read-tree", "--reset" if missing else "-m", "-u", tree)
        return
    if changes:
        _update_index(git_dir, changes)
    to_write = {*missing, *(change.path for change in changes if not change.is_left_out)}
    if to_write:
        git_dir.git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=_listing(sorted(to_write)))


def _changes(git_dir: PrivateGitDir, tree: str, left_out: Sequence[str]) -> list[_Change] | None:
    """Return how the tree differs from the index, or None unless the differences are few and simple."""
    options = ("--cached", "-R", "-z", "--ignore-submodules=none")
    fields = os.fsdecode(git_dir.git("diff-index", *options, tree)).split("\0")[:-1]
    if len(fields) > 2 * MAX_SINGLE_CHANGES:
        return None
    prefixes = tuple(f"{folder}/" for folder in left_out)
    changes = []
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, blob, change_type = summary.split()
        change = _Change(path, None if change_type == "D" else Node(mode, blob), path.startswith(prefixes))
        if change_type == "T" or not change.is_simple:
            return None
        changes.append(change)
    return changes


def _update_index(git_dir: PrivateGitDir, changes: Sequence[_Change]) -> None:
    # Git takes these in order, so one process does all, and the index is written once.
    words = ["--force-remove", *(f"./{change.path}" for change in changes if change.node is None), "--add"]
    for change in changes:
        if change.node:
            words += ["--cacheinfo", f"{change.node.mode},{change.node.id},{change.path}"]
    unwritten = [change.path for change in changes if change.node and change.is_left_out]
    git_dir.git("update-index", *words, "--skip-worktree", "-z", "--stdin", stdin=_listing(unwritten))


def _listing(paths: Sequence[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
