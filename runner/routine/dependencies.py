"""Says which routines follow which through `after`. A follower names its upstream routines in that field."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Dependencies:
    """The fleet's `after` fields, with each matrix written out as its members. It has no cycle.

    A follower whose file has an error is included, so that its fires can wait for the file to be mended.
    """

    upstream_by_follower: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def upstream_of(self, name: str) -> Sequence[str]:
        return self.upstream_by_follower.get(name, ())

    def followers_of(self, name: str) -> Sequence[str]:
        return self._followers_by_upstream.get(name, ())

    def all_upstream_of(self, names: Iterable[str]) -> set[str]:
        """Return the routines that any of these follows, directly or through others."""
        return _reachable(self.upstream_by_follower, names)

    def all_followers_of(self, names: Iterable[str]) -> set[str]:
        """Return the routines that follow any of these, directly or through others."""
        return _reachable(self._followers_by_upstream, names)

    @cached_property
    def _followers_by_upstream(self) -> dict[str, list[str]]:
        followers = defaultdict(list)
        for follower, upstream in self.upstream_by_follower.items():
            for name in upstream:
                followers[name].append(follower)
        return followers


def _reachable(edges: Mapping[str, Sequence[str]], starts: Iterable[str]) -> set[str]:
    found: set[str] = set()
    pending = list(starts)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
