"""Works out the tree that a run sees: its commit, with the ledger and the outputs as they are published."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from runner import globs
from runner.errors import RunnerError
from runner.run.git_dir import PrivateGitDir
from runner.run.source import Source


class TreeDifference(NamedTuple):
    """The files in which a second tree differs from a first."""

    rows: dict[bytes, bytes]  # This has each new or changed path's row for `git update-index --index-info`.
    absent: set[bytes]  # The second tree lacks these.


def tree_for_run(git_dir: PrivateGitDir, source: Source, outputs: Sequence[str]) -> str:
    """Return the id of the commit or tree to check out. A new tree is stored in `git_dir`."""
    from_ledger = [*outputs, *(f"{folder}/**" for folder in source.ledger_folders)]
    commit = source.tree.commit
    default = source.definitions.commit
    differences = []
    if source.reviewed:
        # Otherwise a run that adds to an output would publish the unmerged changes to it.
        differences.append(compare(git_dir, commit, default, [*from_ledger, *source.reviewed_globs]))
    published = source.upstream_commit or (source.published.commit if source.published else default)
    if published != default:
        patterns = [*from_ledger, *source.upstream_globs]
        rows, absent = compare(git_dir, default, published, patterns)
        if absent:
            absent &= _deleted_since_fork(git_dir, default, published, roots_of(patterns))
        differences.append(TreeDifference(rows, absent))

    changes: list[bytes] = []
    for difference in differences:
        changes += difference.rows.values()
        changes += [b"0 %s\t%s\0" % (b"0" * len(commit), path) for path in difference.absent]
    return _changed_tree(git_dir, commit, b"".join(changes)) if changes else commit


def compare(git_dir: PrivateGitDir, commit: str, other: str, patterns: Sequence[str]) -> TreeDifference:
    """Return how `other` differs from `commit` in the files that match the patterns."""
    fields = git_dir.compare_trees(commit, other, paths=roots_of(patterns))
    difference = TreeDifference({}, set())
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        if not globs.matches(patterns, os.fsdecode(path)):
            continue
        _, new_mode, _, new_blob, change_type = summary.split()
        if change_type == b"D":
            difference.absent.add(path)
        else:
            difference.rows[path] = b"%s %s\t%s\0" % (new_mode, new_blob, path)
    return difference


def roots_of(patterns: Iterable[str]) -> set[str]:
    """Return paths, as git takes them, below which all the patterns' matches lie."""
    return {globs.fixed_root(pattern) or "." for pattern in patterns}


def _deleted_since_fork(
    git_dir: PrivateGitDir, commit: str, published: str, roots: Iterable[str]
) -> set[bytes]:
    """Return the files that the ledger branch deleted, as opposed to those that it never had."""
    try:
        fork = git_dir.git("merge-base", commit, published).decode().strip()
    except RunnerError:
        return set()  # They share no history, as far as this clone has it.
    return set(git_dir.compare_trees(fork, published, "--diff-filter=D", paths=roots)[1::2])


def _changed_tree(git_dir: PrivateGitDir, commit: str, rows: bytes) -> str:
    index = git_dir.path / "overlay-index"
    env = {"GIT_INDEX_FILE": str(index)}
    git_dir.git("read-tree", "--no-sparse-checkout", commit, env=env)
    git_dir.git("update-index", "-z", "--index-info", stdin=rows, env=env)
    tree = git_dir.git("write-tree", "--missing-ok", env=env).decode().strip()
    index.unlink()
    return tree
