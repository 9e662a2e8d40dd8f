"""Says which files differ between two commits or trees."""

import os
from typing import NamedTuple

from runner.git.files import Node
from runner.git.repository import Repository

# These options make git print what `read_differences` reads, whatever its config says.
RAW_DIFF = ("-z", "--no-renames", "--ignore-submodules=none")
_ABSENT = "000000"


class FileDifference(NamedTuple):
    """One file before and after a change. None means that it is not there."""

    old: Node | None
    new: Node | None


def differences(repository: Repository, old: str, new: str) -> dict[str, FileDifference]:
    """Return each path that differs between two commits."""
    return read_differences(repository.git("diff-tree", "-r", *RAW_DIFF, old, new))


def read_differences(raw_diff: bytes) -> dict[str, FileDifference]:
    """Read what `git diff-tree` or `git diff-index` has printed with the `RAW_DIFF` options."""
    fields = os.fsdecode(raw_diff).split("\0")[:-1]
    found = {}
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = summary.removeprefix(":").split()
        found[path] = FileDifference(_node(old_mode, old_id), _node(new_mode, new_id))
    return found


def _node(mode: str, object_id: str) -> Node | None:
    return None if mode == _ABSENT else Node(mode, object_id)
