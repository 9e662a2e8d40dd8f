"""Makes the files that a run of a case works on, and keeps the cases out of them and their history."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from runner.errors import RunnerError
from runner.git.access import with_settings
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.conversion import ATTRIBUTES_FILE
from runner.git.files import Node
from runner.git.history import fetch_whole_history
from runner.git.links import is_within
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.git.tree import CommitTree
from runner.routine.case_files import EVALS_FOLDER
from runner.routine.cases import Case
from runner.routine.model import Routine
from runner.run.source import Source, VisibleObjects, named_paths

_WITHHELD = b"An eval's run is not shown this file.\n"


def steering_paths(routine: Routine, tree: CommitTree) -> set[str]:
    """Return the files that belong to a version of the routine, as opposed to the code that it works on."""
    return named_paths(replace(routine, setup=None, verify=None), tree) | routine.included.keys()


def commit_for_case(version: Source, routine: Routine, case: Case, *, is_trusted: bool) -> str:
    """Return a commit of the version's files, or those of the case's commit, with the case's own on top.

    Unless the eval `is_trusted`, the attribute files are left out, as they could have any file decrypted.
    """
    repository = version.tree.repository
    code = version.tree
    parent = version.commit
    changes: dict[str, Blob | Node | None] = {}
    if case.commit:
        parent = _fetch(version.remote, case)
        code = CommitTree(repository, parent)
        paths = steering_paths(routine, version.tree)
        changes |= {file.path: None for file in code.files(*paths) if file.path in paths}
        changes |= {
            file.path: Node(file.mode, str(file.blob))
            for file in version.tree.files(*paths)
            if file.path in paths
        }
        if routine.runs_commands:
            fetch_whole_history(version.remote, parent)
    executable = (
        {file.path for file in code.files(*case.files) if file.mode == "100755"} if case.files else ()
    )
    for path, text in case.files.items():
        changes[path] = None if text is None else Blob(text.encode(errors="replace"), path in executable)
    changes |= {file.path: None for file in code.files(*case_roots(code))}
    if not is_trusted:
        stored = [*code.paths_containing([ATTRIBUTES_FILE], EVALS_FOLDER), *changes]
        changes |= {path: None for path in stored if posixpath.basename(path) == ATTRIBUTES_FILE}

    if not changes:
        return code.commit
    # No ref ever points at this commit, so the user is not asked to sign it.
    env = with_settings(repository.env, [("commit.gpgsign", "false")])
    unsigned = Repository(repository.root, repository.git_dir, env)
    return write_commits(unsigned, [NewCommit(code.commit, "Work in progress", changes, [parent])])[0]


def case_roots(tree: CommitTree) -> set[str]:
    """Return the evals folder, and whatever the links in it lead to."""
    return {EVALS_FOLDER, *tree.linked(EVALS_FOLDER)}


def objects_without_cases(
    repository: Repository, commits: Iterable[str], roots: Sequence[str], folder: Path
) -> VisibleObjects:
    """Copy the commits and their history to `folder`, apart from the files that were ever under `roots`.

    A run's git would otherwise borrow all the objects of the user's clone, and could show it the cases.
    """
    own = _as_lines(set(commits))
    tips = own + repository.git("rev-parse", "--tags")
    listing = ("rev-list", "--objects", "--missing=allow-any", "--stdin")
    in_checkouts = set(repository.git(*listing, "--no-walk", "--no-object-names", stdin=own).split())
    named = [row.partition(b" ") for row in repository.git(*listing, stdin=tips).splitlines()]
    under_roots = [
        name.decode()
        for name, _, path in named
        if name not in in_checkouts and any(is_within(os.fsdecode(path), root) for root in roots)
    ]
    kinds = repository.text("cat-file", "--batch-check", stdin=_as_lines(under_roots))
    hidden = {row.split()[0] for row in kinds.splitlines() if row.split()[1] == "blob"}

    # `git log --stat` fails on a missing file, so each hidden one is replaced.
    stand_in = repository.text("hash-object", "-w", "--stdin", stdin=_WITHHELD)
    kept = [b"%s %s\n" % (name, path) for name, _, path in named if name.decode() not in hidden]
    (folder / "pack").mkdir(parents=True)
    to_pack = b"".join([*kept, _as_lines([stand_in])])
    # Git makes a pack in its folder of objects, and cannot move it from there to another disk.
    packing = repository.writing_to(folder)
    packing.git("pack-objects", "--quiet", "--window=0", str(folder / "pack/pack"), stdin=to_pack)
    (folder / "info/alternates").unlink()
    return VisibleObjects(folder, dict.fromkeys(hidden, stand_in))


def _fetch(remote: Remote, case: Case) -> str:
    """Return the full id of the case's commit, which this clone then has."""
    assert case.commit
    commit = remote.repository.resolve(f"{case.commit}^{{commit}}") or case.commit
    try:
        remote.fetch([commit])
    except RunnerError as error:
        raise RunnerError(
            f"{case.path}: the commit {case.commit} cannot be read ({error}); fetch it, or remove `commit`"
        ) from None
    return commit


def _as_lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
