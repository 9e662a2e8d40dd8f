"""Carries out a tick: accounts for all that is due and runs it, from any machine at any time.

A tick has three parts: `prepare` claims what is due, the runs follow, and `finish` sends posts. The server
and Temporal call the first and the last, and start the runs in their own way.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from runner.clock import Deadline
from runner.crashes import explain_error
from runner.errors import RunnerError
from runner.git.remote import Moved, Snapshot
from runner.ledger.ledger import Ledger
from runner.occurrences import rejections, service
from runner.occurrences.admission import Lease, NotRun
from runner.occurrences.claiming import ClaimReport, Pick
from runner.occurrences.due_work import find_due_work
from runner.occurrences.finish import publish_kept
from runner.occurrences.model import read_states
from runner.occurrences.queue import RoutineQueue
from runner.outbox.prefixes import has_tasks
from runner.outbox.service import channel_problems, flush
from runner.project import Project
from runner.routine.model import Routine
from runner.run.options import RunOptions, RunResult
from runner.scheduler import heartbeat
from runner.scheduler.choose import OccurrenceKey, Startable, choose
from runner.scheduler.dispatch import run_lease, warm_up
from runner.scheduler.pool import RunPool
from runner.scheduler.tick_plan import TickPlan, plan_routine
from runner.scheduler.tick_result import TickResult
from runner.state.store import Transaction, UnreadableState

Work = Callable[[Project, Routine, Lease, RunOptions], RunResult]


def tick(
    project: Project,
    names: Collection[str],
    options: RunOptions,
    *,
    jobs: int | None = None,
    start_by: Deadline | None = None,
    work: Work = run_lease,
    runs_followers: bool = True,
    is_current: bool = False,
) -> TickResult:
    """Tick these routines, or all if `names` is empty, with at most `jobs` runs at a time.

    No run starts after `start_by` ends. What is left stays queued for the next tick. With
    `runs_followers`, the routines that follow the named ones are run too, if this machine is able to.
    `is_current` says that the caller has just read `project` from the remote.
    """
    result = TickResult()
    project = project if is_current else project.on_remote()
    names = _with_members(project, names)
    followers = project.fleet.dependencies.all_followers_of(names) if names and runs_followers else set()
    start_by = start_by or Deadline()

    def pick_first_runs(queues: Sequence[RoutineQueue]) -> list[str]:
        if options.stop.ended or start_by.ended:
            return []
        ready = [name for name in _first_of_each(queues) if name not in result.held_back]
        picked = ready[: jobs or project.config.max_concurrent_runs]
        for name in picked:
            warm_up(project.fleet.routines[name], options)
        return picked

    claimed = _claim(project, names, result, pick_first_runs)
    is_busy = bool(claimed.names)
    if is_busy or (followers and result.ended):
        with RunPool[RunResult](jobs or project.config.max_concurrent_runs) as pool:
            _TickRuns(project, names, followers, options, result, pool, start_by, work).run_all(
                claimed.leases
            )
    finish(project, names, result, stopped=options.stop.reason, changed=is_busy or bool(result.ended))
    return result


def run_queued(
    project: Project,
    names: Collection[str],
    followers: Collection[str],
    options: RunOptions,
    *,
    start_by: Deadline | None = None,
    work: Work = run_lease,
) -> TickResult:
    """Run what these routines have queued, and claim nothing. Of `followers`, run those that can run here."""
    result = TickResult()
    if names or followers:
        with RunPool[RunResult](project.config.max_concurrent_runs) as pool:
            start_by = start_by or Deadline()
            _TickRuns(project, names, followers, options, result, pool, start_by, work).run_all(leases=())
    return result


def plan(project: Project, names: Collection[str] = (), now: datetime | None = None) -> TickPlan:
    """Return what a tick would do at `now`, and change nothing."""
    instant = now or project.clock()
    published = project if project.snapshot else project.on_remote()
    project = replace(published, clock=lambda: instant)
    view = project.store.view(project.snapshot)
    work = find_due_work(project.definitions, project.ledger, view, _with_members(project, names), instant)
    planned = [plan_routine(service.open_queue(project, view, name), work) for name in work.names]
    return TickPlan(instant, [routine for routine in planned if routine], list(work.problems))


def prepare(project: Project, names: Collection[str], result: TickResult) -> tuple[Project, bool]:
    """Publish what earlier runners left unsaved, and claim what is due.

    Returns the project as the remote has it, and whether any routine has something queued or leased.
    """
    project = project.on_remote()
    return project, bool(_claim(project, _with_members(project, names), result).names)


def _claim(
    project: Project, names: Collection[str], result: TickResult, pick: Pick | None = None
) -> ClaimReport:
    assert project.snapshot
    kept = publish_kept(project, names)
    result.add_kept_results(kept)
    _land_waiting(project.ledger, project.snapshot, names, result)
    if kept.messages:
        # The caller's routines may be older than those that are read here, so it must start no run yet.
        claimed = service.claim_due(project.on_remote(), names)
    else:
        claimed = service.claim_due(project, names, pick)
    result.messages += claimed.messages
    result.problems += claimed.problems
    for receipt in (*kept.receipts, *claimed.receipts):
        result.ended.append(receipt.reported)
        if not receipt.is_saved:
            result.fail(f"{receipt.entry.routine}: a line is {receipt.where}: {' '.join(receipt.notes)}")
    return claimed


def finish(
    project: Project, names: Collection[str], result: TickResult, *, stopped: str | None, changed: bool
) -> None:
    """Send the posts that are due, and then ping the heartbeat.

    `stopped` is why the tick was cut short, if it was. `changed` says that the tick has written to the
    remote, so that the project's snapshot is out of date.
    """
    if stopped:
        result.fail(f"the tick was {stopped}")
        return
    try:
        try:
            snapshot = project.remote.recent() if changed else project.snapshot
            _send_posts_and_count_waiting(project, names, result, snapshot, changed)
        except Moved:  # Some servers give out only what a ref points at now.
            _send_posts_and_count_waiting(project, names, result, project.remote.snapshot(), changed)
    except RunnerError as error:
        # The runs have happened, so the error must not keep them from being reported.
        if str(error) not in result.problems:
            result.fail(str(error))
        result.completed = False
    # A job for one routine is given only that routine's variables, and so may lack the heartbeat's.
    should_ping = not names or (project.config.heartbeat_url_env or "") in project.env
    if result.completed and should_ping:
        problem = heartbeat.ping(project.config.heartbeat_url_env, project.env, lambda: project.redactor)
        if problem:
            result.messages.append(problem)


def _with_members(project: Project, names: Collection[str]) -> list[str]:
    """A tick of the whole fleet names no routine, and may not need to read any."""
    return project.fleet.with_members(names) if names else []


def _land_waiting(ledger: Ledger, snapshot: Snapshot, names: Collection[str], result: TickResult) -> None:
    """Land the lines that other writers left parked, and deferred ones that are overdue."""
    if rejections.is_flooding(ledger, snapshot):
        return  # They land together at the end of this tick, or in a server's later tick.
    landing = ledger.land_waiting(snapshot)
    result.landed_count += landing.line_count
    for problem in landing.problems:
        result.fail(problem)
    # A damaged batch holds nothing up, and may be nothing to do with the routines that were named.
    (result.messages if names else result.problems).extend(ledger.warnings)


def _first_of_each(
    queues: Iterable[RoutineQueue], skipped: Callable[[OccurrenceKey], bool] = lambda _: False
) -> dict[str, Startable]:
    """Return one occurrence of each routine, so that one routine's backlog holds up no other."""
    first_of_each: dict[str, Startable] = {}
    for startable in choose(queues):
        if not startable.needs_payload and not skipped(startable.key):
            first_of_each.setdefault(startable.routine.name, startable)
    return first_of_each


