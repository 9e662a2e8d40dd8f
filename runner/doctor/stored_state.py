"""Finds the batches of lines and the state documents that cannot be read, which make ticks fail."""

from collections.abc import Callable

from runner.doctor.diagnosis import Diagnosis
from runner.errors import RunnerError
from runner.ledger.ledger import Ledger
from runner.views.fleet_view import FleetView

_PART = "stored state"


def check_stored_state(ledger: Ledger, open_view: Callable[[], FleetView]) -> Diagnosis:
    """`open_view` gives the remote as it is now, with the same `ledger`."""
    ledger.unreadable_local_batches()
    try:
        view = open_view()
        problems = [state.unreadable for state in view.states.values() if state.unreadable]
        problems += view.unreadable_state()  # This has all of the ledger's warnings, local ones included.
    except RunnerError as error:
        if not ledger.warnings:
            return Diagnosis(_PART, "skipped", f"it cannot be fetched: {error}")
        problems = ledger.warnings
    if not problems:
        return Diagnosis(_PART, "ok", "parked lines, deferred lines, routines' state and posts can be read")
    if ledger.warnings:
        problems.append("if runs are missing once a batch is removed, run `routine ledger --accept`")
    return Diagnosis(_PART, "failed", "; ".join(problems))
