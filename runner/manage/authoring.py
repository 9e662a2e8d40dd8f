"""Drafts new and changed routines. A draft is returned only if it is valid, and nothing is written."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from runner.errors import Failed, RunnerError
from runner.manage.edits import edited
from runner.renames import base_name, member_part
from runner.routine.actions_field import ActionsSettings
from runner.routine.definitions import Definitions
from runner.routine.edit import with_fields
from runner.routine.parse import parse_routine
from runner.routine.problems import Problem
from runner.routine.scaffold import new_routine_path, scaffold
from runner.routine.validate import validate

_EMPTY_ROUTINE = b"---\nenabled: false\n---\n"


class RoutineDraft(NamedTuple):
    """A routine's file as it would be. `before` is its present content, or None if the routine is new."""

    name: str
    path: str
    content: bytes
    before: bytes | None
    enabled: bool
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "path": self.path, "enabled": self.enabled, "warnings": self.warnings}


def draft_new(
    definitions: Definitions,
    name: str,
    fields: Mapping[str, Any],
    instruction: str | None,
    template: str | None = None,
) -> RoutineDraft:
    """Draft a new routine. It starts disabled whatever `fields` say, so that a person tries it first."""
    if template:
        name, path, text = scaffold(definitions.tree, definitions.config, name, template)
        start = text.encode()
    else:
        path = new_routine_path(definitions.tree, definitions.config, name)
        start = _EMPTY_ROUTINE
    content = with_fields(path, start, {**fields, "enabled": False}, instruction)
    return _checked(definitions, name, path, content, before=None)


def draft_change(
    definitions: Definitions, name: str, fields: Mapping[str, Any], instruction: str | None
) -> RoutineDraft:
    """Draft a change to a routine. Each of `fields` replaces that field whole, and None removes it."""
    path = path_to_edit(definitions, name)
    before = definitions.tree.read([path])[path]
    return _checked(definitions, name, path, with_fields(path, before, fields, instruction), before)


def check_file(definitions: Definitions, name: str, text: str) -> list[Problem]:
    """Return what `routine validate` would say if this were the whole file of a routine, old or new."""
    if definitions.fleet.knows(name):
        path = path_of(definitions, name)
    else:
        path = new_routine_path(definitions.tree, definitions.config, name)
    return validate(edited(definitions, {path: f"{text}\n".encode()}).tree, [path])


def path_of(definitions: Definitions, name: str) -> str:
    """Return the path of a routine's file, even if the routine is not valid."""
    problems = definitions.fleet.broken.get(name)
    return problems[0].path if problems else definitions.fleet.select(name)[0].path


def path_to_edit(definitions: Definitions, name: str) -> str:
    """Return the path of a routine's file. A matrix's member is refused, as the others share its file."""
    path = path_of(definitions, name)
    # A broken file may be listed under a name with a dot.
    if member_part(name) and name not in list(definitions.fleet.broken):
        remedy = f"name {base_name(name)} to change them all, or edit `matrix` in {path}"
        raise RunnerError(f"{name} shares its file with the other members of its matrix; {remedy}")
    return path


def _checked(
    definitions: Definitions, name: str, path: str, content: bytes, before: bytes | None
) -> RoutineDraft:
    """Return the draft, or raise if the routine would be invalid or would have another name."""
    after = edited(definitions, {path: content})
    problems = validate(after.tree, [path])
    errors = [str(problem) for problem in problems if problem.severity == "error"]
    if errors:
        raise Failed("\n".join(["nothing was changed, since the routine would not be valid:", *errors]))
    routine = after.fleet.routines.get(after.fleet.with_members([name])[-1])
    if routine is None or routine.path != path:
        raise RunnerError("the field `name` cannot rename a routine; `routine move` does that")
    # `actions` chooses a machine and runs code on it, in a job that can push. So no model may write it.
    earlier = parse_routine(path, before or _EMPTY_ROUTINE, definitions.config).routine
    if routine.actions != (earlier.actions if earlier else ActionsSettings()):
        raise Failed(f"nothing was changed, since only a person may set `actions`, by editing {path}")
    return RoutineDraft(name, path, content, before, routine.enabled, list(map(str, problems)))
