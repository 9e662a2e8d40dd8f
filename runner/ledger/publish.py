"""Gets submissions onto the ledger branch, each exactly once, among any number of other writers.

Every try is built afresh on the remote's tip, and is pushed only if the branch is still there. Each line
carries its submission's id, so a submission that the tip already has is never added again.
"""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from runner.clock import Deadline
from runner.errors import Failed
from runner.git.remote import Moved, Pushed, RefUpdate, Snapshot, Unreachable
from runner.ledger import replaced_tips
from runner.ledger.branch import Branch, with_files_set_aside
from runner.ledger.deferred import is_deferred_ref
from runner.ledger.draft import Blocked, CommitDraft
from runner.ledger.large_files import after_upload
from runner.ledger.layout import LEDGER_VARIABLE, Layout, path_setting
from runner.ledger.pending import PendingStore, age_of
from runner.ledger.pending_format import PendingBatch
from runner.ledger.submission import Receipt, Submission

LANDING_SECONDS = 300.0
GIVEN_UP_SECONDS = 2 * LANDING_SECONDS

_MAX_BATCHES_IN_PUSH = 500  # The command line of a push names each batch, so it must stay short.
_QUEUE_SECONDS = 60
_MAX_LOSSES_AT_ONE_TIP = 8


class PreparedLanding(NamedTuple):
    """Ref updates that land submissions, for a caller that pushes them with changes of its own."""

    updates: list[RefUpdate]
    # These hold only once the updates are pushed. There are none if more is left to land even then.
    receipts: list[Receipt]


