"""Matches repository paths against globs: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any depth."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from runner.errors import RunnerError

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_SET_OR_LITERAL = re.compile(r"\[(?P<negation>!?+)(?P<members>\]?+[^\]]*)\]|[\[\\]")
_WILDCARD = re.compile(r"[*?\[{]")
_MAX_ALTERNATIVES = 256


def matches(patterns: Iterable[str], path: str) -> bool:
    """Return whether any pattern matches the path, which has no `.` or `..` segment."""
    return any(_matcher(pattern)(path) for pattern in patterns)


def matching(patterns: Iterable[str], paths: Sequence[str]) -> list[str]:
    """Return the paths that `matches` is true of, in their order. For many paths this is quicker."""
    matched: set[str] = set()
    for pattern in patterns:
        matched.update(filter(_matcher(pattern), paths))
    return [path for path in paths if path in matched]


@lru_cache(maxsize=4096)
def alternatives(pattern: str) -> tuple[tuple[str, ...], ...]:
    """Return the pattern's segments, once for each choice in its braces. `dir/` means all below it."""
    pending = [pattern + "**" if pattern.endswith("/") else pattern]
    expanded = []
    while pending:
        text = pending.pop()
        braces = _BRACES.search(text)
        if braces:
            before = text[: braces.start()]
            after = text[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        else:
            expanded.append(tuple(part for part in text.split("/") if part not in ("", ".")))
        if len(pending) + len(expanded) > _MAX_ALTERNATIVES:
            raise RunnerError(f"the glob {pattern!r} has over {_MAX_ALTERNATIVES} alternatives; simplify it")
    return tuple(expanded)


def fixed_root(pattern: str) -> str:
    """Return the leading segments that hold no wildcard. All that the pattern matches is at or below them."""
    fixed = []
    for part in pattern.split("/"):
        if _WILDCARD.search(part):
            break
        if part not in ("", "."):
            fixed.append(part)
    return "/".join(fixed)


def whole_folder(pattern: str) -> str | None:
    """Return the folder if the pattern plainly names all that is in one, and otherwise None."""
    root = fixed_root(pattern)
    return root if root and pattern in (f"{root}/**", f"{root}/") else None


def can_match_below(patterns: Iterable[str], folder: str) -> bool:
    """Return whether any pattern can match the folder or something in it."""
    return any(enters(parts, folder.split("/")) for pattern in patterns for parts in alternatives(pattern))


def enters(parts: tuple[str, ...], folder: list[str]) -> bool:
    """Return whether a glob can match the folder or something in it. Both are given as path segments."""
    for part, name in zip(parts, folder, strict=False):
        if part == "**":
            return True
        if not fnmatchcase(name, part):
            return False
    return len(parts) > len(folder) or list(parts) == folder


@lru_cache(maxsize=4096)
def _matcher(pattern: str) -> Callable[[str], bool]:
    # Most patterns name one file or all of one folder. They do without wcmatch, which is slow to import.
    root = fixed_root(pattern)
    if root and pattern == root:
        return lambda path: path == root
    if whole_folder(pattern):
        return lambda path: path.startswith(f"{root}/")

    from wcmatch import glob

    patterns = []
    for segments in alternatives(pattern):
        patterns.append("/".join(_SET_OR_LITERAL.sub(_escape, segment) for segment in segments))
    return glob.compile(patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match


def _escape(match: re.Match[str]) -> str:
    """Turn off the syntax that wcmatch has and our globs do not: backslashes, `[^a]` and `[[:alpha:]]`."""
    if match["members"] is None:
        return "\\" + match[0]
    members = re.sub(r"[\\\[\]^]", r"\\\g<0>", match["members"])
    return f"[{match['negation']}{members}]"
