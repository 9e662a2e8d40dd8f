"""The handler for posts. It connects the outbox's loop to the channels, their threads and the ledger."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

from runner.channels.linked_file import LinkedFile
from runner.channels.message import Message
from runner.clock import Deadline, parse_instant
from runner.errors import RunnerError
from runner.git.remote import Moved
from runner.network.failure import RecipientsDeferred
from runner.outbox.attachments import AttachmentReader
from runner.outbox.attempts import TaskAttempt
from runner.outbox.channel_access import ChannelAccess, redacted_error
from runner.outbox.delivery_status import DeliveryRecorder
from runner.outbox.handler import OutboxStep, SendReport, TaskHandler
from runner.outbox.items import OutboxItem, read_items
from runner.outbox.sender import OutgoingPost, SendResult, load_libraries, seconds_to_send, send_all
from runner.outbox.tasks import MAX_AGE
from runner.outbox.threads import read_thread, save_thread
from runner.redact import Redactor
from runner.routine import quiet
from runner.state.reminders import pin_thread
from runner.state.store import Transaction

# A request that got no clear answer is given this long to finish before it is sent again.
_WAIT_AFTER_UNKNOWN_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class PostAttempt(TaskAttempt):
    """An attempt to send a post, with how far it got."""

    place: str  # This is the channel's `destination_key`.
    part: int  # This is the first part that has not been sent.
    thread: str | None
    recipients: Sequence[str] = ()  # If an email reached only some recipients, this lists the others.
    refused_upload: str | None = None


class PostHandler(TaskHandler[OutboxItem, OutgoingPost, PostAttempt]):
    """Sends posts. `make_recorder` returns the ledger as a given transaction sees it."""

    name = "post"
    status_messages: ClassVar = {
        "sent": "posted",
        "quiet": "not posted: the quiet regex matched",
        "retrying": "not posted yet, and kept for a later tick",
        "failed": "not posted, and will not be retried",
        "unknown": "may not have arrived, and will not be sent again",
    }
    lapsed_error = "the runner stopped while it was posting"
    attempt_type = PostAttempt

    def __init__(
        self,
        channels: ChannelAccess,
        attachments: AttachmentReader,
        redactor: Redactor,
        make_recorder: Callable[[Transaction], DeliveryRecorder],
    ) -> None:
        self._channels = channels
        self._attachments = attachments
        self._redactor = redactor
        # All items in a transaction share one recorder, so the ledger is read once.
        self._recorder = lru_cache(maxsize=1)(make_recorder)

    def read(self, tx: Transaction) -> list[OutboxItem]:
        return read_items(tx)

    def prepare(self, step: OutboxStep, item: OutboxItem) -> bool:
        if not item.final and not self._recorder(step.tx).finalise(item, step.now):
            step.report.warn(f"{item.subject}: its posts wait until its line has landed")
            return False
        self._channels.follow_config(item)
        self._apply_quiet_regex(step, item)
        for post in item.posts:
            if post.is_open and not item.is_fit_for(post):  # The run has landed worse than it was staged.
                post.close("quiet")
                step.report.append(f"{item.subject}: {post.channel}: not posted: the run is {item.status}")
        if item.attachments and item.has_due_task(step.now):
            return self._locate_attachments(step, item)
        return True

    def problems(self, item: OutboxItem, index: int) -> list[str]:
        post = item.posts[index]
        return self._channels.problems(post.channel, post.options)

    def is_safe_to_repeat(self, item: OutboxItem, index: int) -> bool:
        post = item.posts[index]
        channel = self._channels.open(post.channel, post.options)
        return channel is not None and channel.drops_duplicates

    def make_job(self, tx: Transaction, item: OutboxItem, index: int) -> OutgoingPost:
        # Loading is slow, so it comes before the post is taken. If the process died after taking the post,
        # nobody could tell whether it was sent.
        load_libraries()
        post = item.posts[index]
        channel = self._channels.open(post.channel, post.options)
        assert channel, "a post is taken only if its channel has no problems"
        message = message_for(item, index, self._attachments.linked_files(item))
        job = OutgoingPost(channel, message, part=post.part, thread=post.thread)
        if item.thread_of and (item.same_thread or channel.reuses_thread):
            thread = post.thread or read_thread(tx, item.thread_of, channel.destination_key)
            job = replace(job, thread=thread, thread_of=item.thread_of)
        if post.attempts or post.state == "sending":
            job = replace(job, tried_since=parse_instant(item.created))
        return job

    def send(self, jobs: Mapping[tuple[str, int], OutgoingPost]) -> list[PostAttempt]:
        posts = list(jobs.values())
        results = send_all(posts, Deadline(seconds_to_send(posts)))
        return [self._as_attempt(key, jobs[key], result) for key, result in zip(jobs, results, strict=True)]

    def save_progress(self, tx: Transaction, item: OutboxItem, attempt: PostAttempt) -> None:
        post = item.posts[attempt.index]
        post.part = attempt.part
        post.thread = attempt.thread
        post.refused_upload = attempt.refused_upload
        if attempt.recipients:
            post.options = {**post.options, "to": list(attempt.recipients)}
        if item.thread_of and attempt.thread:
            save_thread(tx, item.thread_of, attempt.place, attempt.thread)
            pin_thread(tx, item.id, post.channel, attempt.thread)

    def report_task(self, report: SendReport, item: OutboxItem, index: int) -> None:
        super().report_task(report, item, index)
        post = item.posts[index]
        if post.refused_upload:
            fate = "left out" if post.plain else "linked, not uploaded"
            report.warn(f"{item.subject}: {post.channel}: a file was {fate}: {post.refused_upload}")

    def update_ledger(self, step: OutboxStep, item: OutboxItem) -> None:
        amended = self._recorder(step.tx).amend(item, step.now)
        if amended:
            step.report.amended[item.id] = amended

    def _locate_attachments(self, step: OutboxStep, item: OutboxItem) -> bool:
        """Return False if the item must wait for its files. That holds up no other item, and not for ever."""
        try:
            self._recorder(step.tx).locate_attachments(item)
        except Moved:
            raise  # The transaction starts again from a newer snapshot.
        except RunnerError as error:
            if item.age(step.now) <= MAX_AGE:
                step.report.warn(f"{item.subject}: its posts wait until their files can be read: {error}")
                return False
        return True  # The loop closes posts that are too old.

    def _apply_quiet_regex(self, step: OutboxStep, item: OutboxItem) -> None:
        """Close a green run's posts if the quiet regex matches. A recovery is still posted."""
        regex = item.quiet_regex
        item.quiet_regex = None  # The regex is applied only once.
        text = item.response or "\n".join(item.bullets)
        if not regex or item.status != "green" or not quiet.matches(regex, text):
            return
        for index, post in enumerate(item.posts):
            if post.kind == "run":
                post.close("quiet")
                self.report_task(step.report, item, index)

    def _as_attempt(self, key: tuple[str, int], job: OutgoingPost, result: SendResult) -> PostAttempt:
        item_id, index = key
        attempt = PostAttempt(
            group_id=item_id,
            index=index,
            done=result.done,
            doubt=redacted_error(self._redactor, job.channel, result.doubt) if result.doubt else None,
            place=job.channel.destination_key,
            part=result.part,
            thread=result.thread,
        )
        if result.refused_upload:
            why = redacted_error(self._redactor, job.channel, result.refused_upload)
            attempt = replace(attempt, refused_upload=why)
        error = result.error
        if error is None:
            return attempt
        return replace(
            attempt,
            error=redacted_error(self._redactor, job.channel, error),
            permanent=error.kind == "permanent",
            wait=_WAIT_AFTER_UNKNOWN_SECONDS if error.kind == "unknown" else error.retry_after,
            recipients=error.recipients if isinstance(error, RecipientsDeferred) else (),
        )


def message_for(item: OutboxItem, index: int, files: Sequence[LinkedFile] = ()) -> Message:
    """Return what one of an item's posts says."""
    post = item.posts[index]
    shown_name = item.routine_title if post.plain else item.about
    return Message(
        id=f"{item.id}/{index}",
        kind=post.kind,
        subject=shown_name or item.subject,
        status=item.status,
        day=item.created[:10],
        bullets=item.bullets,
        response=None if post.brief else item.response,
        run_id=item.id if item.is_run else None,
        link=item.link,
        given_title=None if post.brief else item.title,
        files=() if post.brief else files,
        plain=post.plain,
    )
