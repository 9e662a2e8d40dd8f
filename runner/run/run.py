"""Takes a leased occurrence through the steps of a run, from preflight to its posts.

`run` has the steps in order. `_carry_out` has those that a dry run shares, from preflight to the checks.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner import clock
from runner.errors import RunnerError
from runner.events.commands import with_command
from runner.github.names import repository_name
from runner.ledger.entry import Entry, new_run_id
from runner.ledger.reader import Reader
from runner.ledger.submission import Receipt, Submission, as_unsaved
from runner.occurrences.admission import Lease, LeaseLost
from runner.occurrences.fire import Fire
from runner.occurrences.lease import LeaseKeeper, hold, record_if_forgotten
from runner.occurrences.service import charge_dry_run
from runner.outbox import destinations
from runner.outbox.prefixes import has_tasks
from runner.outbox.service import PostsWithResult, alert, flush, may_be_open, recovered
from runner.project import Project
from runner.routine.input_filling import for_one_run, input_problems
from runner.routine.model import Routine
from runner.run import gate, ladder, preflight, scripts
from runner.run.attempt import Attempt
from runner.run.environment import RunEnvironment
from runner.run.last_good import last_good_run
from runner.run.options import HandedOver, RunOptions, RunResult
from runner.run.report import submission_of
from runner.run.transcribing import end_transcript
from runner.run.trust import TrustDecision


def warm_up(routine: Routine, options: RunOptions) -> None:
    """Start loading the model's SDK while git waits on the network. A gated run is most often idle."""
    if not (routine.command or routine.gate or options.rehearse):
        from runner.agent import claude  # The other runs start faster without it.

        claude.warm()


def run(project: Project, routine: Routine, lease: Lease, options: RunOptions) -> RunResult:
    """Run a leased occurrence, save its result and send its posts.

    Raises HandedOver if the runner's shutdown cuts the run short.
    """
    warm_up(routine, options)
    lease = replace(lease, fire=_with_command(routine, lease.fire))
    routine = destinations.with_issues_from_event(
        _with_inputs(project, routine, lease.fire), lease.fire.payload
    )
    decision = preflight.check_trust(project, routine, lease)
    with hold(project, routine, decision.lease, options.stop) as keeper:
        attempt = _new_attempt(project, decision, keeper, options)
        _carry_out(project, attempt)
        if options.is_shutting_down() and _could_be_resumed(attempt):
            _hand_over(attempt, keeper, options)
            raise HandedOver(lease.run_id)

        # The verdict comes after the proposal, since a pull request that cannot be opened makes a run amber.
        with attempt.faults_recorded():
            _follow_up(project, attempt)
        verdict = attempt.verdict()

        # Publish.
        submission = submission_of(attempt, verdict, project.clock())
        result = _result(attempt, submission)
        end_transcript(attempt.transcript, submission)
        transcript = attempt.transcript.compressed()
        posts = PostsWithResult(project, submission)
        try:
            receipt = keeper.finish(
                submission,
                counts_to_trip=verdict.counts_to_trip,
                transcript=transcript,
                on_landing=posts.take,
            )
        except LeaseLost as lost:
            entry = _line_if_replaced(project, lease) or _line_if_forgotten(project, routine, submission)
            return result._replace(entry=entry, problems=(*result.problems, str(lost)), exit_code=1)
        finally:
            sent = posts.send()

    # Deliver.
    entry = receipt.reported
    if not attempt.findings.idle:
        _show_status(project, attempt, entry.status if receipt.is_saved else "red")
    problems = list(result.problems)
    for message in _update_unsaved_alert(project, routine, receipt):
        options.progress(f"{'recovery from' if receipt.is_saved else 'alert'} {message}")
    if sent is None and receipt.is_saved and _may_have_tasks(project, routine, submission):
        sent = flush(project, [routine.name])
    if sent is not None:
        entry = sent.amended.get(lease.run_id, entry)
        problems += sent.problems
    has_failed = not receipt.is_saved or entry.status == "red"
    exit_code = result.exit_code or int(has_failed)
    return result._replace(entry=entry, receipt=receipt, problems=tuple(problems), exit_code=exit_code)


