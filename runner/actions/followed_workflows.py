"""Finds the names in a `workflow_run` trigger that no workflow has. Such a routine would never fire."""

from collections.abc import Iterator, Sequence

import yaml

from runner.actions.hand_kept import as_mapping
from runner.actions.render import MARKER
from runner.actions.settings import routine_problem
from runner.git.tree import Tree
from runner.routine.config import Config
from runner.routine.model import Routine
from runner.routine.problems import MAX_FILE_BYTES, Problem
from runner.text import decode_file

_MAX_NAMES_SHOWN = 10
# GitHub runs these for a repository that has no file for them.
_BUILT_IN = ("codeql", "dependabot updates", "pages-build-deployment")


def unknown_workflow_warnings(
    tree: Tree, config: Config, routines: Sequence[Routine], folder: str
) -> Iterator[Problem]:
    """Warn of each followed name that none of the repository's own workflows, in `folder`, has."""
    followed = [
        (routine, index, name)
        for routine in routines
        if routine.trigger
        for index, name in enumerate(routine.trigger.workflows)
    ]
    names = _workflow_names(tree, folder) if followed else []
    if not names:
        return
    known = {*map(str.casefold, names), *_BUILT_IN}
    # The quotes are part of the remedy, since YAML needs them around a name with a colon.
    choices = ", ".join(f'"{name}"' for name in names[:_MAX_NAMES_SHOWN])
    for routine, index, name in followed:
        if name.casefold() not in known:
            message = (
                f"trigger.workflows: no workflow in {folder} is named {name}, so that never fires the "
                f"routine; use a name such as {choices}"
            )
            where = ("trigger", "workflows", index)
            yield routine_problem(tree, config, routine, where, message, severity="warning")


def _workflow_names(tree: Tree, folder: str) -> list[str]:
    """Return the names of the workflows that the runner did not write."""
    paths = [
        file.path
        for file in tree.files(folder)
        if file.path.endswith((".yml", ".yaml")) and file.size <= MAX_FILE_BYTES
    ]
    names = []
    for path, content in sorted(tree.read(paths).items()):
        text = decode_file(content, errors="replace")
        if text.startswith(MARKER):
            continue
        try:
            name = as_mapping(yaml.load(text, yaml.BaseLoader)).get("name")
        except (yaml.YAMLError, RecursionError):  # GitHub does not run such a file.
            continue
        # GitHub calls a workflow with no name by its path.
        names.append(name if name and isinstance(name, str) else path)
    return names
