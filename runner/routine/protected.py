"""Paths that no run may publish to, because they steer the runner or later runs."""

import posixpath
from fnmatch import fnmatchcase
from functools import lru_cache

from runner import globs
from runner.routine.config import CONFIG_FILE, Config

_FOLDERS = (".git", ".github", ".claude")
_FILES = (CONFIG_FILE, ".mcp.json", "AGENTS.md", "CLAUDE.md")
# Git and coding agents obey these in any folder.
_AT_ANY_DEPTH = frozenset((".git", ".claude", "agents.md", "claude.md"))
# Merely creating this file would move the ledger into it.
_SINGLE_FILE_LEDGER = "data/routine-digests.jsonl"


def is_protected(path: str, config: Config) -> bool:
    """Letter case is ignored, as some file systems ignore it. A path outside the repository is protected."""
    path = posixpath.normpath(path).casefold()
    names = path.split("/")
    if names[0] in ("", ".", "..") or _AT_ANY_DEPTH.intersection(names):
        return True
    translators = (one["translator"] for one in config.connectors.values() if "translator" in one)
    for root in (*_folders(config), *_FILES, _SINGLE_FILE_LEDGER, *translators):
        root = posixpath.normpath(root).casefold()
        # A file put where a protected path's folder is would displace it.
        if f"{path}/".startswith(f"{root}/") or root.startswith(f"{path}/"):
            return True
    return False


def protected_reach(pattern: str, config: Config) -> str | None:
    """A protected file or folder that the glob can match, if there is one."""
    for parts in globs.alternatives(pattern.casefold()):
        for folder in _folders_from(parts[0] if parts else "", _folders(config)):
            if _enters(parts, folder.casefold().split("/")):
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
    """Those that a glob's first segment leaves in reach. Most globs share one, and it leaves none."""
    return tuple(one for one in folders if fnmatchcase(one.casefold().partition("/")[0], first))


def _enters(parts: tuple[str, ...], folder: list[str]) -> bool:
    for part, name in zip(parts, folder, strict=False):
        if part == "**":
            return True
        if not fnmatchcase(name, part):
            return False
    return len(parts) > len(folder) or list(parts) == folder
