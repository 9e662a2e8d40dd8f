"""Sends one alert when an incident starts and one when it ends, whether or not Git is working.

An open incident is remembered on the remote, and its alert goes through the outbox. If the remote cannot
be reached, the alert is sent at once and the incident is remembered in this clone instead.
"""

import secrets
from collections.abc import Callable
from pathlib import Path

from runner.clock import Clock, Deadline, iso
from runner.errors import RunnerError
from runner.outbox.channel_access import ChannelAccess, redacted_error
from runner.outbox.destinations import (
    alert_destinations,
    delivery_to_operators,
    escalation_destinations,
    is_named_by_escalation,
)
from runner.outbox.items import OutboxItem, Post, PostKind, save_item
from runner.outbox.open_incidents import INCIDENT_PREFIX, local_marker
from runner.outbox.post_handler import message_for
from runner.outbox.sender import SEND_SECONDS, OutgoingPost, send_all
from runner.redact import Redactor
from runner.routine.definitions import Definitions
from runner.routine.model import Destination, Routine
from runner.state.store import Store, Transaction

_MAX_TEXT_LENGTH = 20_000


def routine_of(incident: str) -> str | None:
    """Return the NAME in `unsaved/NAME`, `tripped/NAME`, `drift/NAME/STATE` or `watchdog/NAME/STATE`."""
    kind, _, name = incident.partition("/")
    if kind in ("drift", "watchdog"):
        name = name.rpartition("/")[0]
    return name or None


class IncidentAlerts:
    """Opens and closes incidents. In each method, `starts` is true to open one and false to close it.

    `send_staged` sends the alerts that are in the outbox, and returns messages for the user.
    """

    def __init__(
        self,
        *,
        definitions: Definitions,
        store: Store,
        channels: ChannelAccess,
        redactor: Redactor,
        clock: Clock,
        local_dir: Path,
        send_staged: Callable[[], list[str]],
    ) -> None:
        self._definitions = definitions
        self._store = store
        self._channels = channels
        self._redactor = redactor
        self._clock = clock
        self._local_dir = local_dir
        self._send_staged = send_staged

    def stage(
        self, tx: Transaction, incident: str, text: str, routine: Routine | None, *, starts: bool
    ) -> None:
        """Make the change in `tx`. If it is news, the alert goes in the outbox for a later flush."""
        item = self._make_item(incident, text, routine, starts=starts)
        if item:
            _stage_if_news(tx, item, starts=starts, is_open_locally=False)

    def announce(self, incident: str, text: str, routine: Routine | None, *, starts: bool) -> list[str]:
        """Make the change and, if it is news, send the alert now. Return messages for the user."""
        item = self._make_item(incident, text, routine, starts=starts)
        if item is None:
            return []
        marker = local_marker(self._local_dir, incident)
        is_open_locally = marker.exists()
        try:
            is_news = self._store.transact(
                lambda tx: _stage_if_news(tx, item, starts=starts, is_open_locally=is_open_locally)
            )
        except RunnerError:
            if starts == is_open_locally:
                return []
            return self._send_without_git(item, marker, starts=starts)
        marker.unlink(missing_ok=True)
        return self._send_staged() if is_news else []

    def _make_item(
        self, incident: str, text: str, routine: Routine | None, *, starts: bool
    ) -> OutboxItem | None:
        """Return the alert as an outbox item, or None if there is nobody to tell."""
        destinations = self._destinations(routine)
        if not destinations:
            return None
        name = routine_of(incident)
        kind: PostKind = "alert" if starts else "recovery"
        return OutboxItem(
            id=f"alert-{secrets.token_hex(8)}",
            subject=incident,
            about=self._definitions.storage.names.current(name) if name else "The fleet",
            created=iso(self._clock(), "milliseconds"),
            status="red" if starts else "green",
            bullets=[],
            posts=[Post(destination.channel, destination.options, kind) for destination in destinations],
            response=self._redactor.text(text)[:_MAX_TEXT_LENGTH],
        )

    def _destinations(self, routine: Routine | None) -> list[Destination]:
        config = self._definitions.config
        if config.alerts:
            return alert_destinations(config)
        if routine is None:
            return []
        escalation = escalation_destinations(self._definitions, routine)
        if "delivery" in routine.approval:
            return [each for each in escalation if is_named_by_escalation(config, routine, each.channel)]
        return escalation or delivery_to_operators(config, routine)

    def _send_without_git(self, item: OutboxItem, marker: Path, *, starts: bool) -> list[str]:
        messages = []
        jobs = []
        for index, post in enumerate(item.posts):
            problems = self._channels.problems(post.channel, post.options)
            channel = self._channels.open(post.channel, post.options)
            if channel and not problems:
                jobs.append(OutgoingPost(channel, message_for(item, index)))
            else:
                messages.append(f"{item.subject}: {post.channel}: not posted: {'; '.join(problems)}")
        results = send_all(jobs, Deadline(SEND_SECONDS))
        for job, result in zip(jobs, results, strict=True):
            outcome = (
                redacted_error(self._redactor, job.channel, result.problem) if result.problem else "posted"
            )
            messages.append(f"{item.subject}: {job.channel.spec.name}: {outcome}")
        # The marker changes even if the alert only may have arrived. Otherwise the next call would send it
        # again under a new id, and no service could tell that it is a repeat.
        if any(result.may_have_arrived for result in results):
            if starts:
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
            else:
                marker.unlink(missing_ok=True)
        return messages


def _stage_if_news(tx: Transaction, item: OutboxItem, *, starts: bool, is_open_locally: bool) -> bool:
    """Open or close the item's incident. If that is news, put the item in the outbox and return True."""
    key = INCIDENT_PREFIX + item.subject
    is_open_on_remote = tx.has(key)
    if not starts:
        tx.delete(key)
    elif not is_open_on_remote:
        tx.put(key, {"since": item.created})
    was_open = is_open_on_remote or is_open_locally
    is_news = starts != was_open
    if is_news:
        save_item(tx, item)
    return is_news
