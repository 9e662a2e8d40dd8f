"""One line of the ledger, and how it is written to and read from JSON."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from runner.clock import iso
from runner.errors import RunnerError
from runner.frozen import frozen_instance
from runner.ledger.bullets import MAX_BULLET_LENGTH, fit_bullet
from runner.ledger.entry_fields import OPTIONAL_FIELDS, read_artifacts, read_bullets, read_instant
from runner.text import decode_file

VERSION = 1

Status = Literal["green", "amber", "red"]
Outcome = Literal[
    "completed",
    "idle",
    "failed",
    "skipped",
    "coalesced",
    "replaced",
    "missed",
    "lost",
    "rejected",
    "dispatched",
]
FailureKind = Literal["hard", "soft"]

STATUSES: tuple[Status, ...] = get_args(Status)

_RUN_ID = re.compile(r"(\d{4})(0[1-9]|1[0-2])\d\dT\d{6}Z-", re.ASCII)
_RERUN = re.compile(r"rerun-(?P<run_id>\d{8}T\d{6}Z-\w+)-[0-9a-f]+", re.ASCII)


class UnreadableData(RunnerError):
    """The stored data is damaged, or a newer version wrote it."""


class NewerFormat(UnreadableData):
    """A newer version wrote the data, and only an upgrade helps."""


@dataclass(frozen=True)
class Entry:
    """One line of the ledger.

    It reports how an occurrence ended, or amends an earlier line of the same run.
    """

    ts: datetime
    routine: str
    status: Status
    bullets: tuple[str, ...]
    link: str | None = None
    detail: str | None = None
    run_id: str | None = None  # It is absent only on lines that other tools wrote.
    outcome: Outcome | None = None
    occurrence: str | None = None
    trigger: str | None = None
    failure_kind: FailureKind | None = None
    attempt: int | None = None
    started_at: datetime | None = None
    duration_s: float | None = None
    model: str | None = None  # Of a ladder, this and `effort` are the last rung's.
    effort: str | None = None
    rungs: tuple[Mapping[str, Any], ...] = ()  # A ladder tried these. See `rungs.py`.
    prompt: str | None = None  # This is a hash of the agent's instruction, skills and tools.
    tokens: Mapping[str, int] | None = None  # The keys are input, output, cache_read and cache_write.
    cost_usd: float | None = None
    batch: Mapping[str, Any] | None = None  # The keys are turns, saved_usd and waited_s.
    tool_calls: int | None = None
    turns: int | None = None
    thinking_tokens: int | None = None  # This part of the output was the agent's thinking.
    mcp: Mapping[str, Any] | None = None  # The keys are listed, deferred, each with _bytes too, and used.
    artifacts: tuple[Mapping[str, str], ...] = ()  # Each has a path and a blob.
    artifact_count: int | None = None  # It is set when the line lists only the first artifacts.
    source: str | None = None
    delivery: Mapping[str, Any] | None = None
    github: tuple[Mapping[str, Any], ...] = ()  # These are its GitHub writes. See `writes.py`.
    calls: tuple[Mapping[str, Any], ...] = ()  # These MCP calls needed approval. See `approvals.py`.
    approval: Mapping[str, Any] | None = None  # The keys are state, and expires or else at, by and reason.
    trust: Mapping[str, Any] | None = None  # The keys are state, issuer, nonce_sha256 and reason.
    notes: tuple[str, ...] = ()  # These say why the status was lowered, or which files were left out.
    ran_as: str | None = None  # A reader sets this to the old name, if the routine has been moved since.

    @property
    def rerun_of(self) -> str | None:
        return repeated_run(self.trigger, self.occurrence)

    def to_json(self) -> dict[str, Any]:
        line: dict[str, Any] = {
            "ts": iso(self.ts, "milliseconds"),
            "routine": self.routine,
            "status": self.status,
            "bullets": list(self.bullets),
            "link": self.link,
            "detail": self.detail,
            "v": VERSION,
        }
        for name in OPTIONAL_FIELDS:
            value = getattr(self, name)
            if isinstance(value, datetime):
                line[name] = iso(value, "milliseconds")
            elif value not in (None, ()):
                line[name] = _plain(value)
        if self.rerun_of:
            line["rerun_of"] = self.rerun_of
        return line

    @classmethod
    def from_json(cls, line: Any) -> "Entry":
        """Read a parsed line.

        Raises UnreadableData if it lacks a time, a routine or a status. Any other bad field counts as absent.
        """
        check_version(line)
        for name in ("ts", "routine", "status"):
            if not isinstance(line.get(name), str) or not line[name]:
                raise UnreadableData(f'it has no "{name}"')
        ts = read_instant(line["ts"])
        status = line["status"].strip().lower()
        if ts is None:
            raise UnreadableData(f"its ts {line['ts'][:40]!r} is not an ISO 8601 time")
        if status not in STATUSES:
            raise UnreadableData(f"its status {status[:40]!r} is not green, amber or red")
        bullets = read_bullets(line.get("bullets"))
        fields = {"ts": ts, "routine": line["routine"], "status": status, "bullets": bullets}
        for name, value in line.items():
            if name in OPTIONAL_FIELDS:
                fields[name] = OPTIONAL_FIELDS[name](value)
        return frozen_instance(cls, fields)

    def all_artifacts(self, record: Mapping[str, Any] | None) -> tuple[Mapping[str, str], ...]:
        """Return every file of the run.

        A list that was too long for the line is whole in the run's record.
        """
        return read_artifacts((record or {}).get("artifacts")) or self.artifacts

    def lowered(self, reason: str, note: str) -> "Entry":
        """Return the entry with the note added.

        A green entry turns amber, and one bullet gives the reason.
        """
        if self.status != "green" or not self.bullets:
            return replace(self, notes=(*self.notes, note))
        ending = f" ({reason})"
        bullets = list(self.bullets)
        room = MAX_BULLET_LENGTH - len(ending)
        # The reason goes after the last bullet that has room for it. If none has, the last one is cut.
        index = max((n for n, bullet in enumerate(bullets) if len(bullet) <= room), default=-1)
        kept = bullets[index] if len(bullets[index]) <= room else bullets[index][: room - 1] + "…"
        bullets[index] = fit_bullet(kept + ending)
        return replace(self, status="amber", bullets=tuple(bullets), notes=(*self.notes, note))

    def amended(self, later: "Entry") -> "Entry":
        """Merge a later line of the same run into this entry. The later line wins in the fields it has."""
        kept = {name: getattr(self, name) for name in OPTIONAL_FIELDS if getattr(later, name) in (None, ())}
        folded = replace(later, ts=self.ts, bullets=later.bullets or self.bullets, **kept)
        if self.notes and not later.notes:
            # The notes tell of a fault, such as a file conflict, that the later line's writer did not know
            # of. That line must not replace the list of files, or make the run green again.
            folded = replace(folded, artifacts=self.artifacts)
            if later.status == "green":
                folded = replace(folded, status=self.status, bullets=self.bullets)
        return folded


def new_run_id(now: datetime) -> str:
    return f"{now.astimezone(UTC):%Y%m%dT%H%M%SZ}-{os.urandom(5).hex()}"


def rerun_occurrence(run_id: str) -> str:
    """Return a new occurrence id for a rerun. It names the first run, so even a skipped rerun's line does."""
    return f"rerun-{run_id}-{os.urandom(4).hex()}"


