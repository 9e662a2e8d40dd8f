"""Tables: coloured and cut to the width on a terminal, plain and whole when piped."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import click

from runner.cli.output import printable

_COLOURS = {"red": "red", "amber": "yellow", "green": "green", "busy": "cyan"}
_GAP = "  "
_NARROWEST_PROSE = 16


class Cell(NamedTuple):
    text: str
    tone: str | None = None  # A status, "busy", "quiet" or "strong".


def paint(text: str, tone: str | None = None) -> str:
    """One safe line. Click drops the colour when the output is not a terminal."""
    return _styled(_one_line(text), tone)


def print_painted(*lines: str) -> None:
    """Print what `paint` or `table` made."""
    click.echo("\n".join(lines))


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Cell]],
    right: Collection[str] = (),
    margin: int = 0,
) -> list[str]:
    """Its lines. `right` names the columns of figures; `margin` is what the caller will indent by."""
    cells = [[Cell(heading, "strong") for heading in headings]]
    cells += [[_cleaned(cell) for cell in row] for row in rows]
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    room = _columns() - margin - sum(width + len(_GAP) for width in widths[:-1])
    lines = []
    for *firsts, last in cells:
        parts, row = [], [*firsts, last if headings[-1] in right else _fitted(last, room)]
        for cell, heading, width in zip(row, headings, widths, strict=True):
            text, padding = _styled(cell.text, cell.tone), " " * (width - len(cell.text))
            parts.append(padding + text if heading in right else text + padding)
        lines.append(_GAP.join(parts).rstrip())
    return lines


def _cleaned(cell: str | Cell) -> Cell:
    text, tone = cell if isinstance(cell, Cell) else Cell(cell)
    return Cell(_one_line(text), tone)


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _fitted(cell: Cell, room: int) -> Cell:
    if room < _NARROWEST_PROSE:
        return Cell("")
    if len(cell.text) * 2 <= room:  # No character is wider than two.
        return cell
    from rich.cells import cell_len, set_cell_size

    return cell if cell_len(cell.text) <= room else Cell(f"{set_cell_size(cell.text, room - 1)}…", cell.tone)


def _styled(text: str, tone: str | None) -> str:
    if not (text and tone) or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return click.style(
        text, fg=_COLOURS.get(tone), bold=tone == "strong" or None, dim=tone == "quiet" or None
    )
