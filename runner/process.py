"""Runs child processes so that they cannot hang the runner, flood it or outlive their deadline."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from runner.clock import POLL_SECONDS, Deadline
from runner.errors import RunnerError

_CHUNK = 1 << 16
_GRACE_SECONDS = 0.5
_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_SUPERVISOR_SECONDS = 10.0  # This covers the supervisor's grace period and its wait for what it kills.


class Finished(NamedTuple):
    """The exit code and output of a program that has ended."""

    returncode: int
    stdout: bytes
    stderr: bytes
    stopped: bool  # This is true if the deadline or a limit ended the program.
    past_limit: str | None = None  # This says which limit it passed, in words that follow its name.


class _Capture:
    """Keeps the start and the end of a stream, since errors and results come last."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        # Trimming moves the whole end, so it is not done for each chunk.
        if len(self._kept) > 4 * self._half:
            self._trim()

    def _trim(self) -> None:
        excess = len(self._kept) - 2 * self._half
        if excess > 0:
            del self._kept[self._half : self._half + excess]
            self._dropped += excess

    def value(self) -> bytes:
        self._trim()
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
    tied: bool = False,
    pass_fds: Sequence[int] = (),
    on_output: Callable[[], None] = lambda: None,
    on_start: Callable[[int], None] = lambda _process_id: None,
) -> Finished:
    """Run a program in a session of its own, so that it has no terminal to prompt on.

    A `tied` program takes all its descendants with it, and also ends if the runner is killed, so that nothing
    can overlap the attempt that follows.
    """
    if deadline.ended:
        return Finished(-signal.SIGKILL, b"", b"", stopped=True)
    stdout = _Capture(output_limit)
    stderr = _Capture(output_limit)
    with (
        _lifeline() if tied else nullcontext() as lifeline,
        start(argv, env, cwd, lifeline, pass_fds) as child,
    ):
        try:
            on_start(child.pid)
            _exchange(child, memoryview(stdin), stdout, stderr, deadline, on_output)
            stopped = not _wait(child, deadline)
            if stopped:
                _signal_all(child, signal.SIGTERM)  # On this signal git removes its lock files.
                _wait(child, Deadline(_GRACE_SECONDS))
        finally:
            if tied and sys.platform == "linux":
                # The supervisor gets time to kill the descendants. If it were killed first, they would live.
                child.terminate()
                _wait(child, Deadline(_SUPERVISOR_SECONDS))
            _signal_all(child, signal.SIGKILL)
    code = child.returncode or (-signal.SIGTERM if stopped else 0)
    return Finished(code, stdout.value(), stderr.value(), stopped)


def watched(argv: Sequence[str], lifeline: str) -> list[str]:
    """Return a command that runs the program, and kills it with its descendants when the runner dies.

    `lifeline` is the path of a pipe that the runner holds open for writing. Only Linux can follow a
    descendant that leaves the program's process group.
    """
    if sys.platform == "linux":
        return [sys.executable, "-I", "-S", _SUPERVISOR, lifeline, *argv]
    watcher = 'exec 9<"$1"; shift; ( (read _ <&9; kill -KILL -$$) </dev/null >/dev/null 2>&1 &)'
    return ["/bin/sh", "-c", f'{watcher}; exec "$@" 9<&-', "sh", lifeline, *argv]


@contextmanager
def _lifeline() -> Iterator[int]:
    """Yield the reading end of a pipe whose writing end stays open for as long as this process lives."""
    reading, writing = os.pipe()
    try:
        yield reading
    finally:
        os.close(reading)
        os.close(writing)


def start(
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: Path | None,
    lifeline: int | None = None,
    pass_fds: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Start a program in a session of its own, with unbuffered pipes. The caller ends it."""
    try:
        return subprocess.Popen(
            argv if lifeline is None else watched(argv, f"/dev/fd/{lifeline}"),
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            pass_fds=pass_fds if lifeline is None else (*pass_fds, lifeline),
        )
    except OSError as error:
        raise RunnerError(f"cannot start {argv[0]}: {error.strerror}; check that it is installed") from error


def _signal_all(child: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)


def _exchange(
    child: subprocess.Popen[bytes],
    unsent: memoryview,
    stdout: _Capture,
    stderr: _Capture,
    deadline: Deadline,
    on_output: Callable[[], None],
) -> None:
    """Feed the child its input and collect its output, until it exits or the deadline ends."""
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
                _signal_all(child, signal.SIGKILL)
                ready = selector.select(0)
                if not ready:
                    return
            for key, _ in ready:
                if key.data is None:
                    unsent = feed(key.fd, unsent)
                    if not unsent:
                        selector.unregister(child.stdin)
                        child.stdin.close()
                    continue
                chunk = os.read(key.fd, _CHUNK)
                if chunk:
                    key.data.add(chunk)
                    on_output()
                else:
                    selector.unregister(key.fileobj)


def feed(descriptor: int, unsent: memoryview) -> memoryview:
    """Write what the pipe will take, and return the rest."""
    try:
        return unsent[os.write(descriptor, unsent[:_CHUNK]) :]
    except BrokenPipeError:
        return unsent[:0]


def _wait(child: subprocess.Popen[bytes], deadline: Deadline) -> bool:
    """Wait for the child to exit. Return False if the deadline ended first."""
    # The child is usually about to exit, so the first pauses are far shorter than those of Popen.wait.
    pause = 0.00005
    while child.poll() is None:
        if deadline.ended:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, POLL_SECONDS)
    return True


@contextmanager
def stop_on_signals() -> Iterator[Deadline]:
    """Yield a deadline that SIGTERM, SIGINT and SIGHUP cancel, so that runs can record how they ended."""
    stop = Deadline()

    def cancel(number: int, _frame: object) -> None:
        stop.cancel(f"stopped by {signal.Signals(number).name}")

    previous = {}
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            previous[number] = signal.signal(number, cancel)
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
