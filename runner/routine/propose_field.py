"""Reads the settings that a routine's `propose` field may hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from runner import globs
from runner.routine.fields import unique

KEY_SEPARATOR = "+"  # This joins a routine's branch and a key. No routine's name can hold it.


@dataclass(frozen=True)
class ProposalSettings:
    """What a routine may propose, and how its pull requests are opened."""

    title_prefix: str = ""
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    draft: bool = False
    paths: tuple[str, ...] = ()  # With none, any path may be proposed.
    max: int = 1
    excepted: tuple[str, ...] = ()  # This is `except`. These paths are never proposed.
    falls_back: bool = False  # If true, a change to an excepted or protected path goes into an issue.
    close_after: str = ""

    def covers(self, path: str) -> bool:
        return self._is_in_paths(path) and not globs.matches(self.excepted, path)

    def may_fall_back(self, path: str) -> bool:
        """Return whether a change at this path goes into an issue, if it cannot go into a pull request."""
        return self.falls_back and self._is_in_paths(path)

    def _is_in_paths(self, path: str) -> bool:
        return not self.paths or globs.matches(self.paths, path)

    def describe(self) -> Iterator[str]:
        """Yield a phrase for each power, for `routine plan`."""
        excepted = f", except {', '.join(self.excepted)}" if self.excepted else ""
        yield from (f"pull requests that change {pattern}{excepted}" for pattern in self.paths)
        if not self.paths:
            yield f"pull requests (propose: true){excepted}"
        if self.falls_back:
            yield "issues with the changes that no pull request may hold"
        if self.close_after:
            yield f"pull requests that are closed after {self.close_after}"
        if self.max > 1:
            yield f"up to {self.max} open pull requests"
        if self.draft:
            yield "pull requests as drafts"
        if self.title_prefix:
            yield f"pull requests whose titles start with {self.title_prefix.strip()}"
        yield from (f"pull requests labelled {label}" for label in self.labels)
        yield from (f"pull requests for {reviewer} to review" for reviewer in self.reviewers)


def read_propose(propose: Mapping[str, Any] | bool | None) -> ProposalSettings | None:
    if not isinstance(propose, Mapping):
        return ProposalSettings() if propose else None
    return ProposalSettings(
        title_prefix=propose.get("title_prefix") or "",
        labels=unique(propose.get("labels")),
        reviewers=unique(name.removeprefix("@") for name in propose.get("reviewers") or ()),
        draft=bool(propose.get("draft")),
        paths=unique(propose.get("paths")),
        max=int(propose.get("max") or 1),
        excepted=unique(propose.get("except")),
        falls_back=propose.get("fallback") == "issue",
        close_after=propose.get("close_after") or "",
    )
