"""The work of a routine's job, which turns the event that started the job into a tick or a fire."""

from collections.abc import Sequence
from functools import partial

from runner.actions.context import ActionsEvent, github_client
from runner.actions.form import entered_inputs
from runner.actions.jobs import SPARE_MINUTES, job_minutes, spare_minutes
from runner.actions.member_jobs import ALL_MEMBERS, MEMBER_INPUT
from runner.actions.starting import fired_by, start_jobs
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.events.firing import GitHubEvent, is_from_a_fork, why_not_allowed, why_not_wanted, why_passed_over
from runner.events.paths import look_up
from runner.events.trigger import Trigger
from runner.github.changed_files import why_not_these_files
from runner.github.pull_head import ask_if_fork
from runner.github.reactions import acknowledge
from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.occurrences.admission import Lease, NotRun, Waiting
from runner.occurrences.fire import Fire, for_all_members
from runner.project import Project
from runner.routine.definitions import Definitions
from runner.routine.event_need import check_run_without_event
from runner.routine.input_filling import accept_inputs
from runner.routine.model import Routine
from runner.routine.started_routines import is_started_by_others, routines_started_by
from runner.run.options import RunOptions, RunResult
from runner.scheduler.dispatch import dispatch, run_lease
from runner.scheduler.own_events import OwnEvents
from runner.scheduler.tick import run_queued, tick
from runner.scheduler.tick_result import TickResult


def receive(project: Project, name: str, event: ActionsEvent, options: RunOptions) -> TickResult:
    """Tick or fire the named routine, as the event asks. An event that is ignored gives only a message."""
    project = project.on_remote()
    name = project.storage.names.current(name)  # It may have been moved since this job began.
    # A matrix comes here by its own name only from a workflow that is kept by hand, or is out of date.
    if name in project.fleet.matrices and event.at("inputs", MEMBER_INPUT) not in (None, ALL_MEMBERS):
        name = f"{name}.{event.at('inputs', MEMBER_INPUT)}"
    start_by = _latest_start(project.definitions, name)
    if event.name == "schedule" or (event.name == "workflow_dispatch" and _asks_for_a_tick(event)):
        result = tick(
            project,
            [name],
            options,
            start_by=start_by,
            work=_run_and_start_others,
            runs_followers=False,
            is_current=True,
        )
        _start_others(project, result.ended, options)
        return result
    result = TickResult()
    for routine in project.fleet.select(name):
        if options.stop.ended:
            result.fail(f"{routine.name} was not started, as the job was stopped; re-run this job to run it.")
            continue
        fired = _fire(project, routine, event, options)
        _start_others(project, [*fired.ended, *(run.entry for run in fired.runs)], options)
        result.add(fired)
        # A job that was started for another routine's fire meanwhile has found this routine busy, and ended.
        if fired.runs and is_started_by_others(routine.name, project.fleet, project.config):
            result.add(
                run_queued(
                    project, [routine.name], (), options, start_by=start_by, work=_run_and_start_others
                )
            )
    return result


def _run_and_start_others(project: Project, routine: Routine, lease: Lease, options: RunOptions) -> RunResult:
    result = run_lease(project, routine, lease, options)
    _start_others(project, [result.entry], options)
    return result


def _start_others(project: Project, ended: Sequence[Entry], options: RunOptions) -> None:
    """Start the jobs of the routines that these runs fired. If that fails, the watchdog does it later."""
    fleet = project.fleet
    candidates = {
        other for entry in ended for other in routines_started_by(entry.routine, fleet, project.config)
    }
    if not candidates:
        return
    try:
        view = project.store.view()
        names = fired_by([entry.run_id for entry in ended if entry.run_id], candidates, fleet, view)
        started = start_jobs(names, view.snapshot.default_branch, project.env, project.remote)
    except RunnerError as error:
        options.progress(f"The routines that this run fired are left for the watchdog: {error}")
        return
    for name in started.dispatched:
        options.progress(f"Started the job of {name}.")
    for text in (*started.refused.values(), *started.warnings):
        options.progress(project.redactor.text(text))


