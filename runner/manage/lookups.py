"""Answers a model's questions about the fleet as JSON, for the Routines tool and the MCP server.

The `FleetView` that is passed in decides which routines the model may see.
"""

from datetime import datetime
from itertools import islice
from typing import Any

from runner.clock import iso
from runner.errors import RunnerError
from runner.ledger.entry import Entry
from runner.manage.authoring import path_of
from runner.renames import base_name
from runner.routine.definitions import Definitions
from runner.routine.problems import did_you_mean
from runner.routine.summary import summarise, what_fires
from runner.schedule.preview import preview
from runner.schedule.timer import parse_schedule
from runner.text import decode_file
from runner.views.fleet_view import FleetView
from runner.views.overview import overview
from runner.views.routine_status import RoutineStatus
from runner.views.runs import list_runs, unfinished_runs

USUAL_RUNS = 10  # This many runs are listed unless a limit is given.
MAX_RUNS = 200
_MAX_FIRES_SHOWN = 100


def declared(view: FleetView, name: str) -> str:
    """Return the name if such a routine has a file. One that the view hides is reported as unknown."""
    fleet = view.definitions.fleet
    known = list(filter(view.sees, (*fleet.routines, *fleet.matrices, *fleet.broken)))
    if not (view.sees(name) and fleet.knows(name)):
        raise RunnerError(f"there is no routine named {name}{did_you_mean(name, known)}")
    return name


def routines(view: FleetView) -> dict[str, Any]:
    """List the routines with their health, the worst first."""
    return {"routines": list(map(_status_row, overview(view).routines)), **_damage_notes(view)}


def routine(view: FleetView, name: str) -> dict[str, Any]:
    """Describe one routine: its settings or problems, its state, its last runs and its file."""
    definitions = view.definitions
    path = path_of(definitions, declared(view, name))
    parsed = definitions.fleet.routines.get(name)
    state = view.states.get(name)
    settings = summarise(parsed, view.now) if parsed else {"name": name, "path": path}
    members = definitions.fleet.matrices.get(name)
    return {
        **settings,
        **({"members": list(members)} if members else {}),
        "problems": list(map(str, definitions.fleet.broken.get(name, ()))),
        "paused": bool(state and state.paused),
        "tripped": bool(state and parsed and state.is_tripped(parsed.fingerprint)),
        **runs(view, name, limit=3),
        "file": decode_file(definitions.tree.read([path]).get(path, b""), errors="replace"),
    }


def runs(
    view: FleetView, name: str | None, *, failed: bool = False, limit: int = USUAL_RUNS
) -> dict[str, Any]:
    """List the newest runs of one routine, or of all if `name` is None, and those that have not ended."""
    if not 0 < limit <= MAX_RUNS:
        raise RunnerError(f"`limit` must be from 1 to {MAX_RUNS}")
    ended = list_runs(view, name, status="red" if failed else None, limit=limit)
    unfinished = (
        run.to_json() for run in unfinished_runs(view) if name in (None, run.routine, base_name(run.routine))
    )
    listed = {"runs": list(map(_brief, ended)), "unfinished": list(islice(unfinished, limit))}
    return {**listed, **_damage_notes(view)}


def schedule(text: str, timezone: str, now: datetime, count: int = 5) -> dict[str, Any]:
    """Describe a schedule that is given in English or as cron, with its next `count` fires."""
    timer = parse_schedule(text, timezone)
    return preview(timer, islice(timer.after(now), min(max(count, 0), _MAX_FIRES_SHOWN)))


def connectors(definitions: Definitions) -> dict[str, Any]:
    """List the webhook connectors, each with the routines that it triggers."""
    triggers = {name: parsed.trigger for name, parsed in definitions.fleet.routines.items() if parsed.trigger}
    rows = []
    for connector, settings in definitions.config.connectors.items():
        used_by = [name for name, trigger in triggers.items() if trigger.connector == connector]
        rows.append({"name": connector, "path": f"/hooks/{connector}", **settings, "used_by": used_by})
    return {"connectors": rows}


def _damage_notes(view: FleetView) -> dict[str, list[str]]:
    """Return only the count of skipped lines, if there are any, since the model pays for each token."""
    notes = view.damage()
    return {"notes": notes[-1:]} if notes else {}


def _status_row(status: RoutineStatus) -> dict[str, Any]:
    """Return a routine's row. Empty values are left out, since the model pays for each token."""
    row: dict[str, Any] = {"name": status.name, "health": status.health}
    if status.drift.state != "ok":
        row["detail"] = status.drift.detail
    if status.routine:
        row["description"] = status.routine.description
        row["when_to_use"] = status.routine.when_to_use
        row["fires"] = what_fires(status.routine)
    if status.next_fire:
        row["next"] = iso(status.next_fire)
    if status.last:
        row["last"] = _brief(status.last)
    return {key: value for key, value in row.items() if value}


def _brief(entry: Entry) -> dict[str, Any]:
    line = entry.to_json()
    keys = ("run_id", "ts", "routine", "status", "outcome", "trigger", "failure_kind", "bullets", "cost_usd")
    return {key: line[key] for key in keys if line.get(key)}
