"""Lists the submodules that a commit declares."""

import os
from collections import defaultdict
from typing import NamedTuple

from runner.git.files import SUBMODULE
from runner.git.repository import Repository


class DeclaredSubmodule(NamedTuple):
    """A submodule as its parent has it. Its name is left out, since nothing may be built from that."""

    path: str
    url: str
    commit: str


def declared_submodules(repository: Repository, commit: str) -> list[DeclaredSubmodule]:
    """Return the submodules that `git clone --recurse-submodules` would fetch.

    Raises GitError if .gitmodules cannot be parsed.
    """
    commits = {}
    has_declarations = False
    for row in os.fsdecode(repository.git("ls-tree", "-r", "-z", commit)).split("\0")[:-1]:
        fields, _, path = row.partition("\t")
        has_declarations |= path == ".gitmodules"
        if fields.startswith(SUBMODULE):
            commits[path] = fields.split()[2]
    if not (commits and has_declarations):
        return []

    # Git skips a byte order mark in a file, and not in a blob.
    text = repository.read_object(f"{commit}:.gitmodules").removeprefix(b"\xef\xbb\xbf")
    listing = repository.git("config", "--no-includes", "--file", "-", "--list", "-z", stdin=text)
    sections: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for row in os.fsdecode(listing).split("\0")[:-1]:
        key, _, value = row.partition("\n")
        section, _, name = key.rpartition(".")
        if section.startswith("submodule."):
            sections[section][name] = value
    by_path = {section.get("path", "").rstrip("/"): section for section in sections.values()}
    return [
        DeclaredSubmodule(path, by_path[path].get("url", ""), commits[path])
        for path in commits
        if path in by_path and by_path[path].get("update") != "none"
    ]