def _may_have_tasks(project: Project, routine: Routine, submission: Submission) -> bool:
    if not (submission.writes or submission.calls or destinations.has_audience(routine)):
        return False
    known = project.remote.known()
    return known is None or has_tasks(project.store.view(known))


def _carry_out(project: Project, attempt: Attempt) -> None:
    """Take the steps from preflight to the checks, which a dry run takes too.

    Each step fills in `attempt.findings`. Whatever goes wrong becomes a fault there, and is not raised.
    """
    with attempt.faults_recorded(), ExitStack() as stack:
        # Preflight.
        attempt.trust.raise_if_rejected()
        environment, reader = preflight.prepare(project, attempt, stack)
        if attempt.keeper:
            preflight.accept_trust(project, attempt.trust)

        _gate_and_work(project, attempt, environment, reader)
        while ladder.climb(attempt):
            stack.close()
            environment = preflight.open_work(project, attempt, environment.source, stack)
            _gate_and_work(project, attempt, environment, reader)


def _gate_and_work(project: Project, attempt: Attempt, environment: RunEnvironment, reader: Reader) -> None:
    """Take the steps from the gate to the checks. Each rung of a ladder takes them again."""
    last_good = None
    variables: dict[str, str] = {}
    gate_output = None
    # The gate comes before a proposal's or a checkpoint's files, so it never runs what an agent wrote.
    with attempt.faults_recorded():
        # An eval must not depend on what the ledger holds today.
        if not attempt.options.offline:
            last_good = last_good_run(reader, attempt.routine.name)
        variables = _script_variables(attempt, last_good, environment.checkout.folder)
        gate_output = gate.run_gate(attempt, environment, variables)
        if attempt.findings.idle:
            return
        if attempt.keeper:
            _show_status(project, attempt, None)

    # Setup, agent or command, and checks. Most gated runs are idle, and end sooner without their code.
    from runner.run.work import work_and_check

    work_and_check(
        attempt,
        environment,
        reader=reader,
        last_good=last_good,
        variables=variables,
        gate_output=gate_output,
        env=project.env,
        clock=project.clock,
        classifier_model=project.config.compliance,
        lock_issue=partial(_issue_lock, project, attempt),
    )


def _script_variables(attempt: Attempt, last_good: Entry | None, folder: Path) -> dict[str, str]:
    """Return the variables that the gate and the command get. Their files are written in `folder`."""
    lease = attempt.lease
    followed = attempt.findings.upstream
    variables = scripts.variables(lease.fire, lease.run_id, last_good, folder)
    variables |= scripts.in_files(attempt.trust.for_scripts(), folder)
    if attempt.routine.after or followed:
        listing = json.dumps([upstream.to_json() for upstream in followed])
        variables |= scripts.in_files({"ROUTINE_AFTER_FILE": listing}, folder)
    return variables


def _issue_lock(project: Project, attempt: Attempt) -> AbstractContextManager[None]:
    routine = attempt.routine
    # A dry run has no keeper, and changes nothing on GitHub.
    if not (routine.trigger and routine.trigger.lock and attempt.keeper) or attempt.findings.fault:
        return nullcontext()
    # Few routines lock an issue, and the others start faster without the code for GitHub's writes.
    from runner.run.issue_lock import issue_locked

    return issue_locked(
        routine,
        attempt.lease.fire.payload,
        project.store,
        env=project.env,
        remote_url=project.remote.url,
        now=project.clock(),
        warn=lambda warning: attempt.options.progress(attempt.redactor.text(warning)),
    )


