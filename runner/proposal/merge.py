"""Merges a proposal's branch with the default branch, file by file.

No work tree or merge driver is used, so nothing on the branch can make git run a program.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from runner.git import lfs
from runner.git.differences import differences
from runner.git.files import Node
from runner.git.pack import Pack
from runner.git.repository import Repository
from runner.temporary import temporary_folder

Nodes = Mapping[str, Node | None]  # The keys are paths. None stands for a deleted file.

_MAX_CONFLICT_COUNT = 127  # `git merge-file` exits with its count of conflicts, and above this on an error.
_LABELS = ("-L", "default branch", "-L", "base", "-L", "proposal")
_MARKER = re.compile(rb"^(?:<{7} default branch|>{7} proposal)\r?$", re.MULTILINE)


class MergedFile(NamedTuple):
    node: Node | None
    has_markers: bool = False


class MergedBranch(NamedTuple):
    """What a branch changes in the default branch as it is now."""

    files: Nodes
    marked: tuple[str, ...] = ()  # These conflict, and hold conflict markers.
    blocked: tuple[str, ...] = ()  # A person must resolve these. They are as the branch has them.
    left_out: tuple[str, ...] = ()  # These conflict, and `files` lacks them.


def contains(repository: Repository, commit: str, ancestor: str) -> bool:
    return not repository.attempt("merge-base", "--is-ancestor", ancestor, commit).returncode


def content_of(repository: Repository, node: Node | None) -> bytes:
    """Return a plain file's bytes. Anything else has none."""
    return repository.read_objects([node.id])[node.id] if node and node.is_file else b""


def has_markers(content: bytes) -> bool:
    return _MARKER.search(content) is not None


def merge_branch(
    repository: Repository,
    *,
    default: str,
    tip: str,
    fork: str,
    may_edit: Callable[[str], bool] = lambda _: True,
    keeps_conflicts: bool = True,
) -> MergedBranch:
    """Carry the changes from `fork` to `tip` over to `default`.

    If one conflict cannot be resolved by editing a file that `may_edit` allows, all are left to a person.
    Without `keeps_conflicts` they are left out instead, since a file that conflicts holds lines of `fork`.
    """
    on_default = differences(repository, fork, default)
    on_branch = differences(repository, fork, tip)
    default_files = {PurePosixPath(path) for path, change in on_default.items() if change.new}
    default_folders = {folder for path in default_files for folder in path.parents}
    files = {}
    marked = []
    blocked = []
    for path, change in on_branch.items():
        current = on_default[path].new if path in on_default else change.old
        merged = merge_file(repository, base=change.old, ours=current, theirs=change.new)
        name = PurePosixPath(path)
        is_file_and_folder = name in default_folders or not default_files.isdisjoint(name.parents)
        if merged is None or (change.new and is_file_and_folder):
            blocked.append(path)
        elif merged.node != current:
            files[path] = merged.node
            if merged.has_markers:
                marked.append(path)
    if not keeps_conflicts:
        for path in marked:
            del files[path]
        return MergedBranch(files, left_out=(*blocked, *marked))
    if blocked or not all(map(may_edit, marked)):
        blocked += marked
        files |= {path: on_branch[path].new for path in blocked}
        return MergedBranch(files, blocked=tuple(blocked))
    return MergedBranch(files, marked=tuple(marked))


def merge_file(
    repository: Repository, *, base: Node | None, ours: Node | None, theirs: Node | None
) -> MergedFile | None:
    """Merge two versions of a file. The result is None for a conflict that markers cannot show."""
    if theirs in (base, ours):
        return MergedFile(ours)
    if ours == base:
        return MergedFile(theirs)
    if not (ours and ours.is_file and theirs and theirs.is_file):
        return None
    versions = [content_of(repository, node) for node in (ours, base, theirs)]
    if any(map(lfs.is_pointer, versions)):
        return None
    with temporary_folder("merge") as folder:
        paths = [folder / name for name in ("ours", "base", "theirs")]
        for path, content in zip(paths, versions, strict=True):
            path.write_bytes(content)
        result = repository.attempt("merge-file", "--stdout", *_LABELS, *map(str, paths))
    if not 0 <= result.returncode <= _MAX_CONFLICT_COUNT:
        return None
    pack = Pack(repository)
    mode = theirs.mode if base and base.mode == ours.mode else ours.mode
    node = Node(mode, pack.add("blob", result.stdout))
    pack.store()
    return MergedFile(node, has_markers=bool(result.returncode))
