"""The user's own checkout: what it holds that the remote lacks, and catching it up."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from runner.git.repository import Repository


class Head(NamedTuple):
    commit: str | None  # None before the first commit.
    branch: str | None  # A full ref name. None when detached.

    @classmethod
    def of(cls, repository: Repository) -> "Head":
        done = repository.attempt("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        if done.returncode:
            return cls(None, repository.current_branch())
        commit, name = os.fsdecode(done.stdout).split("\n")[:2]
        return cls(commit, name if name.startswith("refs/") else None)


def count_unpushed(repository: Repository, commit: str, on_remote: Iterable[str]) -> int:
    """How many commits lead to this one that neither these nor any remote-tracking branch hold."""
    known = set(on_remote)
    if commit in known:
        return 0
    # Where a shallow clone's history is cut off, the commits came from a remote.
    if (shallow := repository.git_dir / "shallow").exists():
        known.update(shallow.read_text().split())
    excluded = "".join(f"^{other}\n" for other in known).encode()
    walk = ("rev-list", "--count", "--ignore-missing", "--missing=allow-any", "--stdin")
    return int(repository.text(*walk, commit, "--not", "--remotes", stdin=excluded))


def ignored(repository: Repository, paths: Sequence[str]) -> list[str]:
    """Those that are untracked, and that `git add` would refuse."""
    return _paths(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths)


def files_below(repository: Repository, folder: str) -> list[str]:
    """What `git add` would take from the folder."""
    listed = _paths(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", folder)
    return [path for path in sorted(set(listed)) if (repository.root / path).is_file()]


def as_stored(repository: Repository, contents: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files as `git add` would store them, with line endings and filters (such as encryption) applied.

    Git LFS is left out: its pointer would be committed, and its hook that uploads the file would not run.
    """
    asked = os.fsencode("".join(f"{path}\0" for path in contents))
    fields = os.fsdecode(repository.git("check-attr", "-z", "--stdin", "--all", stdin=asked)).split("\0")
    attributes = list(zip(fields[0::3], fields[1::3], fields[2::3], strict=False))
    is_converted = (repository.setting("core.autocrlf") or "false").lower() != "false"
    filtered = set(contents) if is_converted else {path for path, _, _ in attributes}
    filtered -= {path for path, name, value in attributes if (name, value) == ("filter", "lfs")}
    ids = {
        p: repository.text("hash-object", "-w", "--stdin", f"--path={p}", stdin=contents[p]) for p in filtered
    }
    stored = repository.read_objects(ids.values())
    return {path: stored[ids[path]] if path in ids else content for path, content in contents.items()}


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
