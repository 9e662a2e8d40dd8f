"""Orders and groups one routine's lines of one month, and parses only the lines that are asked for."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property

from runner.clock import iso
from runner.ledger.entry import Entry, UnreadableData, load_json

# Nearly every line begins like this, including those of other tools. Times in this form sort as text.
_USUAL_START = re.compile(rb'\{"ts": ?"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{3})?Z"').match
_RUN_ID = re.compile(rb'"run_id"\s*:\s*"([^"]*)"')
_MAX_LINES_READ_SLOWLY = 1000


class Month:
    """One routine's lines of one month. Each is parsed when it is first needed."""

    def __init__(
        self,
        lines: Sequence[bytes],
        read_line: Callable[[bytes], Entry],
        report: Callable[[int, str], None],
    ) -> None:
        """`report` is called with the index and the problem of each invalid line that is met."""
        self._lines = lines
        self._read_line = read_line
        self._report = report
        self._parsed: dict[int, Entry | None] = {}

    def last_valid_index(self) -> int | None:
        return next((index for index in reversed(range(len(self._lines))) if self._entry(index)), None)

    def check_every_line(self) -> None:
        """Report each invalid line that has not been met yet."""
        for index in range(len(self._lines)):
            self._entry(index)

    def lines_of(self, run_id: str) -> list[Entry]:
        """Return the lines of one run, oldest first."""
        entries = []
        for index in self._indexes_by_run.get(run_id.encode(errors="replace"), ()):
            entry = self._entry(index)
            if entry and entry.run_id == run_id:
                entries.append(entry)
        return sorted(entries, key=lambda entry: entry.ts)

    def runs(self) -> Iterator[list[Entry]]:
        """Yield the lines of each run. The runs come newest first, by the time of their first line."""
        # This runs for every line, so the usual line gives its time without being parsed.
        times = [
            match[1] + (match[2] or b".000") if (match := _USUAL_START(line)) else self._sort_key(index)
            for index, line in enumerate(self._lines)
        ]
        repeated = self._repeated_run_ids()
        for index in sorted(range(len(times)), key=times.__getitem__)[::-1]:
            entry = self._entry(index)
            if entry is None:
                continue
            if repeated and entry.run_id and entry.run_id.encode(errors="replace") in repeated:
                lines = self.lines_of(entry.run_id)
                if lines[0] is entry:
                    yield lines
            else:
                yield [entry]

    @cached_property
    def run_ids(self) -> list[bytes]:
        """The run ids that the lines mention, in their order and with any repeats. No line is parsed."""
        return _RUN_ID.findall(b"\n".join(self._lines))

    def _repeated_run_ids(self) -> set[bytes]:
        if len(set(self.run_ids)) == len(self.run_ids):
            return set()
        return {run_id for run_id, count in Counter(self.run_ids).items() if count > 1}

    @cached_property
    def _indexes_by_run(self) -> dict[bytes, list[int]]:
        indexes: dict[bytes, list[int]] = {}
        for index, line in enumerate(self._lines):
            for run_id in set(_RUN_ID.findall(line)):
                indexes.setdefault(run_id, []).append(index)
        return indexes

    def _sort_key(self, index: int) -> bytes:
        entry = self._entry(index)
        return iso(entry.ts, "milliseconds")[:-1].encode() if entry else b""

    def _entry(self, index: int) -> Entry | None:
        if index in self._parsed:
            return self._parsed[index]
        line = self._lines[index]
        entry = None
        try:
            entry = self._read_line(line) if line else None
        except UnreadableData as error:
            if not is_blank(line):
                self._report(index, str(error))
        self._parsed[index] = entry
        return entry


def run_ids_in(content: bytes) -> set[bytes]:
    """Return the run ids that these lines mention, without parsing them."""
    return set(_RUN_ID.findall(content))


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(b"\xef\xbb\xbf").strip()


class LineParser:
    """Parses lines. One that is dated after `latest` is invalid."""

    def __init__(self, latest: datetime) -> None:
        self._latest = latest
        self._count = 0
        self._read_clean_line: Callable[[bytes], Entry | None] = self._count_line

    def read(self, line: bytes) -> Entry:
        """Parse one line. Raises UnreadableData if it is damaged or from the future."""
        entry = self._read_clean_line(line) or Entry.from_json(load_json(line))
        if entry.ts > self._latest:
            raise UnreadableData(f"it is dated in the future ({iso(entry.ts)})")
        return entry

    def _count_line(self, line: bytes) -> None:
        """Stand in for the faster reader until there have been enough lines to repay importing it."""
        self._count += 1
        if self._count > _MAX_LINES_READ_SLOWLY:
            from runner.ledger.clean_lines import read_clean_line

            self._read_clean_line = read_clean_line
