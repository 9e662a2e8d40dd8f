"""Tells which paths in the routines' folder are routines."""


def is_documentation(path: str) -> bool:
    return path.rpartition("/")[2].lower() in ("readme.md", "index.md")


def is_shared(path: str, folder: str) -> bool:
    """Return whether the path is below `folder`, in a folder whose name starts with `_`."""
    return path.startswith(f"{folder}/") and "/_" in path[len(folder) :].rpartition("/")[0]


def is_passed_over(path: str, folder: str) -> bool:
    """Return whether a path below `folder` is shared, or has a part that starts with a dot, as backups do."""
    return "/." in path[len(folder) :] or is_shared(path, folder)


def is_routine_path(path: str, folder: str) -> bool:
    """Return whether a file at this path would be read as a routine."""
    is_markdown = path.startswith(f"{folder}/") and path.lower().endswith(".md")
    return is_markdown and not is_documentation(path) and not is_passed_over(path, folder)
