"""Holds a routine while it is put together from another product's file, with what could not be carried."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runner.importing.source import CannotCarry, SourceKey

FieldPath = tuple[str, ...]
# A routine that has neither of these fields runs only when a person starts it.
FIRING: tuple[FieldPath, ...] = (("schedule",), ("trigger",))
_UNKNOWN = "has no counterpart in a routine"


class Remark(NamedTuple):
    """Something that the import says about one line of a file. `key` is empty for a line of text."""

    path: str
    line: int
    key: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.sentence}"

    @property
    def sentence(self) -> str:
        return f"{self.key} {self.message}".lstrip()


@dataclass
class ImportDraft:
    """The parts of a routine so far."""

    name: str
    fields: dict[str, Any] = field(default_factory=dict)
    instruction: str = ""
    # These affect behaviour and are not in the routine, so the import exits 1.
    left_behind: list[Remark] = field(default_factory=list)
    # These are in the routine, in a form that the user should know about.
    notes: list[Remark] = field(default_factory=list)
    no_effect: list[Remark] = field(default_factory=list)
    # These fields would grant too much without a limit that was left behind. They are written as comments.
    withheld: list[FieldPath] = field(default_factory=list)
    # The config's defaults would grant these fields, so they get these values unless the routine has its own.
    inherited: dict[str, Any] = field(default_factory=dict)
    shared_files: dict[str, str] = field(default_factory=dict)
    mcp_servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Each of these tells the agent what a name in its instruction stands for here.
    glossary: list[str] = field(default_factory=list)

    def section(self, *path: str) -> dict[str, Any]:
        """Return the mapping at that path in the fields, which is made if it is missing."""
        section = self.fields
        for name in path:
            section = section.setdefault(name, {})
        return section

    def extend(self, name: str, *items: str) -> None:
        """Add to a field that is a list, without repeats."""
        self.fields[name] = list(dict.fromkeys([*self.fields.get(name, ()), *items]))

    def leave(self, key: SourceKey, reason: str, *withheld: FieldPath) -> None:
        """Report that a key is not carried over, and withhold the fields that it would have limited."""
        key.settled = True
        if withheld:
            reason += f"; what it limits is left out ({', '.join('.'.join(path) for path in withheld)})"
        self.left_behind.append(_remark(key, reason))
        self.withheld += withheld

    def leave_unread(self, key: SourceKey, *withheld: FieldPath) -> bool:
        """Report each key below this one that nothing has read, and return whether there was any."""
        unread = list(key.unread())
        for each in unread:
            self.leave(each, _UNKNOWN, *withheld)
        return bool(unread)

    def note(self, key: SourceKey, message: str) -> None:
        self.notes.append(_remark(key, message))

    def ignore(self, key: SourceKey, reason: str) -> None:
        """Record that a key, if the file has it, has no effect on what a run does."""
        if key:
            key.settled = True
            self.no_effect.append(_remark(key, reason))

    @contextmanager
    def attempt(self, scope: SourceKey, *withheld: FieldPath) -> Iterator[None]:
        """Report a CannotCarry from the block, which then stands for all of the key `scope`."""
        try:
            yield
        except CannotCarry as error:
            self.leave(error.key, error.reason, *withheld)
            scope.settled = True


def _remark(key: SourceKey, message: str) -> Remark:
    return Remark(key.file, key.line, key.path, message)
