"""Keeps a Temporal Schedule for each timed routine, and one that ticks the fleet.

Temporal's cron joins the two day fields differently, lacks L, W and #, and skips or repeats fires at a
clock change. So it is never given a cron: a Schedule lists our timer's next fires, as UTC instants.
"""

from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleDescription,
    ScheduleIntervalSpec,
    ScheduleListDescription,
    ScheduleListState,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)
from temporalio.service import RPCError

from runner.clock import iso, parse_instant
from runner.errors import RunnerError
from runner.renames import base_name
from runner.routine.definitions import Definitions
from runner.schedule.timer import Timer
from runner.temporal.client import RPC_TIMEOUT, FleetClient, unless_missing
from runner.temporal.workflows import TickInput, TickWorkflow

_OWNER_MEMO = "routine-runner"  # This memo marks a Schedule as this fleet's.
_FIRES_LISTED = 48
_LAST_YEAR = 2100  # Temporal's calendars end here.
_RENEWAL_PREFIX = "; renewed after "
_MAX_TICK_SECONDS = 60
# A tick makes at most this many changes, so that it is not held up for long. Until the other routines have
# their Schedules, the fleet's tick fires them.
_MAX_CHANGES = 500


class _WantedSchedule(NamedTuple):
    """A Schedule that should exist. The one that ticks the whole fleet has no routine and no timer."""

    routine: str | None
    label: str  # This starts the Schedule's note, and changes when its times do.
    timer: Timer | None = None


async def reconcile(fleet: FleetClient, definitions: Definitions, now: datetime) -> list[str]:
    """Create, update and delete Schedules to match the routines. Return a problem for each that failed."""
    tick_seconds = _tick_seconds(definitions.config.lease_seconds)
    wanted = _wanted_schedules(fleet, definitions, tick_seconds, now)
    existing = await _existing_schedules(fleet)
    stale = (key for key in wanted if not _is_current(existing.get(key), wanted[key], now))
    problems = []
    for schedule_id in islice(stale, _MAX_CHANGES):
        try:
            schedule = _schedule(fleet, schedule_id, wanted[schedule_id], tick_seconds, now)
            await _create_or_update(fleet, schedule_id, schedule)
        except (RunnerError, RPCError) as error:
            problems.append(f"the Schedule {schedule_id} is not up to date: {error}")
    # A routine whose file is invalid keeps the Schedule that it has.
    of_invalid_routines = {fleet.id_of("routine", name) for name in definitions.fleet.broken}
    # The id of a member's Schedule is that of its matrix, then a dot and its values.
    unwanted = (key for key in existing.keys() - wanted.keys() if base_name(key) not in of_invalid_routines)
    for schedule_id in islice(unwanted, _MAX_CHANGES):
        with unless_missing():
            await fleet.client.get_schedule_handle(schedule_id).delete(rpc_timeout=RPC_TIMEOUT)
    return problems


async def is_ticking(fleet: FleetClient) -> bool:
    """Return whether the Schedule that ticks the fleet exists and is not paused."""
    with unless_missing():
        handle = fleet.client.get_schedule_handle(fleet.id_of("tick"))
        description = await handle.describe(rpc_timeout=RPC_TIMEOUT)
        return not description.schedule.state.paused
    return False


