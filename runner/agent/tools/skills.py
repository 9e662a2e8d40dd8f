"""Skill: the model sees each skill's description, and pays for its text only when it asks."""

import posixpath
from collections.abc import Mapping
from functools import partial

from runner.agent.tools.define import Arguments, define
from runner.agent.tools.tool import Tool, ToolFailed
from runner.git.tree import Tree
from runner.routine.definitions import Skill

_LONGEST_DESCRIPTION = 1024
_LARGEST_FILE = 1 << 20
_MOST_LISTED = 50


def skill_tool(skills: Mapping[str, Skill], source: Tree) -> Tool:
    listing = "".join(
        f"\n- {name}: {' '.join(skill.description.split())[:_LONGEST_DESCRIPTION]}"
        for name, skill in skills.items()
    )
    return define(
        "Skill",
        f"Load a skill's instructions before work that it covers, or one `file` of it.{listing}",
        partial(_load, skills, source),
        {"skill": tuple(skills)},
        {"file": str},
        read_only=True,
    )


def _load(skills: Mapping[str, Skill], source: Tree, arguments: Arguments) -> str:
    skill = skills[arguments["skill"]]
    folder = f"{skill.folder.rstrip('/')}/"
    files = {file.path.removeprefix(folder): file for file in source.files(folder) if file.mode != "120000"}
    if not arguments.get("file"):
        others = [name for name in files if name.casefold() != "skill.md"][:_MOST_LISTED]
        return skill.body.strip() + (f"\n\n[Its files, in {folder}: {', '.join(others)}]" if others else "")
    file = files.get(posixpath.normpath(arguments["file"]).removeprefix(folder))
    if file is None:
        raise ToolFailed(f"the skill has no such file; it has {', '.join(list(files)[:_MOST_LISTED])}")
    if file.size > _LARGEST_FILE:
        raise ToolFailed(f"{file.path} is too large to load; use Read or Grep on it")
    return source.read([file.path])[file.path].decode("utf-8-sig", errors="replace")
