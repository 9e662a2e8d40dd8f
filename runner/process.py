"""Child processes that cannot hang the runner, flood it or outlive their deadline."""

import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from runner.clock import POLL_SECONDS, Deadline
from runner.errors import RunnerError

_CHUNK = 1 << 16


class Finished(NamedTuple):
    returncode: int
    stdout: bytes
    stderr: bytes
    stopped: bool  # The deadline ended it.


class _Capture:
    """Keeps the start and the end of a stream, since errors and results come last."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        excess = len(self._kept) - 2 * self._half
        if excess > 0:
            del self._kept[self._half : self._half + excess]
            self._dropped += excess

    def value(self) -> bytes:
        if self._dropped:
            self._kept[self._half : self._half] = b"\n[... %d bytes clipped ...]\n" % self._dropped
        return bytes(self._kept)


def run(
    argv: Sequence[str],
    *,
    deadline: Deadline,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdin: bytes = b"",
    output_limit: int = sys.maxsize,
) -> Finished:
    """Run a program in a session of its own, so that it has no terminal to prompt on."""
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
        )
    except OSError as error:
        raise RunnerError(f"cannot start {argv[0]}: {error.strerror}; check that it is installed") from error
    stdout, stderr = _Capture(output_limit), _Capture(output_limit)
    with child:
        try:
            _exchange(child, memoryview(stdin), stdout, stderr, deadline)
            stopped = not _wait(child, deadline)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
    return Finished(child.returncode, stdout.value(), stderr.value(), stopped)


def _exchange(
    child: subprocess.Popen[bytes], unsent: memoryview, stdout: _Capture, stderr: _Capture, deadline: Deadline
) -> None:
    assert child.stdin and child.stdout and child.stderr
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdin, selectors.EVENT_WRITE)
        selector.register(child.stdout, selectors.EVENT_READ, stdout)
        selector.register(child.stderr, selectors.EVENT_READ, stderr)
        while selector.get_map() and not deadline.ended:
            ready = selector.select(POLL_SECONDS)
            if child.poll() is not None:
                # Something that it left in the background may hold the pipes open.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                if not (ready := selector.select(0)):
                    return
            for key, _ in ready:
                if key.data is None:
                    unsent = _feed(key.fd, unsent)
                    if not unsent:
                        selector.unregister(child.stdin)
                        child.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK):
                    key.data.add(chunk)
                else:
                    selector.unregister(key.fileobj)


def _feed(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[:_CHUNK]) :]
    except BrokenPipeError:
        return unsent[:0]


def _wait(child: subprocess.Popen[bytes], deadline: Deadline) -> bool:
    while child.poll() is None:
        if deadline.ended:
            return False
        with suppress(subprocess.TimeoutExpired):
            child.wait(POLL_SECONDS)
    return True


@contextmanager
def stop_on_signals() -> Iterator[Deadline]:
    """A deadline that SIGTERM, SIGINT and SIGHUP cancel, so that runs can record their ending."""
    stop = Deadline()
    previous = {
        number: signal.signal(number, lambda got, _: stop.cancel(f"stopped by {signal.Signals(got).name}"))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        if signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
