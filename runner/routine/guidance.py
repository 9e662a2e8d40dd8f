"""Reads a repository's guidance for agents: AGENTS.md, CLAUDE.md, rule files, and their @ imports."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from runner.git.tree import Tree
from runner.routine.frontmatter import read_document
from runner.routine.problems import FileReport, Problem, UnreadableFile, decode, line_at, read_file
from runner.text import decode_file

MAX_GUIDANCE_BYTES = 100_000
MAX_IMPORT_DEPTH = 5  # Claude Code stops at the same depth.

_MAIN_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_RULES_FOLDER = ".claude/rules"
# Chinese and Japanese put no space beside their full-width punctuation.
_IMPORT = re.compile(r"(?<![^\s*(\uff08\uff1a])@((?:\\ |[^\s\\\x00`\u3001\u3002\uff09\uff0c])+)")
_CLOSING_MARKS = ".,;:!?)*"
# Only a failed import that matches this gets a warning. Most other words after an @ are people or packages.
_SURELY_A_FILE = re.compile(r"^(?:\.{1,2}|~)/|\.(?:md|txt)$", re.IGNORECASE)


class Guidance:
    """Reads the guidance of one tree. A file that cannot be read is a warning, and stops no run."""

    def __init__(self, tree: Tree, files: Sequence[str] | None = None) -> None:
        """Read the guidance. If `files` is given, they replace AGENTS.md, CLAUDE.md and the rule files."""
        self.problems: list[Problem] = []
        self.paths: set[str] = set()  # A change at any of these, even a new file, would alter the text.
        self.importers: dict[str, str] = {}  # For each imported path, this has a file that imports it.
        self._tree = tree
        self._sections: list[str] = []
        self._files_read: set[str] = set()
        self._texts: set[str] = set()
        self._bytes_left = MAX_GUIDANCE_BYTES
        for path in [*_MAIN_FILES, *rule_files(tree, _RULES_FOLDER)] if files is None else files:
            self._add(path, depth=0)

    @property
    def text(self) -> str:
        return "\n\n".join(self._sections)

    def _add(self, path: str, depth: int, importer: str | None = None) -> bool:
        """Add a file and its imports to the guidance. Return False if nothing is at this path."""
        route = self._tree.route(path)
        self.paths.update(route.paths)
        if importer:
            self.importers.update(dict.fromkeys(route.paths, importer))
        if route.target in self._files_read:
            return True
        try:
            content = read_file(self._tree, path)
        except UnreadableFile as error:
            self._warn(path, 1, error.problem.message)
            return True
        if content is None or route.target is None:
            return False
        self._files_read.add(route.target)
        text = self._decode(path, content)
        scope = _scope(path, text)
        if scope:
            self._sections.append(f"Read {path} before you work on files that match {scope}.")
        else:
            self._include(path, text.strip())
        if posixpath.splitext(path)[1].lower() in (".md", ".markdown", ".txt", ""):
            for name in _imports(text):
                self._import(name, route.target, line_at(text, text.find(f"@{name}")), depth + 1)
        return True

    def _decode(self, path: str, content: bytes) -> str:
        try:
            return decode(path, content)
        except UnreadableFile as error:
            self._warn(path, error.problem.line, error.problem.message)
            return "" if b"\0" in content else decode_file(content, errors="replace")

    def _include(self, path: str, text: str) -> None:
        if not text or text in self._texts:
            return  # AGENTS.md and CLAUDE.md are often copies of each other.
        self._texts.add(text)
        size = len(text.encode())
        if size <= self._bytes_left:
            self._bytes_left -= size
            self._sections.append(f"From {path}:\n{text}")
            return
        self._sections.append(f"{path} is guidance too, but is too long to show here. Read it first.")
        limit = f"this file would take the guidance past {MAX_GUIDANCE_BYTES // 1000} KB"
        self._warn(path, 1, f"{limit}, so the agent is only told to read it; shorten the guidance")

    def _import(self, written: str, importer: str, line: int, depth: int) -> None:
        """Follow the import `@written`, which is on `line` of the file `importer`."""
        name = written.replace("\\ ", " ")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(importer), name))
        if name.startswith(("~", "/")) or path.split("/")[0] in ("..", ".git"):
            reason = "it is outside the repository; commit the file and import it by a relative path"
        elif depth > MAX_IMPORT_DEPTH and path not in self._files_read:
            reason = f"imports go only {MAX_IMPORT_DEPTH} deep; import it from an earlier file"
        elif self._add(path, depth, importer):
            return
        else:
            reason = f"there is no file {path}; correct the path, or put it in backticks"
        if _SURELY_A_FILE.search(name):
            self._warn(importer, line, f"@{written} is not imported, as {reason}")

    def _warn(self, path: str, line: int, message: str) -> None:
        self.problems.append(Problem(path, line, message, "warning"))


def rule_files(tree: Tree, folder: str) -> list[str]:
    files = tree.walk(folder)
    return [file.path for file in files if file.is_link or file.path.lower().endswith(".md")]


def _scope(path: str, text: str) -> str | None:
    """Return the globs to which a rule file limits itself with `paths`, or None if it applies everywhere."""
    if path.startswith(f"{_RULES_FOLDER}/"):
        with suppress(UnreadableFile):
            patterns = read_document(text, FileReport(path)).header.get("paths")
            return ", ".join(map(str, patterns)) if isinstance(patterns, list) else patterns
    return None


def _imports(text: str) -> list[str]:
    """Return the paths that follow an @ outside code, as they are written."""
    if not _IMPORT.search(text):
        return []
    words = (word for prose in _outside_code(text) for word in _IMPORT.findall(prose))
    names = (word.partition("#")[0].rstrip(_CLOSING_MARKS) for word in words)
    return [name for name in dict.fromkeys(names) if name]


def _outside_code(text: str) -> Iterator[str]:
    """Yield the pieces of Markdown text that are neither code nor comments."""
    # The parser is slow to import, and most guidance holds no @.
    from markdown_it import MarkdownIt

    # Emphasis stays off, or it would take the underscores out of a path.
    rules = ["backticks", "blockquote", "code", "fence", "heading", "html_block", "html_inline", "list"]
    for block in MarkdownIt("zero", {"html": True}).enable(rules).parse(text):
        if block.type == "html_block" and not block.content.lstrip().startswith("<!--"):
            yield block.content
        yield from (token.content for token in block.children or () if token.type == "text")
