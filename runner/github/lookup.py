"""Fetches many known issues and pull requests of one repository in few requests."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from runner.clock import iso
from runner.github.api import GitHub
from runner.network.failure import ServiceError

# GitHub answers with one of these statuses for an item, or a whole repository, that it will not show.
_GONE = {301: "it has been moved", 404: "it is gone, or the token cannot see it", 410: "it has been deleted"}


class Lookup(NamedTuple):
    """An item as the issues endpoints give it, or else why they do not."""

    item: Mapping[str, Any] | None
    problem: str | None = None


def look_up_items(github: GitHub, numbers: Collection[int], since: datetime) -> dict[int, Lookup]:
    """Return each item by its number. Raises ServiceError.

    One account has usually opened them all. So one item is fetched, and then the list of its author's items
    that have changed `since`, which has a hundred to a page and none of the repository's other work.
    """
    found: dict[int, Lookup] = {}
    listed_authors = set()
    for number in sorted(numbers, reverse=True):
        if number in found:
            continue
        lookup = _fetch(github, f"/issues/{number}")
        if not found and lookup.problem:
            problem = _fetch(github, "").problem
            if problem:
                return dict.fromkeys(numbers, Lookup(None, f"{github.repository} cannot be read: {problem}"))
        found[number] = lookup
        author = ((lookup.item or {}).get("user") or {}).get("login")
        if author and author not in listed_authors and len(found) < len(numbers):
            listed_authors.add(author)
            _add_listed(found, github, numbers, author, since)
    return found


def _fetch(github: GitHub, path: str) -> Lookup:
    try:
        return Lookup(github.call("GET", path))
    except ServiceError as error:
        if error.status in _GONE:
            return Lookup(None, _GONE[error.status])
        raise


def _add_listed(
    found: dict[int, Lookup], github: GitHub, numbers: Collection[int], author: str, since: datetime
) -> None:
    for item in github.pages("/issues", state="all", creator=author, since=iso(since)):
        if item["number"] in numbers:
            found[item["number"]] = Lookup(item)
        if len(found) == len(numbers):
            return
