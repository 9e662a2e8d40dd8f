"""The outbox carries a kind of task that only this file defines: edits, applied in order and listed."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

import pytest

from runner import clock
from runner.ledger.entry import Entry
from runner.ledger.submission import Submission
from runner.outbox.attempts import KeptAttempts, TaskAttempt
from runner.outbox.handler import TaskHandler
from runner.outbox.loop import OutboxLoop
from runner.outbox.post_handler import PostAttempt
from runner.outbox.service import flush
from runner.outbox.tasks import Task, TaskGroup, read_groups, save_group
from runner.project import Project

NAMES = ["label", "comment", "close"]


@dataclass
class Edit(Task):
    name: str

    @property
    def target(self):
        return self.name


@dataclass
class Edits(TaskGroup):
    key_prefix: ClassVar[str] = "outbox-edit/"
    in_order: ClassVar[bool] = True

    edits: list[Edit]

    @property
    def tasks(self):
        return self.edits


class Died(BaseException):
    """Nothing in the loop catches this, so it leaves what a killed process would leave."""


class EditHandler(TaskHandler):
    name = "edit"
    status_messages: ClassVar = {status: status for status in ("sent", "retrying", "failed", "unknown")}
    attempt_type = TaskAttempt

    def __init__(self, applied, *, dies_after=None, busy_at=None, looks_first=False):
        self.applied = applied
        self.dies_after = dies_after
        self.busy_at = busy_at
        self.looks_first = looks_first

    def read(self, tx):
        return read_groups(tx, Edits)

    def is_safe_to_repeat(self, group, index):
        return self.looks_first

    def make_job(self, tx, group, index):
        return group.edits[index].name

    def send(self, jobs):
        attempts = []
        for (group_id, index), name in jobs.items():
            if name == self.busy_at:
                attempts.append(
                    TaskAttempt(group_id=group_id, index=index, done=False, error="busy", wait=60)
                )
                continue
            if not (self.looks_first and name in self.applied):
                self.applied.append(name)
            if name == self.dies_after:
                raise Died
            attempts.append(TaskAttempt(group_id=group_id, index=index, done=True))
        return attempts

    def update_ledger(self, step, group):
        if not any(edit.is_open for edit in group.edits):
            bullets = tuple(f"{edit.name}: {edit.state}" for edit in group.edits)
            step.tx.add_line(Submission(Entry(step.now, group.subject, "green", bullets)))


@pytest.fixture(autouse=True)
def staged(repo):
    repo.add_routine("daily")
    repo.push()
    edits = Edits("run-1", "daily", clock.iso(clock.now()), [Edit(name) for name in NAMES])
    Project.local(repo.path, repo.env).store.transact(lambda tx: save_group(tx, edits))


def send_edits(clone, handler, now=clock.now):
    project = Project.local(clone.path, clone.env)
    loop = OutboxLoop(
        handler,
        lambda group: True,
        store=project.store,
        ledger=project.ledger,
        local_dir=project.repository.local_dir,
        env=project.env,
        clock=now,
    )
    return loop.send_due()


def later():
    return clock.now() + timedelta(minutes=6)


def listed(origin):
    """Return the bullets of the one ledger line, which is written as the group leaves the outbox."""
    assert origin.refs("refs/routines/state/outbox-edit/") == []
    [line] = origin.lines()
    return line["bullets"]


def test_racing_machines_apply_each_edit_once_and_in_order(origin):
    clones = [origin.clone() for _ in range(3)]
    together = threading.Barrier(len(clones))
    thread_state = threading.local()
    applied = []

    def now():  # This is first called once a machine has seen the outbox, so all see the edits unclaimed.
        if not hasattr(thread_state, "has_waited"):
            thread_state.has_waited = together.wait(120)
        return clock.now()

    with ThreadPoolExecutor(len(clones)) as pool:
        reports = list(pool.map(lambda clone: send_edits(clone, EditHandler(applied), now), clones))
    assert applied == NAMES
    assert sorted(message for report in reports for message in report) == sorted(
        f"daily: {name}: sent" for name in NAMES
    )
    assert listed(origin) == ["label: sent", "comment: sent", "close: sent"]


@pytest.mark.parametrize(("looks_first", "state"), [(False, "unknown"), (True, "sent")])
def test_an_edit_whose_sender_died_is_not_applied_twice(origin, repo, looks_first, state):
    applied = []
    with pytest.raises(Died):
        send_edits(repo, EditHandler(applied, dies_after="comment"))
    other = origin.clone()
    assert send_edits(other, EditHandler(applied, looks_first=looks_first)) == []
    assert applied == ["label", "comment"]
    send_edits(other, EditHandler(applied, looks_first=looks_first), later)
    assert applied == NAMES
    assert listed(origin) == ["label: sent", f"comment: {state}", "close: sent"]


def test_an_edit_that_must_wait_holds_back_the_next_and_is_no_post(origin, repo):
    applied = []
    report = send_edits(repo, EditHandler(applied, busy_at="comment"))
    assert (applied, report.problems) == (["label"], ["daily: comment: retrying: busy"])
    assert send_edits(repo, EditHandler(applied)) == []
    assert flush(Project.local(repo.path, repo.env)) == []
    send_edits(repo, EditHandler(applied), later)
    assert applied == NAMES
    assert listed(origin) == ["label: sent", "comment: sent", "close: sent"]


def test_kept_attempts_at_posts_keep_their_stored_form(tmp_path):
    stored = {"letter": "run-1", "index": 0, "place": "slack:1f", "done": False, "part": 2, "thread": "7"}
    stored |= {"doubt": None, "error": "busy", "permanent": False, "wait": 60, "recipients": []}
    folder = tmp_path / "post-attempts"
    folder.mkdir()
    (folder / "old.json").write_text(json.dumps({"v": 1, "attempts": [stored]}))
    kept = KeptAttempts(folder, PostAttempt)
    [attempt] = kept.read()["old"]
    assert (attempt.group_id, attempt.part, attempt.error) == ("run-1", 2, "busy")
    kept.keep("new", [attempt])
    stored["refused_upload"] = None
    assert json.loads((folder / "new.json").read_text()) == {"v": 1, "attempts": [stored]}
