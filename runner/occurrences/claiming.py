"""Claims the fires and reminders that a tick has found due, for many routines in each push."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from runner.ledger.ledger import Ledger
from runner.ledger.submission import Receipt
from runner.occurrences import admission, due_work, spending
from runner.occurrences.admission import Lease
from runner.occurrences.breaker_alerts import BreakerAlerts
from runner.occurrences.circuit_breaker import BreakerChange
from runner.occurrences.due_work import DueWork
from runner.occurrences.editor import QueueEditor
from runner.occurrences.queue import RoutineQueue
from runner.state.store import Store, Transaction, UnreadableState
from runner.state.transactions import transact_and_land

# This is given the queues that a tick has just filled, and names the routines whose runs start first.
Pick = Callable[[Sequence[RoutineQueue]], Sequence[str]]

_MAX_ROUTINES_IN_PUSH = 250


@dataclass
class ClaimReport:
    """What `service.claim_due` did."""

    # These routines now have something queued or leased.
    names: list[str] = field(default_factory=list)
    # There is one receipt for the ledger line of each occurrence that was skipped.
    receipts: list[Receipt] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    # If there was nothing to do, there will be nothing before this instant.
    idle_until: datetime | None = None
    # The caller must run these, which were leased in the push that claimed them.
    leases: list[Lease] = field(default_factory=list)


class Claimer:
    """Claims `work`, and adds what happened to `report`."""

    def __init__(
        self,
        work: DueWork,
        report: ClaimReport,
        *,
        store: Store,
        ledger: Ledger,
        editor: QueueEditor,
        alerts: BreakerAlerts,
    ) -> None:
        self._work = work
        self._report = report
        self._store = store
        self._ledger = ledger
        self._editor = editor
        self._alerts = alerts

    def claim_all(self, pick: Pick | None) -> None:
        """Claim all the work. The routines that `pick` names also get a lease, if one push is enough."""
        names = self._work.names
        if len(names) > _MAX_ROUTINES_IN_PUSH:
            pick = None
        for start in range(0, len(names), _MAX_ROUTINES_IN_PUSH):
            self._claim_in_one_push(names[start : start + _MAX_ROUTINES_IN_PUSH], pick)

    def _claim_in_one_push(self, names: Sequence[str], pick: Pick | None = None) -> None:
        def change(tx: Transaction) -> tuple[list[tuple[RoutineQueue, BreakerChange | None]], list[Lease]]:
            due_work.preload(tx, names, spending.KEY)
            changed = [self._claim(tx, name) for name in names]
            picked = pick([queue for queue, _ in changed]) if pick else ()
            return changed, self._lease(tx, picked)

        try:
            (changed, leases), receipts = transact_and_land(
                self._store, self._ledger, change, from_known=True
            )
        except UnreadableState as error:
            self._claim_around_damage(names, pick, error)
            return
        self._report.receipts += receipts
        self._report.leases += leases
        for queue, breaker_change in changed:
            self._report.messages += self._alerts.announce(queue.name, breaker_change)
            if queue.state.is_busy:
                self._report.names.append(queue.name)

    def _claim(self, tx: Transaction, name: str) -> tuple[RoutineQueue, BreakerChange | None]:
        with self._editor.editing(tx, name) as queue:
            breaker_change = due_work.lift_trip_if_edited(queue)
            self._alerts.stage(queue, breaker_change)
            due_work.claim(queue, self._work)
        return queue, breaker_change

    def _lease(self, tx: Transaction, names: Sequence[str]) -> list[Lease]:
        leases = []
        for name in names:
            with self._editor.editing(tx, name) as queue:
                answer = admission.admit_next(queue)
            if isinstance(answer, Lease):
                leases.append(answer)
        return leases

    def _claim_around_damage(self, names: Sequence[str], pick: Pick | None, error: UnreadableState) -> None:
        if pick:
            # The fault may lie only in starting a run, which must not keep the fires from being claimed.
            self._claim_in_one_push(names)
        elif len(names) == 1:
            self._report.problems.append(f"{names[0]}: {error}")
        else:
            # Halving finds the routine that needs the damaged document, and claims for all the others.
            middle = len(names) // 2
            self._claim_in_one_push(names[:middle])
            self._claim_in_one_push(names[middle:])
