"""Gathers what an agent is told: its instruction, its event and the routine's earlier runs."""

import json
from collections.abc import Callable, Mapping
from itertools import islice

from runner.agent.prompt import Exchange
from runner.events import templates
from runner.ledger.reader import Reader
from runner.occurrences.fire import Fire
from runner.routine.inputs import with_defaults
from runner.routine.model import Routine
from runner.run.last_good import MAX_LINES_SEARCHED

_MAX_EXCHANGES = 10
_MAX_EVENT_LENGTH = 20_000


def instruction(
    routine: Routine, fire: Fire, repository: str, run: Mapping[str, str], on_missing: Callable[[str], None]
) -> str:
    """Return the routine's instruction with its placeholders filled from the inputs and the event.

    One with no placeholder for the event is followed by the whole event. `on_missing` is called with
    each path that the event lacks. `run` has this run's placeholders, which an event's own keys overrule.
    """
    event_keys = fire.payload if isinstance(fire.payload, Mapping) else {}
    known = {name: value for name, value in run.items() if name not in event_keys}
    known[templates.REPOSITORY] = repository
    for name, value in with_defaults(routine.inputs, fire.inputs).items():
        path = f"inputs.{name}"
        known[path] = value if value in routine.inputs[name].own_values else templates.as_data(path, value)
    if fire.payload is None and not routine.trigger:
        return templates.render_without_event(routine.instruction, known)
    rendered = templates.render(routine.instruction, {} if fire.payload is None else fire.payload, known)
    for path in rendered.missing:
        on_missing(path)
    if fire.payload is None or any(
        path not in known for path in templates.placeholder_paths(routine.instruction)
    ):
        return rendered.text
    event = json.dumps(fire.payload, ensure_ascii=False)
    if len(event) > _MAX_EVENT_LENGTH:
        event = f"{event[:_MAX_EVENT_LENGTH]} [clipped]"
    return f"{rendered.text}\n\n{templates.untrusted('event', event)}"


def earlier_exchanges(reader: Reader, name: str) -> list[Exchange]:
    """Return what the routine's last few runs reported, oldest first."""
    entries = islice(reader.newest_first(name), MAX_LINES_SEARCHED)
    runs = (entry for entry in entries if entry.outcome in ("completed", "failed", None))
    exchanges = []
    for run in islice(runs, _MAX_EXCHANGES):
        record = reader.record(run) or {}
        exchanges.append(Exchange(run.ts, run.bullets, record.get("response")))
    return exchanges[::-1]
