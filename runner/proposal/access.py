"""Chooses the login with which a routine's proposals are pushed and opened."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from runner.errors import RunnerError, how_to_set
from runner.git.access import environment_for
from runner.git.address import remote_address
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.github.api import GitHub
from runner.github.grants import DEFAULT_TOKEN_ENV


class ProposalAccess(NamedTuple):
    """The remote that takes a proposal's push, and GitHub if the remote is there."""

    pusher: Remote
    github: GitHub | None

    @property
    def client(self) -> GitHub | None:
        """GitHub, if there is also a token for it."""
        return self.github if self.github and self.github.token else None


def proposal_access(remote: Remote, env: Mapping[str, str], token_env: str) -> ProposalAccess:
    """Return the access. Raises RunnerError if the routine names a token of its own that is not set."""
    github = GitHub.find(env, remote.url)
    if github is None or token_env == DEFAULT_TOKEN_ENV:
        return ProposalAccess(remote, github)
    token = env.get(token_env, "").strip()
    if not token:
        raise RunnerError(f"github.tokenEnv names {token_env}, which is not set; {how_to_set(env)}")
    # A push with a workflow's own token starts no checks, so the branch is pushed with this one too.
    clone = remote.repository
    address = remote_address(remote.url, clone.root)
    repository = Repository(clone.root, clone.git_dir, environment_for(address, remote, address, token))
    return ProposalAccess(Remote(repository, remote.name), replace(github, token=token))
