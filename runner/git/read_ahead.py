"""Asks git for many objects at a time, for a caller that takes them one by one."""

import threading
from collections.abc import Iterable, Iterator

from runner.git.repository import GitError, Repository

_FIRST_COUNT = 64
_MAX_COUNT = 512
_BATCH_BYTES = 8 << 20


class ReadAhead:
    """The objects that will be read next, in the order of `names`."""

    def __init__(self, repository: Repository, names: Iterable[str] = ()) -> None:
        wanted = list(dict.fromkeys(names))
        self._lock = threading.Lock()
        self._expected = set(wanted)
        self._batches = _read_in_batches(repository, wanted)
        self._batch: dict[str, bytes] = {}

    def take(self, name: str) -> bytes | None:
        """Return the object's content, or None if it has to be read by itself."""
        with self._lock:
            if name in self._expected and name not in self._batch:
                self._batch = next(self._batches, {})
            self._expected.discard(name)
            return self._batch.pop(name, None)


def _read_in_batches(repository: Repository, names: list[str]) -> Iterator[dict[str, bytes]]:
    """Yield the objects a few megabytes at a time. Any that git cannot give is left out."""
    count = _FIRST_COUNT
    while names:
        try:
            batch = repository.read_objects(names[:count])
        except GitError:
            return
        names = names[count:]
        size = sum(map(len, batch.values()))
        count = min(_MAX_COUNT, 1 + count * _BATCH_BYTES // (size + 1))
        yield batch
