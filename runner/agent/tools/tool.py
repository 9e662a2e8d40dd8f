"""This module defines what a tool is, and how a call to one can fail."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runner.agent.media.image import Image


class ToolFailed(Exception):
    """The call did not work. The model is shown the message and may recover."""


class ToolDenied(ToolFailed):
    """The call asked for something that the routine is not granted."""


class Confirmation(str):
    """A result that only says that the call worked, so the agent may call Finish in the same reply."""

    def __add__(self, warning: str) -> str:
        """With a warning added, the result is an ordinary one that the agent must read."""
        return f"{self}{warning}" if warning else self


class WithImages(str):
    """A result whose text is followed by images. Logs, and the classifier, get only the text."""

    images: tuple[Image, ...]

    def __new__(cls, text: str, images: Sequence[Image]) -> "WithImages":
        result = super().__new__(cls, text)
        result.images = tuple(images)
        return result

    def __add__(self, warning: str) -> "WithImages":
        return WithImages(f"{self}{warning}", self.images)


def images_of(result: str) -> tuple[Image, ...]:
    return result.images if isinstance(result, WithImages) else ()


@dataclass(frozen=True)
class Tool:
    """A tool as the model is offered it, with what the loop must know about its calls."""

    name: str
    description: str
    input_schema: Mapping[str, Any]
    # This takes the model's arguments. The loop clips and redacts what it returns.
    call: Callable[[Mapping[str, Any]], str]
    # Calls change nothing, so they may run side by side.
    read_only: bool = False
    # Results hold the text of files, which the agent may write back. So only known secrets are masked in
    # them, and nothing that merely looks like a secret.
    shows_files: bool = False
    # The timeline shows the `action` argument of each call that worked.
    logs_action: bool = False
    # A call that works ends the session. It runs after the reply's other calls, and no limit counts it.
    ends_session: bool = False

    def definition(self) -> dict[str, Any]:
        """Return the tool as the API takes it."""
        return {"name": self.name, "description": self.description, "input_schema": self.input_schema}
