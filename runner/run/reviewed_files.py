"""Lets a script that has no sandbox work in the default branch's files, while the run has other code."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from runner.baseline import listing
from runner.run.checkout import check_out
from runner.run.checkout_cache import CheckoutCache
from runner.run.saved_baseline import in_place_of
from runner.run.source import Source
from runner.temporary import remove_folder, temporary_folder


@contextmanager
def reviewed_files(
    reviewed: Source, outputs: Sequence[str], run_folder: Path, cache: CheckoutCache | None
) -> Iterator[None]:
    """For the block, the run's checkout holds `reviewed`, and its home folder is empty.

    The new files that the block leaves are then moved among the run's own, at the same paths.
    """
    with (
        temporary_folder("reviewed", parent=run_folder) as folder,
        closing(check_out(reviewed, outputs, folder, cache=cache)),
    ):
        before = listing.list_run_folder(folder)
        with in_place_of(run_folder, folder):
            yield
        for path in listing.difference(before, listing.list_run_folder(folder)).written:
            if path not in before:
                _move(folder / path, run_folder, path)


def _move(file: Path, run_folder: Path, path: str) -> None:
    """Move a file or folder to `path`. No link is followed, since unreviewed code may have put it there."""
    *parents, name = path.split("/")
    folder = run_folder
    for parent in parents:
        folder /= parent
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
        folder.mkdir(exist_ok=True)
    target = folder / name
    if target.is_dir() and not target.is_symlink():
        if file.is_dir() and not file.is_symlink():
            for child in list(file.iterdir()):
                _move(child, run_folder, f"{path}/{child.name}")
            return
        remove_folder(target)
    elif os.path.lexists(target):
        target.unlink()
    file.rename(target)
