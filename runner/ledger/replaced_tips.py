"""Shows when a listing of refs was overtaken by the landing of deferred lines.

A server reads its refs one after another. If lines land meanwhile, its listing can have the branch as it was
before, and no longer have their batch. So the push that lands them also adds a ref whose name says which tip
it has replaced. The name sorts after the batches' own, and so is read after them.
"""

from collections.abc import Sequence

from runner.git.remote import RefUpdate, Snapshot
from runner.ledger.deferred import is_deferred_ref
from runner.ledger.pending_format import PendingBatch

FOLDER = "replaced/"


def marking_updates(
    state_prefix: str, snapshot: Snapshot, branch: str, commit: str, landed: Sequence[PendingBatch]
) -> list[RefUpdate]:
    """Return the updates that mark the branch's tip as replaced by `commit`, and remove earlier marks."""
    deferred = [batch for batch in landed if batch.commit and is_deferred_ref(batch.location)]
    if not deferred:
        return []
    # The new commit makes the name unique, as a push whose reply was lost needs. The ref points at a batch,
    # and not at the branch, so that it keeps no history alive that someone has purged.
    name = f"{state_prefix}{FOLDER}{commit[:12]}{_ending(snapshot, branch)}"
    earlier = snapshot.under(state_prefix + FOLDER)
    removals = [RefUpdate(ref, target, None) for ref, target in earlier.items()]
    return [RefUpdate(name, None, deferred[0].commit), *removals]


def shows_replaced_tip(state_prefix: str, snapshot: Snapshot, branch: str) -> bool:
    """Return whether the snapshot has the branch at a tip that it also marks as replaced."""
    ending = _ending(snapshot, branch)
    return any(ref.endswith(ending) for ref in snapshot.under(state_prefix + FOLDER))


def _ending(snapshot: Snapshot, branch: str) -> str:
    return f"-{snapshot.refs.get(branch, 'none')}"
