"""Builds the `on:` section of a routine's workflow.

It may start more jobs than are needed, because the job itself decides what runs.
"""

import re
from datetime import timedelta
from typing import Any

from runner.actions.errors import UnsupportedSetting
from runner.events.changed_paths import EVENTS_WITH_PATHS
from runner.events.filters import values_passing
from runner.events.github_events import EVENTS, actions_wanted
from runner.events.trigger import Trigger
from runner.schedule.timer import Timer

_REFUSED = {
    "pull_request_target": "it gives secrets to a job that a stranger can start; use pull_request",
    "schedule": "use the routine's own `schedule`",
    "workflow_dispatch": "every routine can already be started by hand",
}
# GitHub reads a workflow's name as a pattern. These parts of a name become `*`, and the job checks the rest.
_NOT_LITERAL = re.compile(r"(?:[*+?!\[\]\\$]|[^ -~])+")
_MIN_GAP = timedelta(minutes=5)


def schedule_of(timer: Timer) -> dict[str, str]:
    """Return an entry of `on.schedule`. GitHub's cron has no years, L, W or #, and no gap under 5 minutes."""
    if timer.at:
        # The time is rounded up, because a job that started before the instant would find nothing due.
        at = timer.at + timedelta(seconds=-timer.at.second % 60)
        return {"cron": f"{at.minute} {at.hour} {at.day} {at.month} *"}
    cron = timer.portable_cron or ""
    if timer.breaks_floor(_MIN_GAP):
        cron = f"*/5 {cron.partition(' ')[2]}"
    return {"cron": cron} if timer.timezone == "UTC" else {"cron": cron, "timezone": timer.timezone}


def events_of(trigger: Trigger) -> dict[str, Any]:
    """Return the trigger's GitHub events, for `on:`. Raises `UnsupportedSetting` for one that cannot work.

    Filters on `action` become `types`. Other actions then start no job, and the types that GitHub leaves off
    by default do start one.
    """
    events: dict[str, Any] = {}
    for index, event in enumerate(trigger.github):
        if event not in EVENTS:
            why = _REFUSED.get(event, f"use one of {', '.join(EVENTS)}")
            message = f"the GitHub event {event!r} cannot start a routine: {why}"
            raise UnsupportedSetting(("trigger", "github", index), message)
        types = actions_wanted(trigger, event)
        if types == [] and not trigger.is_request:
            raise _no_action_passes(trigger, event)
        if types != []:
            events[event] = {"types": types} if types else {}
            if trigger.paths and event in EVENTS_WITH_PATHS:
                events[event]["paths"] = list(trigger.paths)
    if not events and trigger.github:
        raise _no_action_passes(trigger, trigger.github[0])
    if "workflow_run" in events:
        events["workflow_run"]["workflows"] = [_NOT_LITERAL.sub("*", name) for name in trigger.workflows]
    return events


def _no_action_passes(trigger: Trigger, event: str) -> UnsupportedSetting:
    on_action = [values_passing([text], "action", []) is not None for text in trigger.filters]
    remedy = (
        "remove the filter" if trigger.is_request else f"its actions are {', '.join(EVENTS[event].split())}"
    )
    message = f"no {event} event passes the filter; {remedy}"
    return UnsupportedSetting(("trigger", "filter", on_action.index(True)), message)
