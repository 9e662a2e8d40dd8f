"""Gives read-only access to the fleet, its ledger and its state at one moment."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from runner.drift import lost_history
from runner.drift.check import declares_routines, states_with_tallies
from runner.drift.decide import Subject
from runner.drift.report import DriftReport
from runner.drift.survey import Survey
from runner.errors import RunnerError
from runner.git.files import CommitFiles, DiskFiles, Files
from runner.git.remote import Snapshot
from runner.ledger.entry import Entry
from runner.ledger.layout import Layout
from runner.ledger.reader import Reader, describe_damage
from runner.ledger.submission import as_parked
from runner.occurrences.caps import Spend
from runner.occurrences.model import RoutineState
from runner.occurrences.spending import stored_spend
from runner.outbox.approvals import HeldRun, read_held_runs
from runner.outbox.calls import CallGroup, read_call_groups
from runner.outbox.items import OutboxItem, read_items
from runner.outbox.writes import WriteGroup, read_write_groups
from runner.project import Project
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.routine.problems import did_you_mean
from runner.state.reminders import Reminder, read_reminders
from runner.state.store import Transaction, UnreadableState
from runner.state.tallies import Tally, read_tallies

Visible = Callable[[str], bool]


class FleetView:
    """The fleet at one moment. Each part is loaded when it is first used.

    Without a `snapshot` of the remote, the view reads the checkout, which has no pauses or leases.
    `visible` limits it to the routines whose names it accepts, such as those of one workspace.
    """

    def __init__(self, project: Project, snapshot: Snapshot | None, visible: Visible | None = None) -> None:
        self._project = project
        self.snapshot = snapshot
        self.definitions = project.definitions
        self.remote = project.remote
        self.env = project.env
        self.now = project.clock()
        self.is_whole = visible is None
        self.sees: Visible = visible or (lambda name: True)

    @classmethod
    def open(cls, project: Project, *, local: bool = False, visible: Visible | None = None) -> "FleetView":
        """Return a view of the remote as it is now, or with `local` of the checkout.

        The checkout's routines are used until the remote has any.
        """
        if local:
            branch = project.storage.ledger_branch
            if branch and project.repository.current_branch() != f"refs/heads/{branch}":
                raise RunnerError(f"the ledger is on the branch {branch}, not here; leave out --local")
            return cls(project, None, visible)
        published = project.on_remote()
        source = published if declares_routines(published.definitions) else project
        return cls(source, published.snapshot, visible)

    @classmethod
    def last_fetched(cls, project: Project) -> "FleetView":
        """Return a view of the newest ledger that this clone holds, without asking the remote."""
        branch = project.storage.ledger_branch
        pin = "refs/routine-runner/tips/followed" if branch else "refs/routine-runner/tips/default"
        tips = (pin, f"refs/remotes/{project.remote.name}/{branch or 'HEAD'}", "HEAD")
        commit = project.repository.text("rev-list", "-1", "--ignore-missing", *tips, "--").strip()
        files = CommitFiles(project.repository, commit or None)
        layout = Layout.of(files, project.storage.ledger_dir, project.env)
        view = cls(project, snapshot=None)
        view.reader = Reader(files, layout, view.now, project.storage.names)
        return view

    @cached_property
    def reader(self) -> Reader:
        ledger = self._project.ledger
        return ledger.reader(self.snapshot, self.now) if self.snapshot else ledger.local_reader(self.now)

    @cached_property
    def files(self) -> Files:
        """The files of the branch that runs publish to."""
        repository = self.remote.repository
        if not self.snapshot:
            return DiskFiles(repository.root)
        return CommitFiles(repository, self._project.ledger.tip(self.snapshot))

    @property
    def redactor(self) -> Redactor:
        return self._project.redactor

    @property
    def declared(self) -> list[str]:
        """The names that have a routine file or are listed in the config, visible or not."""
        fleet = self.definitions.fleet
        listed = [entry.name for entry in self.definitions.config.listed]
        return [*fleet.routines, *fleet.broken, *listed]

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.definitions, self.reader, self.now, wanted=self.sees)

    def judge_drift(self) -> tuple[DriftReport, list[Subject]]:
        """Return the drift report on the visible routines, and the check's input for each of them."""
        return self.survey.judge(self.remote, self.states, self._project.clock)

    def enabled_since(self, routines: Iterable[Routine], horizon: datetime) -> Mapping[str, datetime]:
        """Return when each routine got its present schedule, looking back no further than `horizon`."""
        # Only the dashboard needs this, so the other commands start without it.
        from runner.routine.history import enabled_since

        return enabled_since(self.definitions, self.remote, routines, self._project.clock(), horizon)

    @cached_property
    def reported(self) -> list[str]:
        """The visible names that have lines in the ledger, including those of deleted routines."""
        return list(filter(self.sees, self.reader.routines()))

    @cached_property
    def parked(self) -> list[Entry]:
        """The lines that are on the remote but not yet in the ledger, under their routines' present names."""
        entries = self._project.ledger.parked_entries(self.snapshot) if self.snapshot else []
        entries = [self._under_present_name(as_parked(entry)) for entry in entries]
        return [entry for entry in entries if self.sees(entry.routine)]

    def _under_present_name(self, entry: Entry) -> Entry:
        name = self.definitions.storage.names.current(entry.routine)
        return entry if name == entry.routine else replace(entry, routine=name, ran_as=entry.routine)

    @cached_property
    def states(self) -> Mapping[str, RoutineState]:
        if not self.snapshot:
            return {}
        states = states_with_tallies(self._project.ledger, self.definitions.fleet, self._state)
        return {name: state for name, state in states.items() if self.sees(name)}

    @cached_property
    def outbox_items(self) -> list[OutboxItem]:
        outbox_items = read_items(self._state) if self.snapshot else []
        return [item for item in outbox_items if self.is_whole or (item.is_run and self.sees(item.subject))]

    @cached_property
    def write_groups(self) -> list[WriteGroup]:
        groups = read_write_groups(self._state) if self.snapshot else []
        return [group for group in groups if self.is_whole or self.sees(group.subject)]

    @cached_property
    def call_groups(self) -> list[CallGroup]:
        groups = read_call_groups(self._state) if self.snapshot else []
        return [group for group in groups if self.sees(group.subject)]

    @cached_property
    def held_runs(self) -> Mapping[str, HeldRun]:
        """What awaits approval, by run id."""
        held_runs = read_held_runs(self._state) if self.snapshot else []
        return {held.id: held for held in held_runs if self.sees(held.subject)}

    @cached_property
    def reminders(self) -> list[Reminder]:
        reminders = read_reminders(self._state) if self.snapshot else []
        return [reminder for reminder in reminders if self.sees(reminder.routine)]

    @cached_property
    def tallies(self) -> Mapping[str, Tally]:
        _ = self.states  # Reading the states fetches the tallies too, which saves a round trip.
        return read_tallies(self._state) if self.snapshot else {}

    @cached_property
    def spend(self) -> Spend:
        """The stored totals that the caps are checked against."""
        try:
            return stored_spend(self._state) if self.snapshot else Spend()
        except UnreadableState:
            return Spend()

    def missing_runs(self) -> lost_history.Missing:
        """Return the ids of the runs that the ledger has lost, by routine."""
        if not self.snapshot:
            return {}
        missing = lost_history.missing_runs(
            self._project.store, self._project.ledger, self._state, self.reader, self.tallies
        )
        return {name: run_ids for name, run_ids in missing.items() if self.sees(name)}

    def unreadable_state(self) -> list[str]:
        """Say why any posts, reminders or batches of lines cannot be read.

        A partial view gets nothing, because nobody can tell which routines they belong to.
        """
        if not (self.snapshot and self.is_whole):
            return []
        # Reading them is what finds the unreadable ones.
        _ = (self.outbox_items, self.write_groups, self.call_groups, self.held_runs, self.reminders)
        return [*self._state.unreadable.values(), *self._project.ledger.unreadable_batches(self.snapshot)]

    @cached_property
    def _state(self) -> Transaction:
        return self._project.store.view(self.snapshot)

    def damage(self) -> list[str]:
        """Describe the damaged ledger lines that have been skipped so far."""
        lines = (
            line for line in self.reader.damage if self.is_whole or (line.routine and self.sees(line.routine))
        )
        return describe_damage(list(lines))

    def check_name(self, name: str) -> None:
        """Raise RunnerError unless the name is of a visible routine, or of one that has left runs behind."""
        if self.sees(name) and next(self.reader.newest_first(name), None):
            return
        known = [*filter(self.sees, self.declared), *self.reported, *(entry.routine for entry in self.parked)]
        if name not in known:
            hint = did_you_mean(name, known)
            raise RunnerError(f"there is no routine named {name}{hint}; `routine status` shows them all")
