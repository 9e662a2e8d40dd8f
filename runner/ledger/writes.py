"""How a ledger line lists a run's GitHub writes, and how commands show them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

_MAX_LISTED = 100  # A ledger line has room for this many.

# A run's first line has its writes as "waiting", or as "dropped" if it is red. A later line has the rest.
STATE_WORDS = {
    "awaiting": "awaiting approval",
    "rejected": "not made, as it was rejected",
    "lapsed": "not made, as nobody approved it in time",
    "waiting": "waiting to be made",
    "dropped": "not made, as the run is red",
    "sent": "done",
    "superseded": "superseded by a later run's text",
    "retrying": "will be retried",
    "failed": "failed",
    "unknown": "sent at most once, and may not have arrived",
}


def listed_write(
    action: str,
    repo: str,
    number: int | None,
    state: str,
    *,
    url: str | None = None,
    error: str | None = None,
) -> dict[str, Any]:
    """Return one item of an entry's `github` list."""
    place = {"url": url} if url else {"repo": repo, "number": number}  # The line has no room for both.
    item = {"action": action, **place, "state": state, "error": error}
    return {key: value for key, value in item.items() if value is not None}


def within_limit(listed: Iterable[dict[str, Any]]) -> tuple[dict[str, Any], ...]:
    """Return an entry's `github` list. A long one starts with the writes in trouble, and counts the last."""
    items = list(listed)
    if len(items) <= _MAX_LISTED:
        return tuple(items)
    items.sort(key=lambda item: "error" not in item)
    room = _MAX_LISTED - len(STATE_WORDS)
    counts = Counter(item["state"] for item in items[room:])
    return (*items[:room], *({"action": f"{count} more", "state": state} for state, count in counts.items()))


def readable_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return a staged write's fields without the bytes of an upload, for a person or a model to read."""
    return {name: value for name, value in fields.items() if name != "base64"}


def name_write(action: object, repo: object, number: object) -> str:
    return f"{action} on {repo}#{number}" if number else f"{action} in {repo}"


def name_listed(item: Mapping[str, Any]) -> str:
    action = item.get("action")
    return name_write(action, item["repo"], item.get("number")) if "repo" in item else str(action)


def describe_write(item: Mapping[str, Any]) -> str:
    """Return an item of an entry's `github` list in words, without its address."""
    state = str(item.get("state"))
    text = f"{name_listed(item)}: {STATE_WORDS.get(state, state)}"
    return f"{text}: {item['error']}" if item.get("error") else text
