"""Lists the reads of the GitHub tool."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from runner.github.grants import READ_SCOPES
from runner.github.reads.artifacts import read_artifact
from runner.github.reads.diff import read_diff
from runner.github.reads.item import read_item
from runner.github.reads.logs import read_logs
from runner.github.reads.paths import read_path
from runner.github.reads.search import search


class ReadAction(NamedTuple):
    hint: str  # The agent is told this after the action's name and arguments.
    areas: tuple[str, ...]  # It is offered if any of these is granted.
    read: Callable[..., str]  # This takes a RepositoryReader, and the arguments by name.
    required: Mapping[str, type]
    optional: Mapping[str, type]


_ITEMS = ("issues", "pulls", "discussions")
_REST = tuple(area for area in READ_SCOPES if area != "discussions")

READS = {
    "get": ReadAction(
        "an item with its comments, reviews and checks", _ITEMS, read_item, {"number": int}, {}
    ),
    "search": ReadAction(
        "GitHub's syntax; one of is:issue, is:pr, is:discussion",
        _ITEMS,
        search,
        {"query": str},
        {"page": int},
    ),
    "diff": ReadAction(
        "lines start with their new number", ("pulls",), read_diff, {"number": int}, {"path": str}
    ),
    "logs": ReadAction(
        "the failed steps, or a job's whole log", ("actions",), read_logs, {"run_id": int}, {"job_id": int}
    ),
    "artifact": ReadAction(
        "lists them, then one's files, then shows one",
        ("actions",),
        read_artifact,
        {"run_id": int},
        {"name": str, "path": str},
    ),
    "api": ReadAction("any other REST GET under /repos/OWNER/NAME/", _REST, read_path, {"path": str}, {}),
}
