"""Gives out the ledger's lines by routine and month, whether they are in monthly files or in one file."""

import json
import os
import re
import weakref
from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from runner.git.files import Files
from runner.ledger.deferred import DeferredLines
from runner.ledger.entry import UnreadableData, dump_json, month_of
from runner.ledger.layout import MONTH_FILE, folder_name, name_problem
from runner.ledger.month import LineParser, is_blank
from runner.ledger.submission import Submission
from runner.renames import Renames

_USUAL_START = re.compile(rb'\{"ts": ?"(\d{4}-\d\d)-[-\d:.T]+Z", ?"routine": ?"([^"\\]+)"').match
_ROUTINE = re.compile(rb'"routine"\s*:\s*("(?:[^"\\]|\\.)+")')


class MonthLines(NamedTuple):
    """One routine's unparsed lines of one month, and where each came from."""

    path: str
    lines: Sequence[bytes]
    numbers: Sequence[int]  # These are the numbers of the lines in their files.
    paths: Sequence[str] = ()  # These are the files of the lines, if there are several.

    def location(self, index: int) -> tuple[str, int]:
        """Return the file and the line number of the line at this index."""
        return self.paths[index] if self.paths else self.path, self.numbers[index]


class UnparsedLine(NamedTuple):
    """A line that is too damaged to be given to a month."""

    routine: str | None
    path: str
    line: int
    reason: str
    last: bool  # This is true if no line that looks valid follows it.


class LedgerStorage(Protocol):
    """A way in which lines are stored."""

    unparsed: list[UnparsedLine]

    def routines(self) -> list[str]: ...

    def months(self, routine: str) -> list[str]:
        """Return the months in which the routine has lines, oldest first."""

    def month_lines(self, routine: str, month: str) -> MonthLines:
        """Return the routine's lines of that month. There may be none."""


class MonthlyFiles:
    """Storage with a file for each routine and month."""

    def __init__(self, files: Files, root: str) -> None:
        self.unparsed: list[UnparsedLine] = []
        self._files = files
        self._root = root
        self._months: dict[str, list[str]] = {}

    def routines(self) -> list[str]:
        routines = []
        level = [self._root]
        while level:
            self._files.list_ahead(level)
            below = []
            for folder in level:
                names = self._files.names(folder)
                below += [f"{folder}/{name}" for name, is_folder in names.items() if is_folder]
                if folder != self._root and any(map(MONTH_FILE.fullmatch, names)):
                    routines.append(unquote(folder.removeprefix(f"{self._root}/")))
            level = below
        return sorted(routines)

    def months(self, routine: str) -> list[str]:
        if routine not in self._months:
            names = {} if name_problem(routine) else self._files.names(f"{self._root}/{folder_name(routine)}")
            self._months[routine] = sorted([name[:7] for name in filter(MONTH_FILE.fullmatch, names)])
        return list(self._months[routine])

    def month_lines(self, routine: str, month: str) -> MonthLines:
        path = f"{self._root}/{folder_name(routine)}/{month}.jsonl"
        lines = (self._files.read(path) or b"").split(b"\n")
        return MonthLines(path, lines, range(1, len(lines) + 1))


