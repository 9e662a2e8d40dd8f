"""Where a project starts, for commands that read only its files and so need no Git."""

from pathlib import Path

from runner.routine.config import CONFIG_FILE


def find_root(start: Path) -> Path | None:
    """The checkout that holds the path, or else the nearest folder above it with a config."""
    folders = (start, *start.parents)
    return next((one for marker in (".git", CONFIG_FILE) for one in folders if (one / marker).exists()), None)
