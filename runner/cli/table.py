"""Tables: coloured and cut to the width on a terminal, plain and whole when piped."""

import os
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import click

from runner.cli.output import printable

_COLOURS = {"red": "red", "amber": "yellow", "green": "green", "busy": "cyan"}
_GAP = "  "
_NARROWEST_PROSE = 24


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
    *,
    spare: Sequence[str] = (),
    margin: int = 0,
    wrap: bool = False,
) -> list[str]:
    """Its lines. `right` names the columns of figures, and `spare` those that a narrow terminal loses first.

    A last column of prose is cut, or with `wrap` continued. `margin` is what the caller will indent by.
    """
    cells = [{heading: Cell(heading, "strong") for heading in headings}]
    cells += [dict(zip(headings, map(_cleaned, row), strict=True)) for row in rows]
    prose, columns = None if headings[-1] in right else headings[-1], _columns() - margin
    widths = {name: max(len(row[name].text) for row in cells) for name in headings if name != prose}
    wanted = min(_NARROWEST_PROSE, max(len(row[prose].text) for row in cells)) if prose else 0
    widths = _without_spare(widths, spare, columns, wanted)
    beneath = columns - _span(widths) < wanted
    indent = len(_GAP) if beneath else _span(widths)
    lines = []
    for row in cells:
        start = "".join(_padded(row[name], width, name in right) + _GAP for name, width in widths.items())
        parts = _fitted(row[prose], columns - indent, wrap) if prose else []
        if parts and not beneath:
            start += parts.pop(0)
        lines += [start.rstrip(), *(" " * indent + part for part in parts if row is not cells[0])]
    return lines


def wrapped(text: str, margin: int = 0) -> list[str]:
    """Safe lines that fit a terminal, or one line when piped. Paths and ids stay whole."""
    width = max(_NARROWEST_PROSE, _columns() - margin)
    return textwrap.wrap(_one_line(text), width, break_long_words=False, break_on_hyphens=False) or [""]


def _without_spare(widths: dict[str, int], spare: Sequence[str], columns: int, prose: int) -> dict[str, int]:
    """The most columns that leave room for the prose beside them, or else that fit with it beneath."""
    choices = [{k: v for k, v in widths.items() if k not in spare[:lost]} for lost in range(len(spare) + 1)]
    fitting = (one for room in (prose, -len(_GAP)) for one in choices if _span(one) + room <= columns)
    return next(fitting, choices[-1])


def _span(widths: Mapping[str, int]) -> int:
    return sum(width + len(_GAP) for width in widths.values())


def _padded(cell: Cell, width: int, right: bool) -> str:
    text, padding = _styled(*cell), " " * (width - len(cell.text))
    return padding + text if right else text + padding


def _cleaned(cell: str | Cell) -> Cell:
    text, tone = cell if isinstance(cell, Cell) else Cell(cell)
    return Cell(_one_line(text), tone)


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _fitted(cell: Cell, room: int, wrap: bool) -> list[str]:
    if len(cell.text) * 2 <= room:  # No character is wider than two.
        return [_styled(*cell)] if cell.text else []
    if wrap:
        return [_styled(line, cell.tone) for line in wrapped(cell.text, _columns() - room)]
    from rich.cells import cell_len, set_cell_size

    text = cell.text if cell_len(cell.text) <= room else f"{set_cell_size(cell.text, room - 1)}…"
    return [_styled(text, cell.tone)]


def _styled(text: str, tone: str | None) -> str:
    if not (text and tone) or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return click.style(
        text, fg=_COLOURS.get(tone), bold=tone == "strong" or None, dim=tone == "quiet" or None
    )
