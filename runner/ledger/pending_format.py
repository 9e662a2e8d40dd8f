"""The form in which submissions are stored while they wait to land.

What is read back is checked like any other input, since anyone who can push could have written it.
"""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from runner.git.commits import is_safe_path
from runner.ledger.entry import (
    VERSION,
    Entry,
    NewerFormat,
    UnreadableData,
    check_version,
    dump_json,
    load_json,
)
from runner.ledger.layout import name_problem
from runner.ledger.submission import FileChange, Submission

MANIFEST = "parked.json"

_LINE_ID = re.compile(r"[0-9a-f]{16}")
_RUN_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)


class PendingBatch(NamedTuple):
    """The submissions that one writer parked at one time, and where they are."""

    submissions: Sequence[Submission]
    given_up: bool = False  # The writer has stopped trying to land them.
    single_file: str | None = None  # This is the ledger file that the writer's environment named, if any.
    location: str = ""  # This is the ref or local folder that the batch was read from.
    commit: str | None = None  # This is set only for a batch that was read from a ref on the remote.

    def is_for(self, single_file: str | None) -> bool:
        """Return whether a writer may land the batch, given the ledger file that its environment names."""
        return self.single_file in (None, single_file)


def pack(batch: PendingBatch) -> dict[str, bytes]:
    """Return the batch as files by name: a manifest, and each submitted file under a number.

    The remote can scan such a file for secrets, but sees no name such as .gitattributes that it would obey.
    """
    stored: dict[str, bytes] = {}

    def describe(change: FileChange) -> dict[str, Any]:
        name = None
        if change.content is not None:
            name = f"file-{len(stored)}"
            stored[name] = change.content
        return {"path": change.path, "content": name, "base": change.base, "executable": change.executable}

    entries = [
        {
            "line_id": submission.line_id,
            "entry": submission.entry.to_json(),
            "files": [describe(change) for change in submission.files],
            "set_aside": [describe(change) for change in submission.set_aside],
            "record": submission.record,
            "writes": submission.writes,
            "calls": submission.calls,
            "approval": submission.approval,
        }
        for submission in batch.submissions
    ]
    manifest = {
        "v": VERSION,
        "given_up": batch.given_up,
        "single_file": batch.single_file,
        "entries": entries,
    }
    return {**stored, MANIFEST: dump_json(manifest)}


def unpack(read: Callable[[str], bytes | None]) -> PendingBatch:
    """Read back what `pack` made. `read` gives a file by its name. Raises UnreadableData."""
    manifest = load_json(read(MANIFEST) or b"")
    check_version(manifest)
    try:
        submissions = [_read_submission(item, read) for item in manifest["entries"]]
        return PendingBatch(
            submissions, given_up=manifest["given_up"] is True, single_file=manifest["single_file"]
        )
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise UnreadableData("it is not a parked entry") from None


def describe_unreadable(ref: str, remote_name: str, fault: Exception) -> str:
    """Say why a batch on the remote does not land, and what to do about it."""
    problem = f"{ref} is left where it is, as {fault}"
    if isinstance(fault, NewerFormat):
        return problem
    return (
        f"{problem}; keep a copy with `git fetch {remote_name} {ref}:{ref}`, "
        f"and then remove it with `git push {remote_name} :{ref}`"
    )


def to_bytes(submission: Submission) -> bytes:
    """Return the submission as a zip file."""
    import zipfile  # Most commands never need it, and it is slow to import.

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in pack(PendingBatch([submission])).items():
            archive.writestr(name, content)
    return buffer.getvalue()


def from_bytes(content: bytes) -> Submission:
    """Read back what `to_bytes` made. Raises UnreadableData."""
    import zipfile  # Most commands never need it, and it is slow to import.

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return unpack(archive.read).submissions[0]
    except (zipfile.BadZipFile, LookupError):
        raise UnreadableData("it is not a stored submission") from None


def _read_submission(item: Mapping[str, Any], read: Callable[[str], bytes | None]) -> Submission:
    entry = Entry.from_json(item["entry"])
    record = item["record"]
    problem = name_problem(entry.routine)
    if problem:
        raise UnreadableData(problem)
    if not _LINE_ID.fullmatch(item["line_id"]) or not _RUN_ID.fullmatch(entry.run_id or "none"):
        raise UnreadableData("its ids are not well formed")
    if not isinstance(record, dict | None):
        raise UnreadableData("its record is not a JSON object")
    return Submission(
        entry,
        files=tuple(_read_change(file, read) for file in item["files"]),
        set_aside=tuple(_read_change(file, read) for file in item["set_aside"]),
        record=record,
        writes=tuple({**write} for write in item.get("writes", ())),
        calls=tuple({**call} for call in item.get("calls", ())),
        approval=tuple(item.get("approval", ())),
        line_id=item["line_id"],
    )


def _read_change(item: Mapping[str, Any], read: Callable[[str], bytes | None]) -> FileChange:
    name = item["content"]
    content = None
    if name is not None:
        content = read(name) if is_safe_path(name) else None
        if content is None:
            raise UnreadableData("one of its files is missing")
    if not isinstance(item["path"], str) or not isinstance(item["base"], str | None):
        raise UnreadableData("one of its files is not described properly")
    return FileChange(item["path"], content, base=item["base"], executable=item["executable"] is True)