def _send_posts_and_count_waiting(
    project: Project, names: Collection[str], result: TickResult, snapshot: Snapshot | None, changed: bool
) -> None:
    view = project.store.view(snapshot)
    if rejections.has_parked_repeats(project.ledger, view.snapshot):
        result.landed_count += project.ledger.land_waiting(view.snapshot).line_count
        view = project.store.view()
    if has_tasks(view):
        result.messages += flush(project, names or None, view.snapshot)
    if not changed:
        return
    for name, state in read_states(view, names or None).items():
        waiting_count = len(state.waiting(project.clock()))
        if waiting_count:
            is_broken = name in project.fleet.broken
            cause = "its file to be mended" if is_broken else "a run, a receiver or room under a cap"
            result.messages.append(f"{name}: {waiting_count} left waiting, for {cause}")


class _TickRuns:
    """Starts runs as the pool's threads come free, until nothing more can start."""

    def __init__(
        self,
        project: Project,
        names: Collection[str],
        followers: Collection[str],
        options: RunOptions,
        result: TickResult,
        pool: RunPool[RunResult],
        start_by: Deadline,
        work: Work,
    ) -> None:
        self._project = project
        self._names = {*names, *followers}
        # Nobody asked for these by name, so this machine may lack what they need.
        self._followers = set(followers).difference(names)
        self._options = options
        self._result = result
        self._pool = pool
        self._start_by = start_by
        self._work = work
        self._round: deque[Startable] = deque()
        # A routine that has met an error is not tried again in this tick.
        self._failed_routines: set[str] = set()

    def run_all(self, leases: Sequence[Lease]) -> None:
        """Run the occurrences that were leased as they were claimed, and then all others that can start."""
        for lease in leases:
            self._start(self._project.fleet.routines[lease.fire.routine], lease)
        while True:
            while not self._pool.is_full and self._try_next():
                pass
            if not self._pool.running_count:
                return
            self._pool.wait_for_any()
            for key, future in self._pool.collect():
                self._record_run(key.routine, future)
            self._pool.reconsider()

    def _try_next(self) -> bool:
        """Try to start one occurrence. Returns False when there is nothing more to try for now."""
        if self._options.stop.ended or self._start_by.ended:
            return False
        try:
            if not self._round and self._is_known_to_be_done():
                return False
            # A tick can last hours, and each run uses the default branch as it is by then.
            self._project = self._project.on_remote()
            if not self._round:
                self._round.extend(self._next_round(self._project.snapshot))
            if not self._round:
                return False
            self._admit_and_start(self._round.popleft().key)
        except RunnerError as error:
            self._result.fail(str(error))
            self._start_by = Deadline(0)
            return False
        return True

    def _is_known_to_be_done(self) -> bool:
        """Return whether nothing more can start, by what our own pushes have just shown of the remote."""
        known = self._project.remote.known()
        with suppress(Moved):
            return known is not None and not self._next_round(known)
        return False

    def _next_round(self, snapshot: Snapshot | None) -> list[Startable]:
        view = self._project.store.view(snapshot)
        queues = service.busy_queues(self._project, view, self._names)
        first_of_each = _first_of_each(queues, skipped=self._pool.is_running)
        left_out = self._failed_routines | self._result.held_back
        return [
            startable
            for name, startable in first_of_each.items()
            if name not in left_out
            and self._pool.is_worth_trying(startable.key)
            and not self._waits_for_cap(view, startable)
            and self._can_run_here(startable.routine)
        ]

    def _can_run_here(self, routine: Routine) -> bool:
        """Return False for a follower that preflight would refuse, which would use its fire up."""
        if routine.name not in self._followers:
            return True
        # An idle tick runs nothing, and starts faster without the agent's code.
        from runner.run.preflight import problems_running

        project = self._project
        problems = [*problems_running(project, routine, needs_key=True), *channel_problems(project, routine)]
        if problems:
            self._result.messages.append(f"{routine.name} is left queued for another machine: {problems[0]}")
            self._failed_routines.add(routine.name)
        return not problems

    def _waits_for_cap(self, view: Transaction, startable: Startable) -> bool:
        """Return whether it must wait for money that other runs have reserved under a cap.

        Asking for a lease would give the same answer, at the cost of a round trip.
        """
        routine = startable.routine
        needed_usd = 0.0 if startable.occurrence.ceiling_usd else routine.budget.max_cost_usd
        try:
            shortfall = service.shortfall(self._project, view, routine.name, needed_usd)
        except UnreadableState:
            # Admitting it reports the fault, for this routine alone.
            return False
        return shortfall is not None and not shortfall.final

    def _admit_and_start(self, key: OccurrenceKey) -> None:
        project = self._project
        name = key.routine
        self._result.add_kept_results(publish_kept(project, [name]))
        if name in self._result.held_back:
            return
        routine = project.fleet.routines.get(name)
        answer = self._admit(routine) if routine else None
        if routine and isinstance(answer, Lease):
            self._start(routine, answer)
        elif isinstance(answer, NotRun) and answer.entry:
            self._result.ended.append(answer.entry)
        else:
            # Another runner got there first, so the rest of the round is probably out of date too.
            self._pool.pass_over(key)
            self._round.clear()

    def _start(self, routine: Routine, lease: Lease) -> None:
        name = routine.name
        options = replace(self._options, progress=lambda text: self._options.progress(f"{name}: {text}"))
        key = OccurrenceKey(name, lease.fire.occurrence)
        self._pool.start(key, partial(self._work, self._project, routine, lease, options))

    def _admit(self, routine: Routine) -> Lease | NotRun | None:
        try:
            return service.admit_next(self._project, routine, from_known=True)
        except UnreadableState as error:
            self._result.fail(f"{routine.name}: {error}")
            self._failed_routines.add(routine.name)
            return None

    def _record_run(self, name: str, future: Future[RunResult]) -> None:
        try:
            run = future.result()
        except Exception as error:
            # One routine's fault must not stop the others.
            self._result.fail(f"{name}: {explain_error(error, self._project.redactor)}")
            self._failed_routines.add(name)
            return
        if run.entry.outcome == "replaced":
            # The routine's overlap policy asked for the run to be replaced, so the tick has not failed.
            self._result.ended.append(run.entry)
            return
        self._result.runs.append(run)
        if run.receipt and not run.receipt.is_saved:
            self._result.completed = False
