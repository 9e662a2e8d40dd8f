"""Builds the next commit of a proposal's branch, without losing an earlier run's work or a reviewer's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from runner.errors import RunnerError
from runner.git.commits import NewCommit, write_commits
from runner.git.differences import FileDifference, differences
from runner.git.files import FOLDER, CommitFiles, Node
from runner.git.pack import Pack
from runner.git.repository import Repository
from runner.ledger.draft import name_some
from runner.ledger.submission import FileChange
from runner.proposal.branches import TRAILER, OpenBranch, ProposalBranches
from runner.proposal.merge import (
    MergedBranch,
    Nodes,
    contains,
    merge_branch,
    merge_file,
)

Differences = Mapping[str, FileDifference]  # The keys are paths.


def as_differences(
    repository: Repository, changes: Sequence[FileChange], base: str, seen: Nodes
) -> dict[str, FileDifference]:
    """Store a run's files, and pair each with what the run found there: `base`, with `seen` on top."""
    committed = CommitFiles(repository, base)
    pack = Pack(repository)
    found = {}
    for change in changes:
        old = seen[change.path] if change.path in seen else _file(committed, change.path)
        mode = "100755" if change.executable else "100644"
        new = None if change.content is None else Node(mode, pack.add("blob", change.content))
        found[change.path] = FileDifference(old, new)
    pack.store()
    return found


def without_rejected(
    repository: Repository, changes: Differences, branches: ProposalBranches
) -> tuple[Differences, str | None]:
    """Return the changes without those that a person has rejected, and a sentence that names any such.

    A file is left out whole unless the rejected lines can be taken out of it cleanly.
    """
    wanted = {}
    named = []
    for path, change in changes.items():
        rejected = branches.rejection_of(path, change)
        if rejected is None:
            wanted[path] = change
            continue
        named.append(f"{path} (pull request {rejected.pull.number})")
        closed = rejected.files[path]
        rest = merge_file(repository, base=closed.new, ours=change.new, theirs=closed.old)
        if rest and not rest.has_markers and rest.node not in (change.old, closed.old):
            remainder = change._replace(new=rest.node)
            if not branches.rejection_of(path, remainder):
                wanted[path] = remainder
    sentence = f"Not proposed again, as a person closed them: changes to {name_some(named, most=3)}"
    return wanted, sentence if named else None


def peoples_changes(repository: Repository, branch: OpenBranch, *, merges: bool) -> Iterator[Differences]:
    """Yield what each commit by a person changed on the branch, the oldest first."""
    for commit in branch.commits:
        if commit.parents and not commit.is_by_run and (merges or len(commit.parents) == 1):
            yield differences(repository, commit.parents[0], commit.id)


def carried_over(
    repository: Repository, branch: OpenBranch, default: str, may_edit: Callable[[str], bool] = lambda _: True
) -> MergedBranch:
    """Return the branch's own changes on `default`, with nothing of the commits that were removed from it."""
    if branch.must_be_mended:
        return MergedBranch({})
    return merge_branch(
        repository,
        default=default,
        tip=branch.tip,
        fork=branch.fork,
        may_edit=may_edit,
        keeps_conflicts=not branch.has_removed_commits,
    )


def first_commit(repository: Repository, changes: Differences, base: str, default: str, message: str) -> str:
    """Return the commit of a new branch. Its parent is on the default branch, so no local commit is pushed.

    `base` is the commit that the changes were made on. Raises RunnerError if they rest on files that the
    default branch never had.
    """
    current = CommitFiles(repository, default)
    stale = [path for path, change in changes.items() if _file(current, path) != change.old]
    files = {path: change.new for path, change in changes.items()}
    if not stale:
        return _write(repository, default, files, message)
    # Someone has changed these files since. Starting from `base` shows a conflict, and undoes none of that.
    if not contains(repository, default, base):
        raise RunnerError(
            f"{stale[0]} differs from the remote's default branch; push or pull, then run again"
        )
    return _write(repository, base, _applied(repository, changes, base, {}), message)


def rebased_commit(repository: Repository, changes: Differences, default: str, message: str) -> str | None:
    """Return a commit of only these changes on `default`, or None if that has them all."""
    files = _applied(repository, changes, default, {})
    committed = CommitFiles(repository, default)
    if all(node == _file(committed, path) for path, node in files.items()):
        return None
    return _write(repository, default, files, message)


