"""Searches one repository's issues, pull requests or discussions."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from runner.github.access import NotGranted
from runner.github.reads.compact import line, pick
from runner.github.reads.discussions import search_discussions
from runner.github.reads.reader import ReadRefused, RepositoryReader, has_next_page, json_of

_PAGE_SIZE = 30
_MAX_BODY_CHARACTERS = 200
_AREAS = {"issue": "issues", "pr": "pulls", "pull-request": "pulls", "discussion": "discussions"}
_KIND = re.compile(r"(?i)(?<!\S)(?:is|type):(issue|pr|pull-request|discussion)(?!\S)")
_ONLY_OF_PULLS = re.compile(r"(?i)(?<!\S)(?:is:(?:merged|unmerged|draft)|(?:draft|review|head|base):)")
_REPOSITORY = re.compile(r"(?i)(?<!\S)repo:(\S+)")
_SCOPE = re.compile(r"(?i)\b(?:repo|org|user|owner):(?=\S)")
_SORT = re.compile(r"(?<!\S)sort:(created|updated|comments|reactions|interactions)(?:-(asc|desc))?(?!\S)")


def search(reader: RepositoryReader, query: str, page: int = 1) -> str:
    """The repository and the kind are put into the query, and each result is checked for them as well."""
    named = _REPOSITORY.findall(query)
    query = _REPOSITORY.sub("", query)
    area = _area(reader, query)
    query = _KIND.sub("", query)
    if len(named) > 1 or _SCOPE.search(query):
        raise NotGranted(
            "A search covers one repository. Leave out org:, user:, owner: and any second repo:."
        )
    if named:
        reader = replace(reader, github=reader.access.client(named[0]))
    if area == "discussions":
        return search_discussions(reader, query.strip())
    reply = reader.request("/search/issues", _parameters(reader.github.repository, area, query, page))
    found = reader.visible(json_of(reply))
    lines = [_result(reader, item) for item in found["items"] if reader.may_show(item)]
    if found["incomplete_results"]:
        lines.append("GitHub ran out of time, so results may be missing.")
    if has_next_page(reply):
        lines.append(f"There are more. Next: page={page + 1}")
    return "\n".join(lines) or "Nothing was found."


def _area(reader: RepositoryReader, query: str) -> str:
    """Return what is searched. GitHub refuses some tokens a search of issues and pull requests at once."""
    asked = {_AREAS[kind.lower()] for kind in _KIND.findall(query)}
    if len(asked) > 1:
        raise ReadRefused("Search for one of is:issue, is:pr and is:discussion at a time.")
    if not asked and _ONLY_OF_PULLS.search(query):
        asked = {"pulls"}
    area = asked.pop() if asked else next(filter(reader.may_read, _AREAS.values()))
    reader.require(area)
    return area


def _parameters(repository: str, area: str, query: str, page: int) -> dict[str, str]:
    parameters = {"per_page": str(_PAGE_SIZE), "page": str(page)}
    order = _SORT.search(query)
    if order:
        parameters |= {"sort": order[1], "order": order[2] or "desc"}
    terms = " ".join(_SORT.sub("", query).split())
    if re.search(r"(?i)\bOR\b", terms):
        # OR binds least, so without parentheses its right side would search all of GitHub.
        _check_balance(terms)
        terms = f"({terms})"
        parameters["advanced_search"] = "true"
    kind = "issue" if area == "issues" else "pull-request"
    return parameters | {"q": f"repo:{repository} is:{kind} {terms}".strip()}


def _check_balance(terms: str) -> None:
    """Refuse terms that could close the parentheses that are put around them."""
    for text in (terms, re.sub(r'"[^"]*"', "", terms)):
        depths = list(accumulate((character == "(") - (character == ")") for character in text))
        if min(depths, default=0) < 0 or any(depths[-1:]) or terms.count('"') % 2 or "\\" in terms:
            raise ReadRefused("A query with OR needs matching quotes and parentheses, and no backslash.")


def _result(reader: RepositoryReader, item: Mapping[str, Any]) -> str:
    kind = "pull_request" if item.get("pull_request") else "issue"
    shown = pick(item, "title", "state", "state_reason", "user", "labels", "comments", "updated_at")
    body = " ".join(reader.mask(item.get("body") or "").split())
    if len(body) > _MAX_BODY_CHARACTERS:
        body = f"{body[:_MAX_BODY_CHARACTERS]}…"
    merged = pick(item.get("pull_request") or {}, "merged_at")
    return line({kind: item["number"], **shown, **merged, "body": body})
