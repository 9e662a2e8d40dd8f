"""Sends posts to their channels: all channels at once, each post's parts in order, within one deadline.

A part is tried again only if it certainly did not arrive, or if its channel drops duplicates.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from importlib import import_module

from runner import clock
from runner.channels.base import Channel, PostPart
from runner.channels.message import Message
from runner.clock import Deadline
from runner.network import http
from runner.network.failure import RecipientsDeferred, RecipientsRejected, ServiceError

SEND_SECONDS = 7.0  # With the pushes on either side, posting delays a run by ten seconds at most.
# Uploads add to that time. The most that they add is well within the life of a sender's token.
_SECONDS_PER_UPLOAD = 2.0
_SLOW_UPLOAD_BYTES_PER_SECOND = 250_000
_MAX_UPLOAD_SECONDS = 120.0
# A request that started with less time than this would too often end without an answer.
_MIN_REQUEST_SECONDS = 2.0
_PAUSE_SECONDS = 0.5
_MAX_RATE_LIMITED_TRIES = 4
_MAX_FAILED_TRIES = 2
_MAX_PARALLEL_CHANNELS = 64
# After these statuses the service has stopped work on the request. After a 504 it may not have.
_FINISHED_STATUSES = (500, 502)


@dataclass(frozen=True)
class OutgoingPost:
    """A message and the channel that it goes to, with what earlier attempts have learned."""

    channel: Channel
    message: Message
    part: int = 0  # Sending starts at this part.
    thread: str | None = None
    thread_of: str | None = None  # Posts with the same value share the thread that the first one starts.
    tried_since: datetime | None = None  # This is set if the post has been tried before.


@dataclass(frozen=True)
class SendResult:
    """How far a post got. If it is not `done` and has no `error`, the time ran out."""

    done: bool
    part: int  # This is the first part that has not been sent.
    thread: str | None
    error: ServiceError | None = None  # This is what stopped the post.
    # This says why a part that will not be sent again may not have arrived.
    doubt: ServiceError | None = None
    refused_upload: ServiceError | None = None  # This says why a link was sent in place of a file.

    @property
    def problem(self) -> str | None:
        """What went wrong, not yet redacted, or None if the whole post certainly arrived."""
        cause = self.error or self.doubt
        if cause:
            return str(cause)
        return None if self.done else "there was no time to send all of it"

    @property
    def may_have_arrived(self) -> bool:
        return self.done or (self.error is not None and self.error.kind == "unknown")


def load_libraries() -> None:
    """Load the Markdown parser and the HTTP client, which are slow, ahead of the first request."""
    import_module("runner.markup.services")
    with suppress(*http.CLIENT_SETUP_ERRORS):  # Each request will report it.
        http.client()


def seconds_to_send(posts: Sequence[OutgoingPost]) -> float:
    """Return how long these posts may take together."""
    sizes = [file.size for post in posts for file in post.channel.files_to_upload(post.message)]
    upload_seconds = len(sizes) * _SECONDS_PER_UPLOAD + sum(sizes) / _SLOW_UPLOAD_BYTES_PER_SECOND
    return SEND_SECONDS + min(upload_seconds, _MAX_UPLOAD_SECONDS)


def send_all(posts: Sequence[OutgoingPost], deadline: Deadline) -> list[SendResult]:
    """Return a result for each post. Posts to the same channel go one after another, in the order given."""
    indexes_by_channel: dict[str, list[int]] = {}
    for index, post in enumerate(posts):
        indexes_by_channel.setdefault(post.channel.destination_key, []).append(index)
    results: dict[int, SendResult] = {}

    def send_to_one_channel(indexes: list[int]) -> None:
        channel_results = _send_in_order([posts[index] for index in indexes], deadline)
        results.update(zip(indexes, channel_results, strict=True))

    with ThreadPoolExecutor(_MAX_PARALLEL_CHANNELS) as pool:
        list(pool.map(send_to_one_channel, indexes_by_channel.values()))
    return [results[index] for index in range(len(posts))]


def _send_in_order(posts: Sequence[OutgoingPost], deadline: Deadline) -> list[SendResult]:
    results: list[SendResult] = []
    threads: dict[str | None, str | None] = {}
    blocked: ServiceError | None = None
    for post in posts:
        if blocked:  # The channel is down or limited, and asking again would only prolong that.
            results.append(SendResult(done=False, part=post.part, thread=post.thread, error=blocked))
            continue
        if post.thread_of in threads and not post.part:
            post = replace(post, thread=threads[post.thread_of])
        refused_uploads: list[ServiceError] = []
        result = _send(post, deadline, refused_uploads)
        results.append(replace(result, refused_upload=next(iter(refused_uploads), None)))
        if post.thread_of and result.thread:
            threads[post.thread_of] = result.thread
        blocked = _reason_to_hold_back(result)
    return results


def _reason_to_hold_back(result: SendResult) -> ServiceError | None:
    """Return why the channel's other posts should wait, or None.

    If they were sent during an outage, each could end as "unknown" and never be sent again.
    """
    if isinstance(result.error, RecipientsDeferred):
        return None
    if result.error and result.error.kind == "temporary":
        return result.error
    failure = result.error or result.doubt
    if failure and failure.kind == "unknown" and (failure.status or 0) >= 500:
        return ServiceError(f"held back, because {failure}", "temporary")
    return None


def _send(post: OutgoingPost, deadline: Deadline, refused_uploads: list[ServiceError]) -> SendResult:
    """Send the post's remaining parts. A part that may have arrived is noted in `doubt` and not repeated.

    If a link is sent in place of a file, the service's refusal is added to `refused_uploads`.
    """
    index = post.part
    thread = post.thread
    doubt = None
    try:
        parts = post.channel.post_parts(post.message)
        while index < len(parts) and _has_time_for(parts[index], deadline):
            part = replace(parts[index], thread=thread, tried_since=post.tried_since)
            try:
                thread = _send_part_or_link(post.channel, part, deadline, refused_uploads)
            except ServiceError as error:
                if error.kind != "unknown" or post.channel.drops_duplicates:
                    raise
                if doubt and index + 1 < len(parts):  # After a second doubt, the service is taken to be down.
                    held = ServiceError(f"the rest is held back, because {error}", "temporary")
                    return SendResult(done=False, part=index + 1, thread=thread, error=held, doubt=doubt)
                doubt = error
            index += 1
        return SendResult(done=index >= len(parts), part=index, thread=thread, doubt=doubt)
    except ServiceError as error:
        return SendResult(done=False, part=index, thread=thread, error=error, doubt=doubt)
    except Exception as error:  # An answer of an unexpected shape must not stop the other posts.
        doubt = ServiceError(f"unexpected answer: {error!r}", "unknown")
        # `done` with a doubt closes the post as "unknown", so that none of it is sent again.
        return SendResult(done=True, part=index, thread=thread, doubt=doubt)


def _has_time_for(part: PostPart, deadline: Deadline) -> bool:
    """Return whether to start on the part. One that the deadline cut off would never be sent again."""
    upload_seconds = sum(file.size for file in part.files) / _SLOW_UPLOAD_BYTES_PER_SECOND
    return deadline.remaining() >= _MIN_REQUEST_SECONDS + upload_seconds


def _send_part_or_link(
    channel: Channel, part: PostPart, deadline: Deadline, refused_uploads: list[ServiceError]
) -> str | None:
    try:
        return _send_part(channel, part, deadline)
    except ServiceError as error:
        if not part.files or error.kind != "permanent" or isinstance(error, RecipientsRejected):
            raise
        # A plain post links to no file, so a part that was only an upload has nothing left to say.
        is_empty = part.message.plain and part.index > 0
        thread = part.thread if is_empty else _send_part(channel, replace(part, files=()), deadline)
        refused_uploads.append(error)
        return thread


def _send_part(channel: Channel, part: PostPart, deadline: Deadline) -> str | None:
    try:
        return _send_with_retries(channel, part, deadline)
    except ServiceError as error:
        joins_old_thread = part.index == 0 and bool(part.thread)
        if not (error.kind == "permanent" and joins_old_thread and channel.threads_can_vanish):
            raise
    # The earlier thread may have been deleted, so a new one is started.
    return _send_with_retries(channel, replace(part, thread=None), deadline)


def _send_with_retries(channel: Channel, part: PostPart, deadline: Deadline) -> str | None:
    tries = 0
    started = clock.now()
    while True:
        try:
            return channel.upload(part, deadline) if part.files else channel.send(part, deadline)
        except ServiceError as error:
            if isinstance(error, RecipientsDeferred):
                raise
            repeatable = error.kind == "temporary"
            if error.kind == "unknown" and channel.drops_duplicates:
                repeatable = error.status in _FINISHED_STATUSES
                part = replace(part, tried_since=part.tried_since or started)
            tries += 1
            max_tries = _MAX_FAILED_TRIES if error.retry_after is None else _MAX_RATE_LIMITED_TRIES
            pause = _PAUSE_SECONDS if error.retry_after is None else error.retry_after
            if not repeatable or tries >= max_tries or pause + _MIN_REQUEST_SECONDS > deadline.remaining():
                raise
            deadline.sleep(pause)
