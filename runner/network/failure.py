"""Says how a call to an outside service failed, and holds any call to its deadline."""

import threading
from collections.abc import Callable
from typing import Literal, TypeVar

from runner import background
from runner.clock import Deadline
from runner.errors import RunnerError

T = TypeVar("T")

# A service that hung is left alone for this long, so that it does not also hang the tick around the run.
_WAIT_AFTER_HANG_SECONDS = 30

# permanent: the service refused the call, and would refuse it again.
# temporary: the service did not act on the call, so it is safe to repeat.
# unknown: the service may have acted on the call.
FailureClass = Literal["permanent", "temporary", "unknown"]


class ServiceError(RunnerError):
    """A call to a service failed. The message may quote the answer, so redact it before it is stored.

    `status` is the HTTP status, if there was one. `retry_after` is how many seconds to wait before a repeat.
    """

    def __init__(
        self, message: str, kind: FailureClass, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after


class RecipientsDeferred(ServiceError):
    """A server could not yet take a mail for `recipients`. The others have it, so a retry leaves them out."""

    def __init__(self, message: str, recipients: list[str]) -> None:
        super().__init__(message, "temporary")
        self.recipients = recipients


class RecipientsRejected(ServiceError):
    """A server will never take a mail for some recipients. The others have it, so it is not sent again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "permanent")


class TimedCall:
    """Runs one exchange with a service, and stops waiting for it when the deadline ends.

    Socket time-outs are not enough, because they limit neither a name look-up nor a reply that trickles in.
    """

    def __init__(self, service: str, deadline: Deadline) -> None:
        self._service = service
        self._deadline = deadline
        self._lock = threading.Lock()
        self._started = False

    def mark_started(self) -> None:
        """Note that the service may act from here on. Raises ServiceError if the deadline has ended."""
        with self._lock:
            if self._deadline.ended and not self._started:
                raise ServiceError(f"{self._service} was not reached in time", "temporary")
            self._started = True

    def failure(self, cause: object) -> ServiceError:
        """Return the error for a broken exchange. It is safe to repeat only if it had not started."""
        with self._lock:
            if self._started:
                return ServiceError(f"{self._service} did not confirm: {cause}", "unknown")
            return ServiceError(f"cannot reach {self._service}: {cause}", "temporary")

    def run(self, exchange: Callable[[], T]) -> T:
        """Return what `exchange` returns. It runs on another thread, which is abandoned at the deadline."""
        result = background.start(exchange)
        if not background.done_in_time(result, self._deadline):
            error = self.failure("no answer in time")
            error.retry_after = _WAIT_AFTER_HANG_SECONDS
            raise error
        return result.result()
