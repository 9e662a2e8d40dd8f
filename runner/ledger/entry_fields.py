"""Reads the value of each field of a ledger line. A value that is unusable counts as absent."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from runner.clock import parse_instant
from runner.errors import RunnerError

MAX_NUMBER = 10**15  # Larger figures would overflow when they are added up.
MAX_BULLETS_READ = 10
MAX_BULLET_LENGTH_READ = 1000


def read_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def read_texts(value: Any) -> tuple[str, ...]:
    return tuple([item for item in value if isinstance(item, str)]) if isinstance(value, list) else ()


def read_bullets(value: Any) -> tuple[str, ...]:
    """Read the bullets within limits, since another tool's line goes on to tables, pages and prompts."""
    kept = read_texts(value)[:MAX_BULLETS_READ]
    if len("".join(kept)) <= MAX_BULLET_LENGTH_READ:
        return kept
    return tuple(
        bullet if len(bullet) <= MAX_BULLET_LENGTH_READ else f"{bullet[: MAX_BULLET_LENGTH_READ - 1]}…"
        for bullet in kept
    )


def read_number(value: Any) -> Any:
    return value if type(value) in (int, float) and 0 <= value < MAX_NUMBER else None


def read_instant(value: Any) -> datetime | None:
    try:
        return parse_instant(value) if isinstance(value, str) else None
    except RunnerError:
        return None


def read_mapping(value: Any) -> dict[str, Any] | None:
    return value if isinstance(value, dict) else None


def read_counts(value: Any) -> dict[str, int] | None:
    return (
        {name: count for name, count in value.items() if read_number(count) is not None}
        if isinstance(value, dict)
        else None
    )


def read_mappings(value: Any) -> tuple[Mapping[str, Any], ...]:
    return tuple(filter(read_mapping, value)) if isinstance(value, list) else ()


def read_artifacts(value: Any) -> tuple[Mapping[str, str], ...]:
    return tuple(item for item in read_mappings(value) if read_text(item.get("path")))


# This gives the function that reads each optional field. A line has the fields in this order.
OPTIONAL_FIELDS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(
        ("link", "detail", "run_id", "outcome", "occurrence", "trigger", "failure_kind"), read_text
    ),
    "attempt": read_number,
    "started_at": read_instant,
    "duration_s": read_number,
    "model": read_text,
    "effort": read_text,
    "rungs": read_mappings,
    "prompt": read_text,
    "tokens": read_counts,
    "cost_usd": read_number,
    "batch": read_mapping,
    "tool_calls": read_number,
    "turns": read_number,
    "thinking_tokens": read_number,
    "mcp": read_mapping,
    "artifacts": read_artifacts,
    "artifact_count": read_number,
    "source": read_text,
    "delivery": read_mapping,
    "github": read_mappings,
    "calls": read_mappings,
    "approval": read_mapping,
    "trust": read_mapping,
    "notes": read_texts,
}
