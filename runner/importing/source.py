"""Reads a file that is to be imported, as a tree of keys that remember whether they were dealt with.

A converter settles each key by reading its value. Any key that is still unread at the end is reported, so
a key that no converter knows can never be dropped silently.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.routine.frontmatter import Document, read_document
from runner.routine.problems import MAX_FILE_BYTES, FileReport, UnreadableFile, Where, decode, dotted

EXPRESSION = re.compile(r"\$\{\{\s*+((?:(?!\$\{\{|\}\}).)*+)\}\}", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"[0-9]{1,9}")


class CannotCarry(Exception):
    """A key's value has no counterpart in a routine. `reason` follows the key's name in the report."""

    def __init__(self, key: "SourceKey", reason: str) -> None:
        super().__init__(reason)
        self.key = key
        self.reason = reason


@dataclass(eq=False)
class SourceKey:
    """A key of the frontmatter, or an item of a list there. It is false if the file does not have it."""

    file: str
    line: int
    where: Where
    value: "str | list[SourceKey] | dict[str, SourceKey] | None" = None
    present: bool = True
    # A settled key needs no more attention, and nor does anything below it.
    settled: bool = False
    # An opened key is known to a converter, but each key below it must be settled by itself.
    opened: bool = False

    def __bool__(self) -> bool:
        return self.present

    @property
    def name(self) -> str:
        return str(self.where[-1])

    @property
    def path(self) -> str:
        return dotted(self.where)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    def peek(self, name: str) -> "SourceKey":
        """Return a key below this one, without opening either."""
        if isinstance(self.value, dict) and name in self.value:
            return self.value[name]
        return SourceKey(self.file, self.line, (*self.where, name), present=False)

    def get(self, *names: str) -> "SourceKey":
        """Open and return the first of the named keys that is present below this one."""
        key = next(filter(None, map(self.peek, names)), self.peek(names[0]))
        key.opened = True
        return key

    def children(self) -> "list[SourceKey]":
        """Return the keys of a mapping or the items of a list, without opening them."""
        if isinstance(self.value, dict):
            return list(self.value.values())
        return self.value if isinstance(self.value, list) else []

    def items(self) -> "list[SourceKey]":
        """Open and return the items of a list. A single value counts as a list of one."""
        if self.value is None:
            return []
        items = self.value if isinstance(self.value, list) else [self]
        for item in items:
            item.opened = True
        return items

    def raw(self) -> str:
        """Settle the key and return its text, which may hold expressions. An absent key gives ""."""
        if isinstance(self.value, list | dict):
            raise CannotCarry(self, "should be a single value")
        self.settled = True
        return self.value or ""

    def text(self) -> str:
        text = self.raw()
        expression = EXPRESSION.search(text)
        if expression:
            raise CannotCarry(self, unknown_value(expression[1].strip()))
        return text

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def choice(self, *allowed: str) -> str:
        """Return the key's text, which must be one of those words. An absent key gives ""."""
        if self.text() not in ("", *allowed):
            raise CannotCarry(self, f"should be one of {', '.join(allowed)}")
        return self.text()

    def flag(self, default: bool = False) -> bool:
        text = self.text().lower()
        if text not in ("", "true", "false"):
            raise CannotCarry(self, "should be true or false")
        return text == "true" if text else default

    def number(self) -> int | None:
        text = self.text()
        if text and not (_WHOLE_NUMBER.fullmatch(text) and int(text)):
            raise CannotCarry(self, "should be a whole number above zero")
        return int(text) if text else None

    def secret(self) -> str:
        """Settle the key, and return NAME if its value is `${{ secrets.NAME }}`."""
        match = re.fullmatch(r"\$\{\{\s*secrets\.(\w+)\s*\}\}", self.raw().strip())
        if not match:
            raise CannotCarry(self, "should be one secret, written as ${{ secrets.NAME }}")
        return match[1]

    def is_on(self, default: bool = False) -> bool:
        """Return whether a key that switches something on is there, with any value but `false`."""
        if not self.present:
            return default
        return self.flag(default=True) if isinstance(self.value, str) else True

    def walk(self) -> "Iterator[SourceKey]":
        """Yield this key and all below it."""
        yield self
        for child in self.children():
            yield from child.walk()

    def unread(self) -> "Iterator[SourceKey]":
        """Yield the outermost keys, from this one down, that nothing has dealt with."""
        if self.settled or not self.present:
            return
        if not self.opened or isinstance(self.value, str):
            yield self
            return
        for child in self.children():
            yield from child.unread()


@dataclass
class SourceFile:
    """A Markdown file of another product."""

    path: Path
    root: SourceKey
    body: str
    body_line: int
    header: Mapping[str, Any] = field(default_factory=dict)


def unknown_value(expression: str) -> str:
    """Return why an expression cannot be worked out, with the remedy if there is one."""
    variable = re.search(r"\bvars\.(\w+)", expression)
    if variable:
        return f"depends on the variable {variable[1]}; give its value with --var {variable[1]}=VALUE"
    return f"has ${{{{ {expression[:80]} }}}}, which a routine cannot work out"


def shown_path(path: Path) -> str:
    relative = os.path.relpath(path)
    return os.path.normpath(path) if relative.startswith("../") else relative


def read_source(path: Path) -> SourceFile:
    """Read a file, which need not have frontmatter. Raises UnreadableFile if it cannot be parsed."""
    report = FileReport(shown_path(path))
    if not path.is_file():
        raise UnreadableFile(report.path, 1, "there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UnreadableFile(report.path, 1, f"the file is over {MAX_FILE_BYTES // 1024} KB; shorten it")
    text = decode(report.path, path.read_bytes())
    document = read_document(text, report) if text.lstrip().startswith("---") else Document({}, text, 1)
    for problem in report.errors:
        raise UnreadableFile(problem.path, problem.line, problem.message)
    root = key_tree(document.header, (), report, 1)
    root.opened = True
    return SourceFile(path, root, document.body, document.body_line, document.header)


def key_tree(value: Any, where: Where, report: FileReport, parent_line: int) -> SourceKey:
    """Return a parsed value as keys. One whose line the report does not know gets its parent's."""
    line = report.lines.get(where, parent_line)
    if isinstance(value, dict):
        value = {name: key_tree(item, (*where, name), report, line) for name, item in value.items()}
    elif isinstance(value, list):
        value = [key_tree(item, (*where, index), report, line) for index, item in enumerate(value)]
    return SourceKey(report.path, line, where, value)