class Publisher:
    """Lands one writer's own submissions, and with them all that other writers have parked."""

    def __init__(
        self, branch: Branch, pending_store: PendingStore, own: Sequence[Submission], *, parked: bool
    ) -> None:
        """`own` are the writer's submissions. `parked` says whether they are on the remote already."""
        self.own = own
        self.receipts: dict[str, Receipt] = {}
        # These are the line ids that are known to be parked on the remote.
        self.parked = {submission.line_id for submission in own} if parked else set()
        self.attempted = list(own)  # These are the submissions that the latest try held.
        self.batches: list[PendingBatch] = []
        self.landed_count = 0  # The commits that this object has pushed hold so many lines.
        # This says why other writers' submissions were left out of the latest try.
        self.obstacles: list[str] = []
        self.layout: Layout | None = None
        self.ref = branch.configured or "the default branch"
        self.single_file = path_setting(branch.env, LEDGER_VARIABLE)
        self._branch = branch
        self._pending_store = pending_store
        self._remote = branch.remote
        self._deadline = Deadline(LANDING_SECONDS)
        self._uploaded = set(self.parked)  # The remote has the LFS objects of these line ids.
        self._may_delete = True
        self._has_waited = False

    def land(
        self,
        snapshot: Snapshot | None = None,
        only: Sequence[Submission] = (),
        also: Sequence[RefUpdate] = (),
    ) -> str | None:
        """Land the submissions, retrying each lost race. Return the remote's refusal, or None on success.

        With `only`, no other submission is landed. `also` are more updates to make in the same push. Raises
        Failed if other writers win for too long.
        """
        losses_at_tip: Counter[str | None] = Counter()
        while not self._deadline.ended:
            started = time.monotonic()
            snapshot = snapshot or self._remote.snapshot()
            try:
                pushed = self._build_and_push(snapshot, only, also)
            except Moved:
                pushed = None
            if pushed is None:
                snapshot = None
            elif pushed.outcome != "raced":
                return pushed.message if pushed.outcome == "refused" else None
            else:
                tip = snapshot.refs.get(self.ref)
                losses_at_tip[tip] += 1
                if losses_at_tip[tip] >= _MAX_LOSSES_AT_ONE_TIP:
                    raise Failed(
                        f"pushes to {self.ref} are called out of date, yet it does not move; check that the "
                        "remote's fetch and push URLs lead to the same repository"
                    )
                snapshot = self._wait_in_queue(time.monotonic() - started)
        raise Failed(f"other writers kept changing {self.ref} for {LANDING_SECONDS:g} s")

    def waiting(self) -> list[Submission]:
        """Return the writer's own submissions that have not landed."""
        return [submission for submission in self.own if submission.line_id not in self.receipts]

    def park(self, submissions: Sequence[Submission], *, given_up: bool) -> Pushed:
        """Park the submissions on the remote.

        With `given_up`, other writers do not wait for us to land a submission that has files outside its
        routine's outputs. They land it at once, and set those files aside.
        """
        submissions = [self._after_upload(submission) for submission in submissions]
        batch = PendingBatch(submissions, given_up=given_up, single_file=self.single_file)
        pushed = self._remote.push([self._pending_store.update_for(batch)])
        if pushed.outcome == "done":
            self.parked.update(submission.line_id for submission in submissions)
        return pushed

    def prepare(self, snapshot: Snapshot) -> PreparedLanding:
        """Build the commit that lands the submissions on that snapshot, and push nothing."""
        draft = self._branch.draft(snapshot)
        self._fill_draft(snapshot, draft, only=())
        ref = self._branch.ref(snapshot)
        tip = snapshot.refs.get(ref)
        landed_batches = self._landed_batches(draft)
        updates = _deletions(landed_batches)
        if draft.added:
            commit = draft.write()
            updates = [RefUpdate(ref, tip, commit), *updates, *self._marks(snapshot, commit, landed_batches)]
            tip = commit
        if len(self.batches) >= _MAX_BATCHES_IN_PUSH:
            return PreparedLanding(updates, receipts=[])
        self._issue_receipts(draft, self.own, tip)
        return PreparedLanding(updates, [self.receipts[submission.line_id] for submission in self.own])

    def _marks(self, snapshot: Snapshot, commit: str, landed: Sequence[PendingBatch]) -> list[RefUpdate]:
        branch = self._branch.ref(snapshot)
        return replaced_tips.marking_updates(self._pending_store.prefix, snapshot, branch, commit, landed)

    def _landed_batches(self, draft: CommitDraft) -> list[PendingBatch]:
        return [batch for batch in self.batches if all(map(draft.saved_entry, batch.submissions))]

    def _build_and_push(
        self, snapshot: Snapshot, only: Sequence[Submission], also: Sequence[RefUpdate]
    ) -> Pushed | None:
        """Build one commit and push it. Return None if another commit must be built at once."""
        draft = self._branch.draft(snapshot)
        self.ref = self._branch.ref(snapshot)
        self.layout = draft.layout
        tip = snapshot.refs.get(self.ref)
        self._issue_receipts(draft, self.own, tip)
        if self._has_waited and self.own and not self.waiting() and not only:
            return Pushed("done")
        submissions = self._fill_draft(snapshot, draft, only)
        landed_batches = self._landed_batches(draft)
        deletions = _deletions(landed_batches)
        if draft.added:
            commit = draft.write()
            deletions += self._marks(snapshot, commit, landed_batches)  # These go whenever the deletions do.
            pushed = self._push([RefUpdate(self.ref, tip, commit), *also], deletions)
            if pushed.outcome == "refused" and draft.removes_records:
                # The branch may forbid deleting files, and that must not keep a result from landing.
                self._branch = self._branch._replace(keep_days=None)
                return None
            if pushed.outcome != "done":
                return pushed
            tip = commit
            self.landed_count += len(draft.added)
        elif deletions:
            self._delete(deletions)
        self._issue_receipts(draft, submissions, tip)
        for batch in landed_batches:
            if not batch.commit:
                self._pending_store.clear_locally(batch)
        has_more = len(self.batches) >= _MAX_BATCHES_IN_PUSH and draft.added and not only
        return None if has_more else Pushed("done")

    def _fill_draft(
        self, snapshot: Snapshot, draft: CommitDraft, only: Sequence[Submission]
    ) -> list[Submission]:
        """Add what has not landed to the draft. Return every submission that was considered."""
        landable = self._collect(snapshot, draft)
        own_ids = {submission.line_id for submission in self.own}
        in_order = sorted(landable, key=lambda item: (item.entry.ts, item.line_id in own_ids))
        submissions = list(only) or in_order
        unsaved = [submission for submission in submissions if not draft.saved_entry(submission)]
        self.attempted = [self._after_upload(submission) for submission in unsaved]
        self.obstacles = []
        for submission in self.attempted:
            try:
                draft.add(submission)
            except Blocked as obstacle:
                if submission.line_id in own_ids:
                    raise
                self.obstacles.append(str(obstacle))
        return submissions

    def _collect(self, snapshot: Snapshot, draft: CommitDraft) -> list[Submission]:
        """Read the parked batches. Return our own submissions, and the parked ones that we may land."""
        by_line_id = {submission.line_id: submission for submission in self.own}
        batches = [batch for batch in self._all_batches(snapshot) if batch.is_for(self.single_file)]
        self.batches = batches[:_MAX_BATCHES_IN_PUSH]
        for batch in self.batches:
            for submission in batch.submissions:
                if batch.commit:
                    self.parked.add(submission.line_id)
                if submission.line_id in by_line_id:
                    continue
                allowed = self._as_allowed(submission, batch, draft)
                if allowed:
                    by_line_id[submission.line_id] = allowed
                    if batch.commit:
                        self._uploaded.add(submission.line_id)
        return list(by_line_id.values())

    def _after_upload(self, submission: Submission) -> Submission:
        if submission.line_id in self._uploaded:
            return submission
        pushable = after_upload(self._remote, submission)
        if pushable is submission:
            self._uploaded.add(submission.line_id)
        return pushable

    def _all_batches(self, snapshot: Snapshot) -> list[PendingBatch]:
        # Local batches come first, so that they win over their copies on the remote, which are trusted less.
        return [
            *self._pending_store.local_batches(),
            *self._pending_store.remote_batches(snapshot),
            *self._pending_store.deferred(snapshot, self.single_file).batches(),
        ]

    def _as_allowed(
        self, submission: Submission, batch: PendingBatch, draft: CommitDraft
    ) -> Submission | None:
        """Return a parked submission in the form that we may land, or None to leave it to its writer."""
        if not batch.commit or not submission.files or draft.saved_entry(submission):
            return submission
        outside = self._branch.files_outside_outputs(submission, draft.layout)
        if not outside:
            return submission
        if batch.given_up or age_of(batch.location) > GIVEN_UP_SECONDS:
            reason = "another writer landed this entry, and may write only within its outputs"
            return with_files_set_aside(submission, outside, reason)
        return None

    def _push(self, updates: list[RefUpdate], deletions: list[RefUpdate]) -> Pushed:
        # A deferred batch changes with each idle run, so in a busy fleet it could lose us every race. After
        # one loss, such batches are deleted in a push of their own.
        later = [deletion for deletion in deletions if self._has_waited and is_deferred_ref(deletion.ref)]
        if deletions and self._may_delete:
            pushed = self._remote.push([*updates, *(item for item in deletions if item not in later)])
            if pushed.outcome == "done" and later:
                self._delete(later)
            if pushed.outcome != "refused":
                return pushed
        # Some remotes forbid deleting, or have no atomic push. A ref that stays behind does no harm.
        pushed = self._remote.push(updates)
        if pushed.outcome == "done" and deletions:
            self._delete(deletions)
        return pushed

    def _delete(self, deletions: list[RefUpdate]) -> None:
        with suppress(Unreachable):
            if self._may_delete and self._remote.push(deletions).outcome == "refused":
                self._may_delete = all(
                    self._remote.push([deletion]).outcome != "refused" for deletion in deletions
                )

    def _issue_receipts(self, draft: CommitDraft, submissions: Sequence[Submission], tip: str | None) -> None:
        for submission in submissions:
            if submission.line_id in self.receipts:
                continue
            entry = draft.saved_entry(submission)
            if entry:
                self.receipts[submission.line_id] = draft.receipt(submission, entry, tip)

    def _wait_in_queue(self, try_seconds: float) -> Snapshot | None:
        """After a lost race, park our submissions and wait for the first writer in the queue to land them.

        The queue is the parked refs, oldest first.
        `try_seconds` is what the lost try took, which shows how slow the remote and this machine are just
        now. Returns the newest snapshot, if one was taken.
        """
        import random  # It is imported here so that a command which loses no race starts faster.

        unparked = [submission for submission in self.waiting() if submission.line_id not in self.parked]
        if unparked:
            self.park(unparked, given_up=False)
        self._has_waited = True
        line_ids = tuple(submission.line_id for submission in self.waiting())
        if not self.parked.intersection(line_ids):
            time.sleep(random.uniform(0, min(try_seconds, 5.0)))
            return None
        previous_head = None
        wait_limit = self._deadline
        while True:
            snapshot = self._remote.snapshot()
            refs = list(self._pending_store.refs(snapshot))
            head = next((ref for ref in refs if age_of(ref) < _QUEUE_SECONDS), None)
            if head != previous_head:
                previous_head = head
                seconds = random.uniform(1, 2) * min(1 + 2 * try_seconds, 10)
                wait_limit = Deadline(seconds, self._deadline)
            is_nobody_ahead = not head or head.endswith(line_ids)
            is_still_parked = any(ref.endswith(line_ids) for ref in refs)
            if is_nobody_ahead or not is_still_parked or wait_limit.ended:
                return snapshot
            time.sleep(min(0.05 + try_seconds / 4, 2.0))


def _deletions(batches: Sequence[PendingBatch]) -> list[RefUpdate]:
    return [RefUpdate(batch.location, batch.commit, None) for batch in batches if batch.commit]
