"""The ledger of one repository. Other packages check, write and read the ledger through this module."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from runner import clock as clocks
from runner.errors import Failed, RunnerError
from runner.git.commits import identity
from runner.git.files import CommitFiles, DiskFiles, Files
from runner.git.partial import prefetch
from runner.git.remote import Moved, RefUpdate, Remote, Snapshot
from runner.ledger import replaced_tips
from runner.ledger.branch import Branch
from runner.ledger.deferred import DeferredLines, can_be_deferred
from runner.ledger.draft import Blocked
from runner.ledger.entry import Entry, month_of
from runner.ledger.layout import LEDGER_VARIABLE, Layout, name_problem, path_setting
from runner.ledger.pending import PendingStore
from runner.ledger.pending_format import PendingBatch
from runner.ledger.publish import PreparedLanding, Publisher
from runner.ledger.refusal import screen
from runner.ledger.rejected_push import RejectedPushHandler
from runner.ledger.submission import Receipt, Submission
from runner.renames import Renames

if TYPE_CHECKING:
    from runner.ledger.reader import Reader

NO_IDENTITY = "git has no identity; run `git config user.name NAME` and `git config user.email ADDRESS`"


class LandingReport(NamedTuple):
    """What `Ledger.land_waiting` did."""

    line_count: int = 0
    # These say why lines that should have landed have not.
    problems: Sequence[str] = ()


def describe_landing(line_count: int) -> list[str]:
    """Return a sentence on the lines that `Ledger.land_waiting` landed, or none if there were none."""
    noun = "line" if line_count == 1 else "lines"
    return [f"Committed {line_count} parked or deferred {noun} to the ledger."] if line_count else []


class Ledger:
    """Lands submissions on the ledger branch, parks those that cannot land, and opens readers."""

    def __init__(
        self,
        remote: Remote,
        *,
        directory: str,
        branch: str | None,
        state_prefix: str,
        env: Mapping[str, str],
        outputs_of: Callable[[str], Sequence[str]],
        clock: clocks.Clock = clocks.now,
        names: Renames | None = None,
        keep_days: int | None = None,
    ) -> None:
        """`branch` is None for the remote's default branch.

        `outputs_of` gives a routine's output globs by its name. `names` are the former names of moved
        routines. Records leave the branch's tip after `keep_days`, or never if that is None.
        """
        self.remote = remote
        self.state_prefix = full_ref_name(state_prefix)
        self.memory_dir = Layout(directory, None, "").memory
        self.pauses_path = Layout(directory, None, "").pauses
        ref = full_ref_name(branch) if branch else None
        self.branch = Branch(remote, directory, ref, env, outputs_of, keep_days)
        self._pending_store = PendingStore(remote, self.state_prefix)
        self._clock = clock
        self._names = names
        # A second listing has shown that someone put the branch back to these tips, once replaced.
        self._rewound_tips: set[str | None] = set()
        remote.followed = self.branch.configured

    def writing_to(self, folder: Path) -> "Ledger":
        """Return the same ledger with its new Git objects in that folder, for when the disk is full."""
        return Ledger(
            Remote(self.remote.repository.writing_to(folder), self.remote.name),
            directory=self.branch.directory,
            branch=self.branch.configured,
            state_prefix=self.state_prefix,
            env=self.branch.env,
            outputs_of=self.branch.outputs_of,
            clock=self._clock,
            names=self._names,
            keep_days=self.branch.keep_days,
        )

    def preflight(
        self, snapshot: Snapshot | None = None, routine: str | None = None, *, probe: bool = True
    ) -> list[str]:
        """Return every reason why a digest could not be saved now, after landing whatever is parked.

        With `probe`, it makes a real push to see that the remote accepts one.
        """
        problems = [] if identity(self.remote.repository) else [NO_IDENTITY]
        try:
            snapshot = snapshot or self.remote.snapshot()
            if self.has_lines_to_land(snapshot):
                publisher = Publisher(self.branch, self._pending_store, own=(), parked=True)
                problems += self._land_or_park(publisher, snapshot)[:1]
            if probe:
                pushed = self._pending_store.probe({}, snapshot)
                if pushed.outcome != "done":
                    problems.append(self.state_refused(pushed.message))
            sample = Entry(self._clock(), routine or "routine", "green", ())
            draft = self.branch.draft(snapshot)
            draft.check(sample, draft.layout.record_path(sample))
        except RunnerError as error:
            problems.append(str(error))
        return list(dict.fromkeys(problems))

    def publish(self, submission: Submission, snapshot: Snapshot | None = None) -> Receipt:
        """Land the submission, or else park it.

        Trouble with the remote is in the receipt. Raises Failed only if the submission is kept nowhere.
        """
        _check_names([submission])
        publisher = Publisher(self.branch, self._pending_store, [submission], parked=False)
        problems = self._land_or_park(publisher, snapshot)
        # A submission with files is kept in this clone even if it is parked on the remote. A later landing
        # trusts a local copy to write any path, but lets a remote one write only the routine's outputs.
        if publisher.waiting() and (submission.files or submission.line_id not in publisher.parked):
            self._keep_in_clone(publisher, submission, problems)
        return self._receipt(publisher, submission, problems)

    def park_locally(self, submission: Submission, why: str) -> Receipt:
        """Keep the submission in this clone, without asking the remote.

        The next landing here takes it along.
        """
        _check_names([submission])
        publisher = Publisher(self.branch, self._pending_store, [submission], parked=False)
        self._keep_in_clone(publisher, submission, [why])
        return self._receipt(publisher, submission, [why])

    def saving_updates(self, submissions: Sequence[Submission], snapshot: Snapshot) -> list[RefUpdate]:
        """Return the ref updates that defer the submissions if they can wait, and otherwise park them.

        The caller pushes these atomically with changes of its own, and then calls `land`.
        """
        _check_names(submissions)
        return self.deferred(snapshot).updates_adding(submissions) or [self.parking_update(submissions)]

    def parking_update(self, submissions: Sequence[Submission]) -> RefUpdate:
        return self._pending_store.update_for(PendingBatch(submissions, single_file=self._single_file))

    def prepare_landing(
        self, submissions: Sequence[Submission], snapshot: Snapshot
    ) -> PreparedLanding | None:
        """Return ref updates that land the submissions without parking them first, to save a push.

        Returns None if the submissions can be deferred, or should queue behind what is parked already. The
        caller pushes the updates as it would `saving_updates`, once the remote has any LFS objects.
        """
        _check_names(submissions)
        if all(map(can_be_deferred, submissions)) or self._has_parked(snapshot):
            return None
        try:
            return Publisher(self.branch, self._pending_store, submissions, parked=True).prepare(snapshot)
        except Blocked:  # They are parked instead, and `land` then says what is in the way.
            return None

    def deferred(self, snapshot: Snapshot) -> DeferredLines:
        return self._pending_store.deferred(snapshot, self._single_file, self._landed_since)

    def has_lines_to_land(self, snapshot: Snapshot, by: datetime | None = None) -> bool:
        """Return whether anything is parked, or a deferred line will be overdue `by` then, or is now.

        A batch that turns out to be unreadable does not count, and is noted in `warnings`.
        """
        return self._has_parked(snapshot) or self.deferred(snapshot).is_overdue(by or self._clock())

    def without_refused_files(self, submission: Submission) -> Submission | None:
        """Return the submission without the files that the remote refuses, or None if it refuses none.

        Call this when the push of `saving_updates` was refused. The refused files stay in this clone.
        """
        _check_names([submission])
        return screen(submission, self.local_layout(), self._pending_store)

    def land(self, own: Sequence[Submission] = (), snapshot: Snapshot | None = None) -> list[Receipt]:
        """Land all that is parked. Return a receipt for each of `own`, which the caller has just saved.

        Deferred lines land too, but make a commit of their own only if they are overdue.
        """
        seen = snapshot or (self.remote.latest if own else None)
        if seen and all(map(can_be_deferred, own)) and not self.has_lines_to_land(seen):
            layout = self.local_layout()
            return [Receipt(item.entry, "deferred", layout.lines_path(item.entry)) for item in own]
        _check_names(own)
        publisher = Publisher(self.branch, self._pending_store, own, parked=True)
        problems = self._land_or_park(publisher, snapshot or (self.remote.known() if own else None))
        return [self._receipt(publisher, submission, problems) for submission in own]

    def land_waiting(self, snapshot: Snapshot, by: datetime | None = None) -> LandingReport:
        """Land what other writers have left, if `has_lines_to_land` says that it is time."""
        if not self.has_lines_to_land(snapshot, by):
            return LandingReport()
        publisher = Publisher(self.branch, self._pending_store, own=(), parked=True)
        problems = self._land_or_park(publisher, snapshot)[:1] + publisher.obstacles
        return LandingReport(publisher.landed_count, list(dict.fromkeys(problems)))

    def unreadable_batches(self, snapshot: Snapshot) -> list[str]:
        """Read every parked and deferred batch on the remote. Return `warnings`."""
        self.parked_submissions(snapshot)
        list(self.deferred(snapshot).batches())
        return self.warnings

    def unreadable_local_batches(self) -> list[str]:
        """Read every batch that is parked in this clone. Return `warnings`."""
        list(self._pending_store.local_batches())
        return self.warnings

    def parked_entries(self, snapshot: Snapshot) -> list[Entry]:
        return [submission.entry for submission in self.parked_submissions(snapshot)]

    def parked_submissions(self, snapshot: Snapshot) -> list[Submission]:
        """Return what is parked on the remote. It runs no git command when nothing is."""
        try:
            batches = list(self._pending_store.remote_batches(snapshot))
        except Moved:
            batches = list(self._pending_store.remote_batches(self.remote.snapshot()))
        return [submission for batch in batches for submission in batch.submissions]

    def parked_refs(self, snapshot: Snapshot) -> list[str]:
        """Return the parked refs, apart from those that have been found to be unreadable."""
        return [
            ref for ref in self._pending_store.refs(snapshot) if ref not in self._pending_store.unreadable
        ]

    def parked_run_ids(self, snapshot: Snapshot) -> set[str]:
        return {entry.run_id for entry in self.parked_entries(snapshot) if entry.run_id}

    @property
    def warnings(self) -> list[str]:
        """A warning for each parked batch that this version could not read."""
        return list(self._pending_store.unreadable.values())

    def tip(self, snapshot: Snapshot) -> str | None:
        """Fetch the commit that holds the ledger, and return its id.

        Until `ledger.branch` exists, that is the tip of the default branch.
        """
        return self.branch.tip(snapshot)

    def reader(self, snapshot: Snapshot, now: datetime | None = None) -> "Reader":
        """Return a reader of the ledger as the snapshot has it, deferred lines included.

        A line that is dated more than `reader.CLOCK_SKEW` after `now` counts as damaged.
        """
        repository = self.remote.repository
        snapshot = self._not_overtaken(snapshot)
        tip = self.tip(snapshot)
        reader = self._reader(CommitFiles(repository, tip), now, self.deferred(snapshot))
        if tip:
            # A partial clone gets the latest months, which most readers want, in one round trip.
            today = self._clock() if now is None else min(now, self._clock())
            days = (today - timedelta(days=days_ago) for days_ago in (0, 15, 31))
            prefetch(repository, tip, [reader.layout.runs], tuple(f"{month_of(day)}.jsonl" for day in days))
        return reader

    def local_reader(self, now: datetime | None = None, deferred: DeferredLines | None = None) -> "Reader":
        """Return a reader of the ledger in the user's work tree, and of any `deferred` lines."""
        return self._reader(DiskFiles(self.remote.repository.root), now, deferred)

    def local_layout(self) -> Layout:
        return Layout.of(DiskFiles(self.remote.repository.root), self.branch.directory, self.branch.env)

    @property
    def _single_file(self) -> str | None:
        return path_setting(self.branch.env, LEDGER_VARIABLE)

    def _has_parked(self, snapshot: Snapshot) -> bool:
        return self._pending_store.has_batches_to_land(snapshot, self._single_file)

    def _not_overtaken(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot, or a newer one if deferred lines landed while it was being taken."""
        branch = self.branch.ref(snapshot)
        while replaced_tips.shows_replaced_tip(self.state_prefix, snapshot, branch):
            tip = snapshot.refs.get(branch)
            if tip in self._rewound_tips:
                break
            snapshot = self.remote.snapshot()
            if snapshot.refs.get(branch) == tip:
                self._rewound_tips.add(tip)
        return snapshot

    def _landed_since(self, snapshot: Snapshot, instant: datetime) -> Iterable[Entry]:
        """Return the branch's lines from that instant on, under the names that they were written with."""
        from runner.ledger.reader import Reader  # See `_reader`.

        files = CommitFiles(self.remote.repository, self.tip(snapshot))
        layout = Layout.of(files, self.branch.directory, self.branch.env)
        return Reader(files, layout, self._clock()).since(instant)

    def _reader(self, files: Files, now: datetime | None, deferred: DeferredLines | None) -> "Reader":
        # A command that only writes starts faster without the reader.
        from runner.ledger.reader import Reader

        layout = Layout.of(files, self.branch.directory, self.branch.env)
        return Reader(files, layout, now or self._clock(), self._names, deferred, self.remote)

    def _keep_in_clone(self, publisher: Publisher, submission: Submission, problems: Sequence[str]) -> None:
        try:
            self._pending_store.park_locally(PendingBatch([submission], single_file=publisher.single_file))
        except OSError as error:
            if submission.line_id not in publisher.parked:
                raise Failed(
                    f"the digest is NOT SAVED anywhere. It did not reach the remote ({'; '.join(problems)}), "
                    f"and {self.remote.repository.git_dir} cannot keep it ({error.strerror}). "
                    "Free some space or mend the remote, and try again"
                ) from error

    def _land_or_park(self, publisher: Publisher, snapshot: Snapshot | None) -> list[str]:
        """Land what can be landed, and park the rest. Return the reasons why something has not landed."""
        problems: list[str] = []
        rejection_handler = RejectedPushHandler(self._pending_store, publisher)
        try:
            problem = self._land_all(publisher, rejection_handler, snapshot)
            if problem:
                problems.append(problem)
                message = rejection_handler.park()
                if message is not None:
                    problems.append(self.state_refused(message))
        except RunnerError as error:
            problems.append(str(error))
        return problems

    def _land_all(
        self, publisher: Publisher, rejection_handler: RejectedPushHandler, snapshot: Snapshot | None
    ) -> str | None:
        try:
            message = publisher.land(snapshot)
            if message is None or rejection_handler.land_separately(message):
                return None
        except Failed as error:
            return str(error)
        return (
            f"the remote refuses pushes to {publisher.ref.removeprefix('refs/heads/')}; allow them, or set "
            f"ledger.branch in routines.config.json to a branch that it accepts. It said: {message}"
        )

    def _receipt(self, publisher: Publisher, submission: Submission, problems: Sequence[str]) -> Receipt:
        if submission.line_id in publisher.receipts:
            return publisher.receipts[submission.line_id]
        path = (publisher.layout or self.local_layout()).lines_path(submission.entry)
        is_remote = submission.line_id in publisher.parked
        return Receipt(
            submission.entry,
            "parked" if is_remote else "parked locally",
            path,
            notes=(*problems, *submission.entry.notes),
        )

    def state_refused(self, message: str) -> str:
        """Return the problem and its remedy, given what the remote said as it refused a state ref."""
        return (
            f"the remote refuses pushes under {self.state_prefix}; give this job write access, or set "
            f"statePrefix in routines.config.json to refs that it accepts. It said: {message}"
        )


def _check_names(submissions: Sequence[Submission]) -> None:
    for submission in submissions:
        problem = name_problem(submission.entry.routine)
        if problem:
            raise RunnerError(problem)


def full_ref_name(name: str) -> str:
    return name if name.startswith("refs/") else f"refs/heads/{name}"
