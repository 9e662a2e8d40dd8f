"""Keeps a run's result on this machine's disk until the remote has it."""

import fcntl
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from runner.errors import RunnerError
from runner.ledger.entry import VERSION, check_version, load_json
from runner.ledger.pending_format import from_bytes, to_bytes
from runner.ledger.submission import Submission
from runner.state.store import Transaction

if TYPE_CHECKING:
    from runner.transcript.store import SealedTranscript

_FOLDER = "unsettled"


class FinishedAttempt(NamedTuple):
    """What the routine's state needs to know of an attempt, besides its result."""

    # The result may be published only while this token still holds the lease.
    holder: str
    # This identifies the routine's file as the attempt ran it.
    fingerprint: str
    counts_to_trip: bool
    # These go out with the result. They are kept in files of their own.
    transcripts: Sequence["SealedTranscript"] = ()
    # This may add to the transaction, if that lands the result as well as ending the run.
    on_landing: Callable[[Transaction], None] | None = None


@contextmanager
def keeping(local_dir: Path, attempt: FinishedAttempt, submission: Submission) -> Iterator[Path | None]:
    """Write the result to a file, which is locked against other processes for the length of the block.

    The block is given the file, to delete once the result is published. It is given None if the disk will
    not take the file, so that it can still try the remote.
    """
    path = local_dir / _FOLDER / f"{attempt.holder}.result"
    draft = path.with_suffix(".draft")
    with ExitStack() as stack:
        kept_file: Path | None = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(draft.open("wb"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            with draft.open("wb") as file:
                lease = [attempt.holder, attempt.fingerprint, attempt.counts_to_trip]
                file.write(json.dumps({"v": VERSION, "lease": lease}).encode() + b"\n")
                file.write(to_bytes(submission))
            draft.rename(path)
        except OSError:
            kept_file = None
            with suppress(OSError):
                draft.unlink()
        yield kept_file


def has_any(local_dir: Path) -> bool:
    """Return whether this clone holds a kept result, or the draft of one."""
    return any((local_dir / _FOLDER).glob("*"))


def left_behind(
    local_dir: Path, report: Callable[[str], None]
) -> Iterator[tuple[Path, FinishedAttempt, Submission]]:
    """Yield each kept result that no living process is publishing.

    Its file stays locked until the caller asks for the next result.
    """
    _remove_abandoned_drafts(local_dir)
    for path in sorted((local_dir / _FOLDER).glob("*.result")):
        with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                header = load_json(file.readline())
                check_version(header)
                holder, fingerprint, counts_to_trip = header["lease"]
                submission = from_bytes(file.read())
            except (RunnerError, LookupError, ValueError) as error:
                report(f"{path}: cannot publish this kept result, as {error}")
                continue
            # Its writer may have published and deleted it just before the lock became ours.
            if path.exists():
                yield path, FinishedAttempt(holder, fingerprint, counts_to_trip), submission


def _remove_abandoned_drafts(local_dir: Path) -> None:
    for draft in (local_dir / _FOLDER).glob("*.draft"):
        with suppress(OSError), draft.open("rb") as file:
            # An empty draft may be one that its writer is just about to lock.
            if draft.stat().st_size:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                draft.unlink()
