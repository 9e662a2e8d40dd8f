"""Brings .github/workflows into line with the routines. It changes only the files that it wrote itself."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from runner.actions import hand_kept, jobs
from runner.actions.errors import UnsupportedSetting
from runner.actions.followed_workflows import unknown_workflow_warnings
from runner.actions.member_jobs import with_member_jobs
from runner.actions.needs import (
    OPTIONAL_VARIABLES,
    combined_needs,
    doctor_needs,
    eval_needs,
    routine_needs,
    watchdog_needs,
)
from runner.actions.own_steps import with_updated_step_pins
from runner.actions.pins import newest_pins, with_newer_pins
from runner.actions.render import MARKER, WorkflowJob, calls_runner, render
from runner.actions.settings import config_problem, config_problems, routine_problem
from runner.atomic import write_files
from runner.errors import RunnerError
from runner.evals.command import is_taken_by_a_routine
from runner.git.tree import Tree
from runner.ledger.draft import name_some
from runner.renames import base_name
from runner.routine.case_files import all_case_files, case_files
from runner.routine.claude_files import read_mcp_servers
from runner.routine.config import Config
from runner.routine.definitions import Definitions
from runner.routine.fleet import Fleet
from runner.routine.grants import servers_used
from runner.routine.model import Routine
from runner.routine.problems import Problem, UnreadableFile
from runner.routine.started_routines import may_start_others
from runner.text import decode_file

FOLDER = ".github/workflows"
_WATCHDOG_PATH = f"{FOLDER}/{jobs.WATCHDOG_FILE}"


class WorkflowChange(NamedTuple):
    """A workflow file that must be created, updated or removed. `text` is its new content."""

    path: str
    action: Literal["create", "update", "remove"]
    text: str = ""


@dataclass
class Sync:
    """The result of comparing the workflow files with the routines."""

    workflows: dict[str, str] = field(default_factory=dict)  # The text that each path should have.
    jobs: dict[str, WorkflowJob] = field(default_factory=dict)  # The job that each of those texts describes.
    changes: list[WorkflowChange] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    secrets: dict[str, list[str]] = field(default_factory=dict)  # The jobs that need each secret.

    @property
    def failed(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)

    def add_workflow(self, file_name: str, job: WorkflowJob) -> None:
        self.workflows[f"{FOLDER}/{file_name}"] = render(job)
        self.jobs[f"{FOLDER}/{file_name}"] = job

    def add_secrets(self, names: Iterable[str], *, needed_by: str) -> None:
        for secret in dict.fromkeys(names):
            self.secrets.setdefault(secret, []).append(needed_by)


def compare(definitions: Definitions) -> Sync:
    """Compare every workflow with what it should be. An invalid routine keeps the workflow that it has.

    Raises `UnreadableFile` if a setting in the config keeps all workflows from being written.
    """
    for problem in config_problems(definitions.tree, definitions.config):
        raise UnreadableFile(problem.path, problem.line, problem.message)
    sync = Sync()
    existing = _read_workflows(definitions.tree)
    _add_fleet_jobs(sync, definitions.tree, definitions.config, definitions.fleet.routines.values())
    names = [*definitions.fleet.routines, *definitions.fleet.broken]
    _add_routines(sync, definitions, names)
    _add_eval_job(sync, definitions)
    _find_changes(sync, existing)
    if definitions.fleet.broken:
        # The watchdog follows every routine, and must not lose the hours and secrets of an invalid one.
        sync.changes = [change for change in sync.changes if change[:2] != (_WATCHDOG_PATH, "update")]
    wanted = {*sync.workflows, *map(_workflow_path, names)}
    for path, text in existing.items():
        if text.startswith(MARKER) and path not in wanted:
            sync.changes.append(WorkflowChange(path, "remove"))
    return sync


def workflow_problems(tree: Tree, config: Config, routines: Sequence[Routine]) -> list[Problem]:
    """Return the errors and warnings that `routine sync` would give for the config and these routines."""
    problems = list(config_problems(tree, config))
    if problems:
        return problems
    sync = Sync()
    if config.install:
        _add_fleet_jobs(sync, tree, config, routines)
    try:
        # If `install` is missing, `routine sync` writes it first, so that is no problem.
        _add_routine_jobs(sync, tree, config._replace(install=config.install or "."), routines)
    except UnreadableFile as fault:
        sync.problems.append(fault.problem)
    _find_changes(sync, _read_workflows(tree))
    return sync.problems


def compare_one(definitions: Definitions, name: str) -> Sync:
    """Compare the workflow of one routine, and those that it affects, with what they should be."""
    sync = Sync()
    existing = _read_workflows(definitions.tree)
    _add_routines(sync, definitions, [name])
    _add_jobs_that_follow_routines(sync, definitions, existing)
    _find_changes(sync, existing)
    return sync


def edits_for(definitions: Definitions, names: Sequence[str]) -> tuple[dict[str, bytes | None], list[str]]:
    """Return the edits that bring these routines' workflows up to date, and any problems.

    The edits map a path to its new content, or to None if the file is to be removed.
    """
    if not definitions.config.install:
        return {}, []
    fleet = definitions.fleet
    existing = _read_workflows(definitions.tree)
    sync = Sync()
    edits: dict[str, bytes | None] = {}
    for name in dict.fromkeys([*names, *upstream_files(fleet, names)]):
        path = _workflow_path(name)
        if fleet.knows(name):
            _add_routines(sync, definitions, [name])
        elif existing.get(path, "").startswith(MARKER):
            edits[path] = None
    _add_jobs_that_follow_routines(sync, definitions, existing)
    eval_path = f"{FOLDER}/{jobs.EVAL_FILE}"
    if eval_path not in sync.workflows and existing.get(eval_path, "").startswith(MARKER):
        edits[eval_path] = None
    _find_changes(sync, existing)
    for change in sync.changes:
        edits[change.path] = change.text.encode()
    return edits, [str(problem) for problem in sync.problems]


def describe_stale(changes: Iterable[WorkflowChange]) -> str:
    """Name the workflows that need these changes, and say what to do."""
    stale = name_some(change.path.removeprefix(f"{FOLDER}/") for change in changes)
    return f"out of date: {stale}; run `routine sync`, and push"


def upstream_files(fleet: Fleet, names: Iterable[str]) -> list[str]:
    """Return the files that these routines follow, whose workflows have a permission for their sake."""
    upstream = (other for name in fleet.with_members(names) for other in fleet.dependencies.upstream_of(name))
    return list(dict.fromkeys(map(base_name, upstream)))


def apply(root: Path, changes: Iterable[WorkflowChange]) -> None:
    """Make the changes in the checkout at `root`."""
    # Removals come first: where file names ignore case, a renamed routine's old and new files are the same.
    written = {}
    for change in changes:
        file = root / change.path
        if change.action == "remove" or file.is_symlink():
            file.unlink(missing_ok=True)
        if change.action != "remove":
            written[file] = change.text.encode()
    write_files(written)


def _workflow_path(name: str) -> str:
    return f"{FOLDER}/{jobs.file_name(name)}"


def _add_fleet_jobs(sync: Sync, tree: Tree, config: Config, routines: Collection[Routine]) -> None:
    _add_watchdog(sync, config, routines)
    sync.add_workflow(jobs.CHECK_FILE, jobs.check_job(config))
    source = config.install or ""
    if source.endswith(".whl") and source.startswith("./") and not tree.files(source[2:]):
        message = f"{source} is missing; run `routine init --upgrade`"
        sync.problems.append(config_problem(tree, ("install",), message))


def _add_watchdog(sync: Sync, config: Config, routines: Collection[Routine]) -> None:
    needs = watchdog_needs(config)
    doctor = jobs.doctor_job(config, doctor_needs(config, routines))
    sync.add_workflow(
        jobs.WATCHDOG_FILE, replace(jobs.watchdog_job(config, needs, routines), second_job=doctor)
    )
    sync.add_secrets(needs.secrets.values(), needed_by="the watchdog")


def _add_jobs_that_follow_routines(sync: Sync, definitions: Definitions, existing: Collection[str]) -> None:
    """Add the workflows that an edit of any one routine may change."""
    _add_eval_job(sync, definitions)
    is_invalid = definitions.fleet.broken or any(config_problems(definitions.tree, definitions.config))
    if _WATCHDOG_PATH in existing and not is_invalid:
        _add_watchdog(sync, definitions.config, definitions.fleet.routines.values())


def _add_eval_job(sync: Sync, definitions: Definitions) -> None:
    """Add the job that answers `/eval`, if any routine has cases."""
    fleet = definitions.fleet
    by_folder = all_case_files(definitions.tree)
    has_cases = any(case_files(by_folder, name) for name in (*fleet.routines, *fleet.broken))
    if has_cases and not is_taken_by_a_routine(fleet.routines.values()):
        needs = eval_needs(definitions.config)
        sync.add_workflow(jobs.EVAL_FILE, jobs.eval_job(definitions.config, needs))
        sync.add_secrets(needs.secrets.values(), needed_by="/eval")


def _add_routines(sync: Sync, definitions: Definitions, names: Sequence[str]) -> None:
    fleet = definitions.fleet
    for name in names:
        sync.problems += fleet.broken.get(name, ())
    routines = [fleet.routines[name] for name in fleet.with_members(names) if name in fleet.routines]
    starters = {
        routine.name for routine in routines if may_start_others(routine.name, fleet, definitions.config)
    }
    _add_routine_jobs(sync, definitions.tree, definitions.config, routines, starters)


def _add_routine_jobs(
    sync: Sync, tree: Tree, config: Config, routines: Sequence[Routine], starters: Collection[str] = ()
) -> None:
    """The routines in `starters` start other routines' jobs, for which they need a permission."""
    servers = read_mcp_servers(tree) if any(map(servers_used, routines)) else {}
    by_file: dict[str, list[Routine]] = {}
    for routine in routines:
        by_file.setdefault(routine.path, []).append(routine)
    one_per_file = [members[0] for members in by_file.values()]
    sync.problems += unknown_workflow_warnings(tree, config, one_per_file, FOLDER)
    for members in by_file.values():
        routine = members[0]
        name = base_name(routine.name)
        try:
            needs = combined_needs([routine_needs(member, config, servers) for member in members])
            if any(member.name in starters for member in members):
                needs = replace(needs, permissions={**needs.permissions, "actions": "write"})
            job = jobs.routine_job(routine, config, needs)
            if routine.matrix:
                job = with_member_jobs(job, [member.name for member in members], config.max_concurrent_runs)
            sync.add_workflow(jobs.file_name(name), job)
            sync.add_secrets([*needs.secrets.values(), *routine.actions.secrets], needed_by=name)
            sync.problems += _runtime_warnings(tree, config, routine, job)
        except RunnerError as error:
            where = error.where if isinstance(error, UnsupportedSetting) else ()
            sync.problems.append(routine_problem(tree, config, routine, where, str(error)))


