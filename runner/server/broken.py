"""Which routines a request may be meant for, among those whose files are not valid."""

import re
from collections.abc import Collection

from runner.engine.project import Project

NOT_VALID = "waiting for its routine's file to be valid again"


def broken_naming(project: Project, words: Collection[str]) -> list[str]:
    """Such a file has no fields to read, so holding one of these words has to do."""
    paths = {name: problems[0].path for name, problems in project.fleet.broken.items()}
    if not (paths and words):
        return []
    texts = project.tree.read(paths.values())
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, words))})(?![\w-])".encode())
    return [name for name, path in paths.items() if pattern.search(texts.get(path, b""))]
