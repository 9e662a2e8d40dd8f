"""A run's marker and its outputs so far, kept apart from the routine's state until the run ends."""

from collections.abc import Sequence
from typing import NamedTuple

from runner.ledger.submission import FileChange
from runner.state.store import Transaction


class Checkpoint(NamedTuple):
    marker: str
    files: tuple[FileChange, ...]


def write_checkpoint(tx: Transaction, run_id: str, marker: str, files: Sequence[FileChange]) -> None:
    listed = [{"path": file.path, "base": file.base, "executable": file.executable} for file in files]
    # Numbered, because a host may judge a ref by the paths in it.
    contents = {str(index): file.content for index, file in enumerate(files) if file.content is not None}
    tx.put(_key(run_id), {"marker": marker, "files": listed}, contents)


def read_checkpoint(view: Transaction, run_id: str) -> Checkpoint | None:
    if (saved := view.get(_key(run_id))) is None:
        return None
    contents = view.attachments(_key(run_id), map(str, range(len(saved["files"]))))
    files = (FileChange(content=contents.get(str(n)), **file) for n, file in enumerate(saved["files"]))
    return Checkpoint(saved["marker"], tuple(files))


def delete_checkpoint(tx: Transaction, run_id: str) -> None:
    tx.delete(_key(run_id))


def _key(run_id: str) -> str:
    return f"checkpoint/{run_id}"
