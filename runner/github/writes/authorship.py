"""Signs what a write posts, and finds it again, so that a repeat posts nothing twice.

A post ends in a hidden marker that names its routine, its run and its key. Anyone can copy or predict such a
marker, so it counts only in a post whose author could have made the write anyway: the runner's own account,
the account of the repository's workflows, or a person with write access.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from runner.clock import iso, parse_instant
from runner.github.api import GitHub
from runner.network.failure import ServiceError
from runner.own_post_marks import is_marked, marked

ACTIONS_LOGIN = "github-actions[bot]"

_CLOCK_SKEW = timedelta(minutes=10)
_MARKER = re.compile(r"\n\r?\n<!-- routine-write (\S+) (\S+) (\d{1,9}) (\w+) (\w+) -->\s*\Z")
_LAST_LINE = "<!-- routine-runner "


class Marker(NamedTuple):
    """Names one write. Markers sort in the order in which their writes were staged."""

    staged_at: str
    run_id: str
    position: int  # This is the write's place among those of its run.
    routine: str  # This and `key` are hashes.
    key: str

    def added_to(self, body: str) -> str:
        return marked(f"{body}\n\n<!-- routine-write {' '.join(map(str, self))} -->")


class OwnPost(NamedTuple):
    """An issue, comment, review or discussion that one of the routine's writes made."""

    post: Mapping[str, Any]
    marker: Marker


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def marker_in(body: str | None) -> Marker | None:
    """Return a post's marker. One that the post merely quotes is never in the last place."""
    match = _MARKER.search((body or "").rpartition(_LAST_LINE)[0])
    return Marker(match[1], match[2], int(match[3]), match[4], match[5]) if match else None


def without_markers(body: str) -> str:
    """Return a post's text without the hidden lines that the runner put at its end."""
    return _MARKER.sub("", body.rpartition(_LAST_LINE)[0]) if is_marked(body) else body


@dataclass(frozen=True)
class Authorship:
    """Tells one write's posts, and its routine's, from those of other people."""

    github: GitHub
    login: str  # This is the account that the token belongs to.
    marker: Marker

    @property
    def staged_at(self) -> datetime:
        return parse_instant(self.marker.staged_at)

    @property
    def since(self) -> str:
        """A time before which this write cannot have been made, even by GitHub's clock."""
        return iso(self.staged_at - _CLOCK_SKEW)

    def sign(self, body: str) -> str:
        return self.marker.added_to(body)

    def own_posts(self, posts: Iterable[Mapping[str, Any]]) -> Iterator[OwnPost]:
        """Yield the posts that the routine made, in any run. Each needs a `body` and a `user`."""
        for post in posts:
            marker = marker_in(post.get("body"))
            if marker and marker.routine == self.marker.routine and self.is_trusted(post.get("user")):
                yield OwnPost(post, marker)

    def made_already(self, posts: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
        """Return the post that an earlier try at this very write made, or None."""
        return next((own.post for own in self.own_posts(posts) if own.marker == self.marker), None)

    def is_older_run(self, marker: Marker) -> bool:
        return marker.run_id != self.marker.run_id and marker < self.marker

    def is_trusted(self, user: Mapping[str, Any] | None) -> bool:
        login = (user or {}).get("login")
        if not login:
            return False
        try:
            # Another machine may have used another token.
            return login in (self.login, ACTIONS_LOGIN) or self.github.can_write(login)
        except ServiceError as error:
            # A token without write access may not ask. That must not let a stranger's post fail the write.
            if error.kind == "permanent":
                return False
            raise
