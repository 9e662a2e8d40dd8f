"""A run's access to GitHub: its grants, its token, and the item that fired it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from runner.errors import RunnerError, how_to_set
from runner.github.api import GitHub
from runner.github.grants import GitHubGrants
from runner.github.items import FiredItem, fired_item


class NotGranted(RunnerError):
    """A call asked for something that the routine's `github` field does not allow."""


@dataclass(frozen=True)
class GitHubAccess:
    """Only the runner holds this. No tool's result and no child process gets its token."""

    grants: GitHubGrants
    own: GitHub  # This is the client for the routine's own repository.
    item: FiredItem | None

    def client(self, repository: str | None = None) -> GitHub:
        """Return the client for a repository, by default the routine's own. Raises NotGranted."""
        granted = (self.own.repository, *self.grants.repos)
        for name in granted:
            if name.lower() == (repository or self.own.repository).lower():
                return replace(self.own, repository=name)
        raise NotGranted(f"This routine may use only {', '.join(granted)}, and not {repository}.")


def open_access(grants: GitHubGrants, env: Mapping[str, str], remote_url: str, payload: Any) -> GitHubAccess:
    """Return a run's access. Raises RunnerError if this machine lacks the repository's name or the token."""
    client = GitHub.find(env, remote_url)
    if client is None:
        raise RunnerError("`github` needs a remote on GitHub; or set GITHUB_REPOSITORY to owner/name")
    token = env.get(grants.token_env, "").strip()
    if not token:
        raise RunnerError(f"`github` needs a token, and {grants.token_env} is not set; {how_to_set(env)}")
    return GitHubAccess(grants, replace(client, token=token), fired_item(payload))
