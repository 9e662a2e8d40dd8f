"""Notices when a run's own git has undone the results that were laid over its commit.

Results that the commit lacks look like staged changes to the run, so `git stash` and `git reset --hard` take
them away. That is not the run's work, and publishing it would delete the routine's earlier outputs.
"""

import stat
from collections.abc import Collection, Sequence
from typing import NamedTuple

from runner import globs
from runner.git.links import is_within
from runner.git.tree import CommitTree
from runner.ledger.submission import MAX_OUTPUT_FILE_BYTES
from runner.run.checkout import Checkout
from runner.run.source import Source


class Undone(NamedTuple):
    ledger_files: list[str]  # These are as the commit has them again, or gone if it lacks them.
    outputs: list[str]  # So are these.
    # The run wrote these outputs too, perhaps starting from the commit's blob, which is given for each.
    bases: dict[str, str | None]


def find_undone(
    changed: Sequence[str], outputs: Collection[str], checkout: Checkout, source: Source
) -> Undone:
    """Sort out the changed paths that git has put back. `outputs` are the routine's globs."""
    undone = Undone([], [], {})
    in_ledger = [path for path in changed if any(is_within(path, folder) for folder in source.ledger_folders)]
    if not in_ledger:
        return undone
    head = source.committed
    # A run may mean to delete an output, but has no reason to put back the ledger, so that is the sign.
    undone.ledger_files.extend(path for path in in_ledger if _is_as_in(head, checkout, path))
    for path in globs.matching(outputs, changed) if undone.ledger_files else ():
        committed = head.node(path)
        if committed == checkout.stored.get(path):
            continue
        if _is_as_in(head, checkout, path):
            undone.outputs.append(path)
        else:
            undone.bases[path] = committed.id if committed else None
    return undone


def _is_as_in(head: CommitTree, checkout: Checkout, path: str) -> bool:
    committed = head.node(path)
    status = checkout.status(path)
    if not (committed and status):
        return not (committed or status)
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_OUTPUT_FILE_BYTES:
        return False
    return head.repository.blob_id((checkout.root / path).read_bytes()) == committed.id
