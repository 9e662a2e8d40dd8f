"""Talks to a `git cat-file --batch` that stays running, since starting git costs as much as fifty reads."""

import io
import os
import select
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

from runner.clock import POLL_SECONDS, Deadline
from runner.process import Finished, feed

# Large blobs are streamed through small windows, so that git's memory stays flat too.
CAT_FILE = (
    *("-c", "core.bigFileThreshold=1m", "-c", "core.deltaBaseCacheLimit=16m"),
    *("-c", "core.packedGitWindowSize=4m", "-c", "core.packedGitLimit=16m"),
    *("cat-file", "--batch"),
)
# Git keeps each commit that it has parsed, and holds packs open after a gc has deleted them.
MAX_AGE_SECONDS = 60.0
# Another thread's read is usually over by then. One from a partial clone may be waiting for the remote.
_MAX_WAIT_SECONDS = 0.02
_CHUNK = 1 << 16
# Git writes each heading and each small object by itself. Waking for every write slows both processes, so
# in a long answer a short read is followed by a pause.
_MAX_PROMPT_READS = 32
_SHORT_READ_BYTES = 4096
_PAUSE_SECONDS = 0.0002

# This takes an object's name and size, and returns the stream that its content is written to.
OpenTarget = Callable[[str, int], IO[bytes]]


class CatFile:
    """One such process, for one thread at a time. It ends when this object is dropped, or the runner exits.

    Git looks at the disk afresh for each object, so it finds what has been fetched or repacked meanwhile.
    """

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        assert child.stdin and child.stderr
        os.set_blocking(child.stdin.fileno(), False)
        os.set_blocking(child.stderr.fileno(), False)
        self._child = child
        self._lock = threading.Lock()
        self._lock.acquire()  # The thread that starts the process has it first.
        self._started_at = time.monotonic()
        self._stop = weakref.finalize(self, _stop_process, child)

    def take(self) -> bool:
        """Reserve the process for one `copy`. Return False if it is old, dead, or busy with a slow read."""
        if not self._lock.acquire(timeout=_MAX_WAIT_SECONDS):
            return False
        if time.monotonic() - self._started_at < MAX_AGE_SECONDS and self._child.poll() is None:
            return True
        self._lock.release()
        return False

    def copy(
        self, names: Sequence[str], open_target: OpenTarget, new_deadline: Callable[[], Deadline]
    ) -> Finished:
        """Write each object that git has to a target. The result has what git complained of, and no output.

        Each silence of git's may last for one `new_deadline`.
        """
        exchange = _Exchange(self._child, os.fsencode("\n".join(names) + "\n"), new_deadline)
        answers = io.BufferedReader(exchange, _CHUNK)
        is_whole = False
        try:
            is_whole = all(_copy_answer(answers, name, open_target) for name in names)
            exchange.read_errors()
        finally:
            # Half an answer may be left in the pipe, and git does not try a damaged object twice.
            if not is_whole or exchange.errors:
                self._stop()
            self._lock.release()
        return Finished(0 if is_whole else 1, b"", exchange.errors, exchange.has_timed_out)


class _Exchange(io.RawIOBase):
    """Git's answers to one request. Reading them also sends the request, which may not fit in the pipe."""

    def __init__(
        self, child: subprocess.Popen[bytes], request: bytes, new_deadline: Callable[[], Deadline]
    ) -> None:
        assert child.stdin and child.stdout and child.stderr
        self.errors = b""
        self.has_timed_out = False
        self._stdin = child.stdin.fileno()
        self._stdout = child.stdout.fileno()
        self._stderr = child.stderr.fileno()
        self._new_deadline = new_deadline
        self._reads = 0
        self._unsent = feed(self._stdin, memoryview(request))
        self._poller = select.poll()
        self._poller.register(self._stdout, select.POLLIN)
        self._poller.register(self._stderr, select.POLLIN)
        if self._unsent:
            self._poller.register(self._stdin, select.POLLOUT)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Wait for more of the answers. They end early if git dies or stays silent."""
        deadline = None
        while not self.has_timed_out:
            ready = dict(self._poller.poll(POLL_SECONDS * 1000))
            if self._stdin in ready:
                self._unsent = feed(self._stdin, self._unsent)
                if not self._unsent:
                    self._poller.unregister(self._stdin)
            if self._stderr in ready:
                self.read_errors()
            if self._stdout in ready:
                return self._read(buffer)
            deadline = deadline or self._new_deadline()
            self.has_timed_out = deadline.ended
        return 0

    def _read(self, buffer: Any) -> int:
        size = os.readv(self._stdout, [buffer])
        self._reads += 1
        if self._reads > _MAX_PROMPT_READS and size < _SHORT_READ_BYTES:
            time.sleep(_PAUSE_SECONDS)
        return size

    def read_errors(self) -> None:
        with suppress(BlockingIOError):
            self.errors = self.errors[-_CHUNK:] + os.read(self._stderr, _CHUNK)


def _copy_answer(answers: IO[bytes], name: str, open_target: OpenTarget) -> bool:
    """Copy one object, unless git lacks it. Return False if the answer breaks off."""
    heading = answers.readline()
    size = heading.rpartition(b" ")[2].strip()
    if not size.isdigit():
        return heading.endswith(b"\n")
    bytes_left = int(size)
    target = open_target(name, bytes_left)
    while bytes_left and (chunk := answers.read(min(bytes_left, _CHUNK))):
        bytes_left -= target.write(chunk)
    return answers.read(1) == b"\n"


def _stop_process(child: subprocess.Popen[bytes]) -> None:
    with child, suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)  # This also ends any fetch that it is waiting for.