def _fire(project: Project, routine: Routine, event: ActionsEvent, options: RunOptions) -> TickResult:
    name = routine.name
    if event.name == "workflow_dispatch":
        inputs = accept_inputs(
            routine, entered_inputs(routine.inputs, event.at("inputs") or {}), project.redactor
        )
        is_for_all = routine.matrix and event.at("inputs", MEMBER_INPUT) in (None, ALL_MEMBERS)
        occurrence = for_all_members(event.occurrence) if is_for_all else event.occurrence
        fire = Fire(name, occurrence, "manual", text=event.at("inputs", "text") or None, inputs=inputs)
        # The form sends every field, so only a value that was changed there can stand in for an event.
        changed = {key: value for key, value in inputs.items() if value != routine.inputs[key].default}
        check_run_without_event(routine, fire.text, changed)
    else:
        sent = GitHubEvent(event.name, event.payload, event.actor)
        reason = _reason_to_ignore(project, routine, sent)
        if reason:
            return TickResult(messages=[f"{name} was not started: {reason}."])
        if routine.enabled and routine.trigger and routine.trigger.reaction:
            warning = acknowledge(github_client(project.env, project.remote), sent, routine.trigger.reaction)
            if warning:
                options.progress(warning)
        fire = Fire(name, event.occurrence, "event", payload=event.payload)
    return _as_tick_result(dispatch(project, routine, fire, options, from_known=True), project.ledger)


def _asks_for_a_tick(event: ActionsEvent) -> bool:
    return event.at("inputs", "tick") in (True, "true")


def _latest_start(definitions: Definitions, name: str) -> Deadline | None:
    """Return the deadline for starting runs. The job's time-out might cut short a run that starts later."""
    fleet = definitions.fleet
    routine = fleet.routines.get(fleet.matrices.get(name, (name,))[0])
    if routine is None:
        return None
    minutes = job_minutes(routine, definitions.config) - routine.budget.max_runtime_minutes
    return Deadline(60 * max(minutes - spare_minutes(routine), SPARE_MINUTES / 2))


def _reason_to_ignore(project: Project, routine: Routine, event: GitHubEvent) -> str | None:
    """Return why the event starts nothing, or None if it fires the routine.

    An ignored event leaves no ledger line, because otherwise any stranger could add commits to the ledger.
    """
    trigger = routine.trigger or Trigger()
    if trigger.connector:
        return f"it takes its events from the connector {trigger.connector}"
    store = project.store if project.fleet.writes_to_github else None
    own_events = OwnEvents(project.remote, project.ledger, project.storage, project.snapshot, store)
    reason = why_not_wanted(trigger, event) or own_events.explain(event.payload)
    if reason:
        return reason
    # Only a private repository can be set to send secrets to a fork's job.
    is_private = look_up("repository.private", event.payload) is True
    if is_from_a_fork(event) and not (trigger.forks and is_private):
        return "GitHub gives no secrets and no write access to a job for a pull request from a fork"
    client = partial(github_client, project.env, project.remote)
    return (
        why_not_allowed(
            trigger,
            event,
            lambda login: client().can_write(login),
            lambda number: ask_if_fork(client(), number),
        )
        or why_passed_over(trigger, event, lambda login: client().roles_of(login))
        or why_not_these_files(trigger, event, client)
    )


def _as_tick_result(result: RunResult | Waiting | NotRun, ledger: Ledger) -> TickResult:
    if isinstance(result, RunResult):
        return TickResult(runs=[result])
    if isinstance(result, Waiting):
        return TickResult(problems=[f"Stopped while waiting for {result.reason}; re-run this job to run it."])
    if result.outcome != "duplicate":
        problems = [result.reason] if result.exit_code else []
        return TickResult(ended=[result.entry] if result.entry else [], problems=problems)
    # A re-run reports what happened the first time, so that it cannot turn a red job green.
    note = f"Nothing was started: {result.reason}."
    # The remote was listed a moment ago, to find that the fire is a duplicate.
    earlier = ledger.reader(ledger.remote.recent()).find(result.run_id) if result.run_id else None
    if earlier is None:
        return TickResult(problems=[f"{note} Its line has not landed; `routine-digest preflight` says why."])
    return TickResult(ended=[earlier], messages=[note])
