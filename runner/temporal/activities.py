"""Defines a worker's activities: the usual dispatch and tick, with Temporal's heartbeats added."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from runner.clock import Deadline
from runner.crashes import explain_error
from runner.errors import RunnerError
from runner.git.remote import Unreachable
from runner.occurrences.admission import NotRun, Waiting
from runner.occurrences.fire import Fire
from runner.occurrences.model import read_state
from runner.occurrences.service import claim_due, withdraw
from runner.routine.started_routines import routines_started_by
from runner.run.options import RunOptions, RunResult
from runner.scheduler import tick
from runner.scheduler.dispatch import dispatch
from runner.scheduler.drift_monitor import DriftMonitor
from runner.scheduler.tick_result import TickResult
from runner.temporal import payloads, schedules
from runner.temporal.client import FleetClient
from runner.temporal.encryption import Cipher
from runner.temporal.signals import wake_startable
from runner.temporal.workflows import VERSION, DispatchResult, FireInput, TickInput

T = TypeVar("T")

_HEARTBEAT_SECONDS = 1.0  # The SDK throttles heartbeats, so most of these are never sent.
_OUTAGE_PAUSE_SECONDS = 2.0
_MAX_SKEW_SECONDS = 60.0
_CANCELLED = "cancelled in Temporal"


class Activities:
    """The activities of one worker. Histories store the names of the three `activity.defn` methods.

    `draining` ends when the worker should take no more work, and `stop` when it should hand its runs over.
    """

    def __init__(
        self,
        fleet: FleetClient,
        cipher: Cipher,
        log: Callable[[str], None],
        draining: Deadline,
        stop: Deadline,
    ) -> None:
        self._fleet = fleet
        self._cipher = cipher
        self._output = log
        self._draining = draining
        self._stop = stop
        self._drift_monitor = DriftMonitor()

    @activity.defn
    async def dispatch(self, fire_input: FireInput) -> DispatchResult:
        """Run the occurrence if it may start now."""
        stop = Deadline(parent=self._stop)
        return await self._with_heartbeats(fire_input, self._run_occurrence(fire_input, stop), stop)

    @activity.defn
    async def withdraw(self, fire_input: FireInput) -> None:
        """Take an occurrence out of its queue, because its workflow was cancelled."""
        await self._with_heartbeats(fire_input, self._withdraw(fire_input), Deadline())

    @activity.defn
    async def tick(self, tick_input: TickInput) -> None:
        """Claim what is due for one routine, or tick the whole fleet."""
        work = self._tick_routine(tick_input.routine) if tick_input.routine else self._tick_fleet()
        await self._with_heartbeats(tick_input, work, Deadline())

    def log(self, *lines: str) -> None:
        for line in lines:
            with suppress(OSError):  # A closed log is no reason to fail a run.
                self._output(self._fleet.project.redactor.text(line))

    async def _with_heartbeats(
        self, activity_input: FireInput | TickInput, work: Coroutine[Any, Any, T], stop: Deadline
    ) -> T:
        """Do the work while sending heartbeats. Only the class of an error goes into the history."""
        if activity_input.v > VERSION:
            work.close()
            raise ApplicationError("this was written by a newer routine-runner; upgrade the workers")
        task = asyncio.ensure_future(work)
        while not task.done():
            try:
                activity.heartbeat()
                await asyncio.wait([task], timeout=_HEARTBEAT_SECONDS)
            except asyncio.CancelledError:
                # A run stops only if someone asked for that. After a time-out in Temporal it goes on,
                # since its lease keeps other workers from starting it.
                details = activity.cancellation_details()
                if details and details.cancel_requested:
                    stop.cancel(_CANCELLED)
        error = task.exception()
        if error is None:
            return task.result()
        self.log(f"{activity_input.routine or 'tick'}: {explain_error(error, self._fleet.project.redactor)}")
        raise ApplicationError(
            "the worker's log has the details",
            type=type(error).__name__,
            non_retryable=isinstance(error, payloads.PayloadGone),
        )

    async def _run_occurrence(self, fire_input: FireInput, stop: Deadline) -> DispatchResult:
        fire = await payloads.unpack(self._fleet, self._cipher, fire_input)
        if fire and (fire.routine, fire.occurrence) != (fire_input.routine, fire_input.occurrence):
            raise payloads.PayloadGone("this workflow carries another occurrence's payload")
        result = await asyncio.to_thread(self._dispatch_until_published, fire_input, fire, stop)
        # A run that was handed over is first in its queue again, so its workflow must be woken too.
        if result.done or self._stop.ended:
            await self._wake_next(fire_input.routine)
        return result

    def _dispatch_until_published(
        self, fire_input: FireInput, fire: Fire | None, stop: Deadline
    ) -> DispatchResult:
        result = self._dispatch_once(fire_input, fire, stop)
        # A result that is only in this clone cannot be published by another worker, so this one keeps trying.
        while _is_only_in_this_clone(result) and self._draining.sleep(_OUTAGE_PAUSE_SECONDS):
            with suppress(Unreachable):
                result = self._dispatch_once(fire_input, fire, stop)
        if isinstance(result, Waiting):
            return DispatchResult(done=False, run_id=result.run_id)
        if isinstance(result, NotRun):
            return DispatchResult(done=True, outcome=result.outcome, run_id=result.run_id)
        is_on_remote = bool(result.receipt) and not _is_only_in_this_clone(result)
        return DispatchResult(done=is_on_remote, outcome=result.entry.outcome, run_id=result.entry.run_id)

    def _dispatch_once(
        self, fire_input: FireInput, fire: Fire | None, stop: Deadline
    ) -> RunResult | Waiting | NotRun:
        project = self._fleet.refreshed()
        name = project.storage.names.current(fire_input.routine)
        routine = project.fleet.routines.get(name)
        if not (routine and fire):
            # Anyone with access to Temporal can start a workflow that has no encrypted fire. So such a
            # workflow may run only an occurrence that is already queued in Git.
            state = read_state(project.store.view(project.snapshot), name)
            occurrence = state.find(fire_input.occurrence)
            if not occurrence:
                return NotRun("duplicate", "it has ended already")
            if not routine:
                return Waiting(occurrence.run_id, "the routine's file")
            fire = occurrence.as_fire(name)
        options = RunOptions(
            stop,
            progress=lambda text: self.log(f"{name} ({fire_input.occurrence}): {text}"),
            is_shutting_down=lambda: self._stop.ended and stop.reason != _CANCELLED,
        )
        result = dispatch(project, routine, replace(fire, routine=name), options, wait=False)
        if isinstance(result, RunResult):
            notes = (*result.problems, *(result.receipt.notes if result.receipt else ()))
            for text in (f"{result.entry.status}, {result.entry.outcome}", *notes):
                options.progress(text)
        return result

    async def _withdraw(self, fire_input: FireInput) -> None:
        project = await asyncio.to_thread(self._fleet.refreshed)
        routine = project.fleet.routines.get(project.storage.names.current(fire_input.routine))
        if routine:
            fire = Fire(routine.name, fire_input.occurrence, "event")
            await asyncio.to_thread(withdraw, project, routine, fire)
            await self._wake_next(routine.name)

    async def _wake_next(self, name: str) -> None:
        """Wake the routine's next occurrence, and any that its run has queued for other routines."""
        project = self._fleet.project
        name = project.storage.names.current(name)
        try:
            await wake_startable(
                self._fleet, [name, *routines_started_by(name, project.fleet, project.config)]
            )
        except (RunnerError, RPCError) as error:
            self.log(f"{name}: its next fire waits for the next tick: {error}")

    async def _tick_routine(self, name: str) -> None:
        # Temporal's clock may be ahead of ours, and the fire is not due until ours says so.
        early_seconds = (activity.info().scheduled_time - self._fleet.project.clock()).total_seconds()
        await asyncio.sleep(min(early_seconds, _MAX_SKEW_SECONDS))
        report = await asyncio.to_thread(lambda: claim_due(self._fleet.refreshed(), [name]))
        self.log(*report.problems, *report.messages)
        await wake_startable(self._fleet, [name])

    async def _tick_fleet(self) -> None:
        # This comes first, so that what waited in Temporal while no worker ran is not given up as lost.
        await wake_startable(self._fleet)
        result = TickResult()
        project, busy = await asyncio.to_thread(tick.prepare, self._fleet.project, (), result)
        if busy:
            await wake_startable(self._fleet)
        result.problems += await schedules.reconcile(self._fleet, project.definitions, project.clock())
        await asyncio.to_thread(tick.finish, project, (), result, stopped=None, changed=bool(result.ended))
        for entry in result.ended:
            self.log(f"{entry.routine} ({entry.occurrence}): {entry.status}, {entry.outcome}")
        self.log(*result.landing_notes, *result.problems, *result.messages)
        # The drift check is not awaited, because Temporal skips the next tick for as long as this one lasts.
        asyncio.get_running_loop().run_in_executor(None, self._check_drift)

    def _check_drift(self) -> None:
        try:
            self.log(*self._drift_monitor.look(self._fleet.project))
        except Exception as error:
            self.log(f"checking for drift: {explain_error(error, self._fleet.project.redactor)}")


def _is_only_in_this_clone(result: RunResult | Waiting | NotRun) -> bool:
    """Return whether the run's result is only in this clone, because the remote was out of reach."""
    return (
        isinstance(result, RunResult)
        and result.receipt is not None
        and result.receipt.where == "parked locally"
    )
