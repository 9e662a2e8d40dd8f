"""Defines what each write must provide, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.github.api import GitHub
from runner.github.grants import WriteGrant
from runner.github.write_table import ALL_WRITES
from runner.github.writes.authorship import Authorship
from runner.github.writes.run_facts import RunFacts

TEXT = {"type": "string"}
NAMES = {"type": "array", "items": TEXT}
NUMBER = {"type": "integer"}

# This is given a path and a limit. It returns the path from the checkout's root, and at most that many bytes.
FileReader = Callable[[str, int], tuple[str, bytes]]


class WriteRefused(RunnerError):
    """A write cannot be staged as it was asked for. The message says how to mend it."""


class WriteSuperseded(Exception):
    """A later run's text is already in the post that a write would edit, and stays there."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.url = url


@dataclass(frozen=True)
class StagedWrite:
    """A write that has passed its checks. It is stored as JSON, and holds all that is needed to make it."""

    action: str
    repo: str
    number: int | None
    fields: Mapping[str, Any]  # These are exactly what is sent, apart from the hidden marker.
    token_env: str
    cost: int = 1  # This is how much of its grant's `max` it uses.

    @property
    def summary(self) -> str:
        """A few words that tell it from the run's other writes."""
        return (
            f"{self.action} on {self.repo}#{self.number}" if self.number else f"{self.action} in {self.repo}"
        )


@dataclass(frozen=True)
class WriteRequest:
    """A write as the agent or command asked for it. Its grant, item and argument types have been checked."""

    arguments: Mapping[str, Any]
    grant: WriteGrant
    github: GitHub  # This is the client for the repository that it goes to. A check only reads.
    number: int = 0  # This is 0 if the write goes to no existing item.
    item: Mapping[str, Any] = field(default_factory=dict)  # This is the item as GitHub has it now.
    earlier: Sequence[StagedWrite] = ()  # The run has staged these, with the same repository and number.
    run: RunFacts = field(default_factory=RunFacts)
    uploads: Sequence[str] = ()  # These are the addresses of the files that the run has staged for upload.
    read_file: FileReader | None = None  # Every run has this.

    def chosen(self, name: str, choices: Sequence[str]) -> str:
        """Return an argument that must be one of these choices, and one that the grant allows."""
        usable = [choice for choice in choices if self.grant.allows(choice)]
        if self.arguments[name] not in usable:
            raise WriteRefused(f"`{name}` must be one of {', '.join(usable)}.")
        return str(self.arguments[name])

    def earlier_fields(self, action: str) -> list[Mapping[str, Any]]:
        return [write.fields for write in self.earlier if write.action == action]


@dataclass(frozen=True)
class WriteJob:
    """One try at making a staged write."""

    write: StagedWrite
    github: GitHub
    authorship: Authorship
    is_repeat: bool  # An earlier try may have reached GitHub, so it must be looked for first.
    siblings: Sequence[StagedWrite] = ()  # These are all the writes of its run.

    @property
    def fields(self) -> Mapping[str, Any]:
        return self.write.fields

    @property
    def issue_path(self) -> str:
        return f"/issues/{self.write.number}"


class WriteAction(NamedTuple):
    """One kind of write."""

    # The agent is told this after the action's name and arguments. All of them must fit in a small schema.
    hint: str
    # These give the JSON Schema of each argument. An argument's name has the same type in every action.
    required: Mapping[str, Mapping[str, Any]]
    optional: Mapping[str, Mapping[str, Any]]
    # This returns the fields to stage, or raises WriteRefused or NotGranted.
    check: Callable[[WriteRequest], dict[str, Any]]
    # This makes the write unless it has been made, and returns its address.
    # It raises ServiceError or WriteSuperseded.
    apply: Callable[[WriteJob], str]
    # This is given the fields, and returns how much of `max` they use.
    cost: Callable[[Mapping[str, Any]], int] = lambda fields: 1


def refuse_runners_own(request: WriteRequest) -> dict[str, Any]:
    """This is the check of a write that no routine can ask for."""
    raise WriteRefused("Only the runner stages this write.")


def action_named(name: str) -> WriteAction:
    """Return the action for a key of ALL_WRITES."""
    action: WriteAction = import_module(f"runner.github.writes.{ALL_WRITES[name].module}").ACTIONS[name]
    return action
