"""Lays a transcript out for a terminal: a heading for each event, with its text indented below."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from runner.cli.output import printable
from runner.cli.table import paint
from runner.transcript.reading import Event, Transcript

_HEAD_LINES = 8
_TAIL_LINES = 8
_MAX_LINE_LENGTH = 400
_SPEAKERS = {"agent": "Agent", "web": "Web call", "review": "Classifier"}


class TranscriptText:
    """Turns events into lines that are safe to print. Long texts are folded unless `full` is set."""

    def __init__(self, *, full: bool) -> None:
        self._full = full
        self._has_folded = False
        self._spent_usd = 0.0
        self._describers = {
            "run": self._run,
            "step": self._step,
            "script": self._script,
            "prompt": self._prompt,
            "notice": self._notice,
            "reply": self._reply,
            "call": self._call,
            "error": self._error,
            "cut": self._cut,
            "end": self._end,
        }

    def lines(self, transcript: Transcript) -> Iterator[str]:
        previous_kind = None
        for event in transcript.events:
            kind = event["kind"]
            if previous_kind and kind != "call" and (kind, previous_kind) != ("step", "step"):
                yield ""
            yield from self._describers.get(kind, self._unknown)(event)
            previous_kind = kind
        if transcript.end is None:
            yield ""
            yield paint("The transcript stops here, at the attempt's last checkpoint.", "amber")
        if self._has_folded:
            yield ""
            yield paint("Long texts are folded. Add --full to see them whole.", "quiet")

    def _run(self, event: Event) -> Iterator[str]:
        facts = f"attempt {event.get('attempt')}, {event.get('trigger')} at {event.get('started_at')}"
        routine = paint(event.get("routine", ""), "strong")
        yield f"{routine}  {paint(event.get('run_id', ''), 'quiet')}  {paint(facts)}"
        for name in ("inputs", "text", "payload"):
            yield from self._labelled(name, event.get(name))
        if event.get("is_fire_cut"):
            yield f"  {paint('Its event was too large to keep.', 'amber')}"

    def _step(self, event: Event) -> Iterator[str]:
        yield _heading(event, str(event.get("name")), str(event.get("text", "")))

    def _script(self, event: Event) -> Iterator[str]:
        ending = f"exited {event['exit_code']}" if "exit_code" in event else "stopped"
        yield _heading(event, str(event.get("name")), ending)
        yield from self._labelled("stdout", event.get("stdout"))
        yield from self._labelled("stderr", event.get("stderr"))

    def _prompt(self, event: Event) -> Iterator[str]:
        yield _heading(event, f"Prompt for the {_speaker(event).lower()}", str(event.get("model")))
        yield from self._labelled("tools", ", ".join(map(str, event.get("tools", ()))))
        yield from self._labelled("system", event.get("system"))
        yield from self._labelled("text", event.get("text"))

    def _notice(self, event: Event) -> Iterator[str]:
        yield _heading(event, f"Notice to the {_speaker(event).lower()}")
        yield from self._block(event.get("text"))

    def _reply(self, event: Event) -> Iterator[str]:
        speaker = _speaker(event)
        title = f"Turn {event.get('turn')}" if speaker == "Agent" else speaker
        usage = event.get("usage", {})
        tokens_in = sum(usage.get(kind, 0) for kind in ("input", "cache_read", "cache_write"))
        tokens = f"{tokens_in:,} tokens in, {usage.get('output', 0):,} out"
        yield _heading(event, title, f"{self._cost(event)}; {tokens}; {event.get('model')}")
        for name in ("thinking", "refusal", "error", "pages"):
            yield from self._labelled(name, event.get(name))
        yield from self._block(event.get("text"))
        if event.get("stop_reason") not in ("tool_use", "end_turn"):
            yield from self._labelled("stopped", event.get("stop_reason"))

    def _call(self, event: Event) -> Iterator[str]:
        ending = ""
        if not event.get("ok"):
            ending = "denied" if event.get("denied") else "failed"
        yield _heading(event, str(event.get("tool")), ending)
        for name, value in event.get("input", {}).items():
            yield from self._labelled(name, value)
        yield from self._labelled("result", event.get("result"))
        yield from self._labelled("images", event.get("images"))

    def _error(self, event: Event) -> Iterator[str]:
        yield _heading({**event, "ok": False}, "Failed request", f"{self._cost(event)}; {event.get('model')}")
        yield from self._block(event.get("text"))

    def _cut(self, event: Event) -> Iterator[str]:
        yield paint(f"Events left out here, to keep within the size limit: {event.get('events')}", "amber")

    def _end(self, event: Event) -> Iterator[str]:
        status = str(event.get("status"))
        yield f"{paint(status.upper(), status)}  ${event.get('cost_usd', 0):.4f} in all"
        yield from (f"  - {paint(str(bullet))}" for bullet in event.get("bullets", ()))
        yield from (f"  ! {paint(str(reason))}" for reason in event.get("reasons", ()))
        yield from self._labelled("files", "\n".join(map(str, event.get("files", ()))))
        yield from self._labelled("writes", event.get("writes"))

    def _unknown(self, event: Event) -> Iterator[str]:
        yield _heading(event, event["kind"])
        for name, value in event.items():
            if name not in ("kind", "at_s"):
                yield from self._labelled(name, value)

    def _cost(self, event: Event) -> str:
        cost_usd = event.get("cost_usd", 0)
        self._spent_usd += cost_usd
        return f"${cost_usd:.4f} (${self._spent_usd:.4f} so far)"

    def _labelled(self, label: str, value: Any) -> Iterator[str]:
        """Yield a short value beside its label, or a longer one below it."""
        if value in (None, "", [], {}):
            return
        text = value if isinstance(value, str) else _as_json(value)
        painted_label = paint(f"{label}:", "quiet")
        if "\n" in text.strip("\n") or len(text) > _MAX_LINE_LENGTH:
            yield f"  {painted_label}"
            yield from self._block(text)
        else:
            yield f"  {painted_label} {printable(text).strip()}"

    def _block(self, text: str | None) -> Iterator[str]:
        """Yield the text behind a bar, so that none of its lines can pass for a heading."""
        if not text:
            return
        lines = printable(text).strip("\n").split("\n")
        if not self._full:
            lines = self._folded(lines)
        yield from (f"  | {line}".rstrip() for line in lines)

    def _folded(self, lines: list[str]) -> list[str]:
        folded = lines
        hidden = len(lines) - _HEAD_LINES - _TAIL_LINES
        if hidden > 1:
            gap = paint(f"… {hidden:,} more lines …", "quiet")
            folded = [*lines[:_HEAD_LINES], gap, *lines[-_TAIL_LINES:]]
        folded = list(map(_folded_line, folded))
        self._has_folded |= folded != lines
        return folded


def _folded_line(line: str) -> str:
    hidden = len(line) - _MAX_LINE_LENGTH
    if hidden <= 0:
        return line
    return f"{line[:_MAX_LINE_LENGTH]} {paint(f'… {hidden:,} more characters', 'quiet')}"


def _as_json(value: Any) -> str:
    compact = json.dumps(value, ensure_ascii=False)
    return compact if len(compact) <= _MAX_LINE_LENGTH else json.dumps(value, ensure_ascii=False, indent=1)


def _heading(event: Mapping[str, Any], title: str, detail: str = "") -> str:
    tone = "red" if event.get("ok") is False else None
    at = paint(f"[{event.get('at_s', 0):.1f}s]", "quiet")
    return f"{at} {paint(title, tone or 'strong')}  {paint(detail, tone)}".rstrip()


def _speaker(event: Event) -> str:
    return "Sub-agent" if event.get("subtask") else _SPEAKERS.get(event.get("for", "agent"), "Model")
