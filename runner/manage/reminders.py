"""Sets, lists and cancels reminders, for the command line, the MCP server and agents."""

import hashlib
import secrets
from dataclasses import replace
from datetime import timedelta

from runner.clock import iso
from runner.errors import RunnerError
from runner.manage.caller import Caller, stored_text
from runner.occurrences.fire import MAX_CHAIN, TOO_DEEP
from runner.occurrences.service import open_queue
from runner.outbox import destinations
from runner.project import Project
from runner.routine.channel_lists import members_of
from runner.routine.event_need import check_run_without_event
from runner.routine.input_filling import accept_inputs
from runner.routine.problems import did_you_mean
from runner.routine.watchdog_schedule import next_watchdog
from runner.schedule.when import parse_when
from runner.state.reminders import UNATTACHED, Reminder, delete_reminder, read_reminders, save_reminder
from runner.state.store import Transaction
from runner.views.fleet_view import Visible

MAX_REMINDERS = 1000
MAX_FROM_AGENTS = 20  # Agents may have this many waiting for one routine.
MAX_TIMES_FOR_AN_AGENT = 50  # An agent's recurring reminder must end, since nobody has reviewed it.


def draft_reminder(
    project: Project,
    when: str,
    text: str,
    *,
    routine: str | None = None,
    channel: str | None = None,
    timezone: str | None = None,
    times: int | None = None,
    inputs: dict[str, str] | None = None,
) -> Reminder:
    """Return a reminder that is checked but not yet stored. `project` must be as the remote has it.

    When it is due, it runs `routine` with the text, or else posts the text to `channel`.
    """
    config = project.config
    now = project.clock()
    if routine and channel:
        raise RunnerError("a reminder either runs a routine or posts to a channel; name only one")
    if channel and channel not in config.channel_names():
        hint = did_you_mean(channel, config.channel_names())
        raise RunnerError(f"the default branch has no channel named {channel}{hint}; see `routine channels`")
    text = stored_text(project.redactor, text)
    if not text:
        raise RunnerError("a reminder needs some text")
    default_zone = config.defaults.get("timezone")
    if routine:
        target = project.fleet.get(routine, pushed=True)
        default_zone = target.timezone
        inputs = accept_inputs(target, inputs or {}, project.redactor)
        check_run_without_event(target, text, inputs)
    timer = parse_when(when, now, timezone or default_zone or "UTC")
    if times is not None and (times < 1 or not timer.cron):
        raise RunnerError("`times` must be 1 or more, and is only for a reminder that recurs")
    due = timer.next_after(now)
    assert due
    reminder = Reminder(
        secrets.token_hex(4),
        routine or UNATTACHED,
        text,
        due,
        now,
        timer.timezone,
        timer.cron,
        inputs=inputs or {},
    )
    return replace(reminder, times_left=times, channel=None if routine else channel or config.alerts)


def from_agent(project: Project, reminder: Reminder, caller: Caller, when: str) -> Reminder:
    """Return the reminder as an agent may set it: with limited repeats, and posting where its run does.

    Its id is derived from its content, so that setting it again adds nothing.
    """
    if caller.depth >= MAX_CHAIN:
        raise RunnerError(TOO_DEEP)
    # The id of a one-off reminder includes the run, so that a resumed attempt does not set it twice. The id
    # of a recurring one does not, so that later runs do not add copies of it.
    identity = (reminder.cron, reminder.timezone) if reminder.cron else (caller.lease.run_id, when)
    content = (identity, reminder.routine, reminder.text, *sorted(reminder.inputs.items()))
    times = min(reminder.times_left or MAX_TIMES_FOR_AN_AGENT, MAX_TIMES_FOR_AN_AGENT)
    threads = {channel: address.get("thread") for channel, address in caller.lease.fire.places.items()}
    readers = destinations.redirected(
        destinations.delivery_destinations(project.config, caller.routine), caller.lease.fire.places
    )
    return replace(
        reminder,
        id=hashlib.sha256(ascii(content).encode()).hexdigest()[:12],
        times_left=times if reminder.cron else None,
        set_by=caller.lease.run_id,
        depth=caller.depth + 1,
        places={
            reader.channel: {"options": dict(reader.options), "thread": threads.get(reader.channel)}
            for reader in readers
        },
    )


def set_reminder(project: Project, reminder: Reminder) -> Reminder:
    """Store the reminder and return it. If one with its id is already waiting, return that one instead."""

    def change(tx: Transaction) -> Reminder:
        others = read_reminders(tx)
        for other in others:
            if other.id == reminder.id:
                return other
        from_agents = sum(bool(other.set_by) and other.routine == reminder.routine for other in others)
        if len(others) >= MAX_REMINDERS or (reminder.set_by and from_agents >= MAX_FROM_AGENTS):
            limits = f"{MAX_REMINDERS:,} in all, and {MAX_FROM_AGENTS} from agents for one routine"
            raise RunnerError(f"too many reminders are waiting (the limits are {limits}); cancel some")
        save_reminder(tx, reminder)
        return reminder

    return project.store.transact(change)


def cautions(project: Project, reminder: Reminder) -> list[str]:
    """Return warnings of what would keep the reminder from reaching anyone in time, as things stand."""
    return _obstacles(project, reminder) + _wait_on_actions(project, reminder)


def _wait_on_actions(project: Project, reminder: Reminder) -> list[str]:
    if not project.config.install:
        return []
    next_job = next_watchdog(project.config, project.fleet.routines.values(), reminder.due)
    if next_job is None or next_job - reminder.due <= timedelta(hours=1):
        return []
    remedy = "`actions.watchdog` sets how often that runs"
    return [f"On Actions it may wait for the watchdog, until {iso(next_job)}; {remedy}"]


def _obstacles(project: Project, reminder: Reminder) -> list[str]:
    config = project.config
    routine = project.fleet.routines.get(reminder.routine)
    if routine:
        queue = open_queue(project, project.store.view(project.snapshot), routine.name, routine)
        reason = queue.reason_blocked(by_hand=False)
        return [f"{reason.why}; if it still is when the reminder is due, that is skipped"] if reason else []
    if not reminder.channel:
        return ["It will be in the ledger and posted nowhere; name a channel, or set `alerts` in the config"]
    reachable = members_of(config, config.alerts or "")
    if config.install and not set(members_of(config, reminder.channel)).issubset(reachable):
        return [f"The Actions watchdog can post only to `alerts`; {reminder.channel} needs a tick elsewhere"]
    return []


def list_reminders(project: Project, visible: Visible = lambda _: True) -> list[Reminder]:
    """Return the waiting reminders of the routines that `visible` accepts, the soonest first."""
    waiting = read_reminders(project.store.view(project.snapshot))
    return [reminder for reminder in waiting if visible(reminder.routine)]


def find_reminder(view: Transaction, reminder_id: str, visible: Visible = lambda _: True) -> Reminder:
    """Return a waiting reminder. A hidden one raises the same RunnerError as a missing one."""
    for reminder in read_reminders(view, [reminder_id.strip().lower()]):
        if visible(reminder.routine):
            return reminder
    raise RunnerError(
        f"no reminder {reminder_id} is waiting; it may have been delivered, or cancelled already"
    )


def cancel_reminder(project: Project, reminder_id: str, visible: Visible = lambda _: True) -> Reminder:
    """Delete a reminder and return it. Once this returns, the reminder will not be delivered again."""

    def change(tx: Transaction) -> Reminder:
        reminder = find_reminder(tx, reminder_id, visible)
        delete_reminder(tx, reminder)
        return reminder

    return project.store.transact(change)
