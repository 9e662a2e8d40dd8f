"""Finds the files of a routine's eval cases, without reading them."""

from collections.abc import Iterable

from runner.git.tree import Tree, TreeFile

EVALS_FOLDER = "evals"
CASE_SUFFIXES = (".yaml", ".yml")


def case_folders(name: str) -> list[str]:
    """Return the folders with a routine's cases. The members of a matrix also share those of their file."""
    names = dict.fromkeys((name.partition(".")[0], name))
    return [f"{EVALS_FOLDER}/{folder}" for folder in names]


def all_case_files(tree: Tree) -> dict[str, list[TreeFile]]:
    """Return the YAML files under the evals folder, by the folder that holds them."""
    by_folder: dict[str, list[TreeFile]] = {}
    for file in tree.walk(EVALS_FOLDER):
        folder, _, file_name = file.path.rpartition("/")
        if file_name.lower().endswith(CASE_SUFFIXES) and not file_name.startswith("."):
            by_folder.setdefault(folder, []).append(file)
    return by_folder


def case_files(by_folder: dict[str, list[TreeFile]], name: str) -> list[TreeFile]:
    """Return one routine's files, from what `all_case_files` found."""
    return [file for folder in case_folders(name) for file in by_folder.get(folder, ())]


def unread_files(tree: Tree, names: Iterable[str]) -> list[TreeFile]:
    """Return the files in these routines' folders of cases whose names do not end as a case's must."""
    folders = {folder for name in names for folder in case_folders(name)}
    files = (file for file in tree.walk(EVALS_FOLDER) if file.path.rpartition("/")[0] in folders)
    return [file for file in files if not file.path.lower().endswith(CASE_SUFFIXES)]
