"""Reads the spool for `routine events` and `routine rerun`: the recent events, and what became of each."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from runner.clock import iso
from runner.errors import RunnerError
from runner.git.repository import Repository
from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.ledger.reader import Reader
from runner.occurrences.fire import Fire
from runner.routine.config import Config
from runner.server.spool import HELD, Spool, SpoolJob, positions, spool_path

# The states that most need attention come first. An event has the first state that any of its jobs has.
STATES = ("failed", "waiting", "ran", "skipped", "filtered")
_SERVED_STATES = {"ran", "waiting"}
_JOB_FIELDS = ("routine", "occurrence", "outcome", "status", "reason", "run_id")


@contextmanager
def open_spool(repository: Repository) -> Iterator[Spool]:
    """Open this clone's spool. Raises `RunnerError` if no server has run in the clone."""
    path = spool_path(repository)
    if not path.exists():
        raise RunnerError("this clone has no spool; run this in the clone where `routine serve` runs")
    with closing(Spool(path)) as spool:
        yield spool


def spooled_fire(repository: Repository, config: Config, entry: Entry) -> Fire | None:
    """Return the fire that a run was given, if a server took it in this clone and still has it whole."""
    current_name = config.storage.names.current
    # A ValueError means that the body is not JSON, as its connector had a translator at the time.
    with suppress(RunnerError, ValueError), open_spool(repository) as spool:
        for source, job in spool.jobs_for_occurrence(entry.occurrence or ""):
            # Temporal does not report a run's id. Any other job without it may never have met the trigger.
            is_of_run = job.run_id == entry.run_id or job.outcome == "dispatched"
            # A translator's events are dropped when their jobs end, and only the sender's body stays.
            is_translated = config.connectors.get(source, {}).get("translator")
            if is_of_run and current_name(job.routine) == current_name(entry.routine) and not is_translated:
                return spool.fire_of(job)
    return None


class Served(NamedTuple):
    """What a replay must leave out, because it has run without failing or is still to run."""

    routines: list[str]
    # A translator may split one event into several. If a routine failed on only some, these name the others,
    # in the form of `IncomingEvent.skip_routines`.
    parts: list[str]


class EventHistory:
    """The spool's events. The ledger supplies the outcome of jobs that were passed on to Temporal."""

    def __init__(self, spool: Spool, get_ledger: Callable[[], Ledger]) -> None:
        self._spool = spool
        self._get_ledger = get_ledger  # This is called only when needed, as a broken config makes it raise.

    def recent(self, count: int, only_state: str | None = None) -> list[dict[str, Any]]:
        """Return the newest events first, as JSON. No payload or text is included."""
        events: list[dict[str, Any]] = []
        for event in self._spool.newest_first():
            jobs = [self._with_final_outcome(job) for job in self._spool.jobs_of(event.id)]
            state = min(map(_state, jobs), key=STATES.index, default="waiting")
            if only_state in (None, state):
                events.append(
                    {
                        "id": event.id,
                        "received_at": iso(datetime.fromtimestamp(event.received_at, UTC)),
                        "source": event.source,
                        "state": state,
                        "delivery": event.label or event.key,
                        "jobs": [_as_json(job) for job in jobs],
                    }
                )
            if len(events) == count:
                break
        return events

    def served(self, event: int) -> Served:
        """Return what a replay of the event must leave out."""
        states: dict[str, set[str]] = defaultdict(set)
        served_parts: dict[str, list[str]] = defaultdict(list)
        jobs = self._spool.jobs_of(event)
        for job, position in zip(jobs, positions(jobs), strict=True):
            if job.outcome == "filtered":
                continue
            state = "ran" if job.outcome == "duplicate" else _state(self._with_final_outcome(job))
            states[job.routine].add(state)
            if state in _SERVED_STATES:
                served_parts[job.routine].append(f"{job.routine}\t{position}")
        routines = [name for name in states if states[name] <= _SERVED_STATES]
        parts = []
        for name in served_parts:
            if name not in routines:
                parts += served_parts[name]
        return Served(routines, parts)

    def _with_final_outcome(self, job: SpoolJob) -> SpoolJob:
        if job.outcome != "dispatched" or self._reader is None:
            return job
        entry = self._reader.find_occurrence(job.routine, job.occurrence)
        return job.ended_as(entry) if entry else job

    @cached_property
    def _reader(self) -> Reader | None:
        """The ledger on the remote, or None if it cannot be read."""
        with suppress(RunnerError):
            ledger = self._get_ledger()
            return ledger.reader(ledger.remote.snapshot())
        return None


def _state(job: SpoolJob) -> str:
    if job.status == "red":
        return "failed"
    if job.outcome in (None, HELD, "dispatched"):
        return "waiting"
    if job.outcome in ("completed", "idle"):
        return "ran"
    return "filtered" if job.outcome == "filtered" else "skipped"


def _as_json(job: SpoolJob) -> dict[str, Any]:
    return {name: getattr(job, name) or None for name in _JOB_FIELDS}
