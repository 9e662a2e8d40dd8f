"""Remembers, from one command to the next, which values have passed which schemas.

A command that meets no new value then need not import jsonschema, which is slow to load. Only digests of
values that passed are kept, so a damaged or outdated file costs time and can change no result.
"""

import atexit
import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from runner.routine.schemas import Schema

_FILE_NAME = "valid-values"
_MAX_DIGESTS = 20_000
_DIGEST_BYTES = 16


class ValidValues:
    """The digests of values that have passed. Until `keep_in` is called, none is read or saved."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._saved: set[bytes] = set()
        self._used: set[bytes] = set()

    def keep_in(self, local_dir: Path) -> None:
        """Read the digests in a clone's local folder, and save any new ones there when the process ends."""
        if self._path:
            return
        self._path = local_dir / _FILE_NAME
        with suppress(OSError):
            self._saved = set(self._path.read_bytes().split())
        atexit.register(self._save, self._path)

    def has(self, digest: bytes) -> bool:
        if digest in self._saved:
            self.add(digest)
            return True
        return digest in self._used

    def add(self, digest: bytes) -> None:
        if len(self._used) < _MAX_DIGESTS:
            self._used.add(digest)

    def _save(self, path: Path) -> None:
        if self._used <= self._saved:
            return
        # Other commands read other values, so those stay until the file is full.
        digests = self._used | self._saved
        if len(digests) > _MAX_DIGESTS:
            digests = set(self._used)
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(b"\n".join(digests))


VALID_VALUES = ValidValues()


def schema_digest(schema: Schema) -> bytes:
    """Return a digest that changes with the schema, and with the code that applies it."""
    return _digest(_validator_digest(), repr(schema))


def value_digest(of_schema: bytes, value_repr: str) -> bytes:
    """Return the digest of a value under the schema whose digest is `of_schema`."""
    return _digest(of_schema, value_repr)


@cache
def _validator_digest() -> bytes:
    return _digest(b"", Path(__file__).with_name("validator.py").read_text(encoding="utf-8"))


def _digest(key: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(), key=key, digest_size=_DIGEST_BYTES).hexdigest().encode()
