"""Describes a routine's settings for the commands that list routines."""

from datetime import datetime
from typing import Any

from runner.clock import iso
from runner.routine.model import FIELDS, Routine


def what_fires(routine: Routine) -> str:
    """Return a short phrase that names everything that can start the routine."""
    causes = []
    timer = routine.timer
    if timer:
        causes.append(f"once at {iso(timer.at)}" if timer.at else f"{timer.cron} {timer.timezone}")
    trigger = routine.trigger
    if trigger and not trigger.github:
        causes.append(f"webhook {trigger.connector}")
    elif trigger:
        causes.append(f"github {','.join(trigger.event_names())}")
    if routine.after:
        causes.append(f"after {','.join(routine.after)}")
    if routine.routine_token_env_key:
        causes.append("/fire")
    return " + ".join(causes) or "by hand"


def summarise(routine: Routine, now: datetime) -> dict[str, Any]:
    """Return the routine's listed fields and its next fire, ready to be printed as JSON."""
    summary: dict[str, Any] = {}
    for attribute, field in FIELDS.items():
        if field.listed:
            summary |= field.as_json(attribute, routine)
    next_fire = routine.timer.next_after(now) if routine.timer and routine.enabled else None
    summary["next"] = iso(next_fire) if next_fire else None
    return summary
