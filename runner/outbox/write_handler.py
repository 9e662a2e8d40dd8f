"""The handler for GitHub writes. It makes each run's writes in order, and keeps the run's line in step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from runner.clock import Clock, Deadline
from runner.errors import RunnerError
from runner.github.api import API_URL, GitHub
from runner.github.write_table import ALL_WRITES, EXPIRE
from runner.github.writes.action import StagedWrite, WriteJob, WriteSuperseded, action_named
from runner.github.writes.authorship import Authorship, Marker, hashed
from runner.network import http
from runner.network.failure import ServiceError
from runner.outbox.attempts import TaskAttempt
from runner.outbox.expiries import read_expiry_groups, stage_expiry
from runner.outbox.failure_reply import REPLY_CHANNEL
from runner.outbox.handler import OutboxStep, SendReport, TaskHandler
from runner.outbox.items import OutboxItem, Post, save_item
from runner.outbox.landed_runs import LandedRuns
from runner.outbox.recent_writes import note_taken, note_tried
from runner.outbox.tasks import TOKEN_DURATION
from runner.outbox.write_status import amend_run, note_landed_run
from runner.outbox.writes import WriteGroup, WriteTask, read_write_groups
from runner.redact import Redactor
from runner.state.store import Transaction

_SEND_SECONDS = 120
_MAX_SECONDS_PER_WRITE = 60
# A request that got no clear answer is given this long to finish before the write is repeated.
_WAIT_AFTER_UNKNOWN_SECONDS = 60
_AFTER_FAILED_PUSH = "it was not sent, because the push before it failed"


class OutgoingWrite(NamedTuple):
    write: StagedWrite
    marker: Marker
    is_repeat: bool
    siblings: list[StagedWrite]


@dataclass(frozen=True, kw_only=True)
class WriteAttempt(TaskAttempt):
    url: str | None = None
    login: str | None = None  # This account tried the write.
    is_superseded: bool = False


class WriteHandler(TaskHandler[WriteGroup, OutgoingWrite, WriteAttempt]):
    """Makes GitHub writes. `landed_runs` returns the ledger as a given transaction sees it.

    `requested` names the routines that people start on a pull request, where they expect an answer.
    """

    name = "write"
    status_messages: ClassVar = {
        "sent": "done",
        "superseded": "superseded by a later run's text",
        "retrying": "not done yet, and kept for a later tick",
        "failed": "not done, and will not be retried",
        "unknown": "may not have happened, and will not be sent again",
    }
    attempt_type = WriteAttempt

    def __init__(
        self,
        env: Mapping[str, str],
        redactor: Redactor,
        landed_runs: Callable[[Transaction], LandedRuns],
        clock: Clock,
        requested: Collection[str] = (),
    ) -> None:
        self._requested = requested
        self._env = env
        self._clock = clock
        self._redactor = redactor
        self._landed_runs = lru_cache(maxsize=1)(landed_runs)
        self._logins: dict[str, str] = {}  # The key is the token's variable.

    def read(self, tx: Transaction) -> Sequence[WriteGroup]:
        return read_write_groups(tx)

    def prepare(self, step: OutboxStep, group: WriteGroup) -> bool:
        if group.status is None and not note_landed_run(self._landed_runs(step.tx), group, step.now):
            step.report.warn(f"{group.subject}: its writes wait until its line has landed")
            return False
        if group.status == "red":
            for task in group.writes:
                task.close("failed", "the run was red when it landed")
        has_push_failed = False
        for index, task in enumerate(group.writes):
            if has_push_failed and task.is_open:
                task.close("failed", _AFTER_FAILED_PUSH)
                self.report_task(step.report, group, index)
            has_push_failed |= task.action == "push" and task.state == "failed"
        return True

    def problems(self, group: WriteGroup, index: int) -> list[str]:
        task = group.writes[index]
        if task.action not in ALL_WRITES:
            return ["this version does not know the write; upgrade routine-runner"]
        return [] if self._env.get(task.token_env, "").strip() else [f"{task.token_env} is not set"]

    def leave(self, report: SendReport, group: WriteGroup, index: int, problems: str) -> None:
        # The error makes the run amber until the write is made. The later writes wait with this one.
        group.writes[index].error = group.writes[index].error or problems
        for position in range(index, len(group.writes)):
            if group.writes[position].is_open:
                super().leave(report, group, position, problems)

    def is_safe_to_repeat(self, group: WriteGroup, index: int) -> bool:
        facts = ALL_WRITES.get(group.writes[index].action)
        return facts is None or facts.can_be_looked_for

    def make_job(self, tx: Transaction, group: WriteGroup, index: int) -> OutgoingWrite:
        # Loading is slow, so it comes before the write is taken. See `PostHandler.make_job`.
        task = group.writes[index]
        action_named(task.action)
        http.client()
        note_taken(tx, group, index, self._clock(), TOKEN_DURATION)
        routine = hashed(tx.names.first(group.subject))
        marker = Marker(group.created, group.id, index, routine, hashed(task.fields.get("key", "")))
        is_repeat = bool(task.attempts) or task.state == "sending"
        return OutgoingWrite(staged_write(task), marker, is_repeat, list(map(staged_write, group.writes)))

    def send(self, jobs: Mapping[tuple[str, int], OutgoingWrite]) -> list[WriteAttempt]:
        deadline = Deadline(_SEND_SECONDS)
        attempts = []
        held_up = set()  # These groups have a write that must be tried again before their later ones.
        stopped = set()  # These groups have a failed push, which their later writes may speak of as made.
        for (group_id, index), job in jobs.items():
            attempt = WriteAttempt(group_id=group_id, index=index, done=False)
            if group_id in stopped:
                attempt = replace(attempt, error=_AFTER_FAILED_PUSH, permanent=True)
            elif group_id in held_up:
                attempt = replace(attempt, error="it waits for an earlier write")
            else:
                attempt = self._try(job, attempt, Deadline(_MAX_SECONDS_PER_WRITE, deadline))
            if not (attempt.done or attempt.permanent):
                held_up.add(group_id)
            if attempt.permanent and job.write.action == "push":
                stopped.add(group_id)
            attempts.append(attempt)
        return attempts

    def save_progress(self, tx: Transaction, group: WriteGroup, attempt: WriteAttempt) -> None:
        task = group.writes[attempt.index]
        task.url = attempt.url
        if attempt.is_superseded:
            task.close("quiet")
        elif attempt.url and task.action != EXPIRE.name and "close_after" in task.fields:
            stage_expiry(
                tx,
                group.subject,
                repo=task.repo,
                url=attempt.url,
                close_after=task.fields["close_after"],
                token_env=task.token_env,
                now=self._clock(),
            )
        if task.action == "push" and task.state == "failed" and group.subject in self._requested:
            save_item(tx, _failed_push_reply(group, task))
        if attempt.login:
            note_tried(tx, group, attempt.index, self._clock(), attempt.login)

    def update_ledger(self, step: OutboxStep, group: WriteGroup) -> None:
        amended = amend_run(self._landed_runs(step.tx), group, step.now)
        if amended:
            step.report.amended[group.id] = amended

    def report_task(self, report: SendReport, group: WriteGroup, index: int) -> None:
        task = group.writes[index]
        if task.url:
            report.append(f"{group.subject}: {task.target}: {self.status_messages[task.status]}: {task.url}")
        else:
            super().report_task(report, group, index)

    def _try(self, job: OutgoingWrite, attempt: WriteAttempt, deadline: Deadline) -> WriteAttempt:
        """Try one write. A failure is reported in the attempt."""
        write = job.write
        token = self._env[write.token_env].strip()
        self._redactor.add(token, write.token_env)
        github = GitHub(write.repo, token, self._env.get("GITHUB_API_URL") or API_URL, deadline)
        try:
            if write.token_env not in self._logins:
                self._logins[write.token_env] = github.login()
        except ServiceError as error:
            return self._failed(attempt, error)
        authorship = Authorship(github, self._logins[write.token_env], job.marker)
        attempt = replace(attempt, login=authorship.login)
        write_job = WriteJob(write, github, authorship, job.is_repeat, job.siblings)
        try:
            return _apply(write_job, attempt)
        except ServiceError as error:
            if error.kind != "unknown":
                return self._failed(attempt, error)
            reason = self._redactor.text(str(error))
        if not ALL_WRITES[write.action].can_be_looked_for:
            return replace(attempt, done=True, doubt=reason)
        # The request may still be on its way, so for now the write is only looked for.
        read_only = _ReadOnly(github.repository, github.token, github.api_url, deadline)
        with suppress(ServiceError):
            return _apply(replace(write_job, github=read_only, is_repeat=True), attempt)
        return replace(attempt, error=reason, wait=_WAIT_AFTER_UNKNOWN_SECONDS)

    def _failed(self, attempt: WriteAttempt, error: ServiceError) -> WriteAttempt:
        reason = self._redactor.text(str(error))
        return replace(attempt, error=reason, permanent=error.kind == "permanent", wait=error.retry_after)


class ExpiryHandler(WriteHandler):
    """Closes the posts whose `close_after` has passed. Their runs are over, so no ledger line changes."""

    name = "expiry"

    def read(self, tx: Transaction) -> Sequence[WriteGroup]:
        return read_expiry_groups(tx)

    def prepare(self, step: OutboxStep, group: WriteGroup) -> bool:
        return True

    def update_ledger(self, step: OutboxStep, group: WriteGroup) -> None:
        pass


class _ReadOnly(GitHub):
    """A client with which a write succeeds only if it has already been made."""

    def call(self, method: str, path: str = "", body: Any = None, **params: str) -> Any:
        if method != "GET":
            raise ServiceError("it has not been made", "temporary")
        return super().call(method, path, body, **params)

    def graphql(self, query: str, variables: Mapping[str, Any] | None = None) -> Any:
        if query.startswith("mutation"):
            raise ServiceError("it has not been made", "temporary")
        return super().graphql(query, variables)


def _failed_push_reply(group: WriteGroup, push: WriteTask) -> OutboxItem:
    """Return the comment that tells whoever asked for the run that its changes did not arrive."""
    # A flush with nothing to send starts faster without the Markdown parser.
    from runner.markup.services import literal

    return OutboxItem(
        id=f"push-{group.id}",
        subject=f"unpushed/{group.subject}",
        about=group.subject,
        created=group.created,
        status="amber",
        bullets=[],
        posts=[Post(REPLY_CHANNEL, {"issue": str(push.number)}, kind="alert")],
        response=f"The changes of run `{group.id}` were not pushed: {literal(push.error or '')}",
    )


def _apply(job: WriteJob, attempt: WriteAttempt) -> WriteAttempt:
    """Make the write, and return the attempt as done. Raises ServiceError."""
    try:
        return replace(attempt, done=True, url=action_named(job.write.action).apply(job))
    except WriteSuperseded as superseded:
        return replace(attempt, done=True, url=superseded.url, is_superseded=True)
    except ServiceError:
        raise
    except (RunnerError, LookupError, TypeError) as error:
        # One odd answer, or one damaged document, must not stop the writes of other runs.
        raise ServiceError(f"the write or GitHub's answer could not be read: {error!r}", "unknown") from error


def staged_write(task: WriteTask) -> StagedWrite:
    return StagedWrite(task.action, task.repo, task.number, task.fields, task.token_env, task.cost)
