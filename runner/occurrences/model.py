"""Defines an occurrence and its states, and the small document that holds each routine's occurrences."""

import hashlib
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum
from typing import Any, cast

from runner.occurrences.fire import Fire, TriggerKind
from runner.state.records import NOT_STORED, StateRecord, stored_as, to_document
from runner.state.store import Transaction, UnreadableState

MAX_QUEUED = 1000
MAX_ATTEMPTS = 3
_RECENT_KEPT = 32
_MAX_CLOCK_SKEW = timedelta(hours=1)
_PREFIX = "routine/"


class State(Enum):
    """Where an occurrence is in its life. `transitions.TRANSITIONS` lists the moves between these."""

    # A fire has just arrived, and is not stored yet.
    NEW = "new"
    # It is stored, and waits for its first attempt.
    QUEUED = "queued"
    # A runner holds its lease.
    RUNNING = "running"
    # The lease has run out. If its runner was only slow, it may still renew the lease or finish.
    EXPIRED = "expired"
    # The lease ran out and was then taken from its runner, which can no longer spend or publish.
    REVOKED = "revoked"
    # Its runner was shut down and gave the lease up, so the next runner carries on with the same attempt.
    HANDED_OVER = "handed over"
    # It has its line in the ledger, and is no longer stored here.
    ENDED = "ended"


@dataclass
class Occurrence(StateRecord):
    """A fire that has been accepted and has no ledger line yet.

    Only `transitions` changes `attempt`, `holder` and `expires_at`, because they determine the state.
    """

    run_id: str
    # The id is the scheduled instant, the event's delivery id, or a random one for a run by hand.
    id: str = field(metadata=stored_as("occurrence"))
    trigger: str
    claimed_at: datetime
    # `depth`, `places` and `inputs` are copied from the `Fire`, which explains them.
    depth: int = 0
    places: dict[str, dict[str, Any]] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    # If `after` fired it or the run that it repeats, this has the id of the run that it follows, under
    # each routine's first name.
    upstream: dict[str, str] = field(default_factory=dict)
    # These are what it has in common with other routines' occurrences. `joins` explains them.
    origins: dict[str, str] = field(default_factory=dict)
    # The text comes from the runner, a reminder or an agent. An event's text is never stored.
    text: str | None = None
    # If this is set, only the process that received the fire has its payload, so a tick cannot run it.
    has_receiver: bool = False
    # This is when it was offered a free slot. If nobody starts it soon, later occurrences may go first.
    offered_at: datetime | None = None
    attempt: int = 0
    # The holder is a random token. Only the attempt that knows it may spend or publish.
    holder: str | None = None
    started_at: datetime | None = None
    expires_at: datetime | None = None
    # This is the fingerprint of the routine's file as the last attempt ran it.
    fingerprint: str | None = None
    # All attempts together may spend `ceiling_usd`, and cannot have spent more than `charged_usd` so far.
    ceiling_usd: float = 0.0
    charged_usd: float = 0.0
    tool_calls: int = 0
    elapsed_s: float = 0.0
    # The last attempt was waiting for this message batch when it last renewed its lease.
    batch_id: str | None = None
    # These rungs of its ladder have given way, so a later attempt starts on the next.
    rungs: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_handed_over(self) -> bool:
        return self.attempt > 0 and self.expires_at is None

    def is_live(self, now: datetime) -> bool:
        """Return whether a runner holds a lease on it that has not run out."""
        return self.holder is not None and self.expires_at is not None and now < self.expires_at

    def as_fire(self, routine_name: str) -> Fire:
        """Rebuild the fire from what is stored, which never includes a payload."""
        trigger = cast(TriggerKind, self.trigger)
        return Fire(
            routine_name,
            self.id,
            trigger,
            self.text,
            depth=self.depth,
            places=self.places,
            inputs=self.inputs,
        )


@dataclass
class Pause(StateRecord):
    at: datetime
    reason: str | None = None
    # If an agent paused the routine, this is its run, until a person confirms the pause.
    by_run: str | None = None


@dataclass
class UpstreamResult(StateRecord):
    """How an occurrence ended, as the routines that follow it are told."""

    run_id: str
    status: str
    outcome: str
    origins: dict[str, str] = field(default_factory=dict)

    @property
    def is_success(self) -> bool:
        return self.outcome == "completed" and self.status != "red"


@dataclass
class JoinRound(StateRecord):
    """The results that belong together, by each upstream routine's first name. It has not fired."""

    results: dict[str, UpstreamResult] = field(default_factory=dict)
    # If this is set, a later round has ended. This one may still get the results that share its origins.
    is_past: bool = False