def next_commit(
    repository: Repository,
    branch: OpenBranch,
    changes: Differences,
    *,
    merged: MergedBranch,
    default: str,
    message: str,
    saw_branch: bool,
) -> str | None:
    """Return the commit that the branch should move to, or None if nothing would be left on it.

    That is its tip if nothing is new. While only runs have written to the branch, it is rebuilt as a single
    commit on `default`. Otherwise a commit is added, which merges `default` unless a conflict remains.
    `merged` is what `carried_over` returns for the branch.
    """
    can_merge = not merged.blocked and changes.keys() >= set(merged.marked)
    start = default if can_merge else branch.tip
    carried = merged.files if can_merge else {}
    if saw_branch:
        files = _applied(repository, changes, start, carried)
    else:
        files = _replaced(repository, changes, branch, default)
    committed = CommitFiles(repository, start)
    before = {path: carried[path] if path in carried else _file(committed, path) for path in files}
    whole = {**carried, **files}
    if can_merge and all(node == _file(committed, path) for path, node in whole.items()):
        return None
    if files == before and not branch.has_removed_commits:
        return branch.tip  # The default branch moves with every ledger line. That is no reason to push.
    if not can_merge:
        if not contains(repository, default, branch.fork):
            raise RunnerError(f"{branch.name} has conflicting commits after its closing; rename that branch")
        return _write(repository, branch.tip, files, message, built_on=branch.fork)
    if branch.is_only_by_runs:
        return _write(repository, default, whole, message)
    return _write(repository, default, whole, message, on_top_of=branch.tip)


def _applied(repository: Repository, changes: Differences, commit: str, carried: Nodes) -> Nodes:
    """Return the changed files, merged with whatever others have done to them while the run worked."""
    committed = CommitFiles(repository, commit)
    return {
        path: _merged(repository, path, change, carried[path] if path in carried else _file(committed, path))
        for path, change in changes.items()
    }


def _replaced(repository: Repository, changes: Differences, branch: OpenBranch, default: str) -> Nodes:
    """Return the files of a run that never saw the branch, with people's commits made on them again."""
    files = dict(_applied(repository, changes, default, {}))
    for theirs in peoples_changes(repository, branch, merges=True):
        for path in files.keys() & theirs.keys():
            files[path] = _merged(repository, path, theirs[path], files[path])
    return files


def _merged(repository: Repository, path: str, change: FileDifference, current: Node | None) -> Node | None:
    merged = merge_file(repository, base=change.old, ours=current, theirs=change.new)
    if merged is None or merged.has_markers:
        raise RunnerError(f"someone else has changed the same lines of {path}")
    return merged.node


def _write(
    repository: Repository,
    base: str,
    files: Nodes,
    message: str,
    *,
    on_top_of: str | None = None,
    built_on: str | None = None,
) -> str:
    """Commit `base` with these files. With `on_top_of`, the commit merges `base` into that one.

    If `base` is not on the default branch, `built_on` is the newest of its ancestors that is.
    """
    committed = CommitFiles(repository, base)
    _refuse_collisions(committed, files)
    pack = Pack(repository)
    tree = pack.add_tree(committed, files)
    pack.store()
    parents: tuple[str, ...] = (base,)
    if on_top_of:
        parents = (on_top_of,) if contains(repository, on_top_of, base) else (on_top_of, base)
    text = f"{message}\n\n{TRAILER}: {on_top_of or base} {tree} {built_on or base}"
    # The finished tree is committed as it is, since a person's files may have names that a run's may not.
    return write_commits(repository, [NewCommit(tree, text, {}, parents)])[0]


def _refuse_collisions(committed: CommitFiles, files: Nodes) -> None:
    """Raise RunnerError if a file and a folder need the same name, since one of them would be lost."""
    for path, node in files.items():
        if node is None:
            continue
        obstacle = committed.obstacle(path)
        in_the_way = [held for held in committed.paths_in(obstacle) if held not in files] if obstacle else []
        in_the_way += [str(folder) for folder in PurePosixPath(path).parents if files.get(str(folder))]
        if in_the_way:
            raise RunnerError(f"cannot write {path}, as {in_the_way[0]} is in the way")


def _file(files: CommitFiles, path: str) -> Node | None:
    node = files.node(path)
    return None if node and node.mode == FOLDER else node
