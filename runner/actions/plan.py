"""Works out what a change does to the fleet, for `routine plan`. It reads files and runs none of them."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from runner.actions.forecast import Forecast, outlook
from runner.actions.minutes import FleetMinutes, fleet_minutes
from runner.actions.needs import channels_of, server_variables
from runner.actions.plan_matrices import MatrixChange, matrix_changes
from runner.actions.run_costs import MONTH, History
from runner.errors import RunnerError
from runner.git.remote import Remote
from runner.git.tree import CommitTree, Tree
from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.ledger.reader import describe_damage
from runner.renames import base_name
from runner.routine.claude_files import read_mcp_servers, skill_file
from runner.routine.config import CONFIG_FILE, check_config
from runner.routine.definitions import Definitions
from runner.routine.fleet import load_fleet
from runner.routine.grants import servers_used
from runner.routine.jsonfile import read_json_object
from runner.routine.model import FIELDS, Routine
from runner.routine.problems import FileReport
from runner.routine.prompt_hash import prompt_hash

Access = dict[str, list[str]]  # This lists what a routine can use or be started by, under each kind.
Settings = dict[str, tuple[Any, Any]]  # This holds each changed setting's value before and after.

# The plan shows these kinds of access in this order. Any other kind that a field declares follows them.
_ACCESS_KINDS = (
    "tools",
    "servers",
    "skills",
    "secrets",
    "network",
    "commands",
    "outputs",
    "channels",
    "triggers",
)
# These attributes are not settings. The plan shows them as a move, or as an edit of the instruction.
_NOT_SETTINGS = ("name", "workspace", "fingerprint", "body", "included")


@dataclass
class RoutineChange:
    """What happens to one routine. The names of the fields are the keys of `routine plan --json`."""

    name: str
    change: Literal["added", "changed", "moved", "removed", "broken"]
    before: Forecast | None = None
    after: Forecast | None = None
    gains: Access = field(default_factory=dict)
    loses: Access = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    edited: list[str] = field(default_factory=list)  # This names the texts that changed.
    problems: list[str] = field(default_factory=list)
    moved_from: str | None = None


@dataclass
class FleetPlan:
    """Everything that changes between the commit `base` and the checkout."""

    base: str
    routines: list[RoutineChange]
    config: Settings
    problems: list[str]  # These are the errors in the config.
    # These are the powers over the whole fleet that the config gives and takes.
    gains: Access
    loses: Access
    matrices: list[MatrixChange]
    # These are the minutes that Actions bills. Each is None if that version has no workflows.
    minutes_before: FleetMinutes | None
    minutes_after: FleetMinutes | None
    notes: list[str]  # These name the damaged ledger lines that the estimates leave out.

    @property
    def ok(self) -> bool:
        return not self.problems and not any(change.problems for change in self.routines)


class _FleetVersion:
    """The fleet before or after the change. Errors are not raised, since the change may mend them."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.config, self.config_report = check_config(tree)
        self.fleet = load_fleet(tree, self.config)
        self.names = {*self.fleet.routines, *self.fleet.broken}

    @cached_property
    def servers(self) -> Mapping[str, Mapping[str, Any]]:
        with suppress(RunnerError):
            return read_mcp_servers(self.tree)
        return {}

    @cached_property
    def skill_files(self) -> dict[str, bytes]:
        names = {name for routine in self.fleet.routines.values() for name in routine.skills}
        return self.tree.read(map(skill_file, names))

    @cached_property
    def prompts(self) -> dict[str, str]:
        return {name: prompt_hash(routine, self.skill_files) for name, routine in self.fleet.routines.items()}

    @cached_property
    def written_config(self) -> dict[str, Any]:
        with suppress(RunnerError):
            content = self.tree.read([CONFIG_FILE]).get(CONFIG_FILE, b"")
            written = read_json_object(content, FileReport(CONFIG_FILE))
            # The readers are shown as access. One that is not valid may be a private key.
            transcripts = written.pop("transcripts", None)
            if isinstance(transcripts, dict) and "keepDays" in transcripts:
                written["transcripts.keepDays"] = transcripts["keepDays"]
            return written
        return {}

    @property
    def fleet_access(self) -> Access:
        return {"transcript readers": list(self.config.transcripts.readers)}

    def access_of(self, routine: Routine) -> Access:
        """Return all that a routine can use or be started by in this version."""
        access: Access = {kind: [] for kind in _ACCESS_KINDS}
        for routine_field in FIELDS.values():
            for kind, describe in routine_field.access.items():
                access.setdefault(kind, []).extend(describe(routine))
        access["followers"] = list(map(base_name, self.fleet.dependencies.followers_of(routine.name)))
        # Servers and channels are defined in other files. A changed definition shows as a loss and a gain.
        for name in servers_used(routine):
            access["servers"].append(f"{name} {_json(self.servers.get(name))}")
        access["secrets"] += server_variables(routine, self.servers)
        for channel in channels_of(routine, self.config):
            access["channels"].append(_describe_channel(channel.name, channel.settings))
            access["secrets"] += channel.variables
        return access


