"""Keeps other routines' `after` fields right when a routine is moved or deleted."""

from collections.abc import Iterator

from runner.errors import Failed
from runner.renames import base_name, workspace_of
from runner.routine.after_field import full_name
from runner.routine.definitions import Definitions
from runner.routine.edit import with_fields
from runner.routine.fleet import parse_files, routine_files
from runner.routine.model import Routine


def renamed_references(definitions: Definitions, name: str, new_name: str) -> dict[str, bytes]:
    """Return the new content of each file whose `after` names the routine. Raises Failed if none could."""
    if workspace_of(new_name) != workspace_of(name):
        refuse_if_followed(definitions, name, "moved to another workspace")
    edits = {}
    for follower in _followers(definitions, name):
        items = []
        for written in follower.after:
            meant = full_name(written, follower.workspace, definitions.storage.names)
            renamed = new_name + meant.removeprefix(name)
            # An item that left out the workspace goes on doing so.
            shown = renamed if "/" in written else renamed.rpartition("/")[2]
            items.append(shown if base_name(meant) == name else written)
        content = definitions.tree.read([follower.path])[follower.path]
        edits[follower.path] = with_fields(
            follower.path, content, {"after": items if items[1:] else items[0]}
        )
    return edits


def refuse_if_followed(definitions: Definitions, name: str, action: str) -> None:
    """Raise Failed if the routine has followers. Dropping it from their lists would fire them too soon."""
    paths = [follower.path for follower in _followers(definitions, name)]
    if paths:
        remedy = f"take it out of `after` in {', '.join(paths)} first"
        raise Failed(f"{name} was not {action}, since other routines follow it; {remedy}")


def _followers(definitions: Definitions, name: str) -> Iterator[Routine]:
    """Yield one routine of each other file whose `after` names this one, even if that file has errors."""
    tree = definitions.tree
    config = definitions.config
    for parsed in parse_files(tree, routine_files(tree, config), config):
        routine = parsed.routine
        if routine and parsed.name != name:
            meant = (full_name(written, routine.workspace, config.storage.names) for written in routine.after)
            if name in map(base_name, meant):
                yield routine