def _read_workflows(tree: Tree) -> dict[str, str]:
    """Return the text of each workflow whose name could be one of ours, by path."""
    paths = [file.path for file in tree.files(FOLDER) if file.path.startswith(f"{FOLDER}/routine")]
    return {
        path: decode_file(content, errors="replace")
        for path, content in tree.read(paths).items()
        if path.endswith(".yml")
    }


def _find_changes(sync: Sync, existing: Mapping[str, str]) -> None:
    """Record a change for each workflow in `sync` that differs from the existing file."""
    pins_in_use = newest_pins(text for text in existing.values() if text.startswith(MARKER))
    for path, rendered in sync.workflows.items():
        current = existing.get(path)
        # An existing file keeps the commits that its actions are pinned to. Otherwise `sync --check` would
        # fail whenever a bot updates only some of the files.
        pins = pins_in_use if current is None else newest_pins([current])
        text = with_updated_step_pins(with_newer_pins(rendered, pins), current or "")
        sync.workflows[path] = text
        if current is None:
            sync.changes.append(WorkflowChange(path, "create", text))
        elif current.startswith(MARKER):
            if current != text:
                sync.changes.append(WorkflowChange(path, "update", text))
        elif calls_runner(current):
            sync.problems += hand_kept.differences(path, current, sync.jobs[path], OPTIONAL_VARIABLES)
        else:
            message = "`routine sync` needs this name, and did not write the file; rename it"
            sync.problems.append(Problem(path, 1, message))


def _runtime_warnings(tree: Tree, config: Config, routine: Routine, job: WorkflowJob) -> list[Problem]:
    """Warn if the routine may run for longer than its job is allowed to."""
    limit = job.minutes - jobs.spare_minutes(routine)
    if routine.budget.max_runtime_minutes <= limit:
        return []
    message = (
        f"GitHub ends a hosted job at six hours; lower max_runtime_minutes to {limit}, or run it elsewhere"
    )
    where = ("budget", "max_runtime_minutes")
    return [routine_problem(tree, config, routine, where, message, severity="warning")]