def make_plan(
    definitions: Definitions, remote: Remote, base: str, now: datetime, open_ledger: Callable[[], Ledger]
) -> FleetPlan:
    """Compare the checkout's `definitions` with the commit at which it branched off `base`.

    Comparing with `base` itself would show other people's later work as undone. `open_ledger` is called
    only if a cost must be estimated, and may raise RunnerError.
    """
    repository = remote.repository
    tip = repository.resolve(f"{base}^{{commit}}")
    if tip is None:
        raise RunnerError(f"--base: there is no commit {base!r} in this clone; fetch it, or name another")
    commit = repository.merge_base(tip, "HEAD") or tip
    old = _FleetVersion(CommitTree(repository, commit))
    new = _FleetVersion(definitions.tree)

    old_names = _old_names_of_moved(old, new)
    changes = []
    for name in sorted((old.names | new.names) - set(old_names.values())):
        change = _compare(name, old_names.get(name, name), old, new)
        if change:
            change.moved_from = old_names.get(name)
            changes.append(change)

    needs_runs = changes or new.config.install
    runs, notes = _recent_runs(definitions, remote, now, open_ledger) if needs_runs else ([], [])
    old_history, new_history = _histories(runs, old, new)
    # A change of one routine's schedule changes what those that follow it cost.
    listed = {change.name for change in changes}
    followers = new.fleet.dependencies.all_followers_of(listed) - listed
    indirect = [RoutineChange(name, "changed") for name in followers]
    for change in (*changes, *indirect):
        before = old.fleet.routines.get(change.moved_from or change.name)
        if before:
            change.before = outlook(before, old.fleet, old.config, old_history, now)
        after = new.fleet.routines.get(change.name)
        if after:
            change.after = outlook(after, new.fleet, new.config, new_history, now)
    changes += [change for change in indirect if change.before != change.after]
    changes.sort(key=lambda change: change.name)
    changed = [change.name for change in changes]
    return FleetPlan(
        base=commit,
        notes=notes,
        routines=changes,
        config=_differences(old.written_config, new.written_config),
        problems=list(map(str, new.config_report.errors)),
        gains=_subtract(new.fleet_access, old.fleet_access),
        loses=_subtract(old.fleet_access, new.fleet_access),
        minutes_before=fleet_minutes(old.fleet, old.config, old_history, runs, now),
        minutes_after=fleet_minutes(new.fleet, new.config, new_history, runs, now),
        matrices=list(
            matrix_changes(
                changed, (old.fleet, old.config, old_history), (new.fleet, new.config, new_history), now
            )
        ),
    )


def _old_names_of_moved(old: _FleetVersion, new: _FleetVersion) -> dict[str, str]:
    """Map each moved routine's new name to its old one."""
    added = new.names - old.names
    current_name = new.config.storage.names.current
    return {current_name(name): name for name in sorted(old.names - new.names) if current_name(name) in added}


