"""What a routine's `github` field grants, and the workflow permissions that this needs."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.github.write_table import WRITES

DEFAULT_TOKEN_ENV = "GITHUB_TOKEN"
COPILOT = "copilot"  # Among `assignees`, this stands for GitHub's coding agent.
EXPECT_PREFIX = "github:"  # An item of `expect` that starts with this names a write, and not a file.

# A workflow needs these permissions to read each area.
READ_SCOPES = {
    "issues": ("issues",),
    "pulls": ("pull-requests", "checks", "statuses"),
    "actions": ("actions",),
    "code": ("contents",),
    "discussions": ("discussions",),
    "releases": ("contents",),
    "security": ("security-events",),
    "dependabot": ("vulnerability-alerts",),
}
# `read: true` grants these. Dependabot's permission is new, and actionlint refuses a workflow that has it.
_USUAL_AREAS = READ_SCOPES.keys() - {"dependabot"}


@dataclass(frozen=True)
class WriteGrant:
    """The limits and options of one granted write. The names are the keys of the routine's file."""

    max: int
    target: str = "trigger"
    allowed: tuple[str, ...] | None = None  # None allows every name.
    labels: tuple[str, ...] = ()
    replace: bool = False
    title_prefix: str = ""
    close_older: bool = False
    category: str = "General"
    blocked: tuple[str, ...] = ()
    required_title_prefix: str = ""
    required_labels: tuple[str, ...] = ()
    hide_older: bool = False
    discussions: bool = False
    assignees: tuple[str, ...] = ()
    group: bool = False
    close_after: str = ""
    tool: str = ""
    excepted: tuple[str, ...] = ()  # This is `except`, which Python keeps for itself.

    def allows(self, name: str) -> bool:
        """Return whether a label, login or workflow is allowed. Like GitHub, this ignores letter case."""
        return (self.allowed is None or _is_listed(name, self.allowed)) and not _is_listed(name, self.blocked)


def _is_listed(name: str, listed: Collection[str]) -> bool:
    patterns = (".*".join(map(re.escape, pattern.split("*"))) for pattern in listed)
    return any(re.fullmatch(pattern, name, re.IGNORECASE) for pattern in patterns)


@dataclass(frozen=True)
class GitHubGrants:
    """What a routine may read and write on GitHub. It is false if that is nothing."""

    read: tuple[str, ...] = ()  # These are keys of READ_SCOPES.
    repos: tuple[str, ...] = ()  # The grants hold in these repositories too, besides the routine's own.
    write: Mapping[str, WriteGrant] = field(default_factory=dict)
    token_env: str = DEFAULT_TOKEN_ENV
    members_only: bool = False  # If true, reads of a public repository withhold what outsiders wrote.
    in_gate: bool = False  # If true, `gh` can read GitHub in the gate.
    footer: str = ""
    references: bool = True  # If false, "#1" in a post leaves no mention in that issue.

    def __bool__(self) -> bool:
        return bool(self.read or self.write)

    @property
    def own_token(self) -> tuple[str, ...]:
        """The token's variable, if the routine names one of its own."""
        return () if self.token_env == DEFAULT_TOKEN_ENV else (self.token_env,)

    @property
    def writes_to_fired_item(self) -> list[str]:
        """The writes that can go only to the issue, pull request or discussion that fired the run."""
        return [name for name, grant in self.write.items() if WRITES[name].item and grant.target == "trigger"]

    def describe(self) -> Iterator[str]:
        """Yield a phrase for each power, for `routine plan`."""
        authors = " from members" if self.members_only else ""
        yield from (f"read {area}{authors}" for area in self.read)
        if self.in_gate:
            yield "read with gh in the gate"
        for name, grant in self.write.items():
            default = WriteGrant(grant.max)
            limits = [f"max {grant.max}"]
            for key, value in vars(grant).items():
                if value != getattr(default, key):
                    limits.append(
                        f"{'except' if key == 'excepted' else key}: {json.dumps(value, ensure_ascii=False)}"
                    )
            yield f"{name} ({'; '.join(limits)})"
        yield from (f"the repository {repo}" for repo in self.repos)

    def permissions(self, events: Collection[str] = ()) -> dict[str, str]:
        """Return what a workflow's own token needs. `events` are the GitHub events that fire the routine."""
        if self.own_token:
            return {}
        permissions = {scope: "read" for area in self.read for scope in READ_SCOPES[area]}
        for name, grant in self.write.items():
            facts = WRITES[name]
            scopes = facts.scopes
            if facts.item == "issue or pull request":
                permissions.setdefault("issues", "read")  # Either kind is looked up as an issue.
                scopes = _scopes_of_items(events) if grant.target == "trigger" else scopes
            elif facts.item == "pull request":
                permissions.setdefault("pull-requests", "read")
            if grant.discussions:
                scopes = (*scopes, "discussions")
            permissions |= dict.fromkeys(scopes, "write")
        return permissions


def _scopes_of_items(events: Collection[str]) -> tuple[str, ...]:
    """Return the permissions for writing to the items that these events are about."""
    kinds = {event.partition(".")[0] for event in events}
    if kinds == {"issues"}:
        return ("issues",)
    if kinds and all(kind.startswith("pull_request") for kind in kinds):
        return ("pull-requests",)
    return ("issues", "pull-requests")


def read_github_grants(github: Mapping[str, Any] | None) -> GitHubGrants:
    """Return the grants of a validated `github` field."""
    github = github or {}
    areas = _USUAL_AREAS if github.get("read") is True else github.get("read") or ()
    written = github.get("write") or {}
    return GitHubGrants(
        read=tuple(area for area in READ_SCOPES if area in areas),
        repos=tuple(dict.fromkeys(github.get("repos") or ())),
        write={
            name: _read_write_grant(name, written[name])
            for name in WRITES
            if written.get(name, False) is not False
        },
        token_env=github.get("tokenEnv") or DEFAULT_TOKEN_ENV,
        members_only=github.get("from") == "members",
        in_gate=bool(github.get("gate")),
        references=github.get("references") is not False,
        footer=(github.get("footer") or "").strip(),
    )


def _read_write_grant(name: str, written: Mapping[str, Any] | bool) -> WriteGrant:
    options: dict[str, Any] = {} if isinstance(written, bool) else dict(written)
    options["max"] = int(options.get("max", WRITES[name].default_max))
    options["excepted"] = tuple(options.pop("except", ()))
    for key in options.keys() & {"allowed", "blocked", "labels", "required_labels", "assignees"}:
        options[key] = tuple(options[key])
    return WriteGrant(**options)
