"""Works out the tree that a run sees: its commit, with the ledger and the outputs as they are published."""

from collections.abc import Iterable, Mapping, Sequence

from runner import globs
from runner.errors import RunnerError
from runner.git.files import CommitFiles, Node
from runner.git.pack import Pack
from runner.git.repository import Repository
from runner.run.folder_watch import parents_of
from runner.run.git_dir import PrivateGitDir
from runner.run.source import Source


def tree_for_run(git_dir: PrivateGitDir, source: Source, outputs: Sequence[str]) -> str:
    """Return the id of the commit or tree to check out.

    A new tree is stored in the clone, so that the next run can compare its own with it.
    """
    repository = source.tree.repository
    from_ledger = [*outputs, *(f"{folder}/**" for folder in source.ledger_folders)]
    tree = source.tree.commit
    default = source.definitions.commit
    if source.reviewed:
        # Otherwise a run that adds to an output would publish the unmerged changes to it.
        changes = _compare(git_dir, tree, default, [*from_ledger, *source.reviewed_globs])
        tree = _changed_tree(repository, tree, changes)
    published = source.upstream_commit or (source.published.commit if source.published else default)
    if published != default:
        patterns = [*from_ledger, *source.upstream_globs]
        changes = _compare(git_dir, default, published, patterns)
        if None in changes.values():
            deleted = _deleted_since_fork(git_dir, default, published, patterns)
            changes = {path: node for path, node in changes.items() if node or path in deleted}
        tree = _changed_tree(repository, tree, changes)
    return tree


def _compare(git_dir: PrivateGitDir, old: str, new: str, patterns: Sequence[str]) -> dict[str, Node | None]:
    """Return the files that match the patterns and that differ in `new`, where None is one that it lacks."""
    differences = git_dir.compare_trees(old, new, _roots_of(patterns))
    return {path: differences[path].new for path in globs.matching(patterns, list(differences))}


def _roots_of(patterns: Iterable[str]) -> set[str]:
    """Return paths, as git takes them, below which all the patterns' matches lie."""
    return {globs.fixed_root(pattern) or "." for pattern in patterns}


def _deleted_since_fork(
    git_dir: PrivateGitDir, commit: str, published: str, patterns: Sequence[str]
) -> set[str]:
    """Return the files that the ledger branch deleted, as opposed to those that it never had."""
    try:
        fork = git_dir.git("merge-base", commit, published).decode().strip()
    except RunnerError:
        return set()  # They share no history, as far as this clone has it.
    return {path for path, node in _compare(git_dir, fork, published, patterns).items() if node is None}


def _changed_tree(repository: Repository, base: str, changes: Mapping[str, Node | None]) -> str:
    if not changes:
        return base
    # A file that takes a folder's place replaces all of it, so nothing is left there to delete.
    needed = {
        path: node for path, node in changes.items() if node or not any(map(changes.get, parents_of(path)))
    }
    pack = Pack(repository)
    tree = pack.add_tree(CommitFiles(repository, base), needed)
    pack.store()
    assert tree
    return tree
