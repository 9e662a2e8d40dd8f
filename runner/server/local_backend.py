"""The server's default backend, which ticks on time and runs occurrences on threads of this process."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from runner.agent import claude, prices
from runner.clock import Deadline
from runner.ledger.entry import Entry
from runner.occurrences.admission import NotRun, Waiting
from runner.occurrences.model import RoutineState, read_states
from runner.occurrences.service import busy_queues, line_up
from runner.occurrences.skip_reasons import DELETED
from runner.project import Project
from runner.routine.definitions import Definitions
from runner.run.options import RunOptions, RunResult
from runner.scheduler import tick
from runner.scheduler.choose import OccurrenceKey, Startable, choose
from runner.scheduler.dispatch import dispatch, dispatch_next
from runner.scheduler.drift_monitor import DriftMonitor
from runner.scheduler.pool import RunPool
from runner.scheduler.tick_result import TickResult
from runner.server.context import ServerContext
from runner.server.invalid_routines import NOT_VALID
from runner.server.jobs import with_result
from runner.server.spool import SpoolJob

# At most this many of a routine's jobs are put in its queue on the remote, and the rest wait in the spool.
# The queue is kept short because it is rewritten at every step of a run.
_MAX_LINED_UP = 50
_FOLLOW_UP_SECONDS = 60


def run_here(context: ServerContext) -> None:
    """Tick and start runs until the server is closing, and then wait for the runs under way."""
    _LocalBackend(context).work()


class _LocalBackend:
    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._log = context.log
        self._jobs = context.jobs
        pool_size = context.settings.jobs or context.project.config.max_concurrent_runs
        self._pool = RunPool[bool](pool_size, on_run_ended=context.jobs_ready.set)
        # Posts, the heartbeat and drift checks have a thread of their own, so that they make no fire late.
        self._follow_up_thread = ThreadPoolExecutor(1, "finish")
        self._last_follow_up: Future[None] | None = None
        self._next_follow_up = Deadline(0)
        self._drift_monitor = DriftMonitor()

    def work(self) -> None:
        context = self._context
        next_tick = Deadline(0)
        with self._follow_up_thread, self._pool:
            with self._log.catch_errors("warming up"):
                _warm_up(context.project.definitions)
            while not context.closing.ended:
                context.jobs_ready.clear()
                self._collect_ended_runs()
                may_have_work = True
                if next_tick.ended:
                    began = context.project.clock()
                    may_have_work = self._tick()
                    next_tick = Deadline(self._seconds_to_next_tick(began))
                with self._log.catch_errors("starting runs"):
                    if may_have_work or context.spool.pending_counts():
                        self._start_runs()
                context.metrics.set_gauge("runs_in_progress", self._pool.running_count)
                if not context.closing.ended:
                    context.jobs_ready.wait(next_tick.remaining())

    def _tick(self) -> bool:
        """Claim what is due. Return whether any routine has something queued or leased."""
        context = self._context
        read_at = time.monotonic()
        result = TickResult()
        self._pool.reconsider()
        with self._log.catch_errors("ticking"):
            project, is_busy = tick.prepare(context.project, (), result)
            context.follow(project, read_at)
            self._log_tick(result)
            context.failed_ticks = 0 if result.completed else context.failed_ticks + 1
            context.metrics.set_gauge("last_tick_timestamp_seconds", project.clock().timestamp())
            self._start_follow_up_if_due(result)
            return is_busy
        # The tick failed, and its error is logged. An outage of the remote does not count as a failed tick.
        with suppress(Exception):
            context.refresh()
        context.failed_ticks = context.failed_ticks + 1 if context.following else 0
        return False

    def _seconds_to_next_tick(self, last_began: datetime) -> float:
        """Return the time until the next fire or the next poll, whichever is sooner."""
        project = self._context.project
        routines = project.fleet.routines.values()
        timers = {
            routine.timer.key: routine.timer for routine in routines if routine.enabled and routine.timer
        }
        # Fires count from the start of the last tick, so that one which fell due during it is not missed.
        fires = filter(None, (timer.next_after(last_began) for timer in timers.values()))
        poll_seconds = min(self._context.settings.poll_seconds, project.config.lease_seconds / 4)
        now = project.clock()
        next_poll = now + timedelta(seconds=poll_seconds)
        return (min([next_poll, *fires]) - now).total_seconds()

    def _start_follow_up_if_due(self, result: TickResult) -> None:
        is_due = self._next_follow_up.ended or result.ended or self._context.outbox_filled.is_set()
        is_under_way = self._last_follow_up and not self._last_follow_up.done()
        if is_due and not is_under_way:
            self._context.outbox_filled.clear()
            self._next_follow_up = Deadline(_FOLLOW_UP_SECONDS)
            self._last_follow_up = self._follow_up_thread.submit(self._follow_up, result.completed)

    def _follow_up(self, tick_completed: bool) -> None:
        """Do the slow end of a tick: send posts, ping the heartbeat and check for drift."""
        with self._log.catch_errors("sending posts"):
            result = TickResult(completed=tick_completed)
            tick.finish(self._context.refresh(), (), result, stopped=None, changed=False)
            self._log_tick(result)
        with self._log.catch_errors("checking for drift"):
            self._log.notices(self._drift_monitor.look(self._context.project))

    def _start_runs(self) -> None:
        """Claim the spool's pending jobs, and then start as many occurrences as the pool has room for."""
        context = self._context
        project = context.refresh()
        assert project.snapshot
        view = project.store.view(project.snapshot)
        states = read_states(view)
        jobs_by_routine = self._jobs.pending(context.project.storage.names, _MAX_LINED_UP)
        jobs_by_key: dict[OccurrenceKey, SpoolJob] = {}
        changed = False
        for name, pending in jobs_by_routine.items():
            jobs_by_key |= {OccurrenceKey(name, job.occurrence): job for job in pending}
            with self._log.catch_errors(f"queueing events for {name}"):
                changed |= self._queue_jobs(project, name, pending, states.get(name, RoutineState()))
        if changed:
            view = project.store.view()
            context.jobs_ready.set()  # More jobs may wait behind those that have just ended.
        for startable in choose(busy_queues(project, view)):
            if self._pool.is_full or context.closing.ended:
                return
            job = jobs_by_key.get(startable.key)
            if startable.needs_payload and not job:
                continue  # Another server or Actions job took this event, and only it has the payload.
            if self._pool.is_worth_trying(startable.key):
                self._pool.start(startable.key, partial(self._run, project, startable, job))

    def _queue_jobs(self, project: Project, name: str, pending: list[SpoolJob], state: RoutineState) -> bool:
        """Queue a routine's new jobs on the remote, and end those that have left its queue.

        Return whether the remote's state must be read again.
        """
        idle = [job for job in pending if not self._pool.is_running(OccurrenceKey(name, job.occurrence))]
        if name in project.fleet.broken:
            self._jobs.save([job._replace(reason=NOT_VALID) for job in idle if job.reason != NOT_VALID])
            return False
        routine = project.fleet.routines.get(name)
        if routine is None:
            is_pass_stale = self._context.project.snapshot != project.snapshot
            if is_pass_stale or project.storage.names.current(name) != name:
                return True  # Its jobs may come from a newer commit than this pass has read.
            self._jobs.save(
                [job._replace(outcome="skipped", status="amber", reason=DELETED.why) for job in idle]
            )
            return bool(idle)
        not_queued = [job for job in idle if not (job.run_id and state.find(job.occurrence))]
        if not not_queued:
            return False
        # While the queue is still half full, new jobs wait, so that one push claims many of them.
        are_all_new = not any(job.run_id for job in not_queued)
        if are_all_new and len(pending) - len(not_queued) > _MAX_LINED_UP / 2:
            return False
        fires = [self._context.spool.fire_to_claim(job, routine.trigger) for job in not_queued]
        results = line_up(project, routine, fires)
        pairs = zip(not_queued, results, strict=True)
        self._jobs.save([with_result(job, result, project.ledger) for job, result in pairs])
        return True

    def _run(self, project: Project, startable: Startable, job: SpoolJob | None) -> bool:
        """Run one occurrence, on a thread of the pool. Return False if it could not start after all."""
        context = self._context
        routine = startable.routine

        def log_progress(text: str) -> None:
            self._log.write(
                "progress", message=text.strip(), routine=routine.name, occurrence=startable.occurrence.id
            )

        options = RunOptions(
            context.abort, progress=log_progress, is_shutting_down=lambda: context.abort.ended
        )
        result: RunResult | Waiting | NotRun | None
        with self._log.catch_errors(f"running {routine.name}"):
            if job:
                job = job._replace(run_id=startable.occurrence.run_id)
                self._jobs.save([job._replace(reason="started")])
                result = dispatch(project, routine, context.spool.fire_of(job), options, wait=False)
                self._jobs.save([with_result(job, result, context.project.ledger)])
            else:
                result = dispatch_next(project, routine, options)
            if isinstance(result, RunResult):
                notes = result.receipt.notes if result.receipt else ()
                self._log_entry(result.entry, problems=[*result.problems, *notes])
            elif isinstance(result, NotRun) and result.entry:
                self._log_entry(result.entry)
            return isinstance(result, RunResult | NotRun)
        return False

    def _collect_ended_runs(self) -> None:
        for key, could_start in self._pool.collect():
            if could_start.result():
                self._pool.reconsider()
            else:
                self._pool.pass_over(key)

    def _log_tick(self, result: TickResult) -> None:
        for entry in result.ended:
            self._log_entry(entry)
        for problem in result.problems:
            self._log.problem(problem)
        self._log.notices([*result.landing_notes, *result.messages])

    def _log_entry(self, entry: Entry, problems: Sequence[str] = ()) -> None:
        """Log and count the ledger line of an occurrence that has ended."""
        labels = {"routine": entry.routine, "status": entry.status, "outcome": str(entry.outcome)}
        self._context.metrics.count("runs", **labels)
        self._log.write(
            "run",
            "error" if entry.status == "red" or problems else "info",
            **labels,
            run_id=entry.run_id,
            occurrence=entry.occurrence,
            bullets=entry.bullets,
            cost_usd=entry.cost_usd,
            problems=problems or None,
        )


def _warm_up(definitions: Definitions) -> None:
    """Load now what a first run would otherwise wait for."""
    # These are imported here so that the server takes events before they have loaded.
    from runner.routine import history  # noqa: F401
    from runner.run import run  # noqa: F401

    routines = definitions.fleet.routines.values()
    model = next((routine.model for routine in routines if not routine.command), None)
    if model:
        claude.warm()
        prices.price_problem(model, definitions.config.prices)
