"""Holds the workflow that is being imported, with what the user and the project add to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from runner.importing.source import SourceFile, SourceKey


class Passage(NamedTuple):
    """Part of an instruction, with the place where it starts."""

    file: str
    line: int
    text: str
    # An imported file has this path below the folder of shared files. Other text has None.
    shared_name: str | None = None

    def lines(self) -> "list[Passage]":
        lines = enumerate(self.text.split("\n"), self.line)
        return [self._replace(line=number, text=text) for number, text in lines]


@dataclass
class Workflow:
    """A GitHub Agentic Workflows file. Once its imports are merged, `root` has their keys too."""

    source: SourceFile
    variables: Mapping[str, str]  # These are the values of ${{ vars.NAME }}, by upper-case name.
    servers: Mapping[str, Mapping[str, Any]]  # The project defines these MCP servers.
    shared_folder: str
    repository: str  # This is the project's full name, or "" if it has no remote.
    passages: list[Passage] = field(default_factory=list)

    @property
    def root(self) -> SourceKey:
        return self.source.root

    @property
    def text(self) -> str:
        """The whole instruction, as the original wrote it."""
        return "\n".join(passage.text for passage in self.passages)

    @property
    def title(self) -> str:
        """The value of `github.workflow`: its `name`, or else its first heading, or else its file's name."""
        name = self.root.peek("name").value
        headings = (line[2:].strip() for line in self.source.body.split("\n") if line.startswith("# "))
        return name if isinstance(name, str) else next(headings, self.source.path.stem)

    @property
    def github_folder(self) -> Path:
        """The `.github` folder of the workflow's repository, wherever the workflow is kept."""
        parents = self.source.path.resolve().parents
        above = next((folder for folder in parents if folder.name == ".github"), None)
        return above or self.source.path.resolve().parent.parent / ".github"

    @property
    def engine(self) -> str:
        engine = self.root.peek("engine")
        name = engine.peek("id").value if engine.is_mapping else engine.value
        return name if isinstance(name, str) else "copilot"
