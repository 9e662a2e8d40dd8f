"""Runs a program on Linux, and ends every process that it started, whatever group or session that is in.

Usage: python -I -S supervisor.py LIFELINE PROGRAM [ARGUMENT...]

As a "child subreaper" this process inherits the program's orphans, so that none can slip away. It kills them
when the program exits, shortly after SIGTERM, and once nobody holds the pipe LIFELINE open to write, which is
how it learns that the runner has died. It starts before every script, so it does without pathlib.
"""

# ruff: noqa: PTH123, PTH208
import ctypes
import os
import select
import sys
import time

TYPE_CHECKING = False  # Importing this from `typing` would double the start-up time.
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` only wraps this in enums, which take a third of the start-up time.

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 0.5
_KILL_SECONDS = 5.0  # A process of another user, or one stuck on a disk, may never die.
_KILL_PAUSE_SECONDS = 0.002
_SIGNALLED = 128  # Added to the number of a signal, it makes the exit code that a shell would give.


def supervise(lifeline_path: str, argv: list[str]) -> int:
    """Run the program, end all that it started, and return its exit code."""
    lifeline = os.open(lifeline_path, os.O_RDONLY | os.O_NONBLOCK)
    if _is_cut(lifeline):
        return _SIGNALLED + signal.SIGKILL
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    signals = _signals_as_pipe()
    program = _spawn(argv)
    os.closerange(0, 3)  # The other end of each pipe must see it close when the program closes it.
    try:
        return _wait(program, lifeline, signals)
    finally:
        _kill_descendants()


def _is_cut(lifeline: int) -> bool:
    """Return whether nobody holds the pipe open for writing any more."""
    try:
        return not os.read(lifeline, 1)
    except BlockingIOError:
        return False


def _signals_as_pipe() -> int:
    """Return a pipe that gets one byte, the signal's number, for each SIGCHLD and SIGTERM."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reading


def _spawn(argv: list[str]) -> int:
    """Start the program in a session of its own, so that a script's `kill 0` spares the supervisor.

    Python changes its own locale variables and ignores two signals. The program must inherit neither.
    """
    with open("/proc/self/environ", "rb") as file:
        pairs = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
    env = {name: value for name, _, value in pairs}
    # The shell finds the program, and says why if it cannot be started.
    start = ["/bin/sh", "-c", 'exec "$@"', "sh", *argv]
    return os.posix_spawn(start[0], start, env, setsid=True, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))


def _wait(program: int, lifeline: int, signals: int) -> int:
    kill_at = None
    while True:
        timeout = None if kill_at is None else max(0, kill_at - time.monotonic())
        if select.select([lifeline, signals], [], [], timeout)[0] != [signals]:
            return _SIGNALLED + signal.SIGKILL
        if signal.SIGTERM in os.read(signals, 4096) and kill_at is None:
            kill_at = time.monotonic() + _GRACE_SECONDS
            _signal_descendants(signal.SIGTERM)
        statuses, _ = _reap()
        if program in statuses:
            code = os.waitstatus_to_exitcode(statuses[program])
            return code if code >= 0 else _SIGNALLED - code


def _reap() -> tuple[dict[int, int], bool]:
    """Return the wait statuses of the children that have ended, and whether any child is left."""
    statuses: dict[int, int] = {}
    while True:
        try:
            child, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return statuses, False
        if not child:
            return statuses, True
        statuses[child] = status


def _kill_descendants() -> None:
    """Kill them until none is left, since a process may start another between the listing and the signal."""
    give_up_at = time.monotonic() + _KILL_SECONDS
    while _reap()[1] and time.monotonic() < give_up_at:
        _signal_descendants(signal.SIGKILL)
        time.sleep(_KILL_PAUSE_SECONDS)


def _signal_descendants(number: int) -> None:
    children = children_by_parent()
    pending = children.pop(os.getpid(), [])
    while pending:
        process = pending.pop()
        pending += children.pop(process, [])
        try:
            os.kill(process, number)
        except (ProcessLookupError, PermissionError):
            continue


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                # The state and the parent follow the program's name, which may itself hold a bracket.
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue  # It has just ended.
        children.setdefault(parent, []).append(int(name))
    return children


if __name__ == "__main__":
    os._exit(supervise(sys.argv[1], sys.argv[2:]))  # An orderly exit would only add milliseconds.
