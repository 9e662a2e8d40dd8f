"""The watchdog starts the jobs that GitHub's cron dropped or never knew of, and alerts on drift."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from runner.actions.context import github_client, read_event
from runner.actions.member_jobs import as_whole_matrices
from runner.actions.starting import start_jobs
from runner.actions.sync import compare
from runner.drift.check import check
from runner.drift.report import DriftReport
from runner.errors import RunnerError
from runner.ledger.ledger import describe_landing
from runner.occurrences.service import claim_due
from runner.outbox.approve_comment import obey_comment, run_named_in
from runner.outbox.calls import routines_with_calls_due
from runner.outbox.expiries import routines_with_expiries_due
from runner.outbox.items import routines_with_posts_due
from runner.outbox.service import decide, flush_without_routine
from runner.outbox.writes import routines_with_writes_due
from runner.project import Project
from runner.routine.definitions import Definitions
from runner.routine.watchdog_schedule import next_watchdog
from runner.run.options import RunOptions
from runner.scheduler import heartbeat
from runner.scheduler.drift_monitor import update_incidents
from runner.scheduler.tick import plan, tick


@dataclass
class WatchdogResult:
    """What one run of the watchdog found and did. `routine actions watchdog --json` prints these fields."""

    report: DriftReport = field(default_factory=DriftReport)
    dispatched: list[str] = field(default_factory=list)
    # This says, by routine, why its job could not be started.
    refused: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return max(self.report.exit_code(), int(bool(self.refused)))


def watch(project: Project) -> WatchdogResult:
    """Run the watchdog once. It has no routine's secrets, so it starts their jobs and runs none itself."""
    result = WatchdogResult()
    try:
        project = project.on_remote()
        if project.env.get("GITHUB_EVENT_NAME") == "issue_comment":
            result.messages.append(_approve_for_comment(project))
            project = project.on_remote()
        _start_jobs(project, _routines_needing_a_job(project, result), result)
        result.report = check(project)
    except RunnerError as error:
        result.report = DriftReport(blind=(str(error),))
    refused = {f"watchdog/{name}/refused": text for name, text in result.refused.items()}
    result.messages += update_incidents(project, result.report, watchdog_incidents=refused)
    if result.report.blind:
        return result
    result.warnings += _stale_workflows(project.definitions)
    problem = heartbeat.ping(project.config.heartbeat_url_env, project.env, lambda: project.redactor)
    if problem:
        result.warnings.append(problem)
    return result


def _approve_for_comment(project: Project) -> str:
    """Obey `/approve RUN_ID`. The routine's own job, which has its secrets, then sends what was held."""
    payload = read_event(project.env).payload
    run_id = run_named_in(payload)
    if run_id is None:
        return "Nothing was approved: the whole comment must be /approve and a run's id"
    github = github_client(project.env, project.remote)
    return obey_comment(run_id, payload, github.can_write, partial(decide, project))


def _routines_needing_a_job(project: Project, result: WatchdogResult) -> list[str]:
    """Return the routines with a fire, a post, a GitHub write or an MCP call due.

    This also does the work that no routine's job would do. It moves parked results, which are waiting on
    the remote, into the ledger, skips the fires of deleted routines, and sends posts that have no routine.
    """
    fleet = project.fleet
    next_job = next_watchdog(project.config, fleet.routines.values(), project.clock())
    assert project.snapshot
    landing = project.ledger.land_waiting(project.snapshot, by=next_job)
    result.messages += describe_landing(landing.line_count)
    result.warnings += [*landing.problems, *project.ledger.warnings]
    due = {item.name for item in plan(project).routines if item.run or item.ended}
    deleted = {name for name in due if not fleet.knows(name)}
    if deleted:
        result.warnings += tick(project, deleted, RunOptions()).problems
    # A routine that became a matrix may have left fires behind. A tick of that name would run the members.
    now_matrices = due & fleet.matrices.keys()
    if now_matrices:
        result.warnings += claim_due(project, now_matrices).problems
    result.messages += flush_without_routine(project)
    view = project.store.view(project.snapshot)
    due |= routines_with_posts_due(view, project.clock()) | routines_with_writes_due(view, project.clock())
    due |= routines_with_calls_due(view, project.clock()) | routines_with_expiries_due(view, project.clock())
    return as_whole_matrices(sorted(due & fleet.routines.keys()), fleet.matrices)


def _start_jobs(project: Project, names: Iterable[str], result: WatchdogResult) -> None:
    assert project.snapshot
    started = start_jobs(names, project.snapshot.default_branch, project.env, project.remote)
    result.dispatched += started.dispatched
    result.refused |= started.refused
    result.warnings += started.warnings


def _stale_workflows(definitions: Definitions) -> list[str]:
    """Warn of outdated workflows, since a push straight to the default branch passes no check."""
    try:
        changes = compare(definitions).changes
    except RunnerError as error:
        return [str(error)]
    return [f"{change.path} is out of date; run `routine sync`" for change in changes]
