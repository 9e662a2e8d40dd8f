"""Globs over repository paths: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any depth."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from runner.errors import RunnerError

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MAX_ALTERNATIVES = 256


def matches(patterns: Iterable[str], path: str) -> bool:
    names = path.split("/")
    return any(_fits(parts, names) for pattern in patterns for parts in alternatives(pattern))


@lru_cache(maxsize=4096)
def alternatives(pattern: str) -> tuple[tuple[str, ...], ...]:
    """The pattern's segments, once for each choice in its braces. `dir/` means all below it."""
    pending, plain = [pattern + "**" if pattern.endswith("/") else pattern], []
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            pending += [text[: braces.start()] + one + text[braces.end() :] for one in braces[1].split(",")]
        else:
            plain.append(tuple(part for part in text.split("/") if part not in ("", ".")))
        if len(pending) + len(plain) > _MAX_ALTERNATIVES:
            raise RunnerError(f"the glob {pattern!r} has over {_MAX_ALTERNATIVES} alternatives; simplify it")
    return tuple(plain)


def fixed_root(pattern: str) -> str:
    """The leading segments that hold no wildcard: all that the pattern matches is at or below them."""
    fixed = []
    for part in pattern.split("/"):
        if re.search(r"[*?\[{]", part):
            break
        if part not in ("", "."):
            fixed.append(part)
    return "/".join(fixed)


def _fits(parts: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}
    for index, part in enumerate(parts):
        if part == "**":
            at_least = 1 if index == len(parts) - 1 else 0
            reached = set(range(min(reached) + at_least, len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
        if not reached:
            return False
    return len(names) in reached
