"""Lists the moves between an occurrence's states, and makes them.

Each function here makes one move on a routine's state in memory, after checking it against the table.
Whether a move should be made is decided in `queue`, and the caller's transaction saves the result.
"""

import secrets
from datetime import datetime, timedelta
from enum import Enum

from runner.occurrences.model import Occurrence, RoutineState, State


class Transition(Enum):
    QUEUE = "queue"
    START = "start"
    RENEW = "renew"
    # No code makes this move. It happens when the clock passes `expires_at`.
    EXPIRE = "expire"
    REVOKE = "revoke"
    TAKE_OVER = "take over"
    HAND_OVER = "hand over"
    RESUME = "resume"
    # The run has a result of its own, whether green, amber or red.
    FINISH = "finish"
    # The runner ends the occurrence without a result. `skip_reasons` lists the reasons.
    SKIP = "skip"


TRANSITIONS: dict[tuple[State, Transition], State] = {
    (State.NEW, Transition.QUEUE): State.QUEUED,
    (State.NEW, Transition.SKIP): State.ENDED,
    (State.QUEUED, Transition.START): State.RUNNING,
    (State.QUEUED, Transition.SKIP): State.ENDED,
    (State.RUNNING, Transition.RENEW): State.RUNNING,
    (State.RUNNING, Transition.EXPIRE): State.EXPIRED,
    (State.RUNNING, Transition.HAND_OVER): State.HANDED_OVER,
    (State.RUNNING, Transition.FINISH): State.ENDED,
    (State.RUNNING, Transition.SKIP): State.ENDED,
    (State.EXPIRED, Transition.RENEW): State.RUNNING,
    (State.EXPIRED, Transition.REVOKE): State.REVOKED,
    (State.EXPIRED, Transition.HAND_OVER): State.HANDED_OVER,
    (State.EXPIRED, Transition.FINISH): State.ENDED,
    (State.EXPIRED, Transition.SKIP): State.ENDED,
    (State.REVOKED, Transition.TAKE_OVER): State.RUNNING,
    (State.REVOKED, Transition.SKIP): State.ENDED,
    (State.HANDED_OVER, Transition.RESUME): State.RUNNING,
    (State.HANDED_OVER, Transition.SKIP): State.ENDED,
}


class IllegalTransition(Exception):
    """The code tried a move that the table does not have. This is always a bug."""


def queue(state: RoutineState, occurrence: Occurrence, now: datetime) -> None:
    _check(state, occurrence, Transition.QUEUE, now)
    state.queue.append(occurrence)


def start(state: RoutineState, occurrence: Occurrence, now: datetime, lease_length: timedelta) -> None:
    """Begin the first attempt."""
    _check(state, occurrence, Transition.START, now)
    state.queue.remove(occurrence)
    state.leases.append(occurrence)
    occurrence.attempt = 1
    _grant_lease(occurrence, now, lease_length)


def renew(state: RoutineState, occurrence: Occurrence, now: datetime, lease_length: timedelta) -> None:
    _check(state, occurrence, Transition.RENEW, now)
    occurrence.expires_at = now + lease_length
    occurrence.offered_at = None


def revoke(state: RoutineState, occurrence: Occurrence, now: datetime) -> None:
    """Take an expired lease from its runner. If that runner wakes up, its token no longer matches."""
    _check(state, occurrence, Transition.REVOKE, now)
    occurrence.holder = None


def take_over(state: RoutineState, occurrence: Occurrence, now: datetime, lease_length: timedelta) -> None:
    """Begin another attempt at an occurrence whose runner died, under a new lease."""
    _check(state, occurrence, Transition.TAKE_OVER, now)
    occurrence.attempt += 1
    _grant_lease(occurrence, now, lease_length)


def hand_over(state: RoutineState, occurrence: Occurrence, now: datetime) -> None:
    """Give the lease up, so that the next runner need not wait for it to expire."""
    _check(state, occurrence, Transition.HAND_OVER, now)
    occurrence.holder = None
    occurrence.expires_at = None
    occurrence.offered_at = now


def resume(state: RoutineState, occurrence: Occurrence, now: datetime, lease_length: timedelta) -> None:
    """Carry on with an attempt that was handed over. This does not count as another attempt."""
    _check(state, occurrence, Transition.RESUME, now)
    _grant_lease(occurrence, now, lease_length)


def finish(state: RoutineState, occurrence: Occurrence, now: datetime) -> None:
    _check(state, occurrence, Transition.FINISH, now)
    _remove(state, occurrence)


def skip(state: RoutineState, occurrence: Occurrence, now: datetime) -> None:
    _check(state, occurrence, Transition.SKIP, now)
    _remove(state, occurrence)


def _check(state: RoutineState, occurrence: Occurrence, transition: Transition, now: datetime) -> None:
    current = state.state_of(occurrence, now)
    if (current, transition) not in TRANSITIONS:
        raise IllegalTransition(f"run {occurrence.run_id} is {current.value}, and cannot {transition.value}")


def _grant_lease(occurrence: Occurrence, now: datetime, lease_length: timedelta) -> None:
    occurrence.holder = secrets.token_hex(8)
    occurrence.started_at = occurrence.started_at or now
    occurrence.expires_at = now + lease_length
    occurrence.offered_at = None


def _remove(state: RoutineState, occurrence: Occurrence) -> None:
    state.leases = [leased for leased in state.leases if leased is not occurrence]
    state.queue = [queued for queued in state.queue if queued is not occurrence]
    state.remember_ended(occurrence)