class SingleFile:
    """Storage in one file of any size. One pass notes where each line is, in twelve bytes a line."""

    def __init__(self, files: Files, path: str, latest: datetime) -> None:
        self.unparsed: list[UnparsedLine] = []
        self._path = path
        self._ends = array("Q", [0])  # Line number n ends at this offset, and line n + 1 starts there.
        self._numbers: dict[str, dict[str, array[int]]] = {}  # These are line numbers, by routine and month.
        if files.has(path):
            self._file = files.open(path)
            weakref.finalize(self, self._file.close)
            self._index(latest)

    def routines(self) -> list[str]:
        return sorted(self._numbers)

    def months(self, routine: str) -> list[str]:
        return sorted(self._numbers.get(routine, ()))

    def month_lines(self, routine: str, month: str) -> MonthLines:
        numbers = self._numbers.get(routine, {}).get(month, ())
        ends = self._ends
        descriptor = self._file.fileno()
        lines = [
            os.pread(descriptor, ends[number] - ends[number - 1], ends[number - 1]) for number in numbers
        ]
        return MonthLines(self._path, lines, numbers)

    def _index(self, latest: datetime) -> None:
        numbers_by_key: dict[tuple[bytes, ...], array[int]] = defaultdict(lambda: array("I"))
        read_line = LineParser(latest).read
        problems = []
        end = 0
        add_end = self._ends.append  # The loop may run a million times, so this is looked up once.
        for number, line in enumerate(self._file, 1):
            end += len(line)
            add_end(end)
            match = _USUAL_START(line)
            if match:
                numbers_by_key[match.groups()].append(number)
            elif not is_blank(line):
                try:
                    entry = read_line(line)
                    key = (month_of(entry.ts).encode(), entry.routine.encode(errors="replace"))
                    numbers_by_key[key].append(number)
                except UnreadableData as error:
                    problems.append((_routine_in(line), number, str(error)))
        for (month, routine), numbers in numbers_by_key.items():
            self._numbers.setdefault(routine.decode(errors="replace"), {})[month.decode()] = numbers
        last = max((numbers[-1] for numbers in numbers_by_key.values()), default=0)
        self.unparsed = [
            UnparsedLine(name, self._path, number, reason, number > last) for name, number, reason in problems
        ]


class DeferringStorage:
    """Wraps another storage, and shows each deferred line where it will be once it has landed."""

    def __init__(self, storage: LedgerStorage, deferred: DeferredLines) -> None:
        self._storage = storage
        self._deferred = deferred
        self._by_routine: dict[str, dict[str, list[Submission]]] = {}
        self.unparsed = storage.unparsed

    def routines(self) -> list[str]:
        landed = self._storage.routines()
        return sorted({*landed, *self._deferred.routines_besides(landed)})

    def months(self, routine: str) -> list[str]:
        return sorted({*self._storage.months(routine), *self._by_month(routine)})

    def month_lines(self, routine: str, month: str) -> MonthLines:
        landed = self._storage.month_lines(routine, month)
        submissions = self._by_month(routine).get(month)
        if not submissions:
            return landed
        # A batch can outlive its landing, if its ref could not be deleted in the same push.
        content = b"".join(landed.lines)
        waiting = [item for item in submissions if item.line_id.encode() not in content]
        first_number = landed.numbers[-1] + 1 if landed.numbers else 1
        return landed._replace(
            lines=[*landed.lines, *(dump_json(item.entry.to_json()) for item in waiting)],
            numbers=[*landed.numbers, *range(first_number, first_number + len(waiting))],
        )

    def _by_month(self, routine: str) -> dict[str, list[Submission]]:
        if routine not in self._by_routine:
            months: dict[str, list[Submission]] = {}
            for submission in self._deferred.of(routine):
                months.setdefault(month_of(submission.entry.ts), []).append(submission)
            self._by_routine[routine] = months
        return self._by_routine[routine]


class RenamingStorage:
    """Wraps another storage, and gathers each moved routine's lines under its present name."""

    def __init__(self, storage: LedgerStorage, names: Renames) -> None:
        self._storage = storage
        self._names = names
        self.unparsed = [
            line._replace(routine=line.routine and names.current(line.routine)) for line in storage.unparsed
        ]

    def routines(self) -> list[str]:
        return sorted(set(map(self._names.current, self._storage.routines())))

    def months(self, routine: str) -> list[str]:
        return sorted({month for name in self._names.every(routine) for month in self._storage.months(name)})

    def month_lines(self, routine: str, month: str) -> MonthLines:
        names = [name for name in self._names.every(routine) if month in self._storage.months(name)]
        parts = [self._storage.month_lines(name, month) for name in names or [routine]]
        if len(parts) == 1:
            return parts[0]
        return MonthLines(
            path=parts[-1].path,
            lines=[line for part in parts for line in part.lines],
            numbers=[number for part in parts for number in part.numbers],
            paths=[part.path for part in parts for _ in part.lines],
        )


def _routine_in(line: bytes) -> str | None:
    """Return the routine that a damaged line names, if that much can be read."""
    with suppress(ValueError):
        match = _ROUTINE.search(line)
        if match:
            return str(json.loads(match[1]))
    return None
