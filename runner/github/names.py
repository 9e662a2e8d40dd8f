"""Finds GitHub's address and the repository's name there, without a request."""

import re
from collections.abc import Mapping

_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^/]*@)?(?:ssh\.|www\.)?(?P<host>[\w.-]+)(?::\d+/|[:/])(?P<slug>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


def web_url(env: Mapping[str, str]) -> str:
    """Return the address of GitHub's website, which the environment may set to an Enterprise server."""
    return (env.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def repository_slug(env: Mapping[str, str], remote_url: str) -> str | None:
    """Return `owner/name` if the remote is on GitHub or the environment names a repository, else None."""
    remote = _REMOTE.fullmatch(remote_url)
    github_host = web_url(env).partition("://")[2]
    if remote and remote["host"].lower() == github_host.lower():
        return remote["slug"]
    return env.get("GITHUB_REPOSITORY") or None


def repository_name(env: Mapping[str, str], remote_url: str) -> str:
    """Return the repository's full name. Outside GitHub, that is the last two parts of the remote's path."""
    parts = re.split("[:/]", remote_url.rstrip("/").removesuffix(".git"))
    return repository_slug(env, remote_url) or "/".join(parts[-2:])
