"""Work that the runner can walk away from when the deadline ends."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from runner.clock import POLL_SECONDS, Deadline

T = TypeVar("T")

# Two threads that load pydantic's lazy modules at once can each meet the other's half-made ones.
HEAVY_IMPORT = threading.Lock()


def start(work: Callable[[], T]) -> Future[T]:
    """On a daemon thread: a pool's threads would keep the process alive while the work hangs."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def done_in_time(future: Future[T], deadline: Deadline, grace_seconds: float = 0) -> bool:
    while not future.done() and not deadline.ended:
        wait([future], POLL_SECONDS)
    return future.done() or bool(wait([future], grace_seconds).done)
