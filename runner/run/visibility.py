"""Keeps a routine that reads private sources from committing its words to a public repository."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from runner.errors import RunnerError
from runner.git.access import anyone_can_read
from runner.git.address import RepositoryAddress
from runner.routine.config import Config
from runner.routine.grants import servers_used
from runner.routine.model import Routine

if TYPE_CHECKING:
    from runner.github.api import GitHub

# Without a token GitHub answers 60 requests an hour, which a busy server would soon use up.
_REMEMBER_SECONDS = 120


def private_sources(routine: Routine) -> list[str]:
    """Name each thing that the routine reads and that may hold private data."""
    sources = [f"the MCP server {name}" for name in servers_used(routine)]
    sources += [f"the secret {name}" for name in routine.all_secrets]
    if routine.github.read:
        sources += [f"the repository {name}" for name in routine.github.repos]
    if {"security", "dependabot"}.intersection(routine.github.read):
        sources.append("GitHub's security alerts")
    # A trigger that names GitHub's events gets only this repository's, which hold nothing more private.
    if routine.trigger and not routine.trigger.github:
        sources.append(f"the connector {routine.trigger.connector}")
    return sources


def public_problem(
    routine: Routine, config: Config, *, env: Mapping[str, str], remote_url: str, now: datetime
) -> str | None:
    """Return why the routine may not run in this repository, or None if it may.

    If GitHub cannot say who can read the repository, the routine may not run.
    """
    return _problem(routine, ", ".join(private_sources(routine)), config, env, remote_url, now)


def fetched_problem(
    routine: Routine,
    addresses: Sequence[RepositoryAddress],
    config: Config,
    *,
    env: Mapping[str, str],
    remote_url: str,
    now: datetime,
) -> str | None:
    """Do as `public_problem` does, for the other repositories and the submodules that a run reads."""
    unique = list(dict.fromkeys(addresses))
    # Asking whether each is private takes a round trip, which is needed only if the answer matters.
    if not _problem(routine, ", ".join(address.url for address in unique), config, env, remote_url, now):
        return None
    private = [f"the private repository {address.url}" for address in unique if not _is_open(address, env)]
    return _problem(routine, ", ".join(private), config, env, remote_url, now)


def _is_open(address: RepositoryAddress, env: Mapping[str, str]) -> bool:
    """Return whether anyone can read a repository. Over ssh nobody can, so its https address is tried."""
    url = address.url if address.is_web else f"https://{address.host}/{address.path.lstrip('/')}"
    return not address.is_local and anyone_can_read(url, env)


def _problem(
    routine: Routine, sources: str, config: Config, env: Mapping[str, str], remote_url: str, now: datetime
) -> str | None:
    if not sources or config.public:
        return None
    # Most routines have no private source, and start faster without the HTTP client.
    from runner.github.api import GitHub

    github = GitHub.find(env, remote_url)
    if github is None:
        return None
    accept = 'set "public": true in routines.config.json if anyone may read what it writes'
    try:
        if not _is_public(github, int(now.timestamp() // _REMEMBER_SECONDS)):
            return None
    except RunnerError as error:
        return (
            f"{routine.name} reads {sources}, and GitHub did not say whether {github.repository} is public "
            f"({error}); try again, or {accept}"
        )
    return (
        f"{github.repository} is public, and {routine.name} reads {sources}; "
        f"move it to a private repository, or {accept}"
    )


@lru_cache(maxsize=8)
def _is_public(github: "GitHub", _period: int) -> bool:
    """Ask GitHub. `_period` is part of the cache's key, so that an answer expires when it changes."""
    return github.is_public()
