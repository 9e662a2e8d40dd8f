"""Decides which paths no run may publish to, because they steer the runner or later runs."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from runner import globs
from runner.git.control_files import is_control_file
from runner.git.links import is_within
from runner.git.tree import CommitTree
from runner.routine.case_files import EVALS_FOLDER
from runner.routine.config import CONFIG_FILE, Config
from runner.routine.guidance import Guidance, rule_files

_FOLDERS = (".git", ".github", ".claude", EVALS_FOLDER)
_FILES = (CONFIG_FILE, ".mcp.json", "AGENTS.md", "CLAUDE.md")
# Git and coding agents obey these in any folder.
_AT_ANY_DEPTH = frozenset((".git", ".claude", "agents.md", "claude.md"))
# If this file exists the ledger is written to it, so a run must not be able to create it.
_SINGLE_FILE_LEDGER = "data/routine-digests.jsonl"
# The globs of a fleet share most of their segments.
_is_control_name = lru_cache(maxsize=256)(is_control_file)


def is_protected(path: str, config: Config) -> bool:
    """Return whether a path is protected by its name alone. `ProtectedPaths` also follows links and imports.

    Letter case is ignored, as some file systems ignore it. A path outside the repository is protected.
    """
    path = posixpath.normpath(path).casefold()
    names = path.split("/")
    if names[0] in ("", ".", "..") or _AT_ANY_DEPTH.intersection(names) or is_control_file(path):
        return True
    return any(_overlap(path, root.casefold()) for root in _roots(config))


class ProtectedPaths:
    """The protected paths of one commit, including their links' targets and the guidance's imports.

    `included` has the paths that routines include. All that `other` covers is protected too.
    """

    def __init__(
        self, tree: CommitTree, config: Config, included: Iterable[str], other: "ProtectedPaths | None" = None
    ) -> None:
        self._other = other
        self._included = {path.casefold() for path in included}
        self._tree = tree
        self._config = config

    def in_tree(self, tree: CommitTree) -> "ProtectedPaths":
        """Return those of another commit, under the same config and routines."""
        return ProtectedPaths(tree, self._config, self._included)

    def joined(self, other: "ProtectedPaths") -> "ProtectedPaths":
        """Return the paths that either protects."""
        return ProtectedPaths(self._tree, self._config, self._included, other)

    def covers(self, path: str) -> bool:
        if is_protected(path, self._config) or (self._other and self._other.covers(path)):
            return True
        path = posixpath.normpath(path).casefold()
        # An import is one file, so a mention such as @docs does not protect a whole folder.
        return path in self._imported or any(
            _overlap(path, root) for root in (*self._linked, *self._included)
        )

    def importer_of(self, path: str) -> str | None:
        """Return a guidance file that imports the path, or None if none does."""
        importer = self._imported.get(posixpath.normpath(path).casefold())
        return importer or (self._other.importer_of(path) if self._other else None)

    @cached_property
    def _in_any_folder(self) -> set[str]:
        """These are the paths of every AGENTS.md, CLAUDE.md and .claude in the commit."""
        paths = set()
        for path in self._tree.paths_containing(_AT_ANY_DEPTH, self._config.storage.ledger_dir):
            names = path.split("/")
            for depth, name in enumerate(names, start=1):
                if name.casefold() in _AT_ANY_DEPTH:
                    paths.add("/".join(names[:depth]))
        return paths

    @cached_property
    def _linked(self) -> set[str]:
        roots = {*_roots(self._config), *self._in_any_folder} - {self._config.storage.ledger_dir}
        return {path.casefold() for root in roots for path in self._tree.linked(root)}

    @cached_property
    def _imported(self) -> dict[str, str | None]:
        """These are the paths that the guidance reads, each with the file that imports it, if one does."""
        nested = sorted(path for path in self._in_any_folder if "/" in path)
        claude_folders = [path for path in nested if path.casefold().endswith("/.claude")]
        nested += [path for folder in claude_folders for path in rule_files(self._tree, f"{folder}/rules")]
        return {
            path.casefold(): guidance.importers.get(path)
            for guidance in (Guidance(self._tree), Guidance(self._tree, nested))
            for path in guidance.paths
        }


def _roots(config: Config) -> list[str]:
    """Return the protected files and folders, counted from the top of the repository."""
    roots = [*_folders(config), *_FILES, _SINGLE_FILE_LEDGER]
    roots += [
        connector["translator"] for connector in config.connectors.values() if "translator" in connector
    ]
    return [posixpath.normpath(root) for root in roots]


def _overlap(path: str, root: str) -> bool:
    # A folder above a protected path counts too, because a file of that name would replace the folder.
    return is_within(path, root) or is_within(root, path)


def protected_reach(pattern: str, config: Config) -> str | None:
    """Return a protected file or folder that the glob can match, or None if it can match none."""
    for parts in globs.alternatives(pattern.casefold()):
        for name in filter(_is_control_name, parts):
            return name
        for folder in _folders_from(parts[0] if parts else "", _folders(config)):
            if globs.enters(parts, folder.casefold().split("/")):
                return f"{folder}/"
        if len(parts) == 1 or "**" in parts[:1]:
            for file in _FILES:
                if globs.matches(["/".join(parts)], file.casefold()):
                    return file
    return None


def _folders(config: Config) -> tuple[str, ...]:
    return (config.storage.ledger_dir, config.routines_dir, *_FOLDERS)


@lru_cache(maxsize=256)
def _folders_from(first: str, folders: tuple[str, ...]) -> tuple[str, ...]:
    """Return the folders whose first segment matches `first`. This is cached, as most globs start alike."""
    return tuple(folder for folder in folders if fnmatchcase(folder.casefold().partition("/")[0], first))
