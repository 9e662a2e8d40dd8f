"""Gathers what the drift decision needs for each routine, reading no more history than that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from runner.clock import Clock
from runner.drift.decide import Subject, decide
from runner.drift.held_back import hindrances
from runner.drift.recent_runs import Expectations, RecentRuns
from runner.drift.report import DriftReport
from runner.drift.warnings import RUNS_COMPARED
from runner.git.remote import Remote
from runner.ledger.entry import Entry
from runner.ledger.reader import Reader, describe_damage
from runner.routine.definitions import Definitions

if TYPE_CHECKING:
    from runner.occurrences.model import RoutineState

_MAX_LINES_KEPT = 200


class Survey:
    """Judges the wanted routines as of `now`."""

    def __init__(
        self,
        definitions: Definitions,
        reader: Reader,
        now: datetime,
        wanted: Callable[[str], bool] = lambda name: True,
    ) -> None:
        self._definitions = definitions
        self._reader = reader
        self._now = now
        self._grace = timedelta(minutes=definitions.config.grace_minutes)
        self._subjects = {one.name: one for one in _declared_subjects(definitions) if wanted(one.name)}
        self._recent: dict[str, RecentRuns] = {}

    def read_runs(self, name: str) -> None:
        """Read a routine's runs ahead of `judge`. That is quickest just after the reader has given them."""
        if name in self._subjects and name not in self._recent:
            self._recent[name] = _recent_runs(self._reader, self._subjects[name], self._now, self._grace)

    def judge(
        self, remote: Remote, states: Mapping[str, "RoutineState"], clock: Clock
    ) -> tuple[DriftReport, list[Subject]]:
        """Return the report, and in the same order what each routine was judged by.

        `clock` gives the real time, which dates uncommitted edits.
        """
        now = self._now
        grace = self._grace
        hindered = hindrances(self._definitions.fleet, states)
        subjects = []
        for name, subject in self._subjects.items():
            self.read_runs(name)
            recent = self._recent[name]
            subjects.append(
                subject._replace(state=states.get(name), recent=recent, hindrance=hindered.get(name))
            )

        # A damaged last line may have been the newest run, so nothing can be said without it.
        damage = self._reader.damage
        damaged_ends = {line.routine: str(line) for line in damage if line.last}
        for index, subject in enumerate(subjects):
            if subject.name in damaged_ends:
                subjects[index] = subject._replace(damage=damaged_ends[subject.name])
        results = {subject.name: decide(subject, now, grace) for subject in subjects}

        # A routine that looks silent may only just have been enabled. Git history is read for those alone.
        silent = [
            subject for subject in subjects if results[subject.name].state == "silent" and subject.routine
        ]
        if silent:
            horizon = min(subject.owed_since(now, grace) or now for subject in silent)
            for subject in _with_enabled_since(self._definitions, remote, silent, clock(), horizon):
                results[subject.name] = decide(subject, now, grace)

        blind = []
        if None in damaged_ends:  # The line is of no known routine.
            blind.append(f"{damaged_ends[None]}; no sound line follows it, so mend or remove it")
        notes = describe_damage(damage)
        return DriftReport(tuple(results.values()), blind=tuple(blind), notes=tuple(notes)), subjects


def _declared_subjects(definitions: Definitions) -> list[Subject]:
    """Return the routines that the config lists, in its order, and then the other routine files."""
    fleet = definitions.fleet
    subjects: dict[str, Subject] = {}
    seen = set()
    for listed, max_age_hours, starts_after, problem in definitions.config.listed:
        if listed in seen:
            problem = "it is in routines twice; keep one entry"
        seen.add(listed)
        for name in fleet.matrices.get(listed, (listed,)):
            # An entry for one member of a matrix overrules the entry for all of them.
            if name == listed or name not in seen:
                subjects[name] = Subject(name, fleet.routines.get(name), max_age_hours, starts_after, problem)
    for name, routine in fleet.routines.items():
        subjects.setdefault(name, Subject(name, routine))
    for name, problems in fleet.broken.items():
        subjects[name] = Subject(name, problem="; ".join(map(str, problems)))
    return list(subjects.values())


def _recent_runs(reader: Reader, subject: Subject, now: datetime, grace: timedelta) -> RecentRuns:
    expected = subject.expectations
    owed = subject.owed_since(now, grace) or now
    entries = list(_needed_entries(reader.newest_first(subject.name), expected, owed))
    return RecentRuns.of(entries, expected, now)


def _needed_entries(entries: Iterator[Entry], expected: Expectations, owed: datetime) -> Iterator[Entry]:
    """Yield the entries that the decision needs, newest first.

    Reading stops once there are enough runs to compare the newest with, and either a report has been found or
    the entries are older than `owed`.
    """
    has_report = False
    worked = 0
    for count, entry in enumerate(entries, 1):
        if count <= _MAX_LINES_KEPT or expected.ends_silence(entry):
            yield entry
            has_report = has_report or expected.ends_silence(entry)
        if entry.outcome in (None, "completed", "failed"):
            worked += 1
        has_enough_to_compare = worked > RUNS_COMPARED or count >= _MAX_LINES_KEPT
        if has_enough_to_compare and (has_report or entry.ts < owed):
            return


def _with_enabled_since(
    definitions: Definitions, remote: Remote, subjects: Sequence[Subject], now: datetime, horizon: datetime
) -> list[Subject]:
    # A check that finds no silence starts faster without this.
    from runner.routine.history import enabled_since

    routines = [subject.routine for subject in subjects if subject.routine]
    since = enabled_since(definitions, remote, routines, now, horizon)
    return [subject._replace(enabled_since=since[subject.name]) for subject in subjects]
