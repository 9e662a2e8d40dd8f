"""Lays out tables. On a terminal they are coloured and fit its width; in a pipe they are plain and whole.

`rich.table` is not used, because importing it and laying out rows with it made `status` and `runs` 15% to
40% slower.
"""

import os
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import click

from runner.cli.output import printable

_COLOURS = {"red": "red", "amber": "yellow", "green": "green", "busy": "cyan"}
_GAP = "  "
_MIN_PROSE_WIDTH = 24


class Cell(NamedTuple):
    """Text with a tone, which is "green", "amber", "red", "busy", "quiet" or "strong"."""

    text: str
    tone: str | None = None


def paint(text: str, tone: str | None = None) -> str:
    """Return the text as one line that is safe to print, in the tone's style."""
    return _styled(_one_line(text), tone)


def print_painted(*lines: str) -> None:
    """Print lines that `paint` or `table` made. Click drops the colour if the output is not a terminal."""
    click.echo("\n".join(lines))


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Cell]],
    *,
    right: Collection[str] = (),
    spare: Sequence[str] = (),
    margin: int = 0,
    wrap: bool = False,
) -> list[str]:
    """Return the lines of a table.

    `right` names the columns of figures, which are aligned to the right. `spare` names the columns that a
    narrow terminal may lose, in that order. `margin` is how far the caller will indent the lines.

    The last column is prose, unless it holds figures. Prose is cut to fit, or wrapped if `wrap` is set.
    If there is too little room beside the other columns, it goes beneath them.
    """
    header = {heading: Cell(heading, "strong") for heading in headings}
    all_rows = [header, *(dict(zip(headings, map(_cleaned, row), strict=True)) for row in rows)]
    widths = {heading: max(len(row[heading].text) for row in all_rows) for heading in headings}
    prose_column = None if headings[-1] in right else headings[-1]
    prose_width = min(_MIN_PROSE_WIDTH, widths.pop(prose_column)) if prose_column else 0

    available = _terminal_width() - margin
    widths = _drop_spare_columns(widths, spare, available, prose_width)
    is_prose_beneath = available - _total_width(widths) < prose_width
    indent = len(_GAP) if is_prose_beneath else _total_width(widths)

    lines = []
    for row in all_rows:
        line = "".join(_padded(row[name], width, name in right) + _GAP for name, width in widths.items())
        prose = _fitted(row[prose_column], available - indent, wrap) if prose_column else []
        if prose and not is_prose_beneath:
            line += prose.pop(0)
        lines.append(line.rstrip())
        if row is not header:
            lines += [" " * indent + part for part in prose]
    return lines


def wrapped(text: str, margin: int = 0) -> list[str]:
    """Return the text as safe lines that fit the terminal, or as one line in a pipe. Words are not split."""
    width = max(_MIN_PROSE_WIDTH, _terminal_width() - margin)
    return textwrap.wrap(_one_line(text), width, break_long_words=False, break_on_hyphens=False) or [""]


def _drop_spare_columns(
    widths: dict[str, int], spare: Sequence[str], available: int, prose_width: int
) -> dict[str, int]:
    """Drop the fewest columns that make room for the prose, or failing that for the other columns."""
    choices = []
    for count in range(len(spare) + 1):
        choices.append({name: width for name, width in widths.items() if name not in spare[:count]})
    for choice in choices:
        if _total_width(choice) + prose_width <= available:
            return choice
    for choice in choices:
        if _total_width(choice) - len(_GAP) <= available:
            return choice
    return choices[-1]


def _total_width(widths: Mapping[str, int]) -> int:
    return sum(width + len(_GAP) for width in widths.values())


def _padded(cell: Cell, width: int, align_right: bool) -> str:
    text = _styled(cell.text, cell.tone)
    padding = " " * (width - len(cell.text))
    return padding + text if align_right else text + padding


def _cleaned(cell: str | Cell) -> Cell:
    if isinstance(cell, Cell):
        return Cell(_one_line(cell.text), cell.tone)
    return Cell(_one_line(cell))


@lru_cache(maxsize=1024)  # Many cells repeat, and masking each is most of the cost of a table.
def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _terminal_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _fitted(cell: Cell, room: int, wrap: bool) -> list[str]:
    """Return the cell's text as lines that are at most `room` columns wide."""
    if not cell.text:
        return []
    if len(cell.text) * 2 <= room:  # No character is wider than two columns.
        return [_styled(cell.text, cell.tone)]
    if wrap:
        return [_styled(line, cell.tone) for line in wrapped(cell.text, margin=_terminal_width() - room)]
    # Output in a pipe is never cut, so it does not wait for this import.
    from rich.cells import cell_len, set_cell_size

    text = cell.text if cell_len(cell.text) <= room else f"{set_cell_size(cell.text, room - 1)}…"
    return [_styled(text, cell.tone)]


def _styled(text: str, tone: str | None) -> str:
    if not (text and tone) or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    if tone == "strong":
        return click.style(text, bold=True)
    if tone == "quiet":
        return click.style(text, dim=True)
    return click.style(text, fg=_COLOURS.get(tone))
