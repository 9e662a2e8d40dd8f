"""Asks Linux whether any process still has a way into a folder, as a container that a script started may."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

_PROC = Path("/proc")


def process_ids() -> set[str]:
    return {name for name in os.listdir(_PROC) if name.isdecimal()}  # noqa: PTH208


def is_in_use(unique_name: str, older_ids: Collection[str]) -> bool:
    """Return whether a process works in, has open, maps or mounts anything below the folder with this name.

    Maps and mounts are slow to read, so they are read only for the processes that `older_ids` lacks.
    """
    for process_id in process_ids():
        if any(unique_name in target for target in _open_paths(process_id)):
            return True
        if process_id not in older_ids:
            for table in ("maps", "mountinfo"):
                with suppress(OSError):  # The process has ended, or is another user's.
                    if os.fsencode(unique_name) in (_PROC / process_id / table).read_bytes():
                        return True
    return False


def _open_paths(process_id: str) -> Iterator[str]:
    folder = f"{_PROC}/{process_id}"
    try:
        links = ["cwd", "root", *(f"fd/{number}" for number in os.listdir(f"{folder}/fd"))]  # noqa: PTH208
    except OSError:
        return  # The process has ended, or is another user's.
    for link in links:
        try:
            yield os.readlink(f"{folder}/{link}")  # noqa: PTH115
        except OSError:
            continue  # It has just been closed.
