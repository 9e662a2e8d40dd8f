"""Keeps a run's posts and its ledger line in step with each other."""

from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from urllib.parse import quote

from runner.delivery.github_api import repository_slug, web_url
from runner.engine.project import Project
from runner.ledger.bullets import fit_bullet
from runner.ledger.entry import Entry
from runner.ledger.reader import Reader
from runner.ledger.submission import Submission
from runner.state.outbox import Letter
from runner.state.store import Transaction

# Listing refs is not atomic, so a line that is just landing can seem to be neither parked nor landed.
_LANDING = timedelta(minutes=5)
_PHRASES = {"retrying": "failed and will be retried", "failed": "failed", "unknown": "may not have arrived"}


class Lines:
    """The ledger as one transaction sees it. It is read only if a letter needs it."""

    def __init__(self, project: Project, tx: Transaction) -> None:
        self._project = project
        self._tx = tx

    def finalise(self, letter: Letter) -> bool:
        """Make the letter say what landed, which may be lower than was staged. False until it has."""
        if letter.id in self._parked:
            return False
        if entry := self._entry(letter):
            letter.status, letter.bullets, letter.link = entry.status, list(entry.bullets), self._link(entry)
        letter.final = bool(entry) or letter.age(self._project.clock()) > _LANDING
        return letter.final

    def amend(self, letter: Letter) -> None:
        """Add a line if a post has begun or ceased to be in trouble. A post that just works adds none."""
        trouble = letter.trouble
        if not letter.is_run or trouble == letter.recorded:
            return
        # An earlier amendment may still be parked; this one then lands after it.
        if entry := self._entry(letter):
            letter.recorded = trouble
            self._tx.record(Submission(amended(entry, letter)))

    @cached_property
    def _parked(self) -> set[str]:
        return set(self._project.ledger.parked_run_ids(self._tx.snapshot))

    @cached_property
    def _reader(self) -> Reader:
        return self._project.ledger.reader(self._tx.snapshot)

    def _entry(self, letter: Letter) -> Entry | None:
        return next((e for e in self._reader.newest_first(letter.subject) if e.run_id == letter.id), None)

    def _link(self, entry: Entry) -> str | None:
        project, layout = self._project, self._reader.layout
        if not (slug := repository_slug(project.env, project.remote.url)):
            return None
        branch = (project.storage.ledger_branch or self._tx.snapshot.default_branch).removeprefix(
            "refs/heads/"
        )
        path = layout.record_path(entry) if self._reader.record(entry) else layout.lines_path(entry)
        return f"{web_url(project.env)}/{quote(f'{slug}/blob/{branch}/{path}')}"


def amended(entry: Entry, letter: Letter) -> Entry:
    """The run as it landed, but amber in place of green while any post is in trouble."""
    posts = letter.labelled
    delivery = {
        label: {"state": post.standing} | ({"error": post.error} if post.error else {})
        for label, post in posts.items()
    }
    entry = replace(entry, delivery=delivery)
    if letter.status != "green":
        return entry
    if not (trouble := letter.trouble):
        return replace(entry, status="green", bullets=tuple(letter.bullets))
    label, *others = trouble
    also = f" (also {', '.join(others)})" if others else ""
    why = fit_bullet(f"The post to {label}{also} {_PHRASES[trouble[label]]}: {posts[label].error}")
    return replace(entry, status="amber", bullets=(*letter.bullets[:2], why))