def _show_status(project: Project, attempt: Attempt, status: str | None) -> None:
    routine = attempt.routine
    if routine.trigger and routine.trigger.replies:
        # Few routines have these, and the others start faster without the Markdown parser.
        from runner.run.status_comment import show_status

        warning = show_status(
            routine,
            attempt.lease.fire,
            status,
            env=project.env,
            remote_url=project.remote.url,
            now=project.clock(),
        )
        if warning:
            attempt.options.progress(attempt.redactor.text(warning))


def dry_run(project: Project, routine: Routine, fire: Fire, options: RunOptions) -> RunResult:
    """Do the same work and reach the same verdict as `run`, with no lease, and save and post nothing.

    A dry run does call the model, so the caps count its spend as they count any run's.
    """
    run_id = new_run_id(project.clock())
    attempt = _attempt_without_lease(project, routine, fire, options, run_id, routine.budget.max_cost_usd)
    with attempt.faults_recorded():
        budget_usd = 0.0 if options.rehearse else attempt.meter.cap_usd
        is_reserved = preflight.reserve_dry_run_budget(project, routine, run_id, budget_usd)
        _carry_out(project, attempt)
        _stage_fallback_issue(project, attempt)
        if is_reserved:
            try:
                charge_dry_run(project, routine, run_id, attempt.meter.spent_usd)
            except RunnerError as error:
                options.progress(f"the caps will count this dry run at its whole budget: {error}")
    submission = submission_of(attempt, attempt.verdict(), project.clock())
    files = tuple(attempt.findings.changes.as_written())
    result = _result(attempt, submission)
    proposed = () if result.entry.status == "red" else attempt.findings.changes.proposed
    paths = tuple(change.path for change in proposed)
    return result._replace(files=files, proposed=paths, writes=submission.writes, calls=submission.calls)


def offline_run(
    project: Project, routine: Routine, fire: Fire, options: RunOptions, ceiling_usd: float
) -> Attempt:
    """Do the work of a dry run for an eval, which has set `options.offline` and counts the spend itself."""
    assert options.offline
    # The project's clock may show a case's time, and a transcript expires by the time in its id.
    run_id = new_run_id(clock.now())
    attempt = _attempt_without_lease(project, routine, fire, options, run_id, ceiling_usd)
    _carry_out(project, attempt)
    return attempt


def _attempt_without_lease(
    project: Project, routine: Routine, fire: Fire, options: RunOptions, run_id: str, ceiling_usd: float
) -> Attempt:
    fire = _with_command(routine, fire)
    routine = _with_inputs(project, routine, fire)
    lease = Lease(
        run_id,
        fire,
        attempt=1,
        started_at=project.clock(),
        holder="",
        ceiling_usd=ceiling_usd,
        upstream=fire.upstream,
    )
    return _new_attempt(project, preflight.check_trust(project, routine, lease), None, options)


def _with_command(routine: Routine, fire: Fire) -> Fire:
    """Return the fire with `command.args` in its payload, if a command fired the routine."""
    name = routine.trigger.command if routine.trigger else None
    return replace(fire, payload=with_command(name, fire.payload))


def _with_inputs(project: Project, routine: Routine, fire: Fire) -> Routine:
    """Return the routine with the fire's inputs filled in, unless preflight is going to refuse them."""
    if not (routine.inputs or routine.env) or input_problems(routine, fire.inputs):
        return routine
    return for_one_run(routine, fire.inputs, repository_name(project.env, project.remote.url))


def _new_attempt(
    project: Project, decision: TrustDecision, keeper: LeaseKeeper | None, options: RunOptions
) -> Attempt:
    return Attempt(
        decision,
        keeper,
        options,
        config=project.config,
        redactor=project.redactor,
        memory_dir=project.ledger.memory_dir,
        is_ci_job=bool(project.env.get("CI")),
    )


def _could_be_resumed(attempt: Attempt) -> bool:
    """Return whether another runner could finish what a shutdown has interrupted.

    An interruption shows as a fault. A run that hit a limit or had its spec rejected would just fail again.
    """
    fault = attempt.findings.fault
    return fault is not None and not fault.over_budget and not attempt.trust.rejection


