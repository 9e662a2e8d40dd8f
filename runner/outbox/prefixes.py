"""Names the keys of the outbox's documents, so that an idle tick can look for them and load nothing else."""

from runner.state.store import Transaction

POSTS = "outbox/"
WRITES = "writes/"
CALLS = "calls/"
EXPIRIES = "expiries/"
APPROVALS = "approvals/"


def has_tasks(view: Transaction) -> bool:
    """Return whether the outbox holds anything, due or not. No document is read."""
    return any(map(view.has_any, (POSTS, WRITES, CALLS, EXPIRIES, APPROVALS)))
