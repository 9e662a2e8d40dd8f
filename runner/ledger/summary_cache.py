"""Keeps in the clone what was worked out from each routine's lines, so that unchanged ones are not read.

It is for reports alone. No cap, lease or fire depends on it, and deleting it costs only time.

The file is JSON Lines. The first line says when it was written, and has a checksum of the rest and of the
runner's code. Each other line is a key and a summary.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from runner.atomic import write_private_file
from runner.ledger.reader import Reader

FILE_NAME = "summaries.jsonl"
MAX_BYTES = 32 << 20

_KEY_LENGTH = 32
_KEY_IN_LINE = slice(len('["'), len('["') + _KEY_LENGTH)
# All the code that a summary comes from is here.
_SOURCES = ("*.py", "ledger/*.py", "drift/*.py", "views/*.py")


class SummaryCache:
    """Summaries of the lines that `reader` reads at the instant `now`. With no `folder`, nothing is kept."""

    def __init__(self, reader: Reader, now: datetime, folder: Path | None = None) -> None:
        self._reader = reader
        self._lines_id = cache(reader.lines_id)
        self._now = now
        self._file = folder / FILE_NAME if folder else None
        self._stored = _load(self._file, now) if self._file else {}
        self._used: dict[str, str] = {}

    def key(self, name: str, inputs: Sequence[object]) -> str | None:
        """Return the key of a summary, or None if it cannot be kept.

        `inputs` must hold all that the summary depends on, apart from the routine's lines.
        """
        lines_id = self._lines_id(name) if self._file else None
        if lines_id is None:
            return None
        return hashlib.sha256(ascii((name, lines_id, inputs)).encode()).hexdigest()[:_KEY_LENGTH]

    def get(self, key: str | None) -> Any:
        """Return the summary as JSON values, or None if there is none."""
        if key in self._stored:
            self._used[key] = self._stored[key]
            with suppress(RecursionError):
                return json.loads(self._stored[key])[1]
        return None

    def put(self, key: str | None, name: str, summary: object) -> None:
        """Keep a summary of the routine's lines. Instants in it come back as text."""
        # A damaged line must be met again to be reported, and one from the future will become valid.
        if key and not self._reader.has_met_damage(name):
            with suppress(RecursionError):  # Another tool's line may be nested to any depth.
                self._used[key] = _encode((key, summary))

    def save(self) -> None:
        """Write the summaries that were used or added, and drop all others."""
        if not self._file or self._used.keys() <= self._stored.keys():
            return
        body = "".join(f"{line}\n" for line in self._used.values()).encode()
        if len(body) > MAX_BYTES:
            body = body[: body.rfind(b"\n", 0, MAX_BYTES) + 1]
        with suppress(OSError):
            written_at = self._now.timestamp()
            header = json.dumps([written_at, _checksum(written_at, body)])
            write_private_file(self._file, f"{header}\n".encode() + body)


_encode = json.JSONEncoder(separators=(",", ":"), default=datetime.isoformat, check_circular=False).encode


def _load(file: Path, now: datetime) -> dict[str, str]:
    """Return the file's unparsed lines by their keys. A file that cannot be trusted has none."""
    with suppress(OSError, ValueError, TypeError, RecursionError), file.open("rb") as opened:
        written_at, checksum = json.loads(opened.readline(256))
        body = opened.read(MAX_BYTES)
        # If the clock has gone back, a line that was valid may now be from the future.
        if written_at <= now.timestamp() and checksum == _checksum(written_at, body):
            return {line[_KEY_IN_LINE]: line for line in body.decode().splitlines()}
    return {}


def _checksum(written_at: float, body: bytes) -> str:
    return hashlib.sha256(f"{_code_id()} {written_at}\n".encode() + body).hexdigest()


@cache
def _code_id() -> str:
    """Return a hash of the code. A version number would not do, since a runner may come from any commit."""
    package = Path(__file__).parent.parent
    files = sorted(file for pattern in _SOURCES for file in package.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
