"""Changes a routine's file or the config, and leaves the rest of the text as its author wrote it."""

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml

from runner.errors import RunnerError
from runner.routine.config import CONFIG_FILE
from runner.routine.frontmatter import read_document
from runner.routine.problems import FileReport, decode

_MAX_LIST_WIDTH = 100
_BOM = "\ufeff"
_FENCE = re.compile(r"\s*-{3,}\s*")


def with_fields(path: str, content: bytes, fields: Mapping[str, Any], body: str | None = None) -> bytes:
    """Return a routine's file with `fields` set, and with a new body if one is given.

    A field whose value is None is removed. The file keeps its line ends and any byte order mark.
    """
    text = decode(path, content)
    before = _header(path, text)
    for key, value in fields.items():
        text = _with_field(path, text, key, value)
    if body is not None:
        lines = text.split("\n")
        text = "\n".join([*lines[: _closing_row(lines) + 1], "", body.strip("\n"), ""])
    after = _header(path, text)
    if any(after.get(key) != value for key, value in before.items() if key not in fields):
        raise RunnerError(f"{path}: its frontmatter cannot be edited safely; write one field on each line")
    mark = _BOM if content.startswith(_BOM.encode()) else ""
    newline = "\r\n" if b"\r\n" in content else "\n"
    return (mark + text.replace("\n", newline)).encode(errors="replace")


def with_setting(text: str, key: str, value: Any) -> str:
    """Return the text of a valid config, with one top-level setting added or replaced."""
    text = text if text.lstrip(_BOM).strip() else "{}\n"
    before = json.loads(text.lstrip(_BOM))
    head, _, tail = text.partition("{")
    newline = "\r\n" if "\r\n" in text else "\n"
    first_indent = re.match(r"\s*\n([ \t]+)", tail)
    indent = first_indent[1] if first_indent else "  "
    pair = f"{json.dumps(key)}: {_format_json(value, newline + indent, indent)}"
    if key in before:
        edits = [text[:start] + pair + text[end:] for start, end in _spans_of_setting(text, key)]
    else:
        rest = "," + tail if before else newline + tail.lstrip()
        edits = [head + "{" + newline + indent + pair + rest]
    # The key may also appear inside another setting, so keep the edit that has exactly the wanted effect.
    for edit in edits:
        if json.loads(edit.lstrip(_BOM)) == before | {key: value}:
            return edit
    raise RunnerError(f"cannot edit {CONFIG_FILE}; put {pair} in it yourself")


def _header(path: str, text: str) -> dict[str, Any]:
    return read_document(text, FileReport(path)).header


def _with_field(path: str, text: str, key: str, value: Any) -> str:
    """Replace the lines of one field, or add the field at the end of the frontmatter."""
    report = FileReport(path)
    lines = text.split("\n")
    read_document(text, report)
    rows = {where[0]: line - 1 for where, line in report.lines.items() if len(where) == 1}
    closing = _closing_row(lines)
    start = rows.get(key, closing)
    end = min((row for row in rows.values() if row > start), default=closing)
    # Comments and blank lines above the next field belong to it.
    while end > start + 1 and (not lines[end - 1].strip() or lines[end - 1].startswith("#")):
        end -= 1
    written = yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True, width=1 << 20)
    lines[start:end] = [] if value is None else written.split("\n")[:-1]
    return "\n".join(lines)


def _closing_row(lines: list[str]) -> int:
    """Return the index of the line of dashes that ends the frontmatter."""
    opening = next(row for row, line in enumerate(lines) if line.strip())
    fences = (row for row, line in enumerate(lines) if line.startswith("---") and _FENCE.fullmatch(line))
    return next(row for row in fences if row > opening)


def _format_json(value: Any, margin: str, indent: str) -> str:
    """Return the value as JSON. Each key of an object, and each item of a long list, gets a line."""
    if isinstance(value, list) and len(json.dumps(value)) > _MAX_LIST_WIDTH:
        return f"[{','.join(margin + indent + json.dumps(item) for item in value)}{margin}]"
    if not (isinstance(value, dict) and value):
        return json.dumps(value)
    inner = margin + indent
    rows = (f"{inner}{json.dumps(key)}: {_format_json(item, inner, indent)}" for key, item in value.items())
    return f"{{{','.join(rows)}{margin}}}"


def _spans_of_setting(text: str, key: str) -> list[tuple[int, int]]:
    """Return the start and end of each key of that name together with its value, at any depth."""
    matches = re.finditer(rf'(?<!\\)"{re.escape(key)}"\s*:\s*', text)
    return [(match.start(), json.JSONDecoder().raw_decode(text, match.end())[1]) for match in matches]
