"""The stored form of posts. An outbox item is what one run or alert has to say, with a post per channel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from runner.outbox import prefixes
from runner.outbox.tasks import Task, TaskGroup, read_groups, save_group
from runner.state.records import StateRecord
from runner.state.store import Transaction

PREFIX = prefixes.POSTS

PostKind = Literal["run", "escalation", "alert", "recovery"]


@dataclass
class Attachment(StateRecord):
    """An output that a run's response links to. Its bytes stay in Git."""

    path: str
    blob: str
    size: int  # For a file in Git LFS, this is the size of its content and not of its pointer.
    targets: list[str]  # The response's links name the file by these paths.
    url: str | None = None
    link_only: bool = False


@dataclass
class Post(Task):
    """The task of sending an outbox item to one channel."""

    channel: str
    options: Mapping[str, Any] = field(default_factory=dict)
    kind: PostKind = "run"
    brief: bool = False  # A brief post leaves out the response.
    part: int = 0  # This is the first part that has not been sent.
    thread: str | None = None
    plain: bool = False  # A plain post is for customers.
    refused_upload: str | None = None  # This says why a link was sent in place of a file.

    @property
    def target(self) -> str:
        return self.channel


@dataclass
class OutboxItem(TaskGroup):
    """The text that one run or alert has to send, stored once, and its posts."""

    key_prefix: ClassVar[str] = PREFIX

    status: str
    bullets: list[str]
    posts: list[Post]
    is_run: bool = False
    response: str | None = None
    link: str | None = None
    quiet_regex: str | None = None
    thread_of: str | None = None  # This names the routine whose stored threads the posts may continue.
    same_thread: bool = False
    final: bool = True  # This is false until `status` and `bullets` have been copied from the landed line.
    recorded: Mapping[str, str] = field(default_factory=dict)  # This is `troubled_posts` as last recorded.
    recorded_at: str | None = None
    about: str | None = None  # An alert is shown under this name, since its subject is only a key.
    title: str | None = None  # The run chose this title.
    routine_title: str | None = None  # A plain post is shown under this name.
    attachments: list[Attachment] = field(default_factory=list)
    commit: str | None = None  # This commit landed the attachments. It is looked up before the first post.

    def is_fit_for(self, post: Post) -> bool:
        """Return whether the post may go out. A plain one is sent only for a run that did its job.

        An amber run's bullets say what went wrong, so such a run must have a response to send instead.
        """
        if not post.plain:
            return True
        has_result = self.status == "green" or (self.status == "amber" and bool(self.response))
        return has_result and post.kind == "run"

    @property
    def tasks(self) -> list[Post]:
        return self.posts

    @property
    def posts_by_label(self) -> dict[str, Post]:
        """The posts by their channel's name. A channel that is used again gets a number after its name."""
        posts: dict[str, Post] = {}
        for number, post in enumerate(self.posts, 1):
            label = f"{post.channel} ({number})" if post.channel in posts else post.channel
            posts[label] = post
        return posts

    @property
    def troubled_posts(self) -> dict[str, str]:
        """The status of each post that has an error, by its label."""
        return {label: post.status for label, post in self.posts_by_label.items() if post.error}


def read_items(tx: Transaction) -> list[OutboxItem]:
    """Return the outbox items, oldest first. A run's item has the name that its routine has now."""
    items = read_groups(tx, OutboxItem)
    for item in items:
        if item.is_run:
            item.subject = tx.names.current(item.subject)
    return items


def save_item(tx: Transaction, item: OutboxItem) -> None:
    """Put an item in the outbox, as part of the transaction that makes its posts owed."""
    save_group(tx, item)


def routines_with_posts_due(view: Transaction, now: datetime) -> set[str]:
    return {item.subject for item in read_items(view) if item.is_run and item.has_due_task(now)}
