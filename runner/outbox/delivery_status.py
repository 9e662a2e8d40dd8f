"""Keeps a run's posts and its ledger entry in step.

A post reports the run as it landed in the ledger. In turn, a green run is amber for as long as one of its
posts is in trouble, which means that the post failed, waits for a retry or may not have arrived.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from textwrap import shorten
from urllib.parse import quote

from runner.git.remote import Remote
from runner.github.names import repository_slug, web_url
from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.outbox.attachments import landed_attachments, landing_commit
from runner.outbox.items import OutboxItem
from runner.outbox.landed_runs import MAX_REASON_LENGTH, MAX_WAIT_FOR_LINE, TROUBLE_PHRASES, LandedRuns
from runner.state.store import Transaction


class DeliveryRecorder:
    """Reads and amends the ledger within one transaction. Nothing is read until an item needs it."""

    def __init__(
        self,
        tx: Transaction,
        *,
        ledger: Ledger,
        ledger_branch: str | None,
        remote: Remote,
        env: Mapping[str, str],
    ) -> None:
        self._tx = tx
        self._runs = LandedRuns(tx, ledger)
        self._ledger = ledger
        self._ledger_branch = ledger_branch
        self._remote = remote
        self._env = env

    def finalise(self, item: OutboxItem, now: datetime) -> bool:
        """Copy the run's landed status and bullets into the item. Return False if it has yet to land.

        The status can be worse than the one that was staged, if the run's files could not be published.
        """
        if item.id in self._runs.parked_run_ids:
            return False
        entry = self._runs.entry_of(item)
        if entry:
            item.status = entry.status
            item.bullets = list(entry.bullets)
            item.link = self._link(entry)
        item.final = entry is not None or item.age(now) > MAX_WAIT_FOR_LINE
        return item.final

    def locate_attachments(self, item: OutboxItem) -> None:
        """Bring the commit that landed the item's files into this clone, and note it in the item.

        Files that did not land are dropped. That happens only once, since a retry must send the same parts.
        """
        entry = self._runs.entry_of(item)
        tip = self._ledger.tip(self._tx.snapshot)
        commit = None
        if entry and tip:
            commit = landing_commit(self._remote, tip, self._runs.reader.layout.record_path(entry))
        if item.commit:
            return
        if commit is None or item.status == "red":
            item.attachments = []
            return
        item.commit = commit
        item.attachments = landed_attachments(item.attachments, self._remote.repository, commit)
        for attachment in item.attachments:
            attachment.url = self._file_url(commit, attachment.path)

    def amend(self, item: OutboxItem, now: datetime) -> Entry | None:
        """Add a ledger line if a post has begun or ceased to be in trouble, and return the amended run.

        A post that simply works adds no line, and then the result is None.
        """
        if not item.is_run or item.troubled_posts == item.recorded:
            return None
        entry = self._runs.entry_of(item)
        if entry is None:
            return None
        item.recorded = item.troubled_posts
        run = _with_delivery_status(entry, item)
        item.recorded_at = self._runs.amend(run, item.recorded_at, now)
        return run

    def _link(self, entry: Entry) -> str | None:
        """Return the address of the run's record on GitHub, or None if the remote is elsewhere."""
        if not repository_slug(self._env, self._remote.url):
            return None
        reader = self._runs.reader
        if reader.record(entry):
            # The link names a commit, because a post outlives the record's time on the branch's tip.
            commit = reader.record_commit(entry) or self._ledger.tip(self._tx.snapshot)
            return self._file_url(str(commit), reader.layout.record_path(entry))
        ref = self._ledger_branch or self._tx.snapshot.default_branch
        return self._file_url(ref.removeprefix("refs/heads/"), reader.layout.lines_path(entry))

    def _file_url(self, revision: str, path: str) -> str | None:
        slug = repository_slug(self._env, self._remote.url)
        return f"{web_url(self._env)}/{quote(f'{slug}/blob/{revision}/{path}')}" if slug else None


def _with_delivery_status(entry: Entry, item: OutboxItem) -> Entry:
    """Return the run with the state of each post. A green run is amber while any post is in trouble."""
    delivery = {}
    for label, post in item.posts_by_label.items():
        delivery[label] = {"state": post.status}
        if post.error:
            delivery[label]["error"] = post.error
    entry = replace(entry, delivery=delivery)
    if item.status != "green" or any("error" in task for task in (*entry.github, *entry.calls)):
        return entry
    as_landed = replace(entry, status="green", bullets=tuple(item.bullets))
    if not item.troubled_posts:
        return as_landed
    # Only the bullets are kept. The note that `lowered` adds would stop a later line from restoring green.
    bullets = as_landed.lowered(_reason_for_amber(item), "").bullets
    return replace(entry, status="amber", bullets=bullets)


def _reason_for_amber(item: OutboxItem) -> str:
    label, *others = item.troubled_posts
    post = item.posts_by_label[label]
    also = f" and {len(others)} more" if others else ""
    reason = f"the post to {label}{also} {TROUBLE_PHRASES[post.status]}: {post.error}"
    return shorten(reason, MAX_REASON_LENGTH, placeholder="…")
