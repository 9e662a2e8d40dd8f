"""Checks, redacts and saves a digest from an agent that runs elsewhere."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, cast

from runner.atomic import write_files
from runner.errors import RunnerError
from runner.git.checkout import Head, count_unpushed, fast_forward
from runner.git.files import DiskFiles
from runner.git.remote import Snapshot
from runner.git.repository import DISK_FULL
from runner.ledger.appender import Appender
from runner.ledger.bullets import bullet_problems, fit_bullet, one_line
from runner.ledger.details import Details
from runner.ledger.draft import name_some
from runner.ledger.entry import STATUSES, Entry, Status, new_run_id
from runner.ledger.layout import name_problem
from runner.ledger.ledger import Ledger
from runner.ledger.submission import Receipt, Submission
from runner.redact import Redactor
from runner.temporary import roomiest_folder, temporary_folder
from runner.withhold import withheld_bullet

_MAX_LINK_LENGTH = 2000
_MAX_RUNS_SEARCHED = 1000


class Digest(NamedTuple):
    """What the agent gave to `routine-digest emit`, not yet checked."""

    routine: str
    status: str
    bullets: Sequence[str]
    link: str | None = None
    details: Sequence[str] = ()

    def problems(self) -> list[str]:
        """Return every reason why this digest cannot be saved."""
        problems = [name_problem(self.routine) if self.routine else "--routine is required"]
        if self.status.lower() not in STATUSES:
            problems.append("--status must be green, amber or red")
        if self.link and (len(self.link) > _MAX_LINK_LENGTH or one_line(self.link) != self.link.strip()):
            problems.append(f"--link must be one line of at most {_MAX_LINK_LENGTH} characters")
        return [problem for problem in (*problems, *bullet_problems(self.bullets)) if problem]


class Emission:
    """One digest that is ready to be written in the checkout, published or parked."""

    def __init__(self, ledger: Ledger, digest: Digest, redactor: Redactor, cwd: Path, now: datetime) -> None:
        """Take a digest that has no problems.

        Raises RunnerError for a bad detail file, and writes nothing.
        """
        self._ledger = ledger
        self._repository = ledger.remote.repository
        self._layout = ledger.local_layout()
        self.details = Details(ledger.remote, digest.details, cwd, self._layout, redactor)
        status = cast(Status, digest.status.lower())
        bullets = [redactor.text(bullet) for bullet in digest.bullets]
        if self.details.withheld:
            status = "red"
            bullets = [withheld_bullet(self.details.withheld), *bullets[:-1]]
        entry = Entry(
            now,
            redactor.identifier(digest.routine),
            status,
            tuple(map(fit_bullet, bullets)),
            link=redactor.identifier(digest.link.strip()) if digest.link else None,
            detail=next(iter(self.details.named), None),
            run_id=new_run_id(now),
            outcome="failed" if status == "red" else "completed",
        )
        self.entry = _with_notes_on_left_out(entry, self.details)

    def write_in_checkout(self) -> str:
        """Add the line and the digest to the work tree, with no commit. Return the digest's path."""
        root = self._repository.root
        appender = Appender(DiskFiles(root), self._layout)
        appender.append(self.entry, Submission(self.entry).line_id)
        write_files({root / path: content for path, content in appender.changes().items()})
        return appender.digest_path(self.entry)

    def publish(self) -> Receipt:
        """Land or park the digest, and then bring the user's checkout up to date if git can.

        Raises Failed if neither the remote nor this clone can take it.
        """
        head = Head.of(self._repository)
        receipt = self._save_even_if_disk_is_full(head)
        snapshot = self._ledger.remote.latest
        # The digest is saved, and nothing that goes wrong from here on may say otherwise.
        with suppress(RunnerError, OSError):
            self.details.remember()
            if receipt.commit and snapshot and head.branch == self._ledger.branch.ref(snapshot):
                landed = {artifact["path"] for artifact in receipt.entry.artifacts}
                same = landed.intersection(self.details.contents)
                fast_forward(self._repository, receipt.commit, sorted(same))
        return receipt

    def park_locally(self, why: str) -> Receipt:
        submission = self._submission(self._ledger, Head.of(self._repository), None)
        receipt = self._ledger.park_locally(submission, why)
        with suppress(OSError):
            self.details.remember()
        return receipt

    def _save_even_if_disk_is_full(self, head: Head) -> Receipt:
        """Save the digest. If the clone's disk is full, build the Git objects on another disk."""
        parked = None
        try:
            receipt = self._save(self._ledger, head)
            if receipt.where == "landed" or not re.search(DISK_FULL, " ".join(receipt.notes)):
                return receipt
            parked = receipt
        except (RunnerError, OSError) as error:
            if not re.search(DISK_FULL, str(error)):
                raise
        try:
            with temporary_folder("objects", roomiest_folder()) as folder:
                receipt = self._save(self._ledger.writing_to(folder), head)
        except (RunnerError, OSError):
            if parked is None:
                raise
            return parked
        note = f"The disk under {self._repository.git_dir} is full; free some space"
        # The commit is not in this clone, so the user's checkout cannot be moved to it.
        return receipt._replace(commit=None, notes=(*receipt.notes, note))

    def _save(self, ledger: Ledger, head: Head) -> Receipt:
        ledger.remote.note_here({head.commit} if head.commit else set())
        try:
            snapshot = ledger.remote.snapshot()
            submission = self._submission(ledger, head, snapshot)
        except RunnerError as error:
            return ledger.park_locally(self._submission(ledger, head, None), str(error))
        return ledger.publish(submission, snapshot)

    def _submission(self, ledger: Ledger, head: Head, snapshot: Snapshot | None) -> Submission:
        entry = self.entry
        tip = ledger.tip(snapshot) if snapshot else None
        count = (
            self._unpushed(ledger, head.commit, snapshot) if head.commit and entry.status == "green" else 0
        )
        if count:
            note = (
                f"HEAD holds {count} commit(s) that no remote has; push them, or hand in files with --detail"
            )
            entry = entry.lowered("local commits were not pushed", note)
        files = self.details.changes(
            ledger.remote.repository, head.commit, tip, self._earlier_outputs(ledger, snapshot)
        )
        # Every try has the same id, so that a copy which an earlier try parked does not land as well.
        return Submission(entry, files, line_id=Submission(self.entry).line_id)

    def _unpushed(self, ledger: Ledger, head: str, snapshot: Snapshot | None) -> int:
        return count_unpushed(ledger.remote.repository, head, snapshot.refs.values() if snapshot else ())

    def _earlier_outputs(self, ledger: Ledger, snapshot: Snapshot | None) -> dict[str, str]:
        """Return the blobs that this routine last landed, by path.

        They are needed only when the ledger has a branch of its own, where no checkout shows them.
        """
        blobs: dict[str, str] = {}
        if snapshot and self.details.contents and ledger.branch.ref(snapshot) != snapshot.default_branch:
            reader = ledger.reader(snapshot)
            for entry in islice(reader.newest_first(self.entry.routine), _MAX_RUNS_SEARCHED):
                artifacts = entry.all_artifacts(reader.record(entry) if entry.artifact_count else None)
                blobs = {artifact["path"]: artifact.get("blob", "") for artifact in artifacts} | blobs
                if blobs.keys() >= self.details.contents.keys():
                    break
        return blobs


def _with_notes_on_left_out(entry: Entry, details: Details) -> Entry:
    """Return the entry with notes on the detail files that are not committed.

    A symlink or a nested repository makes it amber. An ignored file does not, as a build may have left it.
    """
    if details.left_out:
        note = f"Not committed, as they are symlinks or nested repositories: {name_some(details.left_out)}"
        entry = entry.lowered("some detail files were left out", note)
    if details.ignored:
        note = f"Not committed, as .gitignore covers them: {name_some(details.ignored)}"
        entry = replace(entry, notes=(*entry.notes, note))
    return entry
