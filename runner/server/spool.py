"""The spool is a SQLite file that holds the server's events and records what became of each.

An event is added before its sender is answered. The router then makes one job for each routine that may want
it, and the backend takes each pending job to an outcome.
"""

import json
import math
import secrets
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.events.trigger import Trigger
from runner.git.repository import Repository
from runner.ledger.entry import Entry
from runner.occurrences.fire import Fire, TriggerKind

VERSION = 1
FIRE_SOURCE = "/fire/"  # A routine's name follows this prefix. No connector's name holds a slash.
# A job has this in place of an outcome until its routine's file is valid and its filter can be read.
HELD = "held"
# This byte is never in UTF-8, so it can end a fire's text. The inputs follow it, as JSON.
_BEFORE_INPUTS = b"\xff"
KEPT_FOR = timedelta(days=7)
MAX_KEPT = 100_000
MAX_KEPT_BYTES = 2**30

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL, key TEXT NOT NULL, label TEXT,
    received_at REAL NOT NULL, spares TEXT NOT NULL, digest TEXT NOT NULL, body BLOB NOT NULL,
    UNIQUE (key, source)
);
CREATE INDEX IF NOT EXISTS events_by_digest ON events (digest);
CREATE TABLE IF NOT EXISTS unrouted (source TEXT, event INTEGER, PRIMARY KEY (source, event)) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS arrival AFTER INSERT ON events
    BEGIN INSERT INTO unrouted VALUES (new.source, new.id); END;
CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, event INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    routine TEXT, occurrence TEXT, kind TEXT, outcome TEXT, status TEXT, reason TEXT, run_id TEXT,
    payload TEXT
);
CREATE INDEX IF NOT EXISTS jobs_by_event ON jobs (event);
CREATE INDEX IF NOT EXISTS jobs_pending ON jobs (routine, id) WHERE outcome IS NULL;
CREATE INDEX IF NOT EXISTS jobs_held ON jobs (routine, id) WHERE outcome = '{HELD}';
PRAGMA user_version = {VERSION};
COMMIT;
"""
_JOB_COLUMNS = "event, routine, occurrence, kind, outcome, status, reason, run_id, id"
_SOURCE_OF_JOB = "(SELECT source FROM events WHERE events.id = event)"
_EVENT_COLUMNS = "id, source, key, label, received_at, spares"


class SpoolError(RunnerError):
    """The spool cannot be read or written."""


class IncomingEvent(NamedTuple):
    """An authenticated event that is about to be added to the spool."""

    source: str  # This is a connector's name, or FIRE_SOURCE followed by a routine's name.
    key: str  # This names the occurrence. A source's second event with the same key is a repeat.
    body: bytes
    digest: str  # This is a hash of the body.
    label: str | None = None  # This is the sender's own name for the delivery, and is only displayed.
    # If the sender gives no id, the same body counts as a repeat for this many seconds.
    same_body_repeats_for: float = 0
    # A replay does not run these routines again. Each line has a routine's name. If a tab and a position such
    # as "2/5" follow, only that one of a translator's events is skipped. The column's name is `spares`.
    skip_routines: str = ""


class SpooledEvent(NamedTuple):
    """An event in the spool, without its body. The fields mean the same as in `IncomingEvent`."""

    id: int
    source: str
    key: str
    label: str | None
    received_at: float
    skip_routines: str  # Its column is named `spares`.


class SpoolJob(NamedTuple):
    """One routine's handling of one event. It is pending until it has an outcome.

    An event that is for no routine gets one job with an empty `routine`, which records why.
    """

    event: int
    routine: str = ""
    occurrence: str = ""
    kind: TriggerKind = "event"
    outcome: str | None = None  # This is a ledger outcome, or "filtered", "duplicate" or HELD.
    status: str | None = None
    reason: str | None = None
    run_id: str | None = None
    id: int = 0

    def ended_as(self, entry: Entry) -> "SpoolJob":
        """Return this job with the outcome of the given ledger entry."""
        reason = None if entry.status == "green" else "; ".join(entry.bullets[:2])
        return self._replace(outcome=entry.outcome, status=entry.status, reason=reason, run_id=entry.run_id)


def positions(jobs: Sequence[SpoolJob]) -> Iterator[str]:
    """Yield which of a translator's events each job is for, such as "2/5".

    The total is included so that, if a changed translator gives another number of events, none matches.
    """
    totals = Counter((job.event, job.routine) for job in jobs)
    seen: Counter[tuple[int, str]] = Counter()
    for job in jobs:
        key = (job.event, job.routine)
        seen[key] += 1
        yield f"{seen[key]}/{totals[key]}"


def spool_path(repository: Repository) -> Path:
    return repository.local_dir / "spool.sqlite"


def fire_body(text: str, inputs: Mapping[str, str]) -> bytes:
    """Return a fire as the body of an event. `Spool.fire_of` reads it back."""
    stored_inputs = _BEFORE_INPUTS + json.dumps(inputs, sort_keys=True).encode() if inputs else b""
    return text.encode(errors="replace") + stored_inputs


class Spool:
    """The open spool file, which threads and processes may share.

    Every change is synced to disk before its call returns.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # SQLite gives its journal the same mode.
        self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
        with self._transaction() as db:
            version = _pragma(db, "user_version")
            if version > VERSION:
                raise SpoolError(f"{path} was written by a newer routine-runner; upgrade this one")
            for setting in ("auto_vacuum=2", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
                db.execute(f"PRAGMA {setting}")
            if not version:
                db.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def add(self, event: IncomingEvent, now: datetime) -> tuple[int, bool]:
        """Store the event unless it is a repeat. Return its id, and whether it is new."""
        at = now.timestamp()
        with self._transaction() as db:
            if event.same_body_repeats_for:
                # The plus sign makes SQLite use the index of digests.
                query = "SELECT id FROM events WHERE digest = ? AND +source = ? AND received_at > ?"
                earlier = db.execute(query, (event.digest, event.source, at - event.same_body_repeats_for))
            else:
                query = "SELECT id FROM events WHERE key = ? AND source = ?"
                earlier = db.execute(query, (event.key, event.source))
            repeated = earlier.fetchone()
            if repeated:
                return repeated[0], False
            row = (event.source, event.key, event.label, at, event.skip_routines, event.digest, event.body)
            cursor = db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
            return cursor.lastrowid or 0, True

    def replay(self, event: int, now: datetime, skip_routines: Iterable[str] = ()) -> int:
        """Add the event again as a new occurrence, for all routines but those skipped. Return its new id."""
        rows = self._rows("SELECT source, body, digest FROM events WHERE id = ?", event)
        if not rows:
            raise RunnerError(f"the spool has no event {event}; `routine events` lists those that it has")
        if not self.jobs_of(event):
            raise RunnerError(f"event {event} is still waiting, so a replay would run it twice")
        source, body, digest = rows[0]
        copy = IncomingEvent(
            source=source,
            key=f"replay-{secrets.token_hex(12)}",
            body=body,
            digest=digest,
            label=f"replay of {event}",
            skip_routines="\n".join(skip_routines),
        )
        new_id, _ = self.add(copy, now)
        return new_id

    def find(self, key: str) -> list[SpooledEvent]:
        """Return the events with this key, from any source."""
        return [
            SpooledEvent(*row)
            for row in self._rows(f"SELECT {_EVENT_COLUMNS} FROM events WHERE key = ?", key)
        ]

    def body(self, event: int) -> bytes:
        return bytes(self._rows("SELECT body FROM events WHERE id = ?", event)[0][0])

    def newest_first(self) -> Iterator[SpooledEvent]:
        before = math.inf
        while rows := self._rows(
            f"SELECT {_EVENT_COLUMNS} FROM events WHERE id < ? ORDER BY id DESC LIMIT 200", before
        ):
            yield from (SpooledEvent(*row) for row in rows)
            before = rows[-1][0]

    def jobs_of(self, event: int) -> list[SpoolJob]:
        """Return the event's jobs. It has none until it has been routed, and at least one afterwards."""
        return [
            SpoolJob(*row)
            for row in self._rows(f"SELECT {_JOB_COLUMNS} FROM jobs WHERE event = ? ORDER BY id", event)
        ]

    def jobs_for_occurrence(self, occurrence: str) -> list[tuple[str, SpoolJob]]:
        """Return a pair for each job with this occurrence id: its event's source, and the job."""
        query = f"SELECT {_SOURCE_OF_JOB}, {_JOB_COLUMNS} FROM jobs WHERE occurrence = ?"
        return [(row[0], SpoolJob(*row[1:])) for row in self._rows(query, occurrence)]

    def unrouted_counts(self) -> dict[str, int]:
        """Return how many events of each source have no jobs yet."""
        return dict(self._rows("SELECT source, count(*) FROM unrouted GROUP BY source"))

    def unrouted(self, source: str, count: int) -> list[SpooledEvent]:
        """Return the source's oldest events that have no jobs yet."""
        oldest = "SELECT event FROM unrouted WHERE source = ? ORDER BY event LIMIT ?"
        rows = self._rows(
            f"SELECT {_EVENT_COLUMNS} FROM events WHERE id IN ({oldest}) ORDER BY id", source, count
        )
        return [SpooledEvent(*row) for row in rows]

    def route(self, source: str, jobs: Sequence[tuple[SpoolJob, str | None]]) -> None:
        """Store all the jobs of some events, which marks those events as routed.

        Each job comes with its payload as JSON, or with None if its payload is the event's body.
        """
        with self._transaction() as db:
            # The last field of a job is its id, which SQLite assigns.
            rows = [(*job[:-1], payload) for job, payload in jobs]
            db.executemany("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            events = {(source, job.event) for job, _ in jobs}
            db.executemany("DELETE FROM unrouted WHERE source = ? AND event = ?", events)

    def pending_counts(self) -> dict[str, int]:
        """Return how many pending jobs each routine has."""
        return dict(self._rows("SELECT routine, count(*) FROM jobs WHERE outcome IS NULL GROUP BY routine"))

    def pending(self, routine: str, count: int) -> list[SpoolJob]:
        """Return the routine's pending jobs, oldest first."""
        query = f"SELECT {_JOB_COLUMNS} FROM jobs WHERE outcome IS NULL AND routine = ? ORDER BY id LIMIT ?"
        return [SpoolJob(*row) for row in self._rows(query, routine, count)]

    def held_counts(self) -> dict[str, int]:
        """Return how many held jobs each routine has."""
        query = f"SELECT routine, count(*) FROM jobs WHERE outcome = '{HELD}' GROUP BY routine"
        return dict(self._rows(query))

    def held(self, routine: str) -> list[tuple[str, SpoolJob]]:
        """Return a pair for each of the routine's held jobs: its event's source, and the job."""
        query = f"SELECT {_SOURCE_OF_JOB}, {_JOB_COLUMNS} FROM jobs WHERE outcome = '{HELD}' AND routine = ?"
        return [(row[0], SpoolJob(*row[1:])) for row in self._rows(query, routine)]

    def share_held(self, job: SpoolJob, routines: Sequence[str]) -> None:
        """Replace a held job with one for each of these routines, which are held too."""
        copy = """
            INSERT INTO jobs SELECT NULL, event, ?, occurrence, kind, outcome, status, reason, run_id, payload
            FROM jobs WHERE id = ?
        """
        with self._transaction() as db:
            db.executemany(copy, [(routine, job.id) for routine in routines])
            db.execute("DELETE FROM jobs WHERE id = ?", (job.id,))

    def rename(self, old_name: str, new_name: str) -> None:
        """Move a routine's pending jobs to its new name."""
        with self._transaction() as db:
            db.execute(
                "UPDATE jobs SET routine = ? WHERE outcome IS NULL AND routine = ?", (new_name, old_name)
            )

    def fire_of(self, job: SpoolJob) -> Fire:
        """Return the job as a fire. Its text or payload may be large, and is read from disk only now."""
        if job.kind == "fire":
            text, _, inputs = self.body(job.event).partition(_BEFORE_INPUTS)
            return Fire(
                job.routine, job.occurrence, "fire", text.decode(), inputs=json.loads(inputs or b"{}")
            )
        payload = self._rows("SELECT payload FROM jobs WHERE id = ?", job.id)[0][0] or self.body(job.event)
        return Fire(job.routine, job.occurrence, "event", payload=json.loads(payload))

    def fire_to_claim(self, job: SpoolJob, trigger: Trigger | None) -> Fire:
        """Return the job as a fire to queue. An event's payload is read only to answer a failure there."""
        if job.kind == "fire" or (trigger and trigger.is_request):
            return self.fire_of(job)
        return Fire(job.routine, job.occurrence, job.kind)

    def update(self, jobs: Iterable[SpoolJob], was: str | None = None) -> None:
        """Store the jobs' outcomes and reasons. Only pending jobs change, or held ones if `was` is HELD."""
        # A job that has an outcome no longer needs its payload.
        change = "SET outcome = ?, status = ?, reason = ?, run_id = ?, payload = iif(?, NULL, payload)"
        rows = [
            (job.outcome, job.status, job.reason, job.run_id, bool(job.outcome), job.id, was) for job in jobs
        ]
        with self._transaction() as db:
            db.executemany(f"UPDATE jobs {change} WHERE id = ? AND outcome IS ?", rows)

    def prune(self, now: datetime, max_events: int = MAX_KEPT, max_bytes: int = MAX_KEPT_BYTES) -> int:
        """Drop a batch of ended events that are old or past the limits, and return how many."""
        with self._transaction() as db:
            used_pages = _pragma(db, "page_count") - _pragma(db, "freelist_count")
            limits: Mapping[str, Any] = {
                "full": used_pages * _pragma(db, "page_size") > max_bytes,
                "before": (now - KEPT_FOR).timestamp(),
                "max_events": max_events,
            }
            dropped = db.execute(_PRUNE, limits).rowcount
            db.executescript("PRAGMA incremental_vacuum")
            return dropped

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._transaction() as db:
            return db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise SpoolError(f"{self.path}: {error}; check the disk, or move a damaged file away") from error


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


# This looks at the oldest 100 events whose jobs have all ended.
_PRUNE = f"""
DELETE FROM events WHERE id IN (
    SELECT id FROM (
        SELECT id, received_at FROM events
        WHERE EXISTS (SELECT 1 FROM jobs WHERE event = events.id)
            AND NOT EXISTS (
                SELECT 1 FROM jobs WHERE event = events.id AND (outcome IS NULL OR outcome = '{HELD}')
            )
        ORDER BY id LIMIT 100
    ) WHERE :full OR received_at < :before OR id <= (SELECT max(id) FROM events) - :max_events
)
"""
