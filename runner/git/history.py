"""Finds out when files changed on a branch. This is the only module that imports GitPython."""

import os
import select
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import IO, NamedTuple

from runner.clock import POLL_SECONDS
from runner.git.remote import Remote
from runner.git.repository import GitError, Repository

# Whatever the user has configured, print plain changes, for merges and the first commit too.
_LOG = "log --first-parent --diff-merges=first-parent --root --no-renames --no-follow --no-show-signature"
_LOG += " --no-color --no-ext-diff --encoding=UTF-8 --raw --no-abbrev -z --format=%x00%H%x20%ct%x20%P"
_FIRST_DEPTH = 100
_WHOLE_DEPTH = 10**9
_CLOCK_SKEW_SECONDS = 600


class _LogFailed(GitError):
    """`git log` ended with an error, as it does at a damaged object."""


class Revision(NamedTuple):
    """A commit that changed some of the paths that were asked about."""

    commit: str
    time: datetime
    parent: str | None
    # This gives each changed path's blob in the parent, or None if the path was not a file there.
    before: Mapping[str, str | None]


def revisions(
    remote: Remote, tip: str, paths: Sequence[str], since: datetime | None = None
) -> Generator[Revision, None, None]:
    """Yield the branch's own commits that change those paths, newest first.

    A merge counts as one change. History is read, and a shallow clone is deepened, only as far as the caller
    goes.
    """
    repository = remote.repository
    depth = _FIRST_DEPTH
    while True:
        for revision in _log_repairing(repository, tip, paths, since):
            if revision.parent is None and _names_a_parent(repository, revision.commit):
                break
            yield revision
        else:
            return
        if tip == revision.commit and depth > _FIRST_DEPTH:
            raise GitError("this shallow clone's history cannot be fetched; run `git fetch --unshallow`")
        remote.deepen(revision.commit, depth)
        tip = revision.commit
        depth *= 10


def may_have_changed(repository: Repository, tip: str, paths: Sequence[str], since: datetime) -> bool:
    """Return False if `revisions` would yield nothing. This finds that out without loading GitPython.

    The commit at which a shallow clone is cut off counts as a change, and so does a failure of git.
    """
    newest = repository.attempt("rev-list", "-1", "--first-parent", _age_limit(since), tip, "--", *paths)
    return bool(newest.returncode or newest.stdout)


def fetch_whole_history(remote: Remote, commit: str) -> None:
    """In a shallow clone, fetch all that came before this commit. A full clone costs no git process."""
    shallow = remote.repository.git_dir / "shallow"
    if not shallow.exists():
        return
    for root in remote.repository.text("rev-list", "--max-parents=0", commit).split():
        # One fetch often completes the history behind several roots. Git deletes the file once all are done.
        if shallow.exists() and root in shallow.read_text():
            remote.deepen(root, _WHOLE_DEPTH)


def _log_repairing(
    repository: Repository, tip: str, paths: Sequence[str], since: datetime | None
) -> Iterator[Revision]:
    count = 0
    try:
        for revision in _log(repository, tip, paths, since):
            count += 1
            yield revision
    except _LogFailed:
        repository.repair()
        yield from islice(_log(repository, tip, paths, since), count, None)


def _log(
    repository: Repository, tip: str, paths: Sequence[str], since: datetime | None
) -> Iterator[Revision]:
    from git import Git, GitCommandError  # It is slow to import, and most commands read no history.

    limit = [_age_limit(since)] if since else []
    # GitPython adds to the inherited environment, where a hook may have named another repository.
    locations = {"GIT_DIR": str(repository.git_dir), "GIT_COMMON_DIR": str(repository.git_dir)}
    locations |= {
        "GIT_WORK_TREE": str(repository.root),
        "GIT_OBJECT_DIRECTORY": f"{repository.git_dir}/objects",
    }
    child = Git(repository.root).execute(
        ["git", *_LOG.split(), *limit, tip, "--", *paths], as_process=True, env=repository.env | locations
    )
    for heading, *changed in _records(repository, child.stdout):
        commit, seconds, *parents = heading.split()
        when = datetime.fromtimestamp(_clamp_commit_time(repository, commit, int(seconds)), UTC)
        before = {
            path: _old_blob(raw_fields) for raw_fields, path in zip(changed[::2], changed[1::2], strict=True)
        }
        yield Revision(commit, when, next(iter(parents), None), before)
    try:
        child.wait()
    except GitCommandError as error:
        raise _LogFailed(f"git cannot read the history of {tip}: {error.stderr.strip()}") from None


def _age_limit(since: datetime) -> str:
    return f"--max-age={max(0, int(since.timestamp()))}"


def _records(repository: Repository, stream: IO[bytes]) -> Iterator[list[str]]:
    """Yield each commit's heading and changes.

    Every field ends in a NUL, and every heading starts with one.
    """

    def read() -> bytes:
        _await_output(repository, stream)
        return os.read(stream.fileno(), 1 << 16)

    rest = b""
    for chunk in iter(read, b""):
        *records, rest = (rest + chunk).split(b"\0\0")
        yield from (os.fsdecode(record).strip("\0").split("\0") for record in records)
    if rest:
        yield os.fsdecode(rest).strip("\0").split("\0")


def _await_output(repository: Repository, stream: IO[bytes]) -> None:
    """Wait until `git log` has something to read, or has ended."""
    poller = select.poll()
    poller.register(stream, select.POLLIN)
    deadline = repository.read_deadline()
    while not poller.poll(POLL_SECONDS * 1000):
        if deadline.ended:
            raise repository.too_slow("log")


def _old_blob(raw_fields: str) -> str | None:
    old_mode, _, blob, *_ = raw_fields.split()
    return blob if old_mode.startswith(":100") else None


def _names_a_parent(repository: Repository, commit: str) -> bool:
    """Return whether the stored commit has a parent. Git's log hides it where a shallow clone is cut off."""
    return b"\nparent " in repository.read_object(commit).partition(b"\n\n")[0]


def _clamp_commit_time(repository: Repository, commit: str, seconds: int) -> int:
    """Return the commit's time. If that is in the future, return the time of its newest past ancestor."""
    now = int(time.time())
    if seconds <= now + _CLOCK_SKEW_SECONDS:
        return seconds
    earlier = repository.text("rev-list", "-1", "--first-parent", "--timestamp", f"--min-age={now}", commit)
    return int(earlier.split()[0]) if earlier else now
