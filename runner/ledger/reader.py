"""Reads the ledger. It opens only the months that are asked for, and merges each run's lines into one."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, reduce
from itertools import islice
from typing import Any, NamedTuple

from runner.git.files import CommitFiles, Files
from runner.git.remote import Remote
from runner.ledger.deferred import DeferredLines
from runner.ledger.entry import (
    Entry,
    Status,
    UnreadableData,
    check_version,
    dump_json,
    load_json,
    month_of,
    month_of_run,
)
from runner.ledger.expired_records import ExpiredRecords
from runner.ledger.layout import Layout, folder_name
from runner.ledger.month import LineParser, Month, run_ids_in
from runner.ledger.storage import DeferringStorage, LedgerStorage, MonthlyFiles, RenamingStorage, SingleFile
from runner.renames import Renames

CLOCK_SKEW = timedelta(minutes=10)
END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)  # To a reader at this instant, no line is from the future.
# `status` adds up a month's runs and then looks for those of each tally, which has up to this many.
_MAX_RUN_IDS_KEPT = 64
_MAX_DAMAGE_LISTED = 20

# A line's position is its month's file, whether it is under the routine's present name, and its number.
_Position = tuple[str, bool, int]
_NO_LINE: tuple[_Position, bytes] = (("", False, 0), b"{}")


class Damage(NamedTuple):
    """A line that is damaged or dated in the future, and was passed over."""

    routine: str | None  # This is None if the line does not say whose it is.
    path: str
    line: int
    reason: str
    last: bool  # This is true if no valid line follows it, so the newest report is unknown.

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: cannot use this line, as {self.reason}"


def describe_damage(damage: Sequence[Damage]) -> list[str]:
    """Return the notes that every command gives on skipped lines: the first few, and then their number."""
    if not damage:
        return []
    noun = "line" if len(damage) == 1 else "lines"
    summary = f"skipped {len(damage):,} damaged ledger {noun}, so runs and spend may be missing"
    if len(damage) > _MAX_DAMAGE_LISTED:
        summary += f"; the first {_MAX_DAMAGE_LISTED} are listed"
    return [*map(str, damage[:_MAX_DAMAGE_LISTED]), summary]


class Reader:
    """Answers questions about past runs. All reads of one commit share one git process."""

    def __init__(
        self,
        files: Files,
        layout: Layout,
        now: datetime,
        names: Renames | None = None,
        deferred: DeferredLines | None = None,
        remote: Remote | None = None,
    ) -> None:
        """With `remote`, records that have left the branch's tip are found in its history."""
        self._expired = ExpiredRecords(remote, files) if remote else None
        self.layout = layout
        self.names = names or Renames()
        self._files = files
        self._deferred = deferred
        self._latest = now + CLOCK_SKEW
        self._read_line = LineParser(self._latest).read
        self._damaged_months: set[tuple[str, str]] = set()  # Each is a routine's name and a month.
        self._last_valid: dict[str, tuple[_Position, bytes]] = {}
        self._newest: dict[str, list[Entry]] = {}
        self._seen_run_ids: dict[str, dict[bytes, str]] = {}  # This has each one's month, by routine.

    def routines(self) -> list[str]:
        """Return the present name of each routine that has lines, sorted."""
        return self._storage.routines()

    def newest_first(self, name: str) -> Iterator[Entry]:
        known = self._newest.get(name, ())
        yield from known
        yield from islice(self._runs(name, ""), len(known), None)

    def recent(self, names: Iterable[str], count: int) -> dict[str, list[Entry]]:
        """Return up to `count` runs of each routine, newest first."""
        return {name: list(islice(self.newest_first(name), count)) for name in names}

    def since(self, instant: datetime) -> Iterator[Entry]:
        """Yield every run from that instant on, routine by routine, and each routine's newest first."""
        for _, runs in self.since_by_routine(instant):
            yield from runs

    def since_by_routine(self, instant: datetime) -> Iterator[tuple[str, list[Entry]]]:
        """Yield each routine's name, and its runs from that instant on, newest first.

        Until the next routine is yielded, `newest_first` gives these runs without reading them again.
        """
        names = self.routines()
        first_month = month_of(instant)
        self._read_ahead(
            (name, month)
            for name in names
            for month in reversed(self._storage.months(name))
            if month >= first_month
        )
        for name in names:
            runs = []
            for run in self._runs(name, first_month):
                if run.ts < instant:
                    break
                runs.append(run)
            self._newest = {name: runs}
            yield name, runs

    def _read_ahead(self, months: Iterable[tuple[str, str]]) -> None:
        """Prepare for the lines of each routine and month to be read, in this order."""
        if not self.layout.single_file:
            runs = self.layout.runs
            self._files.read_ahead(f"{runs}/{folder_name(name)}/{month}.jsonl" for name, month in months)

    def find(self, run_id: str) -> Entry | None:
        began = month_of_run(run_id) or ""
        needle = run_id.encode(errors="replace")
        for month, name in self._search_order(began):
            if needle in self._content(name, month):
                run = self._whole_run(name, month, run_id)
                if run:
                    return run
        return None

    def find_of_routine(self, name: str, run_id: str) -> Entry | None:
        """Return a run whose routine is known, without reading any other routine's lines."""
        # The machine that gave the run its id may have had a faster clock than the one that wrote its line.
        return self._whole_run(name, month_of_run(run_id) or "", run_id) or self._whole_run(name, "", run_id)

    def absent_runs(self, name: str, months: Mapping[str, str]) -> list[str]:
        """Return the run ids that the routine's lines lack. `months` gives the month of each id's line."""
        return self.absent_runs_of_each([(name, months)])[0]

    def absent_runs_of_each(self, routines: Iterable[tuple[str, Mapping[str, str]]]) -> list[list[str]]:
        """Return `absent_runs` for each name and its `months`. This is faster than asking one at a time."""
        unseen = [(name, self._unseen_runs(name, months)) for name, months in routines]
        self._read_ahead((name, month) for name, months in unseen for month in sorted(set(months.values())))
        absent = []
        for name, months in unseen:
            found = {month: run_ids_in(self._content(name, month)) for month in sorted(set(months.values()))}
            absent.append([run_id for run_id, month in months.items() if run_id.encode() not in found[month]])
        return absent

    def _unseen_runs(self, name: str, months: Mapping[str, str]) -> dict[str, str]:
        """Return the part of `months` whose ids were not among the lines that have been read."""
        seen = self._seen_run_ids.get(name, {})
        return {run_id: month for run_id, month in months.items() if seen.get(run_id.encode()) != month}

    def with_status(self, name: str, status: Status, since: datetime) -> Iterator[Entry]:
        """Yield the routine's runs with that status from that instant on, newest first.

        Lines with another status are not parsed, unless they are cut short.
        """
        has_status = re.compile(rb'"status"\s*:\s*"\s*(?i:%b)' % status.encode()).search

        def may_have_status(line: bytes) -> object:
            return has_status(line) or not line.rstrip().endswith(b"}")

        seen = set()
        first_month = month_of(since)
        for month in reversed(self._storage.months(name)):
            if month < first_month:
                break
            for run in self._runs_in_matching_lines(may_have_status, name, month):
                if run.run_id in seen:
                    continue
                if run.run_id:  # The run's other lines may change its status.
                    seen.add(run.run_id)
                    began = min(month, month_of_run(run.run_id) or month)
                    run = self._whole_run(name, began, run.run_id) or run
                if run.status == status and run.ts >= since:
                    yield run

    def find_occurrence(self, name: str, occurrence: str) -> Entry | None:
        """Return the newest run of that occurrence. Only the lines that mention it are parsed."""
        needle = dump_json(occurrence).rstrip()
        for month in reversed(self._storage.months(name)):
            for entry in self._runs_in_matching_lines(lambda line: needle in line, name, month):
                if entry.occurrence == occurrence:
                    return entry
        return None

    def mentioning(self, text: str, since: datetime) -> Iterator[Entry]:
        """Yield each line that holds the text, from that instant's month on. Other lines are not parsed."""
        needle = text.encode()
        first_month = month_of(since)
        for name in self.routines():
            for month in self._storage.months(name):
                if month < first_month:
                    continue
                lines = [line for line in self._storage.month_lines(name, month).lines if needle in line]
                for run in self._parsed(lines, name, month).runs():
                    yield from run

    def record(self, entry: Entry) -> dict[str, Any] | None:
        """Return the run's record, or None if it has none. Raises UnreadableData if it cannot be read."""
        path = self.layout.record_path(entry)
        files = self._expired_holder(entry) or self._files
        content = files.read(path) if entry.run_id else None
        if content is None:
            return None
        try:
            record: dict[str, Any] = load_json(content)
            check_version(record)
        except UnreadableData as error:
            raise UnreadableData(f"{path}: cannot read this record, as {error}") from None
        return record

    def record_commit(self, entry: Entry) -> str | None:
        """Return a commit that holds the run's record, if that has left the branch's tip."""
        holder = self._expired_holder(entry)
        return holder.commit if holder else None

    def _expired_holder(self, entry: Entry) -> CommitFiles | None:
        path = self.layout.record_path(entry)
        return self._expired.holder(path) if self._expired and not self._files.has(path) else None

    @property
    def damage(self) -> list[Damage]:
        """All the invalid lines of each month in which one has been met so far.

        Reading a routine's newest run is enough to find all of its damaged lines that no valid line follows.
        """
        problems = {}
        for name, month in self._damaged_months:
            problems.update(self._problems_in(name, month))
        damaged = []
        for unparsed in self._storage.unparsed:
            if unparsed.routine:
                problems[unparsed.routine, unparsed.path, unparsed.line] = unparsed.reason
            else:
                damaged.append(Damage(*unparsed))
        for (name, path, line), reason in problems.items():
            if name not in self._last_valid:
                next(self.newest_first(name), None)
            position, valid_line = self._last_valid.get(name, _NO_LINE)
            last = self._position(name, path, line) > position and not _follows(valid_line, path, line)
            damaged.append(Damage(name, path, line, reason, last))
        return sorted(damaged, key=lambda damage: (damage.path, damage.line))

    def _problems_in(self, name: str, month: str) -> dict[tuple[str, str, int], str]:
        """Parse the whole month, so that the count of its damage does not depend on how far a caller read."""
        month_lines = self._storage.month_lines(name, month)
        problems = {}

        def report(index: int, reason: str) -> None:
            problems[name, *month_lines.location(index)] = reason

        Month(month_lines.lines, self._read_line, report).check_every_line()
        return problems

    def _parsed(self, lines: Sequence[bytes], name: str, month: str) -> Month:
        """Return some or all of a month's lines, ready to parse. Any damage that is met is remembered."""
        damaged_months = self._damaged_months
        return Month(lines, self._read_line, lambda index, reason: damaged_months.add((name, month)))

    @cached_property
    def _storage(self) -> LedgerStorage:
        storage: LedgerStorage
        if self.layout.single_file:
            storage = SingleFile(self._files, self.layout.single_file, self._latest)
        else:
            storage = MonthlyFiles(self._files, self.layout.runs)
        if self._deferred:
            storage = DeferringStorage(storage, self._deferred)
        return RenamingStorage(storage, self.names) if self.names.former else storage

    def _search_order(self, began: str) -> Iterator[tuple[str, str]]:
        """Yield each month with each routine's name, the likeliest first.

        A run's first line is nearly always in the month in which the run began.
        """
        names = self.routines()
        yield from ((began, name) for name in names if began)
        others = [(month, name) for name in names for month in self._storage.months(name) if month != began]
        yield from sorted(others, key=lambda pair: (pair[0] < began, pair))

    def _content(self, name: str, month: str) -> bytes:
        return b"".join(self._storage.month_lines(name, month).lines)

    def _whole_run(self, name: str, first_month: str, run_id: str) -> Entry | None:
        """Return the run with all of its lines from that month on folded in."""
        needle = run_id.encode(errors="replace")
        lines = []
        for month in self._storage.months(name):
            if month >= first_month:
                mentions = [line for line in self._storage.month_lines(name, month).lines if needle in line]
                if mentions:
                    lines += self._parsed(mentions, name, month).lines_of(run_id)
        lines.sort(key=lambda entry: entry.ts)
        return self._folded(lines) if lines else None

    def _runs_in_matching_lines(
        self, wanted: Callable[[bytes], object], name: str, month: str
    ) -> Iterator[Entry]:
        """Return a month's runs as they would be if it had only the wanted lines."""
        lines = list(filter(wanted, self._storage.month_lines(name, month).lines))
        return map(self._folded, self._parsed(lines, name, month).runs() if lines else ())

    def _folded(self, lines: Sequence[Entry]) -> Entry:
        """Fold the lines of one run into one entry, under the routine's present name."""
        first = lines[0]
        if len(lines) == 1 and not self.names.former:
            return first
        run = reduce(Entry.amended, lines)
        name = self.names.current(first.routine)
        if name == first.routine == run.routine:
            return run
        return replace(run, routine=name, ran_as=None if name == first.routine else first.routine)

    def _position(self, name: str, path: str, line: int) -> _Position:
        """Return a key that orders lines. In the month of a move, those under the new name come later."""
        folder, _, month = path.rpartition("/")
        return month, folder == f"{self.layout.runs}/{folder_name(name)}", line

    def _runs(self, name: str, first_month: str) -> Iterator[Entry]:
        """Yield the routine's runs, newest first, back to that month.

        Lines that amend a run of an earlier month are held back until that run is reached.
        """
        months = self._storage.months(name)
        loaded: dict[str, Month] = {}
        amendments: dict[str, list[Entry]] = {}

        def load(month: str) -> Month:
            if month not in loaded:
                loaded[month] = self._month(name, month)
            return loaded[month]

        def has_earlier_line(run_id: str, began: str) -> bool:
            return any(load(month).lines_of(run_id) for month in reversed(months) if month >= began)

        while months and months[-1] >= first_month:
            month = months.pop()
            id_start = month.replace("-", "")
            for lines in load(month).runs():
                run_id = lines[0].run_id or ""
                if run_id in amendments:
                    lines = lines + amendments.pop(run_id)
                # Nearly every run began in its line's month, which is quick to see.
                began = month if run_id.startswith(id_start) else month_of_run(run_id) or month
                if began < month and has_earlier_line(run_id, began):
                    amendments[run_id] = lines
                else:
                    yield self._folded(lines)
            del loaded[month]

    def _month(self, name: str, month: str) -> Month:
        month_lines = self._storage.month_lines(name, month)
        parsed = self._parsed(month_lines.lines, name, month)
        seen = self._seen_run_ids.setdefault(name, {})
        if len(seen) < _MAX_RUN_IDS_KEPT:
            seen |= dict.fromkeys(parsed.run_ids[-_MAX_RUN_IDS_KEPT:], month)
        index = parsed.last_valid_index()
        if index is not None:
            valid_line = self._position(name, *month_lines.location(index)), month_lines.lines[index]
            self._last_valid[name] = max(self._last_valid.get(name, _NO_LINE), valid_line)
        return parsed


def _follows(valid_line: bytes, path: str, line: int) -> bool:
    """Return whether the valid line says that it was written after that line of a later month's file."""
    counts = load_json(valid_line).get("follows")
    count = counts.get(path.rpartition("/")[2][:7]) if isinstance(counts, dict) else None
    return isinstance(count, int) and line <= count