def repeated_run(trigger: str | None, occurrence: str | None) -> str | None:
    """Return the id of the run that an occurrence repeats, or None if it is no rerun."""
    match = _RERUN.fullmatch(occurrence or "") if trigger == "manual" else None
    return match["run_id"] if match else None


def month_of(instant: datetime) -> str:
    return iso(instant)[:7]


def month_of_run(run_id: str | None) -> str | None:
    """Return the month in which the run began, or None for an id that another tool made."""
    match = _RUN_ID.match(run_id or "")
    return f"{match[1]}-{match[2]}" if match else None


def check_version(document: Any) -> None:
    """Raise UnreadableData unless the document is a JSON object in a format that this version reads."""
    if not isinstance(document, dict):
        raise UnreadableData("it is not a JSON object")
    if document.get("v", VERSION) != VERSION:
        raise NewerFormat(f"it has format version {document['v']!r}; upgrade routine-runner")


def load_json(content: bytes) -> Any:
    try:
        return json.loads(decode_file(content))
    except (ValueError, RecursionError):
        raise UnreadableData("it is not JSON in UTF-8") from None


def dump_json(value: Any, indent: int | None = None) -> bytes:
    """Return the value as UTF-8 JSON that ends in a line break."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))
    # Some readers end a line at these characters. Half a surrogate pair comes out as its JSON escape.
    text = re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)
    return text.encode(errors="backslashreplace") + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
