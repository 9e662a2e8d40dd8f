"""Splits Markdown into ordered parts that fit a service once they are rendered."""

import unicodedata
from collections.abc import Callable

from runner.markup.notices import CUT_SHORT
from runner.markup.parser import PARSER

MAX_PARTS = 20
_MAX_REOPENING_LENGTH = 300
_JOINER = "\u200d"
# Characters of these Unicode categories modify the one before them.
_MODIFIER_CATEGORIES = ("Mn", "Mc", "Me", "Sk", "Cf")


def size(text: str) -> int:
    """Return the length in UTF-16 units, which is the strictest way in which any service counts."""
    return len(text.encode("utf-16-le")) // 2


def split(markdown: str, render: Callable[[str], str], limit: int, notice: str = CUT_SHORT) -> list[str]:
    """Return the rendered parts, each no larger than `limit`. `notice` replaces the text beyond MAX_PARTS.

    The same input always gives the same parts, so a retry can resume at any of them.
    """
    parts: list[str] = []
    rest = markdown
    room = limit  # This is a guess at how much Markdown will fit once it is rendered.
    while rest.strip():
        if len(parts) == MAX_PARTS:
            return [*parts, render(notice)]
        head, rendered = _longest_fit(rest, render, limit, room)
        if rendered.strip():
            parts.append(rendered)
        # The next part is likely to grow as this one did, which saves rendering it twice.
        room = max(min(limit, _room_for(head, rendered, limit)), limit // 2)
        rest = rest[len(head) :]
        if rest:
            rest = _reopening(head) + rest
    return parts


def shortened(markdown: str, render: Callable[[str], str], limit: int) -> str:
    """Return as much as fits in one rendered part, with a notice if anything is left out."""
    notice = f"\n\n{render(CUT_SHORT)}"
    room = limit - size(notice)
    head, rendered = _longest_fit(markdown, render, room, room)
    return rendered if head == markdown else rendered + notice


def _longest_fit(text: str, render: Callable[[str], str], limit: int, room: int) -> tuple[str, str]:
    """Return a start of the text that renders within `limit`, and its rendering. `room` is tried first."""
    while True:
        head = text if len(text) <= room else text[: _boundary(text, room)]
        rendered = render(head)
        if size(rendered) <= limit:
            return head, rendered
        room = max(_room_for(head, rendered, limit), len(head) // 4, 1)


def _room_for(source: str, rendered: str, limit: int) -> int:
    """Estimate how much Markdown renders within `limit`, from how much this source grew."""
    return int(0.98 * limit * len(source) / max(size(rendered), 1))


def _boundary(text: str, room: int) -> int:
    """Return where to cut: after a paragraph, a line or a word if possible, else between characters."""
    for separator in ("\n\n", "\n", " "):
        position = text.rfind(separator, room // 2, room)
        if position >= 0:
            return position + len(separator)
    for position in range(room, room // 2, -1):
        if not _is_inside_character(text, position):
            return position
    return room


def _is_inside_character(text: str, at: int) -> bool:
    """Return whether a cut here would separate an emoji or a letter from what modifies it."""
    character = text[at]
    if _is_flag_half(character):
        start = at
        while start and _is_flag_half(text[start - 1]):
            start -= 1
        return (at - start) % 2 == 1
    return _JOINER in text[at - 1 : at + 1] or unicodedata.category(character) in _MODIFIER_CATEGORIES


def _is_flag_half(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"


def _reopening(head: str) -> str:
    """Return the lines that reopen the code block or table that `head` stopped inside."""
    if not any(mark in head for mark in ("```", "~~~", "|")):
        return ""
    # If the last block is still open, a word that is added at the end becomes part of it.
    blocks = [token for token in PARSER.parse(f"{head}probe") if token.level == 0 and token.map]
    if not blocks or not blocks[-1].map:
        return ""
    start = blocks[-1].map[0]
    count = {"fence": 1, "table_open": 2}.get(blocks[-1].type, 0)
    lines = "".join(f"{line}\n" for line in head.split("\n")[start : start + count])
    return lines if len(lines) <= min(_MAX_REOPENING_LENGTH, len(head) // 2) else ""
