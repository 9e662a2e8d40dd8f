"""The newest runs, and one run whole."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import reduce
from itertools import count, islice, takewhile
from typing import Any, NamedTuple

from runner.clock import iso
from runner.engine.queries.archive import Archive
from runner.errors import RunnerError
from runner.ledger.entry import Entry, Status, Unreadable, month_of_run
from runner.state.fleet import Claim

USUAL_COUNT = 50
_ALWAYS = datetime.min.replace(tzinfo=UTC)


class Step(NamedTuple):
    """One row of a run's timeline."""

    at_s: float | None
    what: str  # A tool's name, or the kind of step.
    detail: str
    ending: str | None  # "denied" or "failed".
    cost_usd: float | None  # Spent so far.


class Run(NamedTuple):
    """A run that has ended. Records are files that anyone may edit, so each part is read with care."""

    entry: Entry
    record: Mapping[str, Any]  # Empty if it left none.
    parked: bool = False
    record_problem: str | None = None

    @property
    def response(self) -> str | None:
        return _text(self.record.get("response"))

    @property
    def reasons(self) -> list[str]:
        """Why the status is lower than was claimed."""
        posts = [f"The post to {channel} is {how}" for channel, how in self.troubled_posts.items()]
        return list(dict.fromkeys([*_texts(self.record.get("reasons")), *self.entry.notes, *posts]))

    @property
    def troubled_posts(self) -> dict[str, str]:
        posts = {channel: _part(post) for channel, post in (self.entry.delivery or {}).items()}
        return {channel: f"{p.get('state')}: {p['error']}" for channel, p in posts.items() if p.get("error")}

    @property
    def why(self) -> list[str]:
        """The reasons for the status, whether or not anything lowered it."""
        claimed, entry = self.claimed, self.entry
        if reasons := self.reasons:
            return reasons
        if claimed:
            who = "agent" if entry.model else "command"
            return [f"The {who} reported {claimed[0]}, and no check lowered it"]
        if entry.outcome is None:
            return [f"It was reported as {entry.status} from outside, and the runner did not check it"]
        return list(entry.bullets[:1] if entry.outcome in ("idle", "completed") else entry.bullets[1:2])

    @property
    def claimed(self) -> tuple[str, list[str]] | None:
        """The status and bullets that the agent or the command gave."""
        claim = _part(self.record.get("claimed"))
        return (status, _texts(claim.get("bullets"))) if (status := _text(claim.get("status"))) else None

    @property
    def classifier(self) -> tuple[str, str] | None:
        """Its verdict and its reason."""
        review = _part(self.record.get("classifier"))
        verdict = _text(review.get("verdict"))
        return (verdict.replace("_", " "), _text(review.get("reason")) or "") if verdict else None

    @property
    def discarded(self) -> list[str]:
        return _texts(self.record.get("discarded"))

    @property
    def timeline(self) -> list[Step]:
        steps = self.record.get("timeline")
        return [_step(_part(step)) for step in steps] if isinstance(steps, list) else []

    def to_json(self) -> dict[str, Any]:
        parts = {key: self.record.get(key) for key in ("response", "claimed", "classifier")}
        return {
            **self.entry.to_json(),
            "state": "parked" if self.parked else "saved",
            **parts,
            "reasons": self.why,
            "timeline": self.record.get("timeline") or [],
            "discarded": self.discarded,
            "record_problem": self.record_problem,
        }


class Unfinished(NamedTuple):
    """A run that has been accepted, and has no line yet."""

    routine: str
    claim: Claim
    state: str  # "running", "queued", or "stuck" once its runner is gone.

    def to_json(self) -> dict[str, Any]:
        claim = self.claim
        return {
            "routine": self.routine,
            "run_id": claim.run_id,
            "state": self.state,
            "occurrence": claim.occurrence,
            "trigger": claim.trigger,
            "attempt": claim.attempt,
            "claimed_at": iso(claim.claimed_at),
            "started_at": claim.started_at and iso(claim.started_at),
        }


def list_runs(
    archive: Archive,
    name: str | None = None,
    *,
    status: Status | None = None,
    since: datetime | None = None,
    limit: int = USUAL_COUNT,
) -> list[Entry]:
    """Newest first, parked runs among them. Raises RunnerError for an unknown name."""
    if name is not None:
        archive.check_name(name)
    newest: list[tuple[datetime, int, Entry]] = []  # A heap, whose oldest says how far back to look.
    order = count(0, -1)
    for routine in archive.reported if name is None else [name]:
        floor = newest[0][0] if len(newest) == limit else since or _ALWAYS
        for entry in _runs_since(archive, routine, floor, status):
            item = (entry.ts, next(order), entry)
            if len(newest) < limit:
                heapq.heappush(newest, item)
            elif heapq.heappushpop(newest, item) is item:
                break
    landed = [entry for *_, entry in sorted(newest, reverse=True)]
    listed = {entry.run_id for entry in landed}
    parked = [
        entry
        for entry in {entry.run_id: entry for entry in reversed(archive.parked)}.values()
        if entry.run_id not in listed and name in (None, entry.routine) and status in (None, entry.status)
        if entry.ts >= (since or _ALWAYS)
    ]
    return sorted([*parked, *landed], key=lambda entry: entry.ts, reverse=True)[:limit]


def _runs_since(archive: Archive, name: str, floor: datetime, status: Status | None) -> Iterator[Entry]:
    runs = takewhile(lambda entry: entry.ts >= floor, archive.reader.newest_first(name))
    return (entry for entry in runs if status in (None, entry.status))


def unfinished_runs(archive: Archive) -> Iterator[Unfinished]:
    for name, state in archive.states.items():
        for lease in state.leases:
            yield Unfinished(name, lease, "running" if lease.is_live(archive.now) else "stuck")
        yield from (Unfinished(name, claim, "queued") for claim in state.queue)


def find_run(archive: Archive, wanted: str) -> Run | Unfinished:
    """By its id. A routine's name stands for its newest run. Raises RunnerError if there is none."""
    wanted = wanted.strip()
    if not month_of_run(wanted) and archive.sees(wanted):
        for entry in islice(archive.reader.newest_first(wanted), 1):
            return whole_run(archive, entry)
    # The ledger's two likely months come first, since a search of all of it is slow.
    if landed := archive.reader.find(wanted):
        if archive.sees(landed.routine):
            return whole_run(archive, landed)
    elif parked := [entry for entry in archive.parked if entry.run_id == wanted]:
        return Run(reduce(Entry.amended, parked), {}, parked=True)
    elif unfinished := next((run for run in unfinished_runs(archive) if run.claim.run_id == wanted), None):
        return unfinished
    raise RunnerError(f"there is no run {wanted}, and no routine of that name has run; see `routine runs`")


def whole_run(archive: Archive, entry: Entry) -> Run:
    try:
        return Run(entry, archive.reader.record(entry) or {})
    except Unreadable as fault:
        return Run(entry, {}, record_problem=str(fault))


def _step(step: Mapping[str, Any]) -> Step:
    ending = "denied" if step.get("denied") else "failed" if step.get("ok") is False else None
    what = _text(step.get("tool")) or _text(step.get("kind")) or "step"
    detail = ": ".join(_texts([step.get("path"), step.get("note")]))
    return Step(_figure(step.get("at_s")), what, detail, ending, _figure(step.get("cost_usd")))


def _part(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def _texts(value: Any) -> list[str]:
    return [item for item in value if _text(item)] if isinstance(value, Sequence) and not _text(value) else []


def _figure(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e12 else None
