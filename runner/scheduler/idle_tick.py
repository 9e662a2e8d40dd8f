"""Tells that a tick of the whole fleet has nothing to do, without loading the code that would do it.

Each thing that `tick.py` acts on needs a condition here. In doubt, the answer is False.
"""

from datetime import datetime

from runner.git.remote import Snapshot
from runner.ledger.ledger import Ledger
from runner.occurrences import idle_cache, kept_results
from runner.outbox.prefixes import has_tasks
from runner.state.store import Store


def has_nothing_to_do(ledger: Ledger, store: Store, snapshot: Snapshot, now: datetime) -> bool:
    """Return whether an earlier tick saw that nothing is due yet, and nothing waits to be saved or sent."""
    local_dir = ledger.remote.repository.local_dir
    if not idle_cache.idle_until(local_dir, snapshot, now):
        return False
    if kept_results.has_any(local_dir) or has_tasks(store.view(snapshot)):
        return False
    return not (ledger.has_lines_to_land(snapshot) or ledger.warnings)
