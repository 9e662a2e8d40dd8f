"""Holds the state that the server's threads share: the HTTP handlers, the router and the backend."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git import maintenance
from runner.git.tree import CommitTree
from runner.project import Project
from runner.server.jobs import JobTracker
from runner.server.log import ServerLog
from runner.server.metrics import Metrics
from runner.server.spool import Spool, spool_path

# Under this label the clone keeps the last commit that the server could read, for a restart during an outage.
_SERVED = "served"


class Settings(NamedTuple):
    """The options of `routine serve`."""

    host: str = "127.0.0.1"
    port: int = 8080
    jobs: int | None = None  # If this is None, the config's maxConcurrentRuns applies.
    poll_seconds: float = 10
    rate: int = 6000  # Each connector, and each routine's /fire, may get this many requests a minute.
    drain_seconds: float = 60


class ServerContext:
    """The server's shared state. Every method is safe to call from any thread."""

    def __init__(
        self, project: Project, spool: Spool, settings: Settings, output: Callable[[str], None]
    ) -> None:
        # This is the project as the default branch last had it with a valid config.
        self.project = project
        self.read_problem: str | None = None  # This says why the last try at reading that branch failed.
        self.failed_ticks = 0  # This many ticks in a row have failed, though the remote could be read.
        self.spool = spool
        self.settings = settings
        self.log = ServerLog(output, project.clock, lambda: self.project.redactor)
        self.metrics = Metrics()
        self.jobs = JobTracker(spool, self.log, self.metrics)
        self.event_arrived = threading.Event()  # This wakes the router.
        self.jobs_ready = threading.Event()  # This wakes the backend.
        self.outbox_filled = threading.Event()  # This makes its next tick send what is due.
        self.closing = Deadline()  # Once this ends, nothing more may start.
        self.abort = Deadline()  # Once this ends, runs must stop and be handed over.
        self._lock = threading.Lock()
        self._read_at = 0.0
        self._read_first_project()

    @property
    def following(self) -> bool:
        """Whether the last try at reading the default branch worked."""
        return self.read_problem is None

    @property
    def seconds_since_read(self) -> float:
        return time.monotonic() - self._read_at

    def refresh(self, max_age_seconds: float = 0) -> Project:
        """Return the project as the default branch has it. Raises `RunnerError` if that cannot be read."""
        started = time.monotonic()
        if started - self._read_at < max_age_seconds:
            return self.project
        try:
            return self.follow(self.project.on_remote(), started)
        except RunnerError as error:
            self.read_problem = str(error)
            raise

    def follow(self, fresh: Project, read_at: float) -> Project:
        """Switch to a project that was read at the monotonic time `read_at`, unless ours is newer."""
        # This loads the config and the routines now, so that no request has to.
        _ = fresh.redactor
        _ = fresh.storage
        with self._lock:
            if read_at > self._read_at:
                has_new_definitions = not self._read_at or fresh.config is not self.project.config
                if has_new_definitions and isinstance(fresh.tree, CommitTree):
                    maintenance.pin(fresh.repository, _SERVED, fresh.tree.commit)
                self.project = fresh
                self._read_at = read_at
                self.read_problem = None
        return fresh

    def _read_first_project(self) -> None:
        try:
            self.refresh()
        except RunnerError as error:
            # Some senders never try again, so a restart during an outage must still take their events.
            repository = self.project.repository
            commit = maintenance.pinned(repository, _SERVED)
            if not commit:
                raise
            self.project = replace(self.project, tree=CommitTree(repository, commit))
            self.project.watch_needed_refs()
            self.log.problem(f"taking events as commit {commit[:12]} defines them; they wait, as {error}")


# A backend ticks, and takes the spool's pending jobs to their outcomes, until the server is closing.
Backend = Callable[[ServerContext], None]


@contextmanager
def open_context(
    project: Project, settings: Settings, output: Callable[[str], None]
) -> Iterator[ServerContext]:
    """Open the clone's spool for one server, and read the default branch. `output` takes the log's lines."""
    path = spool_path(project.repository)
    with _exclusive_lock(path.with_suffix(".lock")), closing(Spool(path)) as spool:
        yield ServerContext(project, spool, settings, output)


@contextmanager
def _exclusive_lock(lock: Path) -> Iterator[None]:
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunnerError(
                "another `routine serve` uses this clone; give each a clone of its own"
            ) from None
        yield
