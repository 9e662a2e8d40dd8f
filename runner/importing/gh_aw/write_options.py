"""Reads the options that several of a workflow's writes have in common."""

import re
from collections.abc import Mapping
from typing import Any

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.github_reads import carry_token
from runner.importing.source import CannotCarry, SourceKey

Grant = dict[str, Any]

_LISTS = ("allowed", "blocked", "labels", "assignees", "reviewers", "required_labels", "paths")
_SWITCHES = ("hide_older", "close_older", "group")
_DURATION = re.compile(r"([1-9][0-9]{0,3})([hdwmy]?)")
_DAYS_IN = {"": 1, "m": 30, "y": 365}
_THIS_REPOSITORY = re.compile(r"(?:\$\{\{ *github\.repository *\}\})?")
_ITEM_LIMITS = {"required-title-prefix": "required_title_prefix", "required-labels": "required_labels"}


def set_options(key: SourceKey, names: Mapping[str, str], grant: Grant) -> None:
    """Copy each option that the key has into the grant, under the name that `names` gives it."""
    for theirs, ours in names.items():
        option = key.get(theirs)
        value = option.texts() if ours in _LISTS else option.flag() if ours in _SWITCHES else option.text()
        # An empty list of what is allowed must not turn into no limit.
        if value or (option.value == [] and ours in ("allowed", "paths")):
            grant[ours] = value


def carry_common_options(key: SourceKey, grant: Grant, draft: ImportDraft, *, has_target: bool) -> None:
    """Deal with a write's repository and token, and with the items that it may go to."""
    repository = key.get("target-repo")
    if not _THIS_REPOSITORY.fullmatch(repository.raw()):
        repository.text()
        raise CannotCarry(repository, "is another repository; see `github.repos`, which opens every grant")
    if key.peek("github-token"):
        carry_token(key.get("github-token"), draft)
    if key.get("staged").flag():
        raise CannotCarry(key.get("staged"), "only previews the write; use `--dry-run` or `approval`")
    if not has_target:
        return
    target = key.get("target")
    if target.text() == "*":
        grant["target"] = "any"
    elif target.text() not in ("", "triggering"):
        raise CannotCarry(target, "is one fixed item, and a write goes to the triggering item or to any")
    set_options(key, _ITEM_LIMITS, grant)


def read_duration(key: SourceKey, default: str = "") -> Grant:
    """Return the `close_after` that `expires` asks for, or nothing if it asks for none."""
    text = key.text().lower() or default
    if text in ("", "false", "0"):
        return {}
    duration = _DURATION.fullmatch(text)
    if not duration:
        raise CannotCarry(key, "should be a time such as 7, 12h, 2d or 1w")
    unit = duration[2]
    return {"close_after": f"{int(duration[1]) * _DAYS_IN[unit]}d" if unit in _DAYS_IN else text}