def _calendars(timer: Timer, now: datetime) -> tuple[list[ScheduleCalendarSpec], datetime | None]:
    """Return the next fires, and the time to list more of them, which is when half of these have passed."""
    fires = list(islice(timer.after(now), _FIRES_LISTED))
    renewal = fires[len(fires) // 2] if len(fires) == _FIRES_LISTED else None
    return [_calendar(fire) for fire in fires if fire.year <= _LAST_YEAR], renewal


def _wanted_schedules(
    fleet: FleetClient, definitions: Definitions, tick_seconds: int, now: datetime
) -> dict[str, _WantedSchedule]:
    wanted = {fleet.id_of("tick"): _WantedSchedule(None, f"Ticks the fleet every {tick_seconds} s")}
    for name, routine in definitions.fleet.routines.items():
        if routine.enabled and routine.timer and routine.timer.next_after(now):
            wanted[fleet.id_of("routine", name)] = _WantedSchedule(name, routine.timer.key, routine.timer)
    return wanted


async def _existing_schedules(fleet: FleetClient) -> dict[str, ScheduleListState | None]:
    existing = {}
    async for listed in await fleet.client.list_schedules(rpc_timeout=RPC_TIMEOUT):
        if await _is_ours(fleet, listed):
            existing[listed.id] = listed.schedule.state if listed.schedule else None
    return existing


def _tick_seconds(lease_seconds: float) -> int:
    return max(1, min(_MAX_TICK_SECONDS, int(lease_seconds / 2)))


def _is_current(state: ScheduleListState | None, wanted: _WantedSchedule, now: datetime) -> bool:
    """Return whether a Schedule is running, has the wanted times, and has enough fires left."""
    if not state or state.paused:
        return False
    label, _, renewal = (state.note or "").partition(_RENEWAL_PREFIX)
    return label == wanted.label and (not renewal or now < parse_instant(renewal))


def _schedule(
    fleet: FleetClient, schedule_id: str, wanted: _WantedSchedule, tick_seconds: int, now: datetime
) -> Schedule:
    note = wanted.label
    if wanted.timer:
        calendars, renewal = _calendars(wanted.timer, now)
        spec = ScheduleSpec(calendars=calendars)
        if renewal:
            note += _RENEWAL_PREFIX + iso(renewal)
    else:
        # The offset keeps ticks off the minute, where they would race the routines' own Schedules.
        interval = ScheduleIntervalSpec(
            every=timedelta(seconds=tick_seconds), offset=timedelta(seconds=tick_seconds // 2)
        )
        spec = ScheduleSpec(intervals=[interval])
    action = ScheduleActionStartWorkflow(
        TickWorkflow.run,
        TickInput(wanted.routine, fleet.heartbeat_seconds),
        id=schedule_id,
        task_queue=fleet.task_queue,
    )
    # A tick handles all the fires that are due by then, so it is enough to keep one tick waiting.
    overlap = ScheduleOverlapPolicy.BUFFER_ONE if wanted.timer else ScheduleOverlapPolicy.SKIP
    policy = SchedulePolicy(overlap, catchup_window=timedelta(minutes=10))
    return Schedule(action, spec, policy, ScheduleState(note))


def _calendar(fire: datetime) -> ScheduleCalendarSpec:
    """Return a calendar that matches only this instant, rounded up to a whole second."""
    if fire.microsecond:
        fire += timedelta(seconds=1)
    return ScheduleCalendarSpec(
        second=[ScheduleRange(fire.second)],
        minute=[ScheduleRange(fire.minute)],
        hour=[ScheduleRange(fire.hour)],
        day_of_month=[ScheduleRange(fire.day)],
        month=[ScheduleRange(fire.month)],
        year=[ScheduleRange(fire.year)],
    )


async def _create_or_update(fleet: FleetClient, schedule_id: str, schedule: Schedule) -> None:
    """Store the Schedule. Creating is always tried first, because Temporal's list of Schedules lags."""
    try:
        await fleet.client.create_schedule(
            schedule_id, schedule, memo={_OWNER_MEMO: fleet.task_queue}, rpc_timeout=RPC_TIMEOUT
        )
    except ScheduleAlreadyRunningError:
        handle = fleet.client.get_schedule_handle(schedule_id)
        with unless_missing():
            if not await _is_ours(fleet, await handle.describe(rpc_timeout=RPC_TIMEOUT)):
                raise RunnerError(
                    "this fleet did not make it, so it is left alone; delete it in Temporal"
                ) from None
            await handle.update(lambda _: ScheduleUpdate(schedule), rpc_timeout=RPC_TIMEOUT)


async def _is_ours(fleet: FleetClient, schedule: ScheduleListDescription | ScheduleDescription) -> bool:
    # The id is checked first, since another product's memo may be in an encoding of its own.
    if not schedule.id.startswith(f"{fleet.task_queue}/"):
        return False
    return bool(await schedule.memo_value(_OWNER_MEMO, None) == fleet.task_queue)
