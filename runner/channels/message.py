"""What a post says, before any channel shapes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from runner.channels.linked_file import LinkedFile
from runner.markup.notices import CUT_SHORT
from runner.status_marks import MARKS

MessageKind = Literal["run", "escalation", "alert", "recovery", "test"]

# A standing issue is the one issue that collects a routine's posts as comments. This is its description.
STANDING_BODY = "routine-runner posts its reports here, as comments."

_UNSENDABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MAX_TITLE_LENGTH = 120


@dataclass(frozen=True)
class Message:
    """The content of one post. Everything in it is already redacted."""

    id: str  # The id is the same on every attempt, so that a service can drop a second copy.
    kind: MessageKind
    subject: str  # This is the routine's name, or what an alert is about.
    status: str
    day: str
    bullets: Sequence[str] = ()
    response: str | None = None
    run_id: str | None = None
    link: str | None = None
    given_title: str | None = None  # The run chose this title.
    files: Sequence[LinkedFile] = ()
    plain: bool = False  # A plain post has none of the runner's own words, as its reader is no operator.

    @property
    def status_phrase(self) -> str:
        """The words that follow the subject in a title or a heading."""
        match self.kind:
            case "escalation":
                return f"{self.status}, needs attention"
            case "recovery":
                return f"{self.status}, recovered"
            case "alert" | "test":
                return self.kind
        return self.status

    def title(self, prefix: str | None = None) -> str:
        """Return the title of an issue, a thread or a mail that holds this message alone."""
        if not self.given_title and not self.plain:
            return _as_title(f"{prefix or self.subject}: {self.status_phrase} ({self.day})")
        title = self.given_title or f"{self.subject} ({self.day})"
        if prefix:
            title = f"{prefix}: {title}"
        if self.plain or self.status_phrase == "green":
            return _as_title(title)
        # The status comes first, so that it is seen in a list and a long title cannot push it out.
        return _as_title(f"[{self.status_phrase}] {title}")

    def standing_title(self, prefix: str | None = None) -> str:
        """Return the title of the routine's standing issue."""
        return _as_title(f"{prefix or 'Routine'}: {self.subject}")

    @property
    def cut_notice(self) -> str:
        """What ends a post that is too long to send whole."""
        return "…" if self.plain else CUT_SHORT

    def markdown(self, *, with_title: bool = True) -> str:
        """Return the whole text. A run that is not green shows its bullets too, as they say what is wrong."""
        from runner.markup.services import bullet_list, literal  # The Markdown parser is slow to load.

        response = self.response or ""
        sections = [] if self.plain else [self._status_line(literal(self.subject))]
        title = _as_title(self.given_title or "")
        if with_title and title and title != response.partition("\n")[0].strip("#* \r"):
            sections.append(f"**{literal(title)}**")
        if not response or (self.status != "green" and not self.plain):
            sections.append(bullet_list(self.bullets))
        sections.append(response.replace(CUT_SHORT, self.cut_notice))
        return sendable("\n\n".join(filter(None, sections)))

    def _status_line(self, subject_markdown: str) -> str:
        heading = f"{MARKS[self.status]} **{subject_markdown}**: {self.status_phrase}"
        if self.link:
            heading += f" · [see the run](<{self.link}>)"
        elif self.run_id:
            heading += f" · `routine show {self.run_id}`"
        return heading


def sendable(text: str) -> str:
    """Return the text with plain line endings, and without control characters or lone surrogates."""
    return _UNSENDABLE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def _as_title(text: str) -> str:
    return " ".join(sendable(text).split())[:_MAX_TITLE_LENGTH]
