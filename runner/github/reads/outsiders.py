"""Withholds what outsiders wrote in a public repository, for `github.from: members`."""

from collections.abc import Mapping
from typing import Any

WITHHELD = "[withheld: its author is not a member]"

_MEMBERS = ("OWNER", "MEMBER", "COLLABORATOR")
# Nobody can put words of their own into these fields.
_KEPT = {
    *(
        "id",
        "number",
        "state",
        "closed",
        "comments",
        "event",
        "in_reply_to_id",
        "repository_url",
        "repository",
    ),
    *("created_at", "updated_at", "submitted_at", "createdAt", "updatedAt", "category", "labels", "replies"),
    *("author_association", "authorAssociation", "user", "author", "pull_request", "line", "side"),
}
_TEXTS = ("title", "body", "diff_hunk")


def is_by_outsider(post: Mapping[str, Any]) -> bool:
    """An app can post only where it was installed, so it is no outsider."""
    association = post.get("author_association") or post.get("authorAssociation")
    author = post.get("user") or post.get("author") or {}
    is_app = "Bot" in (author.get("type"), author.get("__typename"))
    return association is not None and association not in _MEMBERS and not is_app


def without_outsiders(value: Any) -> Any:
    """Return a reply of either API with each outsider's post reduced to its bare facts."""
    if isinstance(value, list):
        return [without_outsiders(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_by_outsider(value):
        kept = {key: field for key, field in value.items() if key in _KEPT}
        value = kept | {key: WITHHELD for key in _TEXTS if key in value}
    if value.get("event") == "renamed":  # The event does not say whether a member wrote the titles.
        value = {**value, "rename": None}
    return {key: without_outsiders(field) for key, field in value.items()}
