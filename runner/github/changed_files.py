"""Asks GitHub which files a push or a pull request changes, for `trigger.paths`."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from runner.events.changed_paths import EVENTS_WITH_PATHS, is_wanted_path
from runner.events.firing import GitHubEvent
from runner.events.paths import look_up, text_at
from runner.events.trigger import Trigger
from runner.github.api import GitHub

_MAX_COMPARED_FILES = 300  # GitHub lists no more of a push's files than this.


def why_not_these_files(trigger: Trigger, event: GitHubEvent, client: Callable[[], GitHub]) -> str | None:
    """Return why the event's files do not fire the trigger, or None if they do or cannot all be listed."""
    if not trigger.paths or event.name not in EVENTS_WITH_PATHS:
        return None
    files: Iterable[Any] | None
    if event.name == "push":
        files = _pushed_files(client(), event.payload)
    else:
        files = client().pages(f"/pulls/{look_up('pull_request.number', event.payload)}/files")
    if files is None:
        return None
    paths = (file[key] for file in files for key in ("filename", "previous_filename") if key in file)
    if any(is_wanted_path(trigger.paths, path) for path in paths):
        return None
    return "it changes no file in the trigger's `paths`"


def _pushed_files(github: GitHub, payload: Any) -> list[Any] | None:
    """Return the files that a push changes, or None if they do not count or cannot all be listed."""
    ref = text_at("ref", payload)
    if not ref.startswith("refs/heads/"):
        return None  # As on GitHub, a tag passes whatever the paths are.
    if look_up("deleted", payload) is True:
        return []
    base = text_at("before", payload)
    if look_up("created", payload) is True:
        base = text_at("repository.default_branch", payload)
    compared = github.get_if_present(f"/compare/{quote(base)}...{quote(text_at('after', payload))}")
    # A forced push also undoes commits, whose files a comparison leaves out.
    if not compared or look_up("forced", payload) is True or ref == f"refs/heads/{base}":
        return None
    files = list(compared["files"])
    return files if len(files) < _MAX_COMPARED_FILES else None
