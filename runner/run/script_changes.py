"""Finds what a script leaves in a run's folder, so that `verify` can be given the same."""

import os
from contextlib import suppress

from runner.baseline import listing
from runner.baseline.listing import CHECKOUT, HOME, Difference, Listing
from runner.run.checkout import Checkout


class ScriptChanges:
    """Make one just before the script starts.

    It compares listings from before and after. A kept checkout that is as git wrote it needs no such listing,
    which would cost an idle run more than all the rest.
    """

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._folder = checkout.folder
        self._lists_checkout = checkout.touched() != set()
        self._before = self._list()
        listing.await_next_timestamp(self._folder)

    def find(self) -> tuple[Difference, Listing]:
        """Return what the script has changed, and a listing that has all that it has written."""
        after = self._list()
        change = listing.difference(self._before, after)
        for name in () if self._lists_checkout else sorted(self._touched()):
            path = f"{CHECKOUT}/{name}"
            files = {}
            with suppress(FileNotFoundError):
                files = listing.list_files(self._folder, path)
            (change.written if files else change.deleted).append(path)
            after |= files
        return change, after

    def _list(self) -> Listing:
        if self._lists_checkout:
            return listing.list_run_folder(self._folder)
        return listing.list_files(self._folder, HOME)

    def _touched(self) -> set[str]:
        checkout = self._checkout
        touched = checkout.touched(is_certain=True)
        if touched is not None:
            return touched
        # The watch has lost events, so all the files count as written.
        committed = {path.partition("/")[0] for path in checkout.stored}
        return {*committed, *os.listdir(checkout.root)} - {".git"}  # noqa: PTH208
