"""Sends what is due in the outbox. This module is why a post, or any other task, is not sent twice.

Every task goes through three steps:

1. Take. One push marks the task as "sending", under a random token. The push is a compare-and-swap, so
   when processes race only one of them wins, and the others then see that the task is taken. A run's
   own posts are usually taken in the push that lands its result.
2. Send. Only the winner calls the service, and only after its push has succeeded.
3. Record. A second push closes the task. It puts the task back to "waiting" only if the handler knows that
   a repeat is safe. Until that push succeeds the result is kept in this clone, and the next flush here
   records it before it takes anything.

If the process dies between steps 1 and 3, the token lapses and nobody can tell whether the service got the
task. It is then closed as "unknown" and not sent again, unless its handler says that a repeat is harmless
because the service drops duplicates, or because the handler first looks for the task at the service. See
`_close_if_unsendable`.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

from runner.clock import Clock, Deadline
from runner.errors import RunnerError
from runner.git.remote import Moved, Snapshot
from runner.ledger.ledger import Ledger
from runner.outbox.attempts import AttemptT, KeptAttempts, TaskAttempt
from runner.outbox.handler import JobT, OutboxStep, SendReport, TaskHandler
from runner.outbox.tasks import MAX_AGE, TOKEN_DURATION, GroupT, Task, save_group
from runner.state.outage import outage_deadline
from runner.state.store import Store, Transaction
from runner.state.transactions import transact_and_land

T = TypeVar("T")

# If a process dies, nobody knows which of its tasks were sent. So it takes only what it is likely to send.
_MAX_TAKEN_PER_TARGET = 25


class OutboxLoop(Generic[GroupT, JobT, AttemptT]):
    """Sends the due tasks of one kind.

    `wanted` chooses the groups to send. `local_dir` is the folder in which this clone keeps its own files.
    """

    def __init__(
        self,
        handler: TaskHandler[GroupT, JobT, AttemptT],
        wanted: Callable[[GroupT], bool],
        *,
        store: Store,
        ledger: Ledger,
        local_dir: Path,
        env: Mapping[str, str],
        clock: Clock,
    ) -> None:
        self._handler = handler
        self._wanted = wanted
        self._store = store
        self._ledger = ledger
        self._kept = KeptAttempts(local_dir / f"{handler.name}-attempts", handler.attempt_type)
        self._env = env
        self._clock = clock
        self._report = SendReport()
        self._taken_early: dict[str, tuple[OutboxStep, dict[tuple[str, int], JobT]]] = {}  # It is by token.

    def take_in(self, tx: Transaction) -> None:
        """Take the due tasks in a transaction that the caller pushes. It must then call `send_taken`."""
        send_token = secrets.token_hex(8)
        step = OutboxStep(tx, self._clock())
        # The tasks stay as they were staged, and `send_due` meets the same fault and reports it.
        with suppress(RunnerError, OSError):
            self._taken_early[send_token] = step, self._take(step, send_token)

    def send_taken(self) -> SendReport | None:
        """Send what `take_in` took. Returns None if it took nothing in a transaction that was saved."""
        report = None
        while self._taken_early:
            send_token, (step, jobs) = self._taken_early.popitem()
            if not step.tx.this_try.is_saved:
                self._kept.keep(send_token, [])  # The push may yet turn out to have taken effect.
                continue
            report = self._report
            report.merge(step.report)
            try:
                self._send_and_record(send_token, jobs)
            except RunnerError as error:
                report.warn(f"the outbox is left for a later tick: {error}")
        return report

    def send_due(self, snapshot: Snapshot | None = None) -> SendReport:
        """Send what is due. Failures come back as messages, and are not raised.

        If a recent `snapshot` shows that nothing is due, the remote is not asked again.
        """
        try:
            unrecorded = self._kept.read()
            for send_token, attempts in unrecorded.items():
                self._record(send_token, attempts)
            may_have_work = bool(unrecorded) or snapshot is None or self._has_due_task(snapshot)
            while may_have_work:
                may_have_work = self._take_send_and_record()
        except RunnerError as error:
            self._report.warn(f"the outbox is left for a later tick: {error}")
        return self._report

    def _take_send_and_record(self) -> bool:
        """Take, send and record once. Return whether a group that is sent in order has its next task due."""
        send_token = secrets.token_hex(8)
        try:
            jobs = self._transact(lambda step: self._take(step, send_token))
        except RunnerError:
            self._kept.keep(send_token, [])  # The token may have reached the remote, though nothing was sent.
            raise
        return self._send_and_record(send_token, jobs)

    def _send_and_record(self, send_token: str, jobs: Mapping[tuple[str, int], JobT]) -> bool:
        if not jobs:
            return False
        attempts = self._handler.send(jobs)
        self._kept.keep(send_token, attempts)
        return self._record(send_token, attempts, outage_deadline(self._env, TOKEN_DURATION.total_seconds()))

    def _take(self, step: OutboxStep, send_token: str) -> dict[tuple[str, int], JobT]:
        """Mark the due tasks as sending. Return their jobs, by group id and index."""
        jobs = {}
        taken: Counter[str] = Counter()
        for group in self._due_groups(step.tx, step.now):
            if not self._handler.prepare(step, group):
                continue
            follows_another = False
            for index, task in enumerate(group.tasks):
                if follows_another and not self._handler.is_safe_to_repeat(group, index):
                    break  # A death during an earlier task would leave this one in doubt, though never sent.
                has_room = taken[task.target] < _MAX_TAKEN_PER_TARGET
                if task.is_due(step.now) and has_room and self._check_or_close(step, group, index):
                    jobs[group.id, index] = self._handler.make_job(step.tx, group, index)
                    task.take(send_token, step.now)
                    taken[task.target] += 1
                    follows_another = group.in_order
                elif group.in_order and task.is_open:
                    break
            self._save(step, group)
        return jobs

    def _check_or_close(self, step: OutboxStep, group: GroupT, index: int) -> bool:
        """Return whether this machine may send a due task. Close one that nobody may send, and report why."""
        task = group.tasks[index]
        problems = "; ".join(self._handler.problems(group, index))
        self._close_if_unsendable(group, index, step.now, problems)
        if not task.is_open:
            self._handler.report_task(step.report, group, index)
            return False
        if problems:
            self._handler.leave(step.report, group, index, problems)
            return False
        return True

    def _close_if_unsendable(self, group: GroupT, index: int, now: datetime, problems: str) -> None:
        """Close a due task that may already have arrived, or that is too old to be worth sending."""
        task = group.tasks[index]
        token_has_lapsed = task.state == "sending"
        if token_has_lapsed and not self._handler.is_safe_to_repeat(group, index):
            task.close("unknown", self._handler.lapsed_error)
        elif group.age(now) > MAX_AGE:
            reason = task.error or problems or "no tick could send it"
            task.close("failed", f"gave up after {MAX_AGE.days} days: {reason}")

    def _record(self, send_token: str, attempts: Sequence[AttemptT], outage: Deadline | None = None) -> bool:
        """Push a token's results. Return whether a group that is sent in order has its next task due."""
        has_next_task = self._transact(
            lambda step: self._apply_attempts(step, send_token, attempts), outage, from_known=True
        )
        self._kept.forget(send_token)
        return has_next_task

    def _apply_attempts(self, step: OutboxStep, send_token: str, attempts: Sequence[AttemptT]) -> bool:
        """Update the tasks that still have this token. One that lapsed and was dealt with is left alone."""
        attempts_by_task = {(attempt.group_id, attempt.index): attempt for attempt in attempts}
        has_next_task = False
        for group in self._handler.read(step.tx):
            taken = [(index, task) for index, task in enumerate(group.tasks) if task.send_token == send_token]
            for index, task in taken:
                attempt = attempts_by_task.get((group.id, index))
                if attempt is None:
                    task.postpone("the remote went out of reach before it was sent", step.now)
                    continue
                _close_or_postpone(task, attempt, step.now)
                self._handler.save_progress(step.tx, group, attempt)
                self._handler.report_task(step.report, group, index)
            if taken:
                all_closed = not any(task.is_open for _, task in taken)
                if group.in_order and all_closed and group.has_due_task(step.now):
                    has_next_task = True
                self._save(step, group)
        return has_next_task

    def _has_due_task(self, snapshot: Snapshot) -> bool:
        try:
            return bool(self._due_groups(self._store.view(snapshot), self._clock()))
        except Moved:  # The snapshot is too old to read, so only a new look can tell.
            return True

    def _due_groups(self, tx: Transaction, now: datetime) -> list[GroupT]:
        return [group for group in self._handler.read(tx) if self._wanted(group) and group.has_due_task(now)]

    def _save(self, step: OutboxStep, group: GroupT) -> None:
        self._handler.update_ledger(step, group)
        save_group(step.tx, group)

    def _transact(
        self, change: Callable[[OutboxStep], T], outage: Deadline | None = None, *, from_known: bool = False
    ) -> T:
        """Push a change by compare-and-swap. Only the try that takes effect is reported."""

        def try_change(tx: Transaction) -> tuple[T, SendReport]:
            step = OutboxStep(tx, self._clock())
            return change(step), step.report

        (result, report), _ = transact_and_land(
            self._store, self._ledger, try_change, outage, from_known=from_known
        )
        self._report.merge(report)
        return result


def _close_or_postpone(task: Task, attempt: TaskAttempt, now: datetime) -> None:
    task.doubt = attempt.doubt or task.doubt
    if attempt.done:
        task.close("unknown" if task.doubt else "sent", task.doubt)
    elif attempt.permanent:
        task.close("failed", attempt.error)
    else:
        task.postpone(attempt.error or "there was no time to send all of it", now, attempt.wait)
