"""Shows a pull request's changes, with the line numbers that a review comment needs."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from runner.github.reads.reader import ReadRefused, RepositoryReader

# Tools write these files, and their changes can be far longer than all the others together.
_GENERATED = re.compile(
    r"(?:^|/)(?:package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum)$|\.(?:lock|min\.js|min\.css|map)$"
)
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")


def read_diff(reader: RepositoryReader, number: int, path: str = "") -> str:
    """`path` chooses a file or folder. GitHub lists files even if it refuses the whole diff."""
    reader.require_member_of(number)
    files = reader.every(f"/pulls/{number}/files")
    if path:
        files = [file for file in files if f"{file['filename']}/".startswith(f"{path.rstrip('/')}/")]
        if not files:
            raise ReadRefused(f"Pull request {number} changes nothing at that path. `get` lists its files.")
    lines = []
    for file in files:
        lines.append(_heading(file))
        if "patch" not in file:
            lines.append("[GitHub gives no patch: the file is binary, too large, or unchanged inside]")
        elif file["filename"] != path and (
            file["status"] == "removed" or _GENERATED.search(file["filename"])
        ):
            lines.append("[not shown; give this file as `path` to see it]")
        else:
            lines += _numbered(reader.mask(file["patch"]))
    return "\n".join(lines) or "The pull request changes nothing."


def _heading(file: Mapping[str, Any]) -> str:
    names = [name for name in (file.get("previous_filename"), file["filename"]) if name]
    quoted = " to ".join(json.dumps(name, ensure_ascii=False) for name in names)
    return f"=== {file['status']} {quoted} +{file['additions']} -{file['deletions']}"


def _numbered(patch: str) -> Iterator[str]:
    """Put before each kept or added line its number in the new file."""
    number = 0
    for text in patch.split("\n"):
        hunk = _HUNK.match(text)
        if hunk:
            number = int(hunk[1])
        if text.startswith((" ", "+")):
            yield f"{number}{text}"
            number += 1
        else:
            yield text
