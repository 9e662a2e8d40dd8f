"""Takes a fire from whoever received it to its result: admits it, waits until it may start, and runs it."""

import random
from dataclasses import replace

from runner.clock import Deadline
from runner.git.remote import Unreachable
from runner.occurrences.admission import Lease, NotRun, Waiting
from runner.occurrences.finish import publish_kept
from runner.occurrences.fire import Fire
from runner.occurrences.service import admit, admit_next, withdraw
from runner.outbox.service import flush
from runner.project import Project
from runner.routine.model import Routine
from runner.run.options import HandedOver, RunOptions, RunResult

_FIRST_POLL_SECONDS = 0.2
_MAX_POLL_SECONDS = 10.0


def dispatch(
    project: Project,
    routine: Routine,
    fire: Fire,
    options: RunOptions,
    *,
    wait: bool = True,
    from_known: bool = False,
) -> RunResult | Waiting | NotRun:
    """Run the fire. Dispatching it again starts nothing new, but resumes its run if the runner has died.

    The answer is Waiting if the fire cannot start and `wait` is false, or if `options.stop` ends first.
    The fire then stays in the queue. A caller that has just listed the remote passes `from_known`, which
    `Store.transact` explains.
    """
    _publish_kept(project, routine, options)
    answer = admit(project, routine, fire, from_known=from_known)
    if not isinstance(answer, Waiting):
        return _act_on(project, routine, answer, options)
    return _wait_and_run(project, routine, fire, options, answer) if wait else answer


def dispatch_next(
    project: Project, routine: Routine, options: RunOptions
) -> RunResult | Waiting | NotRun | None:
    """Run the routine's next occurrence that needs no payload. Returns None if none can start now."""
    _publish_kept(project, routine, options)
    answer = admit_next(project, routine)
    return None if answer is None else _act_on(project, routine, answer, options)


def run_lease(project: Project, routine: Routine, lease: Lease, options: RunOptions) -> RunResult:
    # An idle tick runs nothing, and starts faster without the agent's code.
    from runner.run.run import run

    # Losing this lease must stop this run alone, and not the others that share the caller's deadline.
    own_stop = Deadline(parent=options.stop)
    return run(project, routine, lease, replace(options, stop=own_stop))


def warm_up(routine: Routine, options: RunOptions) -> None:
    """Start loading what the routine's run needs, so that this goes on while its lease is pushed."""
    from runner.run import run  # See `run_lease`.

    run.warm_up(routine, options)


def _act_on(
    project: Project, routine: Routine, answer: Lease | NotRun, options: RunOptions
) -> RunResult | Waiting | NotRun:
    if isinstance(answer, NotRun):
        if answer.entry and answer.entry.status == "red":
            _send_posts(project, routine, options)
        return answer
    try:
        return run_lease(project, routine, answer, options)
    except HandedOver as handed_over:
        return Waiting(handed_over.run_id, "the next runner")


def _wait_and_run(
    project: Project, routine: Routine, fire: Fire, options: RunOptions, waiting: Waiting
) -> RunResult | Waiting | NotRun:
    options.progress(f"waiting for {waiting.reason}")
    poll_seconds = _FIRST_POLL_SECONDS
    max_poll_seconds = min(_MAX_POLL_SECONDS, project.config.lease_seconds / 4)
    while options.stop.sleep(random.uniform(poll_seconds / 2, poll_seconds)):
        poll_seconds = min(poll_seconds * 1.5, max_poll_seconds)
        try:
            # The run uses the default branch as it is after the wait, unless the caller altered the routine.
            if project.snapshot and routine == project.fleet.routines.get(routine.name):
                project = project.on_remote()
                routine = project.fleet.routines.get(project.storage.names.current(routine.name), routine)
            _publish_kept(project, routine, options)
            answer = admit(project, routine, fire)
        except Unreachable as error:
            # Giving up would lose the payload, which only this process has.
            options.progress(f"still waiting: {error}")
            continue
        if not isinstance(answer, Waiting):
            return _act_on(project, routine, answer, options)
    if fire.trigger == "manual":
        return withdraw(project, routine, fire) or waiting
    return waiting


def _publish_kept(project: Project, routine: Routine, options: RunOptions) -> None:
    """Publish any result that this clone has kept for the routine, or raise if that cannot be done.

    If the caller went on with the result unpublished, it would take over that run's lease, pay for the run
    again and drop the kept result.
    """
    report = publish_kept(project, [routine.name])
    for message in report.messages:
        options.progress(message)
    if report.receipts:
        _send_posts(project, routine, options)
    for failure in report.failures.values():
        raise failure


def _send_posts(project: Project, routine: Routine, options: RunOptions) -> None:
    for message in flush(project, [routine.name]):
        options.progress(message)
