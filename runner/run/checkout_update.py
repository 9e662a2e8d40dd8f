"""Brings a kept checkout and its index to another tree.

`git read-tree` can always do that, but it works on every entry, which takes a second for 350,000 files. Most
often a few files have been added or edited. Those are put in one by one, and the index is read only once.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from runner.git.commits import is_safe_path
from runner.git.files import Node
from runner.git.stdin import index_rows, nul_ended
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
    git_dir: PrivateGitDir, old_tree: str, tree: str, missing: Sequence[str], left_out: Sequence[str]
) -> list[str] | None:
    """Make the checkout hold `tree`, apart from the folders in `left_out`. Raises GitError if git cannot.

    The index must hold `old_tree`, and so must the files, but for the `missing` ones. If the changes were all
    simple, this returns the paths that were written, and the submodules are where they were.
    """
    changes = _changes(git_dir, old_tree, tree, left_out) if old_tree != tree else []
    if changes is None:
        # Only --reset looks at the files that are the same in both trees.
        git_dir.git("read-tree", "--reset" if missing else "-m", "-u", tree)
        return None
    written = {change.path: change.node for change in changes if change.node and not change.is_left_out}
    if written:
        _write_files(git_dir, written)
    if changes:
        _update_index(git_dir, changes, written)
    to_restore = sorted(set(missing).difference(written))
    if to_restore:
        git_dir.git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=nul_ended(to_restore))
    return [*written, *to_restore]


def _changes(
    git_dir: PrivateGitDir, old_tree: str, tree: str, left_out: Sequence[str]
) -> list[_Change] | None:
    """Return how the tree differs from the index, or None unless the differences are few and simple."""
    # Comparing two trees is quicker, but the old one may be gone after a gc, or be in another clone.
    is_gone = git_dir.git("cat-file", "--batch-check", stdin=f"{old_tree}\n".encode()).endswith(b"missing\n")
    differences = git_dir.compare_index(tree) if is_gone else git_dir.compare_trees(old_tree, tree)
    if len(differences) > MAX_SINGLE_CHANGES:
        return None
    prefixes = tuple(f"{folder}/" for folder in left_out)
    changes = []
    for path, (old, new) in differences.items():
        change = _Change(path, new, path.startswith(prefixes))
        replaces_link_or_submodule = old and new and not old.is_file
        if replaces_link_or_submodule or not change.is_simple:
            return None
        changes.append(change)
    return changes


def _write_files(git_dir: PrivateGitDir, files: Mapping[str, Node]) -> None:
    with git_dir.small_index(index_rows(files)) as env:
        git_dir.git("checkout-index", "--force", "--all", env=env)


def _update_index(git_dir: PrivateGitDir, changes: Sequence[_Change], written: Iterable[str]) -> None:
    # Git takes these in order, so one process does all, and the index is written once.
    words = ["--force-remove", *(f"./{change.path}" for change in changes if change.node is None), "--add"]
    for change in changes:
        if change.node:
            words += ["--cacheinfo", f"{change.node.mode},{change.node.id},{change.path}"]
    # Naming a written file has git note its size and times, so that git need not read it again.
    words += ["--no-force-remove", "--info-only", *(f"./{path}" for path in written)]
    unwritten = [change.path for change in changes if change.node and change.is_left_out]
    git_dir.git("update-index", *words, "--skip-worktree", "-z", "--stdin", stdin=nul_ended(unwritten))
