"""Finds two members of a matrix whose output globs can match the same file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from runner import globs

_WILDCARD = re.compile(r"[*?\[\]]")
_ANY_DEPTH = "**"


class OwnedGlob(NamedTuple):
    owner: str
    pattern: str


class _Wildcard(NamedTuple):
    """A path segment that holds a wildcard, with the plain text at its two ends."""

    segment: str
    start: str
    end: str

    @classmethod
    def of(cls, segment: str) -> "_Wildcard":
        plain_parts = _WILDCARD.split(segment)
        return cls(segment, plain_parts[0], plain_parts[-1])

    def may_overlap(self, other: "_Wildcard") -> bool:
        """Only the ends are compared, so the answer may be a needless yes, but never a wrong no."""
        ends_agree = self.end.endswith(other.end) or other.end.endswith(self.end)
        return ends_agree and (self.start.startswith(other.start) or other.start.startswith(self.start))


@dataclass(eq=False)
class _Node:
    """A node in a tree of the globs' segments. With that tree, no glob is compared with every other."""

    plain: dict[str, "_Node"] = field(default_factory=dict)
    wild: dict[_Wildcard, "_Node"] = field(default_factory=dict)
    any_depth: "_Node | None" = None
    is_any_depth: bool = False
    glob: OwnedGlob | None = None  # This glob ends here.

    def add(self, segments: Iterable[str], glob: OwnedGlob) -> None:
        node = self
        for segment in segments:
            if segment == _ANY_DEPTH:
                node.any_depth = node.any_depth or _Node(is_any_depth=True)
                node = node.any_depth
            elif _WILDCARD.search(segment):
                node = node.wild.setdefault(_Wildcard.of(segment), _Node())
            else:
                node = node.plain.setdefault(segment, _Node())
        node.glob = glob

    def find_overlap(self, segments: tuple[str, ...]) -> OwnedGlob | None:
        """Return a glob of the tree that can match a path which these segments match."""
        pending = [(self, 0)]
        seen = set(pending)
        while pending:
            node, position = pending.pop()
            if node.glob and position == len(segments):
                return node.glob
            for step in node._steps(segments, position):
                if step not in seen:
                    seen.add(step)
                    pending.append(step)
        return None

    def _steps(self, segments: tuple[str, ...], position: int) -> Iterator[tuple["_Node", int]]:
        """Yield each node, with a position in `segments`, that the comparison can go on from."""
        if self.any_depth:
            yield self.any_depth, position
        if position == len(segments):
            return
        segment = segments[position]
        if self.is_any_depth or segment == _ANY_DEPTH:
            yield self, position + 1
        for child in self._children_overlapping(segment):
            yield child, position if segment == _ANY_DEPTH else position + 1

    def _children_overlapping(self, segment: str) -> list["_Node"]:
        if _WILDCARD.search(segment):
            wildcard = _Wildcard.of(segment)
            plain = [child for name, child in self.plain.items() if fnmatchcase(name, segment)]
            return plain + [child for other, child in self.wild.items() if wildcard.may_overlap(other)]
        wild = [child for other, child in self.wild.items() if fnmatchcase(segment, other.segment)]
        return [self.plain[segment], *wild] if segment in self.plain else wild


def first_overlap(patterns: Mapping[str, Iterable[str]]) -> tuple[OwnedGlob, OwnedGlob] | None:
    """Return two globs of different owners that can match one path. `patterns` has each owner's globs."""
    tree = _Node()
    for owner, own_patterns in patterns.items():
        own = [
            (segments, OwnedGlob(owner, pattern))
            for pattern in own_patterns
            for segments in globs.alternatives(pattern)
        ]
        for segments, glob in own:
            earlier = tree.find_overlap(segments)
            if earlier:
                return earlier, glob
        for segments, glob in own:
            tree.add(segments, glob)
    return None
