"""Works out the tree that a run sees: its commit, with the ledger and the outputs as they are published."""

from collections.abc import Iterable, Mapping, Sequence

from runner import globs
from runner.git.files import FOLDER, CommitFiles, Node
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
        folders = _new_folders(repository, published, [default, tree], patterns)
        patterns = [pattern for pattern in patterns if globs.whole_folder(pattern) not in folders]
        changes = _compare(git_dir, default, published, patterns)
        if None in changes.values():
            deleted = _deleted_since_fork(git_dir, source, published, patterns)
            changes = {path: node for path, node in changes.items() if node or path in deleted}
        tree = _changed_tree(repository, tree, changes | folders)
    return tree


def _new_folders(
    repository: Repository, published: str, others: Sequence[str], patterns: Iterable[str]
) -> dict[str, Node]:
    """Return the folders that a pattern names whole, and that `published` has and the other trees lack.

    A ledger branch has years of files in such folders, and taking each as it is saves listing them.
    """
    published_files = CommitFiles(repository, published)
    other_files = [CommitFiles(repository, tree) for tree in set(others)]
    folders = {}
    for folder in filter(None, map(globs.whole_folder, patterns)):
        node = published_files.node(folder)
        if node and node.mode == FOLDER and not any(files.node(folder) for files in other_files):
            folders[folder] = node
    return folders


def _compare(git_dir: PrivateGitDir, old: str, new: str, patterns: Sequence[str]) -> dict[str, Node | None]:
    """Return the files that match the patterns and that differ in `new`, where None is one that it lacks."""
    if not patterns:
        return {}
    differences = git_dir.compare_trees(old, new, _roots_of(patterns))
    return {path: differences[path].new for path in globs.matching(patterns, list(differences))}


def _roots_of(patterns: Iterable[str]) -> set[str]:
    """Return paths, as git takes them, below which all the patterns' matches lie."""
    return {globs.fixed_root(pattern) or "." for pattern in patterns}


def _deleted_since_fork(
    git_dir: PrivateGitDir, source: Source, published: str, patterns: Sequence[str]
) -> set[str]:
    """Return the files that the ledger branch deleted, as opposed to those that it never had."""
    if source.fork_point is None:
        return set()
    fork = source.fork_point.commit
    deleted = {path for path, node in _compare(git_dir, fork, published, patterns).items() if node is None}
    if deleted and source.has_ledger_branch:
        # As in a merge, a deletion does not take away what a person has since written at that path.
        deleted -= _compare(git_dir, fork, source.definitions.commit, patterns).keys()
    return deleted


def _changed_tree(repository: Repository, base: str, changes: Mapping[str, Node | None]) -> str:
    if not changes:
        return base
    # A file or a whole folder replaces all that was below its path, so nothing is left there to change.
    needed = {path: node for path, node in changes.items() if not any(map(changes.get, parents_of(path)))}
    pack = Pack(repository)
    tree = pack.add_tree(CommitFiles(repository, base), needed)
    pack.store()
    assert tree
    return tree
