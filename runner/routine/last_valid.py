"""Finds the last valid version of each broken file, so that `after` loses no fire while a file is broken."""

from collections.abc import Iterator
from contextlib import closing, suppress
from functools import lru_cache

from runner.errors import RunnerError
from runner.git.history import revisions
from runner.git.remote import Remote
from runner.git.repository import GitError
from runner.git.tree import CommitTree
from runner.routine.config import load_config
from runner.routine.fleet import Fleet, load_fleet


@lru_cache(maxsize=1)
def fleet_with_last_valid_files(
    remote: Remote, commit: str, config_path: str, paths: tuple[str, ...]
) -> Fleet:
    """Return the commit's fleet, with each of these files as it last was valid. It is not for running."""
    tree = CommitTree(remote.repository, commit)
    contents: dict[str, bytes] = {}
    for path in paths:
        # A history that is damaged for good must not keep other routines' results from being saved.
        with suppress(GitError):
            contents |= _last_valid_version(remote, tree, config_path, path)
    return load_fleet(tree, load_config(tree, config_path), replaced=contents)


def _last_valid_version(remote: Remote, tip: CommitTree, config_path: str, path: str) -> dict[str, bytes]:
    """Return the file's content under its path, or nothing if it has not been valid since it was added."""
    for commit in _ends_of_versions(remote, tip, path):
        tree = CommitTree(remote.repository, commit)
        content = tree.read([path])
        if not content or _is_valid(tree, config_path, path):
            return content
    return {}


def _ends_of_versions(remote: Remote, tip: CommitTree, path: str) -> Iterator[str]:
    """Yield the first and last commit of each version, newest first. Other files can mend or break it."""
    with closing(revisions(remote, tip.commit, [path, *tip.linked(path)])) as changes:
        for change in changes:
            yield change.commit
            if change.parent:
                yield change.parent


def _is_valid(tree: CommitTree, config_path: str, path: str) -> bool:
    try:
        config = load_config(tree, config_path)
    except RunnerError:
        return False
    return any(routine.path == path for routine in load_fleet(tree, config).routines.values())
