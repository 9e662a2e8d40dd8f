"""Lays a transcript out for a terminal: a heading for each event, with its text indented below."""

from collections.abc import Iterator

from runner.cli.output import printable
from runner.cli.table import paint
from runner.transcript.reading import Transcript
from runner.views.transcript import UNFINISHED, DescribedEvent, EventText, describe_events

_HEAD_LINES = 8
_TAIL_LINES = 8
_MAX_LINE_LENGTH = 400


class TranscriptText:
    """Turns events into lines that are safe to print. Long texts are folded unless `full` is set."""

    def __init__(self, *, full: bool) -> None:
        self._full = full
        self._has_folded = False

    def lines(self, transcript: Transcript) -> Iterator[str]:
        previous_kind = None
        for event in describe_events(transcript):
            if previous_kind and event.kind != "call" and (event.kind, previous_kind) != ("step", "step"):
                yield ""
            yield _heading(event)
            for passage in event.passages:
                yield from self._passage(passage)
            previous_kind = event.kind
        if transcript.end is None:
            yield ""
            yield paint(UNFINISHED, "amber")
        if self._has_folded:
            yield ""
            yield paint("Long texts are folded. Add --full to see them whole.", "quiet")

    def _passage(self, passage: EventText) -> Iterator[str]:
        """Yield a short text beside its label, or a longer one below it."""
        text = passage.text
        painted_label = paint(f"{passage.label}:", "quiet")
        if passage.label is None:
            yield from self._block(text)
        elif "\n" in text.strip("\n") or len(text) > _MAX_LINE_LENGTH:
            yield f"  {painted_label}"
            yield from self._block(text)
        else:
            yield f"  {painted_label} {printable(text).strip()}"

    def _block(self, text: str) -> Iterator[str]:
        """Yield the text behind a bar, so that none of its lines can pass for a heading."""
        lines = printable(text).strip("\n").split("\n")
        if not self._full:
            lines = self._folded(lines)
        yield from (f"  | {line}".rstrip() for line in lines)

    def _folded(self, lines: list[str]) -> list[str]:
        folded = lines
        hidden = len(lines) - _HEAD_LINES - _TAIL_LINES
        if hidden > 1:
            gap = paint(f"… {hidden:,} more lines …", "quiet")
            folded = [*lines[:_HEAD_LINES], gap, *lines[-_TAIL_LINES:]]
        folded = list(map(_folded_line, folded))
        self._has_folded |= folded != lines
        return folded


def _folded_line(line: str) -> str:
    hidden = len(line) - _MAX_LINE_LENGTH
    if hidden <= 0:
        return line
    return f"{line[:_MAX_LINE_LENGTH]} {paint(f'… {hidden:,} more characters', 'quiet')}"


def _heading(event: DescribedEvent) -> str:
    tone = "red" if event.has_failed else None
    if event.kind in ("run", "end"):  # These frame an attempt, so they have no time within it.
        return f"{paint(event.title, tone or 'strong')}  {paint(event.detail)}"
    at = paint(f"[{event.at_s:.1f}s]", "quiet")
    return f"{at} {paint(event.title, tone or 'strong')}  {paint(event.detail, tone)}".rstrip()
