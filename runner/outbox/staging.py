"""Decides which posts and which escalation a finished run owes, and puts them in the outbox."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from runner.clock import iso
from runner.ledger.entry import Entry
from runner.ledger.submission import MAX_RESPONSE_LENGTH
from runner.markup.notices import CUT_SHORT
from runner.outbox.destinations import (
    Places,
    delivery_destinations,
    delivery_to_operators,
    escalation_destinations,
    escalation_routine,
    is_named_by_escalation,
    redirected,
)
from runner.outbox.failure_reply import failure_replies
from runner.outbox.items import OutboxItem, Post, PostKind
from runner.routine.channel_lists import is_plain
from runner.routine.definitions import Definitions
from runner.routine.model import Destination, Routine
from runner.state.records import StateRecord, to_document
from runner.state.store import Transaction, UnreadableState

# This takes a routine's name and a text, and queues a fire. It returns why that will not run, or None.
Escalate = Callable[[str, str], str | None]


@dataclass
class _EscalatedFailures(StateRecord):
    told: list[str] = field(default_factory=list)  # These kinds were escalated since the last success.


def posts_for_run(
    definitions: Definitions,
    tx: Transaction,
    routine: Routine,
    entry: Entry,
    *,
    places: Places,
    escalate: Escalate,
) -> list[Post]:
    """Return the posts that a run owes. A new failure is also noted in `tx`, and may call `escalate`."""
    destinations = [] if entry.outcome == "idle" else delivery_destinations(definitions.config, routine)
    posts = [Post(destination.channel, destination.options) for destination in destinations]
    if routine.escalates_to:
        _add_escalation(definitions, tx, routine, entry, escalate, posts)
    # The ordinary posts come first in the list, and only they go back to where a reminder was set.
    for post, destination in zip(posts, redirected(destinations, places), strict=False):
        post.options = destination.options
        post.plain = is_plain(definitions.config, destination)
        post.thread = places.get(post.channel, {}).get("thread")
    if entry.status == "red" and "delivery" in routine.approval:
        # Nobody can approve a red run, so only its escalation goes out, and without its response.
        escalations = [post for post in posts if post.kind == "escalation"]
        posts = [
            replace(post, brief=True)
            for post in escalations
            if is_named_by_escalation(definitions.config, routine, post.channel)
        ]
    if entry.status == "red":
        posts += failure_replies(
            places, [post for post in posts if not post.plain], definitions.config.channels
        )
    return posts


def item_for_run(
    routine: Routine, entry: Entry, posts: list[Post], now: datetime, *, response: str, title: str
) -> OutboxItem:
    """Return the outbox item for a run. It is not sent until the run's line has landed.

    `response` and `title` must be redacted already.
    """
    assert entry.run_id, "only a line that the runner wrote is posted"
    response = response.strip()
    if len(response) > MAX_RESPONSE_LENGTH:
        response = f"{response[:MAX_RESPONSE_LENGTH]}\n\n{CUT_SHORT}"
    item = OutboxItem(
        id=entry.run_id,
        subject=routine.name,
        created=iso(now, "milliseconds"),
        status=entry.status,
        bullets=list(entry.bullets),
        posts=posts,
        is_run=True,
        response=response or None,
        quiet_regex=routine.quiet_response_regex,
        thread_of=routine.name,
        same_thread=routine.target == "same_chat",
        final=False,
        title=title.strip() or None,
        routine_title=routine.title,
    )
    item.posts = list(filter(item.is_fit_for, posts))
    return item


def _add_escalation(
    definitions: Definitions,
    tx: Transaction,
    routine: Routine,
    entry: Entry,
    escalate: Escalate,
    posts: list[Post],
) -> None:
    """Escalate each kind of failure once. When a run then succeeds, announce the recovery."""
    key = f"failing/{tx.names.first(routine.name)}"
    may_write = True
    try:
        failures = tx.read(key, _EscalatedFailures) or _EscalatedFailures()
    except UnreadableState as error:
        # It is better to escalate a failure twice than to hold back the run's result.
        failures = _EscalatedFailures()
        may_write = not error.is_newer
    if entry.status == "red":
        failure = f"{entry.outcome}/{entry.failure_kind}"
        if failure in failures.told:
            return
        if may_write:
            tx.put(key, to_document(replace(failures, told=[*failures.told, failure])))
        _add_posts(posts, escalation_destinations(definitions, routine), "escalation")
        target = escalation_routine(definitions, routine)
        why_not_run = escalate(target, _escalation_text(entry)) if target else None
        if why_not_run:
            _add_posts(posts, delivery_to_operators(definitions.config, routine), "escalation")
    elif failures.told and entry.outcome in ("completed", "idle"):
        tx.delete(key)
        _add_posts(posts, escalation_destinations(definitions, routine), "recovery")


def _escalation_text(entry: Entry) -> str:
    bullets = "".join(f"\n- {bullet}" for bullet in entry.bullets)
    return f"Routine {entry.routine} needs attention. Its run {entry.run_id} ended red:{bullets}"


def _add_posts(posts: list[Post], destinations: list[Destination], kind: PostKind) -> None:
    """Add a brief post of that kind for each destination. One that has a post already gets it relabelled."""
    for destination in destinations:
        ordinary = Post(destination.channel, destination.options)
        if ordinary in posts:
            posts[posts.index(ordinary)].kind = kind
        else:
            posts.append(replace(ordinary, kind=kind, brief=True))
