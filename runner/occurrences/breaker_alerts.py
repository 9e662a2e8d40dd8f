"""Tells people that a routine has tripped, or may fire again."""

from collections.abc import Callable

from runner.occurrences import circuit_breaker
from runner.occurrences.circuit_breaker import BreakerChange
from runner.occurrences.queue import RoutineQueue
from runner.routine.definitions import Definitions


class BreakerAlerts:
    """Stages an alert with its change, and sends it after the push. `service.breaker_alerts` makes one."""

    def __init__(
        self,
        definitions: Definitions,
        *,
        stage_alert: Callable[..., None],
        save_pauses: Callable[[], list[str]],
        send_staged: Callable[[], list[str]],
    ) -> None:
        self._definitions = definitions
        self._stage_alert = stage_alert
        self._save_pauses = save_pauses
        self._send_staged = send_staged

    def stage(self, queue: RoutineQueue, change: BreakerChange | None) -> None:
        """Put the alert in the same transaction as the trip or recovery, so that a crash cannot lose it."""
        if change is None:
            return
        incident = circuit_breaker.trip_incident(self._definitions.storage.names, queue.name)
        text = self._describe(queue.name, change)
        self._stage_alert(queue.tx, incident, text, queue.routine, starts=change == "tripped")

    def announce(self, name: str, change: BreakerChange | None) -> list[str]:
        """Copy a pushed trip or recovery to the ledger's branch, and send its alert. Returns messages."""
        if change is None:
            return []
        messages = [self._describe(name, change)] if change == "tripped" else []
        return [*messages, *self._save_pauses(), *self._send_staged()]

    def _describe(self, name: str, change: BreakerChange) -> str:
        return circuit_breaker.describe_change(name, change, self._definitions.config.pause_after_failures)
