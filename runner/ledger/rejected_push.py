"""Falls back to smaller pushes when the remote refuses one.

That way one bad entry or file never holds back the others.
"""

import re
from collections.abc import Iterator

from runner.ledger import refusal
from runner.ledger.branch import with_files_set_aside
from runner.ledger.deferred import can_be_deferred
from runner.ledger.layout import Layout
from runner.ledger.pending import PendingStore
from runner.ledger.pending_format import PendingBatch
from runner.ledger.publish import Publisher
from runner.ledger.submission import Submission

# With these words the remote says that the branch itself is closed, so no smaller push can do better.
_BRANCH_RULE = re.compile(r"protected branch|through a pull request|error: 40[13]\b", re.IGNORECASE)
_MAX_FAILED_SUBMISSIONS = 2


class RejectedPushHandler:
    """Lands what it can after the remote has refused the publisher's push, and parks the rest."""

    def __init__(self, pending_store: PendingStore, publisher: Publisher) -> None:
        self._pending_store = pending_store
        self._publisher = publisher
        self._screened: dict[str, Submission | None] = {}

    @property
    def _layout(self) -> Layout:
        assert self._publisher.layout
        return self._publisher.layout

    def land_separately(self, message: str) -> bool:
        """Land the refused submissions one by one, ours first. Return whether all of them landed.

        `message` is what the remote said when it refused them together.
        """
        if _BRANCH_RULE.search(message):
            return False
        own = self._publisher.own
        refused = self._land_deferred_lines(self._publisher.attempted)
        # The newest go first, so that an old entry which can never land does not use up the tries.
        ordered = sorted(refused, key=lambda item: (item in own, item.entry.ts), reverse=True)
        failures = 0
        for submission in ordered:
            if not self._land_with_fallbacks(submission):
                failures += 1
                if failures >= _MAX_FAILED_SUBMISSIONS:
                    break
        return failures == 0

    def park(self) -> str | None:
        """Park on the remote all that is not there yet. Return the remote's message if it refused."""
        publisher = self._publisher
        submissions = list(publisher.own)
        for batch in publisher.batches:
            if not batch.commit:
                submissions += batch.submissions
        for submission in submissions:
            if submission.line_id in publisher.parked or submission.line_id in publisher.receipts:
                continue
            pushed = publisher.park([submission], given_up=True)
            screened = self._screen(submission) if pushed.outcome == "refused" else None
            if screened:
                pushed = publisher.park([screened], given_up=True)
            if pushed.outcome == "refused":
                return pushed.message
        return None

    def _land_deferred_lines(self, refused: list[Submission]) -> list[Submission]:
        """Try the deferred lines among `refused` in one commit. Return the submissions that are left.

        There may be thousands of them, and they are seldom what the remote objects to.
        """
        deferred = list(filter(can_be_deferred, refused))
        others = [submission for submission in refused if not can_be_deferred(submission)]
        if deferred and others and self._publisher.land(only=deferred) is None:
            return others
        return refused

    def _land_with_fallbacks(self, submission: Submission) -> bool:
        if any(self._publisher.land(only=[form]) is None for form in self._fallbacks(submission)):
            return True
        files = refusal.files_of(submission, self._layout)
        if not files:
            return False
        # The last resort is the line alone. Its files stay on a ref if the remote has them, or in this clone.
        batch = self._remote_batch_with(submission.line_id)
        if batch:
            updates = [self._pending_store.update_keeping_refused(batch, submission.line_id)]
            kept_in = updates[0].ref
        else:
            updates = []
            kept_in = self._pending_store.keep_refused(submission.line_id, files)
        line_alone = refusal.without_files(submission, self._layout, list(files), kept_in)
        return self._publisher.land(only=[line_alone], also=updates) is None

    def _remote_batch_with(self, line_id: str) -> PendingBatch | None:
        for batch in self._publisher.batches:
            if batch.commit and any(submission.line_id == line_id for submission in batch.submissions):
                return batch
        return None

    def _fallbacks(self, submission: Submission) -> Iterator[Submission]:
        """Yield the submission whole, then without its refused files, then with all its files set aside."""
        yield submission
        if submission.line_id not in self._publisher.parked:
            screened = self._screen(submission)
            if screened:
                submission = screened
                yield submission
        if submission.files:
            reason = "the ledger branch refused them at their own paths"
            yield with_files_set_aside(submission, submission.files, reason)

    def _screen(self, submission: Submission) -> Submission | None:
        if submission.line_id not in self._screened:
            self._screened[submission.line_id] = refusal.screen(submission, self._layout, self._pending_store)
        return self._screened[submission.line_id]
