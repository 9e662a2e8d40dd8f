"""Splits a Markdown file into its YAML frontmatter and its body, and keeps the line of each key.

Values are built from the YAML parser's events, and not by its loader, for three reasons. Depth and aliases
are limited before they use up memory. Duplicate keys are seen. Every scalar stays text until the schema
gives it a type, whereas YAML's own guess would turn 10:30 into the number 630.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import yaml
from frontmatter.default_handlers import YAMLHandler

from runner.routine.problems import (
    MAX_DEPTH,
    MAX_FILE_BYTES,
    FileReport,
    UnreadableFile,
    Where,
    dotted,
    line_at,
)
from runner.routine.prose_fields import quote_prose

_HANDLER = YAMLHandler()
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_TOO_DEEP = f"the YAML is nested over {MAX_DEPTH} deep; flatten it"
_PROSE_FIELDS = {("description",), ("title",), ("when_to_use",)}
_COMMENT_LIKE_TEXT = re.compile(r" +#[^\s#]")
_ISSUE_NUMBER = re.compile(r" +#[0-9]")
_ENDS_AT_COMMENT = "ends at the #, which starts a comment; put the value in quotes"
_FIELD_START = re.compile(r"""(?m)^(?=["']?\w[\w-]*["']?[ \t]*:)""")
_KEY_AND_VALUE = re.compile(r"""\s*(?:- )?([\w-]+): +([^\s"'].*)""")


class Unquoted(str):
    """A value that was written without quotes, and so may be meant as a number or a boolean."""


class Document(NamedTuple):
    header: dict[str, Any]
    body: str
    body_line: int


class SalvagedFields(NamedTuple):
    fields: list[dict[str, Any]]  # There is one mapping for each part that could be parsed.
    unreadable: list[str]  # This holds the text of the other parts.


def read_document(text: str, report: FileReport) -> Document:
    """Parse a file, and set `report.lines`. Raises UnreadableFile if the frontmatter cannot be read."""
    trimmed = text.lstrip()
    opening = _HANDLER.FM_BOUNDARY.match(trimmed)
    start = len(text) - len(trimmed)
    if not opening:
        remedy = "start the file with a line of ---, then the fields, then another line of ---"
        raise UnreadableFile(report.path, 1, f"the frontmatter is missing; {remedy}")
    try:
        source, body = _HANDLER.split(trimmed)
    except ValueError:
        message = "the frontmatter is never closed; put a line of --- after its last field"
        raise UnreadableFile(report.path, line_at(text, start), message) from None
    first_line = line_at(text, start + opening.end())
    problem_count = len(report.problems)
    try:
        header = _Builder(source, first_line, report).build()
    except UnreadableFile:
        # The cause may be a sentence that needs quotes, so try once more with those added.
        del report.problems[problem_count:]
        header = _Builder(quote_prose(source, _is_one_field), first_line, report).build()
    body = body.lstrip("\n")
    return Document(header, body.rstrip(), line_at(text, len(text) - len(body)))


def read_yaml(text: str, report: FileReport, *, marks_unquoted: bool = False) -> dict[str, Any]:
    """Parse a whole file of YAML, and set `report.lines`. Raises UnreadableFile if it cannot be read."""
    return _Builder(text, 1, report, marks_unquoted=marks_unquoted).build()


def salvage_fields(text: str) -> SalvagedFields:
    """Read as much as possible of frontmatter that may be broken, by parsing each field on its own."""
    report = FileReport("")
    with suppress(UnreadableFile):
        header = read_document(text, report).header
        if not report.errors:
            return SalvagedFields([header], [])
    salvaged = SalvagedFields([], [])
    sections = _HANDLER.FM_BOUNDARY.split(text, maxsplit=2)
    source = sections[1] if len(sections) > 1 else ""
    for part in _FIELD_START.split(source):
        report = FileReport("")
        try:
            salvaged.fields.append(_Builder(part, 1, report).build())
        except UnreadableFile:
            salvaged.unreadable.append(part)
        if report.errors:
            salvaged.unreadable.append(part)
    return salvaged


def _is_one_field(source: str) -> bool:
    try:
        return len(_Builder(source, 1, FileReport("")).build()) == 1
    except UnreadableFile:
        return False


class _Builder:
    """Builds plain dicts, lists and strings from the events of the YAML parser."""

    def __init__(
        self, source: str, first_line: int, report: FileReport, *, marks_unquoted: bool = False
    ) -> None:
        self._marks_unquoted = marks_unquoted
        self._source = source
        self._first_line = first_line
        self._report = report
        self._lines: dict[Where, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0  # This counts characters as if every alias were written out.
        report.lines = self._lines

    def build(self) -> dict[str, Any]:
        try:
            self._next = _PARSER(self._source).get_event
            self._next()  # Skip the start of the stream.
            if isinstance(self._next(), yaml.StreamEndEvent):
                return {}
            first = self._next()
            header = self._value(first, ())
            self._next()  # Skip the end of the document.
            if not isinstance(header, dict) or not isinstance(self._next(), yaml.StreamEndEvent):
                what = "file" if self._first_line == 1 else "frontmatter"
                raise self._refuse(first, f"the {what} must be fields, written as `key: value` lines")
        except yaml.YAMLError as error:
            row, message = _syntax_error(error, self._source)
            raise UnreadableFile(self._report.path, self._first_line + row, message) from None
        return header

    def _value(self, event: Any, where: Where) -> Any:
        kind = type(event)
        size_before = self._size
        value: Any
        if kind is yaml.AliasEvent:
            return self._alias(event, where)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise self._refuse(event, f"YAML reads {event.tag} as a tag; put the value in quotes")
        if kind is yaml.ScalarEvent:
            value = None if event.value in _NULLS and not event.style else event.value
            if value and self._marks_unquoted and not event.style:
                value = Unquoted(value)
            if value is None or where in _PROSE_FIELDS:
                self._check_comment(event, where)
            elif isinstance(value, Unquoted) and _ISSUE_NUMBER.match(self._source, event.end_mark.index):
                # A case that expects "Duplicate of #12" would otherwise pass with any number.
                self._report.error(where, f"{dotted(where)} {_ENDS_AT_COMMENT}")
            self._size += len(event.value) + 1
        elif len(where) >= MAX_DEPTH:
            raise self._refuse(event, _TOO_DEEP)
        else:
            value = self._mapping(where) if kind is yaml.MappingStartEvent else self._list(where)
            self._size += 1
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _mapping(self, where: Where) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise self._refuse(event, "a key must be a plain word; quote a value that starts with {{")
            key = event.value
            line = self._line(event)
            child = (*where, key)
            if key in fields:
                self._report.duplicate(child, line, self._lines[child])
            self._lines[child] = line
            self._size += len(key)
            value = self._value(self._next(), child)
            if key == "<<" and isinstance(value, dict):
                merged |= value
            else:
                fields[key] = value
        return merged | fields

    def _list(self, where: Where) -> list[Any]:
        items: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            child = (*where, len(items))
            self._lines[child] = self._line(event)
            items.append(self._value(event, child))
        return items

    def _check_comment(self, event: Any, where: Where) -> None:
        """Report text such as `#general` that YAML takes for a comment, though it was meant as a value."""
        if event.style or not _COMMENT_LIKE_TEXT.match(self._source, event.end_mark.index):
            return
        if event.value:
            self._report.warn(where, f"{dotted(where)} {_ENDS_AT_COMMENT}")
        else:
            message = f"{dotted(where)} has no value, as # starts a comment; put the value in quotes"
            self._report.error(where, message)

    def _alias(self, event: Any, where: Where) -> Any:
        if event.anchor not in self._anchors:
            raise self._refuse(event, f"YAML reads *{event.anchor} as an alias; put the value in quotes")
        value, size = self._anchors[event.anchor]
        self._size += size
        if self._size > MAX_FILE_BYTES:
            raise self._refuse(event, f"YAML aliases expand past {MAX_FILE_BYTES // 1024} KB; use fewer")
        if len(where) + _depth(value) > MAX_DEPTH:
            raise self._refuse(event, _TOO_DEEP)
        return value

    def _refuse(self, event: Any, message: str) -> UnreadableFile:
        return UnreadableFile(self._report.path, self._line(event), message)

    def _line(self, event: Any) -> int:
        line: int = self._first_line + event.start_mark.line
        return line


def _depth(value: Any) -> int:
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _syntax_error(error: yaml.YAMLError, source: str) -> tuple[int, str]:
    """Return the row of `source` that is at fault, counted from 0, and a message with a remedy."""
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        row = source.encode()[: getattr(error, "position", 0)].count(b"\n")
        return row, "not valid YAML (it holds a control character); remove that"
    row = error.problem_mark.line
    if "nesting depth" in str(error.problem):
        return row, _TOO_DEEP
    # Where a quote or bracket was opened says more than where the parser gave up.
    if error.context_mark and re.search("flow|scanning", str(error.context)):
        row = error.context_mark.line
    rows = source.split("\n")
    # A no-break space hides a key, which the parser notices only on the next line.
    if row and ":\xa0" in "".join(rows[row - 1 : row]):
        row -= 1
    return row, f"not valid YAML ({error.problem}); {_remedy(''.join(rows[row : row + 1]))}"


def _remedy(line: str) -> str:
    if "\t" in line or "\xa0" in line:
        return "use plain spaces, not tabs or no-break spaces"
    if "\\" in line and '"' in line:
        return "put a value that holds a backslash in single quotes"
    field = _KEY_AND_VALUE.match(line)
    if field:
        key, value = field.groups()
        if key == "schedule":
            return f'quote it: schedule: "{value.partition(" #")[0].strip()}"'
        if value[0] not in "[{":
            return f"quote the value of {key}, or check this line's indentation"
        return "close each bracket, and quote any item that starts with * or holds { or :"
    return "check this line's quotes and indentation, and that a space follows each key's colon"
