"""Makes new routine files from the templates that ship with the package."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git.tree import Tree
from runner.routine.case_files import EVALS_FOLDER, all_case_files, case_files
from runner.routine.config import Config
from runner.routine.fleet import load_fleet
from runner.routine.folder import is_documentation
from runner.routine.project_kinds import project_settings
from runner.routine.schema_check import is_valid
from runner.routine.schemas import routine_schema
from runner.text import decode_file

BLANK = "blank"
_FOLDER = Path(__file__).with_name("templates")


class Scaffold(NamedTuple):
    name: str
    path: str
    text: str


def templates() -> dict[str, str]:
    """Return each template's description, by name."""
    texts = {file.stem: decode_file(file.read_bytes()) for file in sorted(_FOLDER.glob("*.md"))}
    return {name: text.partition("description: ")[2].partition("\n")[0] for name, text in texts.items()}


def scaffold(
    tree: Tree, config: Config, name: str, template: str = BLANK, *, enabled: bool = False
) -> Scaffold:
    """Return the file for a new routine, without writing it. Raises RunnerError if the name is taken."""
    if template not in templates():
        raise RunnerError(f"there is no template named {template}; use one of {', '.join(templates())}")
    name = name.removesuffix(".md")
    path = new_routine_path(tree, config, name)
    text = decode_file((_FOLDER / f"{template}.md").read_bytes())
    text = text.replace("%NAME%", name).replace("%LEDGER%", config.storage.ledger_dir)
    if "%SETUP%" in text:
        for placeholder, setting in project_settings(tree).items():
            text = text.replace(placeholder, setting)
    if enabled:
        text = text.replace("\nenabled: false\n", "\nenabled: true\n", 1)
    if "timezone" in config.defaults:
        text = re.sub(r"(?m)^timezone: .*\n", "", text, count=1)
    return Scaffold(name, path, text)


def scaffold_cases(tree: Tree, name: str, template: str) -> dict[str, bytes]:
    """Return the template's eval cases for a new routine, by path, unless it has cases already."""
    if case_files(all_case_files(tree), name):
        return {}
    return {
        f"{EVALS_FOLDER}/{name}/{file.name}": file.read_bytes().replace(b"%NAME%", name.encode())
        for file in sorted((_FOLDER / template).glob("*.yaml"))
    }


def new_routine_path(tree: Tree, config: Config, name: str) -> str:
    """Return the path for a new routine. Raises RunnerError if the name is unusable or taken."""
    return free_routine_path(config, name, names_in_use(tree, config))


def names_in_use(tree: Tree, config: Config) -> dict[str, str]:
    """Return the names of the fleet's routines and the paths in their folder, by their case-folded form."""
    fleet = load_fleet(tree, config)
    paths = (file.path for file in tree.walk(config.routines_dir))
    return {name.casefold(): name for name in (*fleet.routines, *fleet.matrices, *fleet.broken, *paths)}


def free_routine_path(config: Config, name: str, taken: Mapping[str, str]) -> str:
    """Do what `new_routine_path` does, for a caller that makes many routines and reads the fleet once."""
    slug = routine_schema()["properties"]["name"]
    parts = name.split("/")
    if len(parts) > 2 or not name.isprintable() or not all(is_valid(slug, part) for part in parts):
        raise RunnerError(f"{name!r} cannot name a routine: NAME or WORKSPACE/NAME {slug['errorMessage']}")
    if is_documentation(f"{name}.md"):
        raise RunnerError(f"{name}.md would be taken for documentation; choose another name")
    holder = config.storage.names.current(name)
    if holder != name:
        raise RunnerError(f"{name} was moved to {holder}, which keeps its history; choose another name")
    path = f"{config.routines_dir}/{name}.md"
    for wanted in (name.casefold(), path.casefold()):
        if wanted in taken:
            raise RunnerError(f"{taken[wanted]} already exists; edit it, or choose another name")
    return path
