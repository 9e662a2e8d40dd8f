"""Builds one attempt's transcript in memory: JSON lines, masked and compressed as they come."""

import json
import threading
import time
import zlib
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any

from runner.redact import Redactor, map_strings

VERSION = 1
MAX_COMPRESSED_BYTES = 5_000_000
MAX_PLAIN_BYTES = 100_000_000
GZIP = 16 + zlib.MAX_WBITS

_MAX_TEXT_LENGTH = 300_000
_MAX_EVENT_BYTES = 900_000
_MAX_FIRE_BYTES = 2_500_000  # This is measured after compression.
_MAX_TAIL_BYTES = 1_000_000
# The compressor holds some bytes back, and encryption adds some.
_MARGIN_BYTES = 200_000
_LEVEL = 3  # Higher levels take twice as long, to save a tenth.


class TranscriptWriter:
    """Collects events from any thread. Past the size limit it keeps the first events and the last."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._compressor = zlib.compressobj(_LEVEL, wbits=GZIP)
        self._head = bytearray()
        self._head_plain_bytes = 0
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0
        self._dropped = 0

    def begin(self, facts: Mapping[str, Any], fire: Mapping[str, Any]) -> None:
        """Add the first event. `fire` has what the run was given, which is kept whole or not at all.

        A later run may be given the same, so only what is surely a secret is masked in it.
        """
        event = {"kind": "run", "v": VERSION, **facts}
        try:
            line = _encode(event | {name: self._masked_data(value) for name, value in fire.items()})
        except RecursionError:
            line = None
        if line is None or not _fire_fits(line):
            line = _encode({**event, "is_fire_cut": True})
        self._append(line)

    def add(self, kind: str, **fields: Any) -> None:
        """Add an event. A field that is None is left out, and a very long text loses its middle."""
        event = {"kind": kind, "at_s": round(time.monotonic() - self._started, 2)}
        try:
            masked = {name: self._redactor.json(value) for name, value in fields.items() if value is not None}
            line = _fitted(event, masked)
        except RecursionError:
            line = None
        self._append(line or _encode({**event, "kind": "cut", "events": 1}))

    def compressed(self) -> bytes:
        """Return the transcript so far as a gzip file. More events may be added afterwards."""
        with self._lock:
            compressor = self._compressor.copy()
            cut = _encode({"kind": "cut", "events": self._dropped}) if self._dropped else b""
            ending = compressor.compress(b"".join([cut, *self._tail]))
            return bytes(self._head) + ending + compressor.flush()

    def _masked_data(self, value: Any) -> Any:
        return map_strings(self._redactor.identifier, value)

    def _append(self, line: bytes) -> None:
        with self._lock:
            if not self._tail and self._head_has_room():
                self._head += self._compressor.compress(line)
                self._head_plain_bytes += len(line)
                return
            self._tail.append(line)
            self._tail_bytes += len(line)
            while self._tail_bytes > _MAX_TAIL_BYTES:
                self._tail_bytes -= len(self._tail.popleft())
                self._dropped += 1

    def _head_has_room(self) -> bool:
        reserved = _MAX_EVENT_BYTES + _MAX_TAIL_BYTES + _MARGIN_BYTES
        return (
            len(self._head) + reserved <= MAX_COMPRESSED_BYTES
            and self._head_plain_bytes + reserved <= MAX_PLAIN_BYTES
        )


def _encode(event: Mapping[str, Any]) -> bytes:
    # Half of a surrogate pair has no UTF-8, and its backslash escape is JSON's own.
    return json.dumps(event, ensure_ascii=False, default=str).encode(errors="backslashreplace") + b"\n"


def _fire_fits(line: bytes) -> bool:
    if len(line) <= _MAX_FIRE_BYTES:
        return True
    return len(line) <= MAX_PLAIN_BYTES // 2 and len(zlib.compress(line, _LEVEL)) <= _MAX_FIRE_BYTES


def _fitted(event: Mapping[str, Any], fields: Mapping[str, Any]) -> bytes | None:
    """Return the event's line, with its texts cut until it fits. Return None if it never does."""
    max_length = _MAX_TEXT_LENGTH
    while max_length >= 100:
        line = _encode({**event, **map_strings(partial(_without_middle, max_length), fields)})
        if len(line) <= _MAX_EVENT_BYTES:
            return line
        max_length //= 2
    return None


def _without_middle(max_length: int, text: str) -> str:
    if len(text) <= max_length:
        return text
    half = max_length // 2
    gap = f"[... {len(text) - 2 * half:,} characters are not in the transcript ...]"
    return f"{text[:half]}\n{gap}\n{text[-half:]}"
