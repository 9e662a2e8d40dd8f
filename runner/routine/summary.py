"""A routine's settings, as commands show them."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from runner.clock import iso
from runner.routine.model import Routine


def what_fires(routine: Routine) -> str:
    causes = []
    if timer := routine.timer:
        causes.append(f"once at {iso(timer.at)}" if timer.at else f"{timer.cron} {timer.timezone}")
    if trigger := routine.trigger:
        causes.append(
            f"webhook {trigger.connector}" if trigger.connector else f"github {','.join(trigger.github)}"
        )
    if routine.routine_token_env_key:
        causes.append("/fire")
    return " + ".join(causes) or "by hand"


def summarise(routine: Routine, now: datetime) -> dict[str, Any]:
    """As JSON, under the names that a routine file uses."""
    timer = routine.timer
    upcoming = timer.next_after(now) if timer and routine.enabled else None
    return {
        "name": routine.name,
        "workspace": routine.workspace,
        "path": routine.path,
        "title": routine.title,
        "description": routine.description,
        "enabled": routine.enabled,
        "schedule": timer.cron if timer else None,
        "at": iso(timer.at) if timer and timer.at else None,
        "timezone": routine.timezone,
        "next": iso(upcoming) if upcoming else None,
        "trigger": asdict(routine.trigger) if routine.trigger else None,
        "overlap": routine.overlap,
        "model": None if routine.command else routine.model,
        "command": routine.command,
        "tools": [] if routine.command else routine.tools,
        "budget": asdict(routine.budget),
        "outputs": routine.outputs,
        "delivery": [{"channel": one.channel, **one.options} for one in routine.delivery],
    }
