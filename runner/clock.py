"""Reads and writes instants, and keeps deadlines for work in progress."""

import math
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from runner.errors import RunnerError

Clock = Callable[[], datetime]

POLL_SECONDS = 0.05
OUT_OF_TIME = "out of time"


def now() -> datetime:
    return datetime.now(UTC)


def iso(instant: datetime, timespec: str = "seconds") -> str:
    """Return the instant as ISO 8601 text in UTC, ending in Z."""
    return instant.astimezone(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def parse_instant(text: str) -> datetime:
    """Read an ISO 8601 instant. One with no offset is UTC."""
    try:
        instant = datetime.fromisoformat(text.strip().upper())
        return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise RunnerError(f"{text!r} is not a date and time; write it like 2027-03-14T09:30:00Z") from None


class Deadline:
    """A time limit. It ends when its time is up, when any thread cancels it, or when its parent ends."""

    def __init__(self, seconds: float = math.inf, parent: "Deadline | None" = None) -> None:
        self._ends = time.monotonic() + seconds
        self._parent = parent
        self._cancelled = threading.Event()
        self._reason: str | None = None

    def shorten(self, seconds: float) -> None:
        """Make it end in that many seconds, unless it would end sooner."""
        self._ends = min(self._ends, time.monotonic() + seconds)

    def cancel(self, reason: str) -> None:
        self._reason = self._reason or reason
        self._cancelled.set()

    @property
    def reason(self) -> str | None:
        """Why it ended, which is what `cancel` was given or OUT_OF_TIME. It is None until it ends."""
        inherited = self._parent.reason if self._parent else None
        return self._reason or inherited or (OUT_OF_TIME if time.monotonic() >= self._ends else None)

    @property
    def ended(self) -> bool:
        return self.reason is not None

    def remaining(self) -> float:
        """Return the seconds that are left."""
        if self._reason:
            return 0.0
        own = max(0.0, self._ends - time.monotonic())
        return min(own, self._parent.remaining()) if self._parent else own

    def sleep(self, seconds: float) -> bool:
        """Wait that long. Return False if the deadline ended first."""
        pause = Deadline(seconds, self)
        while left := pause.remaining():
            self._cancelled.wait(min(left, POLL_SECONDS))
        return not self.ended
