"""Describes a transcript's events in words, for `routine show --transcript` and the served dashboard."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from runner.transcript.reading import Event, Transcript

UNFINISHED = "The transcript stops here, at the attempt's last checkpoint."
MAX_COMPACT_JSON_LENGTH = 400
_SPEAKERS = {"agent": "Agent", "web": "Web call", "review": "Classifier"}


class EventText(NamedTuple):
    """One text of an event. What a model or the runner said has no label."""

    label: str | None
    text: str


class DescribedEvent(NamedTuple):
    kind: str
    at_s: float
    title: str
    detail: str
    passages: Sequence[EventText]
    has_failed: bool


def describe_events(transcript: Transcript) -> Iterator[DescribedEvent]:
    spent_usd = 0.0
    for event in transcript.events:
        kind = event["kind"]
        title, detail, values = _DESCRIBERS.get(kind, _unknown)(event)
        if kind in ("reply", "error"):
            cost_usd = event.get("cost_usd", 0)
            spent_usd += cost_usd
            detail = f"${cost_usd:.4f} (${spent_usd:.4f} so far); {detail}"
        passages = [EventText(label, _as_text(value)) for label, value in values if value not in _EMPTY]
        has_failed = kind == "error" or event.get("ok") is False or event.get("status") == "red"
        yield DescribedEvent(kind, event.get("at_s", 0), title, detail, passages, has_failed)


# This is an event's title, its detail, and its values with their labels.
_Description = tuple[str, str, list[tuple[str | None, Any]]]
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def _run(event: Event) -> _Description:
    facts = f"attempt {event.get('attempt')}, {event.get('trigger')} at {event.get('started_at')}"
    values = _values(event, "inputs", "text", "payload")
    if event.get("is_fire_cut"):
        values.append(("note", "Its event was too large to keep."))
    return event.get("routine", ""), f"{event.get('run_id', '')}, {facts}", values


def _step(event: Event) -> _Description:
    return str(event.get("name")), str(event.get("text", "")), []


def _script(event: Event) -> _Description:
    ending = f"exited {event['exit_code']}" if "exit_code" in event else "stopped"
    return str(event.get("name")), ending, _values(event, "stdout", "stderr")


def _prompt(event: Event) -> _Description:
    tools = ", ".join(map(str, event.get("tools", ())))
    title = f"Prompt for the {_speaker(event).lower()}"
    return title, str(event.get("model")), [("tools", tools), *_values(event, "system", "text")]


def _notice(event: Event) -> _Description:
    return f"Notice to the {_speaker(event).lower()}", "", [(None, event.get("text"))]


def _reply(event: Event) -> _Description:
    speaker = _speaker(event)
    title = f"Turn {event.get('turn')}" if speaker == "Agent" else speaker
    usage = event.get("usage", {})
    tokens_in = sum(usage.get(kind, 0) for kind in ("input", "cache_read", "cache_write"))
    values = [*_values(event, "thinking", "refusal", "error", "pages"), (None, event.get("text"))]
    if event.get("stop_reason") not in ("tool_use", "end_turn"):
        values.append(("stopped", event.get("stop_reason")))
    return title, f"{tokens_in:,} tokens in, {usage.get('output', 0):,} out; {event.get('model')}", values


def _call(event: Event) -> _Description:
    ending = ""
    if not event.get("ok"):
        ending = "denied" if event.get("denied") else "failed"
    values = [*event.get("input", {}).items(), *_values(event, "result", "images")]
    return str(event.get("tool")), ending, values


def _error(event: Event) -> _Description:
    return "Failed request", str(event.get("model")), [(None, event.get("text"))]


def _cut(event: Event) -> _Description:
    return "Events left out here", f"{event.get('events')}, to keep within the size limit", []


def _end(event: Event) -> _Description:
    lists = [(name, "\n".join(map(str, event.get(name, ())))) for name in ("bullets", "reasons", "files")]
    total = f"${event.get('cost_usd', 0):.4f} in all"
    return str(event.get("status")).upper(), total, [*lists, *_values(event, "writes")]


def _unknown(event: Event) -> _Description:
    return event["kind"], "", _values(event, *(name for name in event if name not in ("kind", "at_s")))


_DESCRIBERS = {
    "run": _run,
    "step": _step,
    "script": _script,
    "prompt": _prompt,
    "notice": _notice,
    "reply": _reply,
    "call": _call,
    "error": _error,
    "cut": _cut,
    "end": _end,
}


def _values(event: Event, *names: str) -> list[tuple[str | None, Any]]:
    return [(name, event.get(name)) for name in names]


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    compact = json.dumps(value, ensure_ascii=False)
    is_short = len(compact) <= MAX_COMPACT_JSON_LENGTH
    return compact if is_short else json.dumps(value, ensure_ascii=False, indent=1)


def _speaker(event: Event) -> str:
    return "Sub-agent" if event.get("subtask") else _SPEAKERS.get(event.get("for", "agent"), "Model")
