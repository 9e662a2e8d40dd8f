"""Recognises an unknown key that reads as a restriction.

Ignoring such a key would let a run do what its author forbade, so it is an error and not a warning.
"""

import re
from functools import lru_cache
from typing import Any

from runner.routine.problems import letters, nearest

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A word counts as a restriction if it starts with one of these stems, or is one of the words below.
_STEMS = (
    *("allow", "approv", "blacklist", "blocklist", "condition", "confirm", "consent", "deni", "deny"),
    *("disabl", "disallow", "exclu", "expir", "forbid", "guard", "limit", "permi", "prohibit", "protect"),
    *("readonly", "restrict", "sandbox", "timeout", "whitelist"),
)
_WORDS = (
    *("if", "unless", "until", "when", "only", "never", "skip", "stop", "paused", "active", "enabled"),
    *("block", "blocked", "safe", "policy", "roles", "hooks", "human", "manual", "dry", "dryrun"),
    *("require", "requires", "required", "needs", "signoff", "concurrency", "firewall"),
    *("max", "maximum", "cap", "quota", "deadline"),
    # The runner's own restricting fields count with a word added, as in network_access.
    *("budget", "gate", "network", "outputs", "tools", "verify"),
)
_OFTEN_MISSPELT = ("approval", "confirmation", "disallowed", "permissions", "restricted", "allowed")
# A key that ends in one of these only describes something, as approved_by and budget_note do.
_REMARKS = ("by", "comment", "comments", "description", "note", "notes", "reason", "url")
# In these modes Claude Code lets an agent use the tools that it is given, as the runner does.
_OPEN_PERMISSION_MODES = ("default", "acceptedits", "auto", "dontask", "bypasspermissions")

_REMEDIES = {
    **dict.fromkeys(
        ("approv", "confirm", "consent", "human", "signoff"),
        "list what waits for a person under a routine's `approval`, and use `propose: true` for files",
    ),
    "if": "use `trigger.filter` or `gate`",
    "condition": "use `trigger.filter` or `gate`",
    "needs": "use `after` to follow another routine",
    "permi": "use `tools`, `disallowedTools` and `outputs`",
    "safe": "use `outputs`, `propose` and `delivery`",
    "timeout": "use `budget.max_runtime_minutes`",
}


def is_restriction(key: str, value: Any) -> bool:
    if letters(key) == "permissionmode" and letters(str(value)) in _OPEN_PERMISSION_MODES:
        return False
    return _reads_as_restriction(key[:100])


def not_enforced(name: str) -> str:
    """Return the error message for an unknown key that reads as a restriction."""
    words = _words(name)
    advice = (text for start, text in _REMEDIES.items() if any(word.startswith(start) for word in words))
    remedy = next(advice, "remove it")
    return (
        f"{name} reads as a restriction, which the runner would not enforce; {remedy}."
        " If it is meant for another tool, start the key with x-"
    )


@lru_cache(maxsize=1024)
def _reads_as_restriction(key: str) -> bool:
    words = _words(key)
    if not words or words[0] == "x" or words[-1] in _REMARKS:
        return False
    return any(map(_is_restricting_word, words))


def _is_restricting_word(word: str) -> bool:
    return word in _WORDS or word.startswith(_STEMS) or bool(nearest(word, _OFTEN_MISSPELT, cutoff=0.85))


def _words(key: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(key)]
