"""Reads any REST path that lies in a granted area of a granted repository."""

import base64
import re
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from runner.github.access import NotGranted
from runner.github.reads.compact import line
from runner.github.reads.reader import ReadRefused, RepositoryReader, has_next_page, json_of
from runner.network.failure import ServiceError
from runner.network.http import HttpResponse
from runner.text import decode_file

# The paths under /repos/OWNER/NAME that each area opens. No area opens any other, such as those of settings,
# variables and secret scanning, whose alerts quote the secrets.
_OF_ITEMS = r"(labels|milestones|assignees)(/.+)?|issues/\d+(/.+)?"
_PATHS = {
    "issues": rf"{_OF_ITEMS}|issues|issue-types|issues/(comments|events)(/.+)?",
    "pulls": rf"{_OF_ITEMS}|(pulls|check-runs|check-suites)(/.+)?"
    r"|commits/[^/]+/(pulls|check-runs|check-suites|status|statuses)",
    "actions": r"actions/(runs|jobs|workflows|artifacts)(/.+)?",
    # A colon in a comparison names another repository.
    "code": r"(contents|readme|git|stats)(/.+)?|(commits|branches)(/[^/]+)?|commits/[^/]+/comments"
    r"|compare/[^:]+|tags|languages|license|contributors|topics",
    "releases": r"releases(/.+)?|tags",
    "security": r"(code-scanning/(alerts|analyses)|security-advisories)(/.+)?",
    "dependabot": r"dependabot/alerts(/.+)?",
}
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\;]|%[0-9A-Fa-f]{2}|(^|/)\.{0,2}(/|$)")


def read_path(reader: RepositoryReader, path: str) -> str:
    """`path` is relative to the repository, or starts with /repos/OWNER/NAME. It may have a query."""
    asked, _, query = path.strip().partition("?")
    # The path is decoded for the check and encoded afresh, so GitHub is asked for just what was checked.
    inside = unquote(asked).strip("/")
    if inside and _UNSAFE.search(inside):
        raise NotGranted("Give a plain path in the repository, such as issues/7/timeline.")
    whole = re.fullmatch(r"repos/([^/]+/[^/]+)/?(.*)", inside)
    if whole:
        reader = replace(reader, github=reader.access.client(whole[1]))
        inside = whole[2]
    _check_area(reader, inside)
    item = re.match(r"(?:issues|pulls)/(\d+)", inside)
    if item:
        reader.require_member_of(item[1])
    reply = reader.request(reader.in_repository(quote(f"/{inside}".rstrip("/"))), dict(parse_qsl(query)))
    lines = _lines(_granted_part(reader, reader.visible(json_of(reply))))
    if has_next_page(reply):
        lines.append(f"There is more. Next: ?{_next_query(reply)}")
    return "\n".join(lines) or "The list is empty."


def _check_area(reader: RepositoryReader, path: str) -> None:
    if not path:  # Any grant shows the repository's own description.
        return
    areas = [area for area, pattern in _PATHS.items() if re.fullmatch(pattern, path)]
    if not areas:
        raise NotGranted(f"That path is in none of the areas that `api` reads: {', '.join(_PATHS)}.")
    reader.require(*areas)
    # GitHub serves pull requests under /issues too.
    if path.startswith(("issues/comments", "issues/events")):
        reader.require("pulls")
    item = re.match(r"issues/(\d+)", path)
    if item and not (reader.may_read("issues") and reader.may_read("pulls")):
        reader.require("pulls" if _is_pull(reader, item[1]) else "issues")


def _is_pull(reader: RepositoryReader, number: str) -> bool:
    """Ask in the area that is granted, since a workflow's token has no permission for the other."""
    if reader.may_read("issues"):
        return bool(reader.json(f"/issues/{number}").get("pull_request"))
    try:
        reader.json(f"/pulls/{number}")
    except ServiceError as error:
        if error.status != 404:
            raise
        return False
    return True


def _granted_part(reader: RepositoryReader, value: Any) -> Any:
    """Leave out the items that are not granted. A timeline, say, quotes those of other repositories."""
    if isinstance(value, list):
        return [_granted_part(reader, item) for item in value]
    if not isinstance(value, dict):
        return value
    if "repository_url" in value and "number" in value and not reader.may_show(value):
        return "[an item that is not granted]"
    return {key: _granted_part(reader, field) for key, field in value.items()}


def _lines(answer: Any) -> list[str]:
    """Return a line for each record. A file's content follows as text, in which secrets can be masked."""
    if isinstance(answer, list):
        return [line(record) for record in answer]
    if not isinstance(answer, dict):
        return [line(answer)]
    if answer.get("encoding") == "none":
        raise ReadRefused("GitHub does not give the content of a file over 1 MB here.")
    if answer.get("encoding") == "base64":
        content = base64.b64decode(answer.pop("content"))
        del answer["encoding"]
        return [line(answer), "[binary]" if b"\0" in content else decode_file(content, "replace")]
    return [line(answer)]


def _next_query(reply: HttpResponse) -> str:
    """Some lists go by cursor and not by page. The link's own path may name the repository by its id."""
    link = re.search(r'<([^>]*)>; *rel="next"', reply.headers["link"])
    return urlsplit(link[1]).query if link else ""
