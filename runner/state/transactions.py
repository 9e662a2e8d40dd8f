"""Saves a change to the state and the ledger lines that it implies, together or not at all."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from runner.clock import Deadline
from runner.ledger.ledger import Ledger
from runner.ledger.submission import Receipt, Submission
from runner.state.store import Store, Transaction

T = TypeVar("T")


def transact_and_land(
    store: Store,
    ledger: Ledger,
    change: Callable[[Transaction], T],
    outage: Deadline | None = None,
    *,
    from_known: bool = False,
) -> tuple[T, list[Receipt]]:
    """Apply `change`, and commit the lines that it gave to `Transaction.add_line`.

    The lines are saved in the same atomic push as the state, and landed afterwards. An unreachable remote
    is tried until `outage` ends. Returns what `change` returned, and a receipt for each line.
    `Store.transact` explains `from_known`.
    """

    def change_with_lines(tx: Transaction) -> tuple[T, list[Submission]]:
        return change(tx), tx.submissions

    result, parked = store.transact(change_with_lines, ledger.saving_updates, outage, from_known=from_known)
    receipts = ledger.land(parked) if parked else []
    return result, receipts


def save_lines(
    store: Store, ledger: Ledger, decide: Callable[[Transaction], Sequence[Submission]]
) -> list[Receipt]:
    """Apply `decide`, and commit the lines that it returns. Returns a receipt for each of those lines."""

    def change(tx: Transaction) -> int:
        submissions = decide(tx)
        tx.submissions[:0] = submissions
        return len(submissions)

    count, receipts = transact_and_land(store, ledger, change)
    return receipts[:count]
