"""What a writer hands to the ledger, and the receipt that it gets back."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from runner.ledger.entry import Entry, dump_json

MAX_OUTPUT_FILE_BYTES = 10 * 2**20
MAX_RUN_BYTES = 50 * 2**20
MAX_RESPONSE_LENGTH = 200_000  # A run's record and its posts hold this many characters of its response.


@dataclass(frozen=True)
class FileChange:
    """One file that a run added, changed or deleted."""

    path: str
    content: bytes | None  # None deletes the file.
    base: str | None  # This is the blob that the writer started from, or None for a new file.
    executable: bool = False


@dataclass(frozen=True)
class Submission:
    """A ledger line with its files and its record, which all land in one commit.

    Everything in it is already redacted.
    """

    entry: Entry
    files: tuple[FileChange, ...] = ()  # These are published at their own paths.
    set_aside: tuple[FileChange, ...] = ()  # These are saved beside the record, never over good files.
    record: Mapping[str, Any] | None = None
    # These staged GitHub writes go to the outbox when the run ends, and never to the ledger's branch.
    writes: tuple[Mapping[str, Any], ...] = ()
    calls: tuple[Mapping[str, Any], ...] = ()  # The same goes for these MCP calls, once they are approved.
    # This is the routine's `approval` as it ran. Its file may be gone by the time a kept result is saved.
    approval: tuple[str, ...] = ()
    # The id goes into the ledger line, and shows that the submission has landed. It is made from the entry
    # once. A copy made with `replace` keeps it, so a changed copy never lands in addition to the original.
    line_id: str = ""

    def __post_init__(self) -> None:
        if not self.line_id:
            line = dump_json(self.entry.to_json())
            object.__setattr__(self, "line_id", hashlib.sha256(line).hexdigest()[:16])


class Receipt(NamedTuple):
    """Tells a writer where its submission is now."""

    entry: Entry  # This is the entry as it was saved. A file conflict or a refused file lowers it.
    # A deferred line is on a ref of the remote, where every reader sees it, and lands with a later commit.
    where: Literal["landed", "deferred", "parked", "parked locally"]
    path: str  # This is the ledger file that holds the line, or will hold it.
    commit: str | None = None
    notes: tuple[str, ...] = ()  # These tell the user why it has not landed, or what was set aside.
    digest_path: str | None = None  # This is set once the submission has landed.
    deleted: tuple[str, ...] = ()  # The landing removed these files from the branch.
    # This is true if the submission was left parked on purpose, to land later together with others.
    is_left_parked: bool = False

    @property
    def is_saved(self) -> bool:
        """Whether readers of the ledger see the line."""
        return self.where in ("landed", "deferred")

    @property
    def reported(self) -> Entry:
        """The entry that the writer reports to others, which is red unless it is saved."""
        return self.entry if self.is_saved else as_unsaved(self.entry)


def as_unsaved(entry: Entry) -> Entry:
    """Return the entry as red, since a result that is not in the ledger has failed, however good its work."""
    return replace(entry, status="red", failure_kind=entry.failure_kind or "hard")


def as_parked(entry: Entry) -> Entry:
    """Return a parked entry as other processes show it.

    It is amber at best, and is not made red, because every result is parked for a moment before it lands.
    """
    return replace(entry, status="amber") if entry.status == "green" else entry
