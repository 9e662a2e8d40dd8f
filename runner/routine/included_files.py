"""Reads the files that routines include. Each is read once, however many routines include it."""

from collections.abc import Iterable
from typing import NamedTuple

from runner.git.links import is_within
from runner.git.tree import Tree
from runner.routine.config import Config
from runner.routine.fields import normalised_paths
from runner.routine.folder import is_routine_path
from runner.routine.frontmatter import Document, read_document
from runner.routine.leaks import report_leaks
from runner.routine.problems import MAX_FILE_BYTES, FileReport, Problem, UnreadableFile, decode, line_at
from runner.routine.restrictions import is_restriction
from runner.routine.schema_check import check_fields
from runner.routine.schemas import routine_schema

_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")
# Documentation often has these keys, and they would change nothing about a run.
_HARMLESS_KEYS = ("include", "name", "title", "description", "when_to_use", "color")


class IncludedFile(NamedTuple):
    """One file that can be included."""

    path: str
    text: str  # This leaves out any frontmatter.
    first_line: int
    include: tuple[str, ...]  # These are the files that it includes in turn.
    errors: tuple[Problem, ...] = ()


class IncludeError(Exception):
    """A routine's files cannot be put together. The message follows `include:` in the routine's error."""


class IncludedFiles:
    """The files that one tree's routines include."""

    def __init__(self, tree: Tree, config: Config) -> None:
        self._tree = tree
        self._config = config
        self._files: dict[str, IncludedFile | str] = {}  # A text says why the path cannot be included.
        self._routes: dict[str, tuple[str, ...]] = {}

    def load(self, paths: Iterable[str]) -> None:
        """Read these files together, which takes one call to git. `paths` must be normalised."""
        wanted = []
        for path in dict.fromkeys(paths):
            if path not in self._files:
                self._files[path] = self._refusal(path) or ""
                if not self._files[path]:
                    wanted.append(path)
        contents = self._tree.read(wanted) if wanted else {}
        for path in wanted:
            self._files[path] = _parse(path, contents[path]) if path in contents else self._missing(path)

    def get(self, path: str) -> IncludedFile:
        """Return a file that has been loaded, or raise IncludeError."""
        file = self._files[path]
        if isinstance(file, str):
            raise IncludeError(file)
        if file.errors:
            raise IncludeError(str(file.errors[0]))
        return file

    def route(self, path: str) -> tuple[str, ...]:
        """Return the paths at which a change would alter a file that has been loaded, or make it exist."""
        return self._routes.get(path, ())

    def _refusal(self, path: str) -> str | None:
        if path.startswith(("/", "~", ":", "../")) or "\\" in path or ".git" in path.casefold().split("/"):
            return f"{path} is not in the repository; give a path from its root, such as {self._example}"
        if not path.lower().endswith(_SUFFIXES) or "*" in path or "{{" in path:
            return f"{path} does not name one Markdown or text file; list each file, such as {self._example}"
        route = self._tree.route(path)
        ledger_dir = self._config.storage.ledger_dir
        if any(is_within(step.casefold(), ledger_dir.casefold()) for step in route.paths):
            return f"{path} is in {ledger_dir}/, where runs write; have the agent read it instead"
        self._routes[path] = route.paths
        if any(is_routine_path(step, self._config.routines_dir) for step in (path, *route.paths)):
            return f"{path} would be a routine itself; move it to a folder such as {self._shared_folder}/"
        return route.fault

    def _missing(self, path: str) -> str:
        meant = f"{self._config.routines_dir}/{path}"
        if self._tree.read([meant]):
            return f"{path} does not exist, as paths start at the repository's root; write {meant}"
        return f"{path} does not exist; add it, or correct the path, which starts at the repository's root"

    @property
    def _shared_folder(self) -> str:
        return f"{self._config.routines_dir}/_shared"

    @property
    def _example(self) -> str:
        return f"{self._shared_folder}/tone.md"


def _parse(path: str, content: bytes) -> IncludedFile | str:
    if len(content) > MAX_FILE_BYTES:
        return f"{path} is over {MAX_FILE_BYTES // 1024} KB; have the agent read it instead"
    report = FileReport(path)
    try:
        text = decode(path, content)
        document = read_document(text, report) if text.lstrip().startswith("---") else _plain_document(text)
    except UnreadableFile as error:
        return str(error.problem)
    report_leaks(text, report)
    schema = routine_schema()
    for key, value in document.header.items():
        if key not in _HARMLESS_KEYS and (key in schema["properties"] or is_restriction(key, value)):
            report.error((key,), f"{key} has no effect in an included file; move it to the routine")
    include = check_fields({"include": document.header.get("include")}, schema, report).valid.get("include")
    return IncludedFile(
        path, document.body, document.body_line, normalised_paths(include), tuple(report.errors)
    )


def _plain_document(text: str) -> Document:
    body = text.lstrip("\n")
    return Document({}, body.rstrip(), line_at(text, len(text) - len(body)))
