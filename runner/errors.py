"""Errors that reach the user as a message and an exit code."""

from collections.abc import Mapping


class RunnerError(Exception):
    """The command could not start or could not check. The message names the cause and the remedy."""

    exit_code = 2


class Failed(RunnerError):
    """The work was tried, and is red, invalid or not saved."""

    exit_code = 1


def how_to_set(env: Mapping[str, str]) -> str:
    """Return the remedy for a secret that is not set. Exporting one does nothing for a job on Actions."""
    if env.get("GITHUB_ACTIONS"):
        return "add it to the repository's secrets with `gh secret set`"
    return "export it"


def needs_extra(what: str, extra: str) -> str:
    """Return the message for a feature whose optional dependencies are not installed."""
    # The remedy does not install by name. The package is not on PyPI, so anyone could publish that name.
    return f"{what} needs the `{extra}` extra; in your clone of routine-runner, run pip install '.[{extra}]'"