@dataclass
class RoutineState(StateRecord):
    """All that is remembered of one routine between runs."""

    # Every scheduled fire up to this instant has been claimed already.
    counts_from: datetime | None = None
    resumed_at: datetime | None = None
    paused: Pause | None = None
    tripped: Pause | None = None
    # This many runs in a row have failed, all of the file whose fingerprint is `failing_file`.
    failures: int = 0
    failing_file: str | None = None
    # An occurrence is in `queue` until its first attempt starts, and in `leases` from then until it ends.
    leases: list[Occurrence] = field(default_factory=list)
    queue: list[Occurrence] = field(default_factory=list)
    # This maps a hash of each occurrence that ended lately to its run id, oldest first.
    recent: dict[str, str] = field(default_factory=dict)
    # A routine with `after` collects the results of its upstream routines here, oldest first.
    rounds: list[JoinRound] = field(default_factory=list)
    # A routine that others follow keeps the origins of its last fire, which a run by hand then takes.
    origins: dict[str, str] = field(default_factory=dict)
    # If the document cannot be read, `read_states` puts the reason here and leaves the rest blank.
    unreadable: str | None = field(default=None, metadata=NOT_STORED)

    def state_of(self, occurrence: Occurrence, now: datetime) -> State:
        if any(leased is occurrence for leased in self.leases):
            return _state_of_lease(occurrence, now)
        if any(queued is occurrence for queued in self.queue):
            return State.QUEUED
        if self.recent.get(_hash_of(occurrence.id)) == occurrence.run_id:
            return State.ENDED
        return State.NEW

    @property
    def is_busy(self) -> bool:
        """Whether the routine has any occurrence that has not ended."""
        return bool(self.queue or self.leases)

    def is_tripped(self, fingerprint: str) -> bool:
        """Return whether the file with this fingerprint is tripped. Editing the file lifts a trip."""
        return self.tripped is not None and self.failing_file == fingerprint

    def is_ahead_of(self, now: datetime) -> bool:
        """Return whether a machine with a fast clock has claimed fires that are still to come."""
        return self.counts_from is not None and self.counts_from - now > _MAX_CLOCK_SKEW

    def live_leases(self, now: datetime) -> list[Occurrence]:
        """Return the occurrences that are running."""
        return [lease for lease in self.leases if lease.is_live(now)]

    def dead_leases(self, now: datetime) -> list[Occurrence]:
        """Return the occurrences that were started, and are now expired, revoked or handed over."""
        return [lease for lease in self.leases if not lease.is_live(now)]

    def waiting(self, now: datetime) -> list[Occurrence]:
        """Return all that waits for a runner, in order. Interrupted runs resume before new ones start."""
        return [*self.dead_leases(now), *self.queue]

    def find(self, occurrence_id: str) -> Occurrence | None:
        for occurrence in (*self.leases, *self.queue):
            if occurrence.id == occurrence_id:
                return occurrence
        return None

    def held_by(self, holder: str) -> Occurrence | None:
        """Return the occurrence that this token may still act on, or None if its lease was taken."""
        return next((lease for lease in self.leases if lease.holder == holder), None)

    def ended_run(self, occurrence_id: str) -> str | None:
        """Return the run id of an occurrence that ended lately. Only the ledger knows older ones."""
        return self.recent.get(_hash_of(occurrence_id))

    def remember_ended(self, occurrence: Occurrence) -> None:
        # A scheduled fire needs no entry, because `counts_from` shows that it was claimed.
        if occurrence.trigger != "schedule":
            self.recent[_hash_of(occurrence.id)] = occurrence.run_id

    @property
    def needs_pruning(self) -> bool:
        return len(self.recent) > 2 * _RECENT_KEPT

    def prune_recent(self, runs_not_landed: Container[str | None]) -> None:
        """Forget the older ended occurrences, apart from those whose lines the ledger does not have yet."""
        newest = set(list(self.recent)[-_RECENT_KEPT:])
        self.recent = {
            key: run_id for key, run_id in self.recent.items() if key in newest or run_id in runs_not_landed
        }


def state_key(view: Transaction, name: str) -> str:
    """Return the document's key. It uses the routine's original name, so it survives a move or a rename."""
    return _PREFIX + view.names.first(name)


def read_state(view: Transaction, name: str) -> RoutineState:
    """Return one routine's state. Raises UnreadableState, as a routine with unknown leases must not run."""
    return view.read(state_key(view, name), RoutineState) or RoutineState()


def names_with_state(view: Transaction) -> list[str]:
    return [view.names.current(key.removeprefix(_PREFIX)) for key in view.keys(_PREFIX)]


def read_states(view: Transaction, names: Iterable[str] | None = None) -> dict[str, RoutineState]:
    """Return the stored state of these routines, or of all that have any, in one fetch."""
    if names is None:
        names = names_with_state(view)
    keys = {name: state_key(view, name) for name in names}
    view.preload(keys.values())
    states = {}
    for name, key in keys.items():
        try:
            state = view.read(key, RoutineState)
        except UnreadableState as error:
            state = RoutineState(unreadable=str(error))
        if state:
            states[name] = state
    return states


def write_state(tx: Transaction, name: str, state: RoutineState) -> None:
    """Store the routine's state, unless nothing in it has changed."""
    key = state_key(tx, name)
    document = to_document(state, omit_empty=True)
    if document != (tx.get(key) or {}):
        tx.put(key, document)


def _state_of_lease(occurrence: Occurrence, now: datetime) -> State:
    if occurrence.is_live(now):
        return State.RUNNING
    if occurrence.is_handed_over:
        return State.HANDED_OVER
    return State.EXPIRED if occurrence.holder else State.REVOKED


def _hash_of(occurrence_id: str) -> str:
    return hashlib.sha256(occurrence_id.encode(errors="surrogatepass")).hexdigest()[:20]
