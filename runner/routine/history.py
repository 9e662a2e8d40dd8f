"""Finds, in the Git history, since when each routine has been enabled with its present schedule.

A fire from before that time does not count as missed, so catch-up and the drift check both start there.
"""

from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from runner.git.files import CommitFiles
from runner.git.history import Revision, may_have_changed, revisions
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.git.tree import CommitTree, Tree
from runner.renames import base_name
from runner.routine.config import CONFIG_FILE, Config, check_config
from runner.routine.definitions import Definitions
from runner.routine.model import Routine
from runner.routine.parse import Parsed, parse_routine

_TIMING_FIELDS = ("enabled", "schedule", "at", "timezone")
# Git is slow with many paths, as it tries each on every change. Past this number it is given their folder.
_MAX_PATHS_NAMED = 20


@dataclass
class _RoutineHistory:
    """What is known of one routine while its file's versions are read, from the newest to the oldest."""

    routine: Routine
    names: list[str]  # These are all the names that it has had, oldest first.
    since: datetime

    def fired_alike(self, older: Mapping[str, Routine]) -> bool:
        """Return whether an older version's routines have this one, with the same schedule."""
        timing = _timing_of(self.routine)
        return any(_timing_of(older[name]) == timing for name in self.names if name in older)


@dataclass
class _FileHistory:
    """One file, whose versions are read once for all the members of its matrix."""

    followed: list[_RoutineHistory]  # The search has not yet ended for these.
    names: list[str]  # These are all the names that the file has had, oldest first.
    link_paths: tuple[str, ...]  # If it is reached through links, these are the links and their target.
    is_valid: bool = True  # This says whether the oldest version seen so far could run.

    def step_back(self, changed_at: datetime, older: Parsed | None) -> None:
        """Move back over one change, before which the file was `older`, or did not exist if that is None.

        The search ends for each routine that fired differently before the change, or was not there.
        """
        if self.is_valid:
            for history in self.followed:
                history.since = changed_at
        if older is None:
            self.followed = []
            return
        self.is_valid = bool(older.routine and not older.report.errors)
        if self.is_valid:
            routines = {routine.name: routine for routine in older.routines}
            self.followed = [history for history in self.followed if history.fired_alike(routines)]


def enabled_since(
    definitions: Definitions,
    remote: Remote,
    routines: Iterable[Routine],
    now: datetime,
    horizon: datetime | None = None,
) -> dict[str, datetime]:
    """Return, by name, when each routine was added, enabled or last given another schedule.

    A period in which its file was broken does not count as a change. History older than `horizon` is not
    read, and a routine that has not changed since then is given `horizon`.
    """
    names = definitions.storage.names
    of_routines = [_RoutineHistory(routine, names.every(routine.name), since=now) for routine in routines]
    histories = _by_file(of_routines, definitions.tree)
    pending = dict(histories)  # These are still being followed. The key is the path that each had then.
    repository = remote.repository
    config = definitions.config
    config_paths = {CONFIG_FILE, *_link_paths(definitions.tree, CONFIG_FILE)}
    linked = {path: history.link_paths for path, history in histories.items() if history.link_paths}
    with closing(_changes(definitions, remote, histories, now, horizon)) as changes:
        while pending and (change := next(changes, None)):
            # This maps each file that the change affects to its earlier blob. None means "look it up".
            blobs = {path: blob for path, blob in change.before.items() if path in pending}
            for path, link_paths in linked.items():
                if path in pending and not change.before.keys().isdisjoint(link_paths):
                    blobs[path] = None
            if config_paths & change.before.keys() and change.parent:
                newer_config = config
                config, _ = check_config(CommitTree(repository, change.parent))
                if _default_timing(newer_config) != _default_timing(config):
                    blobs = _blobs(repository, change.parent, pending)
            for path, blob in blobs.items():
                history = pending.pop(path)
                older = (
                    repository.read_object(blob)
                    if blob
                    else _read_through_links(repository, change.parent, path)
                )
                if older is None:
                    path, older = _moved_from(history, change, repository, config)
                history.step_back(change.time, None if older is None else parse_routine(path, older, config))
                if history.followed:
                    pending[path] = history
    for history in pending.values():
        if horizon and history.is_valid:
            for one in history.followed:
                one.since = horizon
    return {one.routine.name: one.since for one in of_routines}


def _by_file(of_routines: Iterable[_RoutineHistory], tree: Tree) -> dict[str, _FileHistory]:
    histories: dict[str, _FileHistory] = {}
    for one in of_routines:
        path = one.routine.path
        if path not in histories:
            histories[path] = _FileHistory([], list(map(base_name, one.names)), _link_paths(tree, path))
        histories[path].followed.append(one)
    return histories


def _changes(
    definitions: Definitions,
    remote: Remote,
    histories: Mapping[str, _FileHistory],
    now: datetime,
    horizon: datetime | None,
) -> Generator[Revision, None, None]:
    """Yield the changes to the config and to the routines' files, newest first."""
    tree = definitions.tree
    folder = definitions.config.routines_dir
    paths = list(histories)
    former_paths = []
    link_paths = set(_link_paths(tree, CONFIG_FILE))
    for history in histories.values():
        former_paths += [f"{folder}/{name}.md" for name in history.names[:-1]]
        link_paths.update(history.link_paths)
    if isinstance(tree, CommitTree):
        tip: str | None = tree.commit
    else:  # Edits in the checkout count as made now.
        tip = remote.repository.resolve("HEAD")
        yield Revision("", now, tip, _blobs(remote.repository, tip, [CONFIG_FILE, *paths, *former_paths]))
    routine_paths = paths if len(paths) <= _MAX_PATHS_NAMED and not former_paths else [folder]
    watched = [CONFIG_FILE, *routine_paths, *sorted(link_paths)]
    # Between one tick and the next, these files have seldom changed.
    if tip and (horizon is None or may_have_changed(remote.repository, tip, watched, horizon)):
        yield from revisions(remote, tip, watched, horizon)


def _link_paths(tree: Tree, path: str) -> tuple[str, ...]:
    route = tree.route(path)
    return route.paths if route.links else ()


def _blobs(repository: Repository, commit: str | None, paths: Iterable[str]) -> dict[str, str | None]:
    """Return the blob id of each path in a commit, or None where the path is not a plain file."""
    files = CommitFiles(repository, commit)
    blobs = {}
    for path in paths:
        node = files.node(path)
        blobs[path] = node.id if node and node.is_file else None
    return blobs


def _read_through_links(repository: Repository, commit: str | None, path: str) -> bytes | None:
    files = CommitFiles(repository, commit)
    target = files.route(path).target
    return files.read(target) if target else None


def _moved_from(
    history: _FileHistory, change: Revision, repository: Repository, config: Config
) -> tuple[str, bytes | None]:
    """Return the routine's path and content before `change` moved it. The content is None if it did not."""
    if len(history.names) == 1:
        return "", None
    for path, blob in change.before.items():
        if blob and path.lower().endswith(".md"):
            content = repository.read_object(blob)
            if parse_routine(path, content, config).name in history.names:
                return path, content
    return "", None


def _timing_of(routine: Routine) -> tuple[bool, str | None]:
    return routine.enabled, routine.timer.key if routine.timer else None


def _default_timing(config: Config) -> list[object]:
    return [config.defaults.get(field) for field in _TIMING_FIELDS]
