"""Reads the user's own checkout, and brings it up to date after a landing."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from runner.git.conversion import Cleaned, Conversion, read_index
from runner.git.files import CommitFiles, DiskFiles
from runner.git.repository import Repository


class Head(NamedTuple):
    """What the user has checked out."""

    commit: str | None  # This is None before the first commit.
    branch: str | None  # This is a full ref name, or None when HEAD is detached.

    @classmethod
    def of(cls, repository: Repository) -> "Head":
        result = repository.attempt("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        if result.returncode:
            return cls(None, repository.current_branch())
        commit, name = os.fsdecode(result.stdout).split("\n")[:2]
        return cls(commit, name if name.startswith("refs/") else None)


def count_unpushed(repository: Repository, commit: str, on_remote: Iterable[str]) -> int:
    """Count the commits up to this one that neither `on_remote` nor a remote-tracking branch holds."""
    known = set(on_remote)
    if commit in known:
        return 0
    # Where a shallow clone's history is cut off, the commits came from a remote.
    shallow = repository.git_dir / "shallow"
    if shallow.exists():
        known.update(shallow.read_text().split())
    excluded = "".join(f"^{other}\n" for other in known).encode()
    walk = ("rev-list", "--count", "--ignore-missing", "--missing=allow-any", "--stdin")
    return int(repository.text(*walk, commit, "--not", "--remotes", stdin=excluded))


def ignored(repository: Repository, paths: Sequence[str]) -> list[str]:
    """Return the paths that are untracked and that `git add` would refuse."""
    return _paths(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths)


def files_below(repository: Repository, folder: str) -> list[str]:
    """Return the files that `git add` would take from the folder."""
    listed = _paths(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", folder)
    return [path for path in sorted(set(listed)) if (repository.root / path).is_file()]


def links_and_repositories(repository: Repository, folder: str) -> list[str]:
    """Return the symlinks and nested repositories in the folder that are new or have changed."""
    untracked = set(_paths(repository, "ls-files", "-z", "--others", "--exclude-standard", "--", folder))
    tracked = read_index(repository.attempt("ls-files", "-z", "--stage", "--", folder).stdout)
    found = []
    for path in sorted({*untracked, *tracked}):
        file = repository.root / path
        if path in untracked:
            # Git lists a nested repository as a folder, and none of its files.
            is_left_out = file.is_symlink() or file.is_dir()
        elif file.is_symlink() or (file / ".git").exists():
            comparison = ("diff", "--quiet", "--ignore-submodules=none", "HEAD", "--", path)
            is_left_out = bool(repository.attempt(*comparison).returncode)
        else:
            # Git does not look into the folder of a submodule that was never cloned.
            is_left_out = tracked[path].mode == "160000" and file.is_dir() and any(file.iterdir())
        if is_left_out:
            found.append(path)
    return found


def as_stored(repository: Repository, contents: Mapping[str, bytes]) -> Cleaned:
    """Convert the files as `git add` would in the user's checkout."""
    on_disk = DiskFiles(repository.root)
    head = CommitFiles(repository, repository.resolve("HEAD"))

    def read(path: str) -> bytes | None:
        # A sparse checkout may leave an attribute file out, and git obeys it all the same.
        return on_disk.read(path) if on_disk.has(path) else head.read(path)

    return Conversion(repository, read).clean(contents, head.node)


def fast_forward(repository: Repository, commit: str, already_here: Sequence[str] = ()) -> bool:
    """Move the checked-out branch to the commit, if git can do so without losing anything.

    `already_here` are files that the commit has just as the work tree does. Git would refuse to
    overwrite them with themselves unless they are staged.
    """
    if already_here:
        staged = set(_paths(repository, "diff-index", "--cached", "--name-only", "-z", "HEAD"))
        already_here = [path for path in already_here if path not in staged]
    listed = os.fsencode("\0".join(already_here))
    from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
    if listed and repository.attempt("add", *from_stdin, stdin=listed).returncode:
        return False
    options = ("--ff-only", "--quiet", "--no-stat", "--no-autostash", "--no-overwrite-ignore", "--no-squash")
    moved = not repository.attempt("-c", "submodule.recurse=false", "merge", *options, commit).returncode
    if listed and not moved:
        repository.attempt("reset", "--quiet", *from_stdin, stdin=listed)
    return moved


def _paths(repository: Repository, *args: str) -> list[str]:
    return os.fsdecode(repository.attempt(*args).stdout).split("\0")[:-1]
