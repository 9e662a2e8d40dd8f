"""Compares each GitHub token with the permissions that the routines which use it need.

GitHub does not list a token's permissions. So each is tried: a read with a small request, and a write with a
request that is invalid, which GitHub answers with 403 if the permission is lacking and with 422 if it is not.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from runner.actions.needs import api_permissions
from runner.doctor.diagnosis import Diagnosis
from runner.errors import how_to_set
from runner.github.api import GitHub
from runner.github.grants import DEFAULT_TOKEN_ENV
from runner.network.failure import ServiceError
from runner.routine.config import Config
from runner.routine.model import Routine

_NO_BRANCH = "routine-doctor/no-such-branch"
_NO_COMMIT = "0" * 39 + "1"
_READS = {
    "actions": "/actions/runs",
    "checks": "/commits/HEAD/check-runs",
    "contents": "/releases",
    "issues": "/issues",
    "pull-requests": "/pulls",
    "statuses": "/commits/HEAD/status",
}
_INVALID_WRITES: dict[str, tuple[str, dict[str, Any]]] = {
    "contents": ("/git/refs", {"ref": f"refs/heads/{_NO_BRANCH}", "sha": _NO_COMMIT}),
    "issues": ("/issues", {"title": ""}),
    "pull-requests": ("/pulls", {"title": "Never opened", "head": _NO_BRANCH, "base": _NO_BRANCH}),
}


class _Need(NamedTuple):
    repository: str | None  # This is None for the fleet's own.
    scope: str
    level: str

    def __str__(self) -> str:
        return f"{self.scope}: {self.level}" + (f" in {self.repository}" if self.repository else "")


def check_tokens(
    routines: Iterable[Routine], config: Config, env: Mapping[str, str], remote_url: str
) -> Iterator[Diagnosis]:
    needs_by_token: dict[str, dict[_Need, list[str]]] = {}
    for routine in routines:
        for need in _needs_of(routine):
            users = needs_by_token.setdefault(routine.github.token_env, {})
            users.setdefault(need, []).append(routine.name)
    client = GitHub.find(env, remote_url)
    if not needs_by_token:
        yield Diagnosis("GitHub token", "skipped", "no routine uses GitHub's API")
    for variable, users_by_need in sorted(needs_by_token.items()):
        part = f"token {variable}"
        token = env.get(variable, "").strip()
        is_given_by_actions = variable == DEFAULT_TOKEN_ENV and config.install
        if is_given_by_actions and (not token or env.get("GITHUB_ACTIONS")):
            yield Diagnosis(part, "skipped", "on Actions, each routine's workflow gives it what it needs")
        elif client is None:
            yield _off_github(part, routines)
        elif not token:
            yield Diagnosis(part, "failed", f"{variable} is not set; {how_to_set(env)}")
        else:
            yield _check_token(part, replace(client, token=token), users_by_need)


def _needs_of(routine: Routine) -> Iterator[_Need]:
    yield from (_Need(None, *permission) for permission in api_permissions(routine).items())
    for repository in routine.github.repos:
        granted = replace(routine.github, token_env=DEFAULT_TOKEN_ENV).permissions()
        yield from (_Need(repository, *permission) for permission in granted.items())


def _off_github(part: str, routines: Iterable[Routine]) -> Diagnosis:
    if any(routine.github for routine in routines):
        return Diagnosis(
            part, "failed", "`github` needs a remote on GitHub; or set GITHUB_REPOSITORY to owner/name"
        )
    return Diagnosis(part, "skipped", "the remote is not on GitHub, so a proposal is only a branch")


def _check_token(part: str, client: GitHub, users_by_need: Mapping[_Need, list[str]]) -> Diagnosis:
    lacking = []
    untried = []
    try:
        client.call("GET")
        for need, users in users_by_need.items():
            has_it = _has_permission(replace(client, repository=need.repository or client.repository), need)
            if has_it is None:
                untried.append(str(need))
            elif not has_it:
                lacking.append(f"`{need}` (for {', '.join(users[:3])}{', …' if users[3:] else ''})")
    except ServiceError as error:
        return Diagnosis(part, "failed", str(error))
    if lacking:
        return Diagnosis(
            part, "failed", f"it lacks {', '.join(lacking)}; add that to the token's permissions"
        )
    tried = len(users_by_need) - len(untried)
    rest = f"; these cannot be tried without an effect: {', '.join(untried)}" if untried else ""
    return Diagnosis(part, "ok", f"it has the {tried} permission(s) that were tried{rest}")


def _has_permission(client: GitHub, need: _Need) -> bool | None:
    """Return None if there is no harmless way to tell. Raises ServiceError for any other trouble."""
    try:
        if need.level == "read" and need.scope in _READS:
            client.call("GET", _READS[need.scope], per_page="1")
        elif need.level == "write" and need.scope in _INVALID_WRITES:
            client.call("POST", *_INVALID_WRITES[need.scope])
        else:
            return None
    except ServiceError as error:
        # A classic token that lacks a scope is told that there is no such thing.
        if error.kind != "permanent" or error.status not in (403, 404, 422):
            raise
        return error.status == 422
    return True