def _compare(name: str, old_name: str, old: _FleetVersion, new: _FleetVersion) -> RoutineChange | None:
    """Return what happens to one routine, or None if nothing does."""
    problems = new.fleet.broken.get(name)
    if problems:
        # The errors of a broken matrix are shown once, under its own name.
        if problems == old.fleet.broken.get(name) or name not in new.names:
            return None
        return RoutineChange(name, "broken", problems=list(map(str, problems)))
    after = new.fleet.routines.get(name)
    if after is None:
        is_mended_matrix = name in new.fleet.matrices and name in old.fleet.broken
        return None if is_mended_matrix else RoutineChange(name, "removed")

    kind: Literal["changed", "moved"] = "changed" if old_name == name else "moved"
    new_access = new.access_of(after)
    before = old.fleet.routines.get(old_name)
    if before is None:
        was_broken = old_name in old.fleet.broken
        return RoutineChange(name, kind if was_broken else "added", gains=_subtract(new_access, {}))

    old_access = old.access_of(before)
    edited = ["the instruction"] if before.body != after.body else []
    for path in {**before.included, **after.included}:
        if before.included.get(path) != after.included.get(path):
            edited.append(f"the included file {path}")
    if before.instruction != after.instruction and not edited:
        edited.append("the order of the included files")
    for skill in after.skills:
        if old.skill_files.get(skill_file(skill)) != new.skill_files.get(skill_file(skill)):
            edited.append(f"the skill {skill}")
    if before == after and old_access == new_access and not edited:
        return None
    return RoutineChange(
        name,
        kind,
        gains=_subtract(new_access, old_access),
        loses=_subtract(old_access, new_access),
        settings=_changed_settings(before, after, new),
        edited=edited,
    )


def _changed_settings(before: Routine, after: Routine, new: _FleetVersion) -> Settings:
    """Return every changed field that the plan does not show in another way, so that none can be missed."""
    settings: Settings = {}
    for attribute, routine_field in FIELDS.items():
        if attribute in _NOT_SETTINGS:
            continue
        old_values = routine_field.as_json(attribute, before)
        new_values = routine_field.as_json(attribute, after)
        if old_values == new_values or _is_shown_elsewhere(attribute, before, after, new):
            continue
        if attribute == "budget":  # Each limit gets a row of its own.
            settings |= _differences(old_values[attribute], new_values[attribute])
        else:
            settings |= _differences(old_values, new_values)
    return settings


def _is_shown_elsewhere(attribute: str, before: Routine, after: Routine, new: _FleetVersion) -> bool:
    """Return whether an attribute's change appears in the fire times, or as access that is gained or lost."""
    if attribute == "timer":
        return _describe_timer(before) != _describe_timer(after)
    if attribute == "escalates_to":
        return False  # The access list shows the channel, but does not show that escalations go to it.
    if attribute == "tools" and (before.command or after.command):
        return True  # Adding or removing `command` drops or gains every tool.
    access = new.access_of(after)
    reverted = new.access_of(replace(after, **{attribute: getattr(before, attribute)}))
    return bool(_subtract(access, reverted) or _subtract(reverted, access))


def _describe_timer(routine: Routine) -> str | None:
    return routine.timer.describe() if routine.timer else None


def _describe_channel(name: str, settings: Mapping[str, Any]) -> str:
    """Return the channel's name and settings. Those that name variables are listed as secrets instead."""
    shown = {key: value for key, value in settings.items() if not key.endswith("Env")}
    return f"{name} {_json(shown)}" if shown else name


def _subtract(access: Access, other: Access) -> Access:
    """Return what is in `access` but not in `other`. A kind with nothing left is omitted."""
    remaining = {}
    for kind, items in access.items():
        extra = [item for item in dict.fromkeys(items) if item not in other.get(kind, ())]
        if extra:
            remaining[kind] = extra
    return remaining


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Settings:
    return {key: (old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)}


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _recent_runs(
    definitions: Definitions, remote: Remote, now: datetime, open_ledger: Callable[[], Ledger]
) -> tuple[list[Entry], list[str]]:
    """Return the last month's runs, and notes on the lines that were skipped.

    An unreadable ledger gives none, as the runs serve only for estimates.
    """
    with suppress(RunnerError):
        ledger = open_ledger()
        has_own_branch = definitions.storage.ledger_branch is not None
        reader = ledger.reader(remote.snapshot()) if has_own_branch else ledger.local_reader()
        runs = list(reader.since(now - MONTH))
        return runs, describe_damage(reader.damage)
    return [], []


def _histories(runs: list[Entry], old: _FleetVersion, new: _FleetVersion) -> tuple[History, History]:
    """Return the runs as they bear on the fleet before the change, and after it."""
    names = new.config.storage.names
    old_prompts = {names.current(name): prompt for name, prompt in old.prompts.items()}
    edited = {name for name, prompt in new.prompts.items() if old_prompts.get(name, prompt) != prompt}
    return (
        History(runs, names=names, prices=old.config.prices, prompts=old.prompts),
        History(runs, names=names, prices=new.config.prices, prompts=new.prompts, edited=edited),
    )
