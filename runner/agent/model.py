"""These types describe a request to a model, its reply, and the ways in which a request fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from runner.clock import Deadline
from runner.routine.model_field import Effort

# A block is one item of a message's content, as the Messages API spells it.
Block = dict[str, Any]
Purpose = Literal["agent", "web", "review"]


@dataclass(frozen=True)
class Request:
    """A request to the model, with what the meter needs in order to bound its cost."""

    purpose: Purpose
    model: str
    system: str
    tools: Sequence[Mapping[str, Any]]
    messages: Sequence[Mapping[str, Any]]
    max_tokens: int
    input_bound: int  # No more input tokens than this will be billed.
    passes: int = 1  # The provider's own tools call the model again, and each pass may use max_tokens.
    searches: int = 0  # No more web searches than this will be billed.
    about: str | None = None  # In a recording, this tells apart requests that ran side by side.
    effort: Effort | None = None  # With None, the model thinks as much as it does by default.
    deferred_tools: Sequence[Mapping[str, Any]] = ()  # These are not sent. Only the transcript has them.
    rung: int | None = None  # On a ladder, this counts from 1. A recording keeps the rungs apart by it.


@dataclass(frozen=True)
class Usage:
    """The tokens and web searches that one request is billed for."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    searches: int = 0
    regional: bool = False  # Inference that is pinned to a region costs more.
    batched: bool = False  # The tokens of a message batch cost half.
    hour_cache_write: int = 0  # This part of `cache_write` is kept for an hour, which costs more.
    thinking: int = 0  # This part of `output` was thinking, if the server says so.

    @property
    def prompt(self) -> int:
        """All the input tokens, whether or not they were cached."""
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Reply:
    """The model's whole answer to one request."""

    content: Sequence[Block]
    stop_reason: str
    usage: Usage | None  # This is None if the server did not report it.
    refusal: str | None = None
    garbled: frozenset[str] = frozenset()  # The calls with these ids had no JSON object for arguments.
    final: bool = False  # This is a recording's last Finish, so the model cannot be asked to repeat it.
    batch_seconds: float = 0  # This much of the time that the reply took was spent waiting for a batch.

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text").strip()

    @property
    def calls(self) -> list[Block]:
        return [block for block in self.content if block["type"] == "tool_use"]

    @property
    def web_results(self) -> list[Any]:
        """What the provider's tools returned: a list of pages, or an error."""
        return [block.get("content") for block in self.content if block["type"].endswith("_tool_result")]

    @property
    def pages(self) -> list[Block]:
        """The title and URL of each page that a web search found."""
        pages = []
        for result in self.web_results:
            if isinstance(result, list):
                pages += [{"title": page.get("title"), "url": page.get("url")} for page in result]
        return pages

    @property
    def web_error(self) -> str | None:
        """The first web result's error code. Later ones are ignored, as a second use is always refused."""
        first = next(iter(self.web_results), None)
        return first.get("error_code") if isinstance(first, dict) else None


UNBILLED = Usage()


class ModelError(Exception):
    """A request failed.

    `usage` is the most that it can have cost, or None for its whole worst case. `retry` says whether
    another attempt may work, and `wait` is the number of seconds that the server asked us to wait first.
    """

    def __init__(
        self, message: str, *, usage: Usage | None = UNBILLED, retry: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.usage = usage
        self.retry = retry
        self.wait = wait


class Busy(ModelError):
    """The provider is overloaded, or limits the rate. That passes, so it is worth a longer wait."""


class ModelUnavailable(ModelError):
    """The provider has no such model, or the key may not use it."""


class ContextFull(ModelError):
    """The request is larger than the model takes."""


class BlankTextRefused(ModelError):
    """The API does not take back a blank text block that the model wrote."""


class Model(Protocol):
    """Something that answers requests: the real API, a recorder around it, or a replayed recording."""

    @property
    def reviews(self) -> bool:
        """Whether this model can answer the classifier's request."""

    def send(self, request: Request, deadline: Deadline) -> Reply:
        """Make one attempt, which ends at the deadline. Raises ModelError."""

    def count(self, request: Request, deadline: Deadline) -> int | None:
        """Return the provider's free estimate of the input tokens, if it has one."""
