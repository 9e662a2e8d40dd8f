"""Reads what GitHub Actions gives a job: the event that started it, and the token to work with."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.git.access import token_header, with_settings
from runner.git.remote import Remote
from runner.github.api import GitHub
from runner.github.names import web_url
from runner.occurrences.payload import PayloadDecoder

_BOT_NAME = "github-actions[bot]"
_BOT_EMAIL = "41898282+github-actions[bot]@users.noreply.github.com"


class ActionsEvent(NamedTuple):
    """The event that started a job. A re-run of the job gets the same values, whoever asks for it."""

    name: str
    payload: Mapping[str, Any]
    actor: str  # The login of whoever caused the event.
    occurrence: str

    def at(self, *path: str) -> Any:
        """Return the value under these nested keys of the payload, or None if there is none."""
        value: Any = self.payload
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value


def read_event(env: Mapping[str, str]) -> ActionsEvent:
    """Return the event that started this job. Raises `RunnerError` outside GitHub Actions."""
    try:
        name = env["GITHUB_EVENT_NAME"]
        path = env["GITHUB_EVENT_PATH"]
        run_id = env["GITHUB_RUN_ID"]
    except KeyError as missing:
        raise RunnerError(
            f"{missing.args[0]} is not set; outside GitHub Actions, use `routine run` or `routine tick`"
        ) from None
    try:
        payload = json.loads(Path(path).read_bytes(), cls=PayloadDecoder)
    except (ValueError, RecursionError):
        raise RunnerError(f"{path}: the event is not JSON; run the job again") from None
    return ActionsEvent(name, payload, env.get("GITHUB_ACTOR", ""), f"github-{run_id}")


def job_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Return the job's environment, with the settings that let git commit and push.

    The token is given to git in variables and not in a file, so that other steps cannot read it.
    """
    variables = {}
    for role in ("AUTHOR", "COMMITTER"):
        variables[f"GIT_{role}_NAME"] = _BOT_NAME
        variables[f"GIT_{role}_EMAIL"] = _BOT_EMAIL
    # A secret that is not set arrives as an empty variable.
    variables |= {name: value for name, value in env.items() if value}
    token = variables.get("GITHUB_TOKEN")
    if token:
        # The empty value drops any header that a checkout left, since GitHub refuses two.
        key = f"http.{web_url(env)}/.extraheader"
        return with_settings(variables, [(key, ""), (key, token_header(token))])
    return variables


def github_client(env: Mapping[str, str], remote: Remote) -> GitHub:
    """Return a client for the job's repository. Raises `RunnerError` if the job has no token."""
    github = GitHub.find(env, remote.url)
    if github is None or not github.token:
        raise RunnerError(
            "GITHUB_REPOSITORY and GITHUB_TOKEN must be set, as they are in a generated workflow"
        )
    return github