def _hand_over(attempt: Attempt, keeper: LeaseKeeper, options: RunOptions) -> None:
    try:
        keeper.hand_over(attempt.meter.spent_usd, attempt.tool_calls, attempt.transcript.compressed())
    except RunnerError as error:
        options.progress(f"its lease could not be released, and will expire instead: {error}")
    else:
        options.progress("handed over to the next runner")


def _line_if_replaced(project: Project, lease: Lease) -> Entry | None:
    """Return the `replaced` ledger line that a newer run wrote for this one, or None if there is none."""
    with suppress(RunnerError):
        snapshot = project.remote.snapshot()
        fire = lease.fire
        landed = project.ledger.reader(snapshot).find_occurrence(fire.routine, fire.occurrence)
        for entry in (landed, *project.ledger.parked_entries(snapshot)):
            if entry and entry.run_id == lease.run_id and entry.outcome == "replaced":
                return entry
    return None


def _line_if_forgotten(project: Project, routine: Routine, submission: Submission) -> Entry:
    """Return the ledger line of a run that has lost its lease.

    If the state refs were lost, the line is saved so that its cost counts. Otherwise it is marked unsaved.
    """
    with suppress(RunnerError):
        entry = record_if_forgotten(project, routine, submission)
        if entry:
            return entry
    return as_unsaved(submission.entry)


def _follow_up(project: Project, attempt: Attempt) -> None:
    """Leave a note of a soft failure, or propose the changes of a run that is not red."""
    verdict = attempt.verdict()
    if verdict.failure_kind == "soft":
        attempt.notes.write_failure(f"Run {attempt.lease.run_id} failed: {' '.join(verdict.bullets)}")
    if attempt.findings.has_push or attempt.findings.changes.unproposed:
        return
    if verdict.status != "red" and attempt.routine.propose and not attempt.findings.idle:
        # Most runs propose nothing, and start faster without the Markdown parser and the GitHub client.
        from runner.run.proposing import propose_changes

        _stage_fallback_issue(project, attempt)
        propose_changes(
            attempt, verdict.bullets, remote=project.remote, config=project.config, env=project.env
        )


def _stage_fallback_issue(project: Project, attempt: Attempt) -> None:
    """Stage the issue for a change that no pull request may hold, if the run made one and is not red."""
    if not attempt.findings.changes.patched:
        return
    verdict = attempt.verdict()
    if verdict.status != "red":
        from runner.run.fallback_issue import stage_fallback_issue  # See `_follow_up`.

        stage_fallback_issue(attempt, verdict.bullets, project.env, project.remote.url)


def _result(attempt: Attempt, submission: Submission) -> RunResult:
    not_started = attempt.findings.not_started
    return RunResult(
        entry=submission.entry,
        receipt=None,
        response=(submission.record or {}).get("response"),
        problems=tuple(map(attempt.redactor.text, not_started or attempt.findings.warnings)),
        exit_code=2 if not_started else int(submission.entry.status == "red"),
        branch=attempt.findings.branch,
    )


def alert_unsaved(project: Project, routine: Routine, why: Sequence[str]) -> list[str]:
    """Tell the `alerts` channel that runs cannot be saved, and return messages for the user."""
    return alert(
        project, f"unsaved/{routine.name}", f"Runs of {routine.name} cannot be saved: {' '.join(why)}"
    )


def _update_unsaved_alert(project: Project, routine: Routine, receipt: Receipt) -> list[str]:
    """Send an alert if the result did not reach the ledger, or end an earlier alert if it did."""
    if receipt.is_left_parked:
        return []
    if not receipt.is_saved:
        return alert_unsaved(project, routine, receipt.notes)
    incident = f"unsaved/{routine.name}"
    if not may_be_open(project, incident):
        return []
    return recovered(project, incident, f"Runs of {routine.name} are being saved again.")
