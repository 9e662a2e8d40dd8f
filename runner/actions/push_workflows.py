"""Finds the repository's own workflows that the commit of a run's result would start."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from runner.actions.hand_kept import as_list, as_mapping, events_in
from runner.actions.render import MARKER
from runner.actions.sync import FOLDER
from runner.git.tree import Tree
from runner.routine.problems import MAX_FILE_BYTES
from runner.text import decode_file

_PATTERN_PART = re.compile(r"\*\*/|\*\*|\\.|\[[\w-]+\]|.", re.DOTALL)
# In GitHub's filter patterns, `?` and `+` repeat the character before them, as in a regular expression.
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}


def started_by_results(tree: Tree, branch: str, ledger_dir: str) -> list[str]:
    """Return the names of the workflow files that run when a result is pushed to that branch."""
    changed = [
        "reports/routine/report.md",
        f"{ledger_dir}/runs/routine/2027-01.jsonl",
        f"{ledger_dir}/digests/2027-01.md",
        f"{ledger_dir}/records/routine/2027-01/run.json",
    ]
    paths = [
        file.path
        for file in tree.files(FOLDER)
        if re.fullmatch(r"[^/]+\.ya?ml", file.path.removeprefix(f"{FOLDER}/")) and file.size <= MAX_FILE_BYTES
    ]
    names = []
    for path, content in sorted(tree.read(paths).items()):
        filters = _push_filters(decode_file(content, errors="replace"))
        if filters is None or not _takes_branch(filters, branch):
            continue
        if any(_passes(filters, "paths", file) for file in changed):
            names.append(path.rpartition("/")[2])
    return names


def _push_filters(text: str) -> Mapping[str, Any] | None:
    """Return the settings of the workflow's `push` event, or None if it has no such event."""
    if text.startswith(MARKER) or "push" not in text:
        return None
    try:
        workflow = yaml.load(text, yaml.BaseLoader)  # This loader makes only text, lists and mappings.
    except (yaml.YAMLError, RecursionError):  # GitHub does not run such a file either.
        return None
    events = events_in(as_mapping(workflow).get("on"))
    return as_mapping(events["push"]) if "push" in events else None


def _takes_branch(filters: Mapping[str, Any], branch: str) -> bool:
    if not filters.keys() & {"branches", "branches-ignore"}:
        return not filters.keys() & {"tags", "tags-ignore"}
    return _passes(filters, "branches", branch)


def _passes(filters: Mapping[str, Any], key: str, name: str) -> bool:
    if filters.get(key):
        return _matches(filters[key], name)
    return not _matches(filters.get(f"{key}-ignore"), name)


def _matches(patterns: Any, name: str) -> bool:
    """Return whether the list takes the name. The last pattern that fits decides, and `!` excludes."""
    for pattern in reversed(as_list(patterns)):
        if isinstance(pattern, str) and _fits(pattern.removeprefix("!"), name):
            return not pattern.startswith("!")
    return False


def _fits(pattern: str, name: str) -> bool:
    parts = (
        _WILDCARDS.get(part) or (part if len(part) > 2 else re.escape(part[-1]))
        for part in _PATTERN_PART.findall(pattern)
    )
    try:
        return re.fullmatch("".join(parts), name) is not None
    except re.error:
        return False
