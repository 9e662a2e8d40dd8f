"""Errors that reach the user as a message and an exit code."""


class RunnerError(Exception):
    """Could not start or could not check. The message names the cause and the remedy."""

    exit_code = 2


class Failed(RunnerError):
    """The work was tried, and is red, invalid or not saved."""

    exit_code = 1


def needs_extra(what: str, extra: str) -> str:
    # Never by name: the package is not on PyPI, where anyone could publish under it.
    return f"{what} needs the `{extra}` extra; in your clone of routine-runner, run pip install '.[{extra}]'"
