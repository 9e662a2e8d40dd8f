"""Finds a commit's paths by a word in them, at a cost that follows what changed since the last search.

An old fleet has hundreds of thousands of reports, and each run that writes a file needs such a search. So the
clone keeps the last result, and git is asked only how that commit differs from the next.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress

from runner.git.differences import differences
from runner.git.files import CommitFiles
from runner.git.links import is_within
from runner.git.repository import GitError, Repository

_FILE_NAME = "path-search"


def paths_containing(repository: Repository, commit: str, words: Iterable[str], outside: str) -> list[str]:
    """Return each path outside one folder that has one of these lower-case words in it, in any case.

    `commit` must be an id, since a name could stand for another commit by the next search.
    """
    pattern = re.compile("|".join(map(re.escape, sorted(words))))
    query = [pattern.pattern, outside]
    candidates = _from_last_search(repository, commit, query)
    if candidates is None:
        candidates = _list_all(repository, commit, outside)
    found = sorted(path for path in candidates if pattern.search(path.casefold()))
    found = [path for path in found if not is_within(path, outside)]
    # If two searches write at once, the file is either one of theirs or not JSON, which costs only time.
    with suppress(OSError):
        repository.local_dir.mkdir(exist_ok=True)
        (repository.local_dir / _FILE_NAME).write_text(json.dumps([query, commit, found]))
    return found


def _from_last_search(repository: Repository, commit: str, query: list[str]) -> Iterable[str] | None:
    """Return paths of the commit among which all matches are, or None if the last search is of no use."""
    if repository.promisor:
        return None  # If the last commit is gone, a partial clone would try to fetch it.
    try:
        last_query, last_commit, last_found = json.loads((repository.local_dir / _FILE_NAME).read_bytes())
        if last_query != query:
            return None
        changes = differences(repository, last_commit, commit)
    except (OSError, ValueError, GitError):
        return None
    unchanged = [path for path in last_found if path not in changes]
    return [*unchanged, *(path for path, change in changes.items() if change.new)]


def _list_all(repository: Repository, commit: str, outside: str) -> list[str]:
    roots = [name for name in CommitFiles(repository, commit).names("") if name != outside]
    listing = repository.git("ls-tree", "-r", "-z", "--name-only", commit, "--", *roots)
    return os.fsdecode(listing).split("\0")[:-1]
