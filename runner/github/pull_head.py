"""Finds the head of the pull request that an event is about."""

from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.events.paths import text_at
from runner.git.repository import COMMIT_ID
from runner.github.api import GitHub
from runner.github.items import FiredItem, fired_item


class PullHead(NamedTuple):
    commit: str
    is_fork: bool  # This is also true if the repository that it came from is gone.
    is_merged: bool


def fired_pull(payload: Any) -> FiredItem | None:
    """Return the pull request that the event happened on. A check's event only mentions pull requests."""
    item = fired_item(payload)
    is_on_item = item and item.kind == "pull request" and payload.keys() & {"pull_request", "issue"}
    return item if is_on_item else None


def read_head(number: int, payload: Any, github: GitHub | None) -> PullHead:
    """Return the head that the event names. A comment's event names none, so GitHub is asked for that.

    Raises RunnerError.
    """
    pull = payload.get("pull_request")
    if "pull_request" not in payload:
        assert github
        pull = github.call("GET", f"/pulls/{number}")
    commit = text_at("head.sha", pull)
    if not COMMIT_ID.fullmatch(commit):
        raise RunnerError("the event has no commit id in pull_request.head.sha")
    return PullHead(commit, is_from_fork(pull), bool(pull.get("merged_at") or pull.get("merged")))


def is_from_fork(pull: Any) -> bool:
    head = text_at("head.repo.full_name", pull)
    return not head or head != text_at("base.repo.full_name", pull)


def ask_if_fork(github: GitHub, number: int) -> bool:
    """Ask GitHub whether a pull request is from a fork. Raises ServiceError."""
    return is_from_fork(github.call("GET", f"/pulls/{number}"))
