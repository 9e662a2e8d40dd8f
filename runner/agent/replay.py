"""This module records a model's replies, and plays them back in a rehearsal.

A recording has one JSON object on each line, and is simple enough to write by hand. Its replies are those
of a transcript, so a transcript can be played back too.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from runner.agent.model import Block, Model, ModelError, ModelUnavailable, Purpose, Reply, Request, Usage
from runner.agent.transcribing import USAGE_KEYS, instruction_hash, reply_fields
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.redact import Redactor, map_strings
from runner.text import decode_file

_VERSION = 1
_MAX_FILE_BYTES = 50 * 2**20
_FIELDS = {
    "v": int,
    "for": str,
    "rung": int,
    "text": str,
    "calls": list,
    "stop_reason": str,
    "usage": dict,
    "strict": bool,
    "batch": bool,
    "instruction": str,
    # Only a reply to a web call has the following keys.
    "about": str,
    "pages": list,
    "error": str,
}
_EXAMPLE = '{"calls": [{"name": "Read", "input": {"file_path": "README.md"}}]}'
_WHITESPACE = re.compile(r"\s*")


class Recorder:
    """A model that passes requests on and writes down each reply, but never a request or a tool result."""

    reviews = True

    def __init__(self, model: Model, path: Path, redactor: Redactor, instruction: str | None) -> None:
        self._first_fields = {} if instruction is None else {"instruction": instruction_hash(instruction)}
        self._model = model
        self._path = path
        self._redactor = redactor
        self._lock = threading.Lock()
        self._mode = "w"  # An earlier recording survives a run that gets no reply.
        self._write("a", "")  # A path that cannot be written fails now, before any money is spent.

    def count(self, request: Request, deadline: Deadline) -> int | None:
        return self._model.count(request, deadline)

    def send(self, request: Request, deadline: Deadline) -> Reply:
        reply = self._model.send(request, deadline)
        masked = map_strings(self._redactor.credentials, reply_fields(request, reply))
        with self._lock:
            line = {"v": _VERSION, **(self._first_fields if self._mode == "w" else {}), **masked}
            self._write(self._mode, json.dumps(line, ensure_ascii=False) + "\n")
            self._mode = "a"
        return reply

    def _write(self, mode: str, text: str) -> None:
        try:
            with self._path.open(mode, encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise RunnerError(f"cannot record to {self._path}: {error.strerror}") from None


class Replay:
    """A model that answers each request with the first unused line of a recording that fits it."""

    def __init__(self, name: str, lines: list[dict[str, Any]]) -> None:
        self.reviews = any(line.get("for") == "review" for line in lines)
        self._name = name
        self._instruction_hash = lines[0].get("instruction")
        self._lines = lines
        finishes = [line for line in lines if _has_finish(line.get("calls", ()))]
        self._last_finish = finishes[-1] if finishes else None
        self._ids = count(1)
        self._lock = threading.Lock()

    def count(self, request: Request, deadline: Deadline) -> None:
        return None

    def is_outdated_by(self, instruction: str) -> bool:
        """Return whether the replies were recorded for another instruction. Handwritten ones never are."""
        return self._instruction_hash not in (None, instruction_hash(instruction))

    def has_web_reply(self, question: str) -> bool:
        with self._lock:
            return any(_answers(line, "web", question) for line in self._lines)

    def send(self, request: Request, deadline: Deadline) -> Reply:
        with self._lock:
            fitting = [line for line in self._lines if _answers(line, request.purpose, request.about)]
            line = next((line for line in fitting if _is_of_rung(line, request.rung)), None)
            if line is None and fitting:  # The recorded rung ended here, as when its time was up.
                raise ModelUnavailable(f"The rehearsal {self._name} has no more replies for this rung")
            if line is None:
                raise ModelError(f"The rehearsal {self._name} has no more {request.purpose} replies")
            self._lines.remove(line)
        calls: list[Block] = [
            {"type": "tool_use", "id": f"toolu_{next(self._ids)}", "input": {}, **call}
            for call in line.get("calls", ())
        ]
        content: list[Block] = []
        if request.purpose == "web":
            result = {"error_code": line["error"]} if "error" in line else line.get("pages", [])
            content.append({"type": "web_search_tool_result", "content": result})
        if line.get("text"):
            content.append({"type": "text", "text": line["text"]})
        counts = dict(line.get("usage", {}))
        counts["output"] = min(counts.get("output", 0), request.max_tokens * request.passes)
        usual_stop_reason = "tool_use" if calls else "end_turn"
        return Reply(
            content=[*content, *calls],
            stop_reason=line.get("stop_reason") or usual_stop_reason,
            usage=Usage(**counts, batched=line.get("batch", False)),
            # A recording may end with Finish beside a call that reads. No model is there to send it again.
            final=line is self._last_finish and not line.get("strict"),
        )


def _has_finish(calls: Iterable[Block]) -> bool:
    return any(call["name"] == "Finish" for call in calls)


def _answers(line: dict[str, Any], purpose: Purpose, about: str | None) -> bool:
    return line.get("for", "agent") == purpose and line.get("about") in (None, about)


def _is_of_rung(line: dict[str, Any], rung: int | None) -> bool:
    return rung is None or line.get("rung", rung) == rung


def load(path: Path) -> Replay:
    """Return a model that replays the recording. Raises RunnerError if the file is not one."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise RunnerError(f"{path}: a rehearsal may be at most 50 MB")
        text = decode_file(path.read_bytes())
    except OSError as error:
        raise RunnerError(f"cannot read {path}: {error.strerror}; make one with --record") from None
    except UnicodeError:
        raise RunnerError(f"{path} is not UTF-8; save it as UTF-8") from None
    lines = list(_parse_replies(path, text))
    if not lines:
        raise RunnerError(f"{path} holds no replies; write one on each line, like {_EXAMPLE}")
    return Replay(path.name, lines)


def _parse_replies(path: Path, text: str) -> Iterator[dict[str, Any]]:
    """Yield the checked replies. A reply may span lines, and the replies may stand in one JSON array."""
    decoder = json.JSONDecoder()
    end = 0
    while (gap := _WHITESPACE.match(text, end)) and gap.end() < len(text):
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise RunnerError(
                f"{path}:{error.lineno}: not JSON ({error.msg}); a reply is like {_EXAMPLE}"
            ) from None
        except (ValueError, RecursionError):
            raise RunnerError(f"{path}: a value is too long or too deeply nested") from None
        for line in _replies_in(value):
            problem = _problem(line)
            if problem:
                line_number = text.count("\n", 0, start) + 1
                raise RunnerError(f"{path}:{line_number}: {problem}")
            yield line


def _replies_in(value: Any) -> list[Any]:
    """Return the replies in a JSON value: one, an array, or what `routine show --transcript` prints."""
    match value:
        case {"events": [{"kind": "run"} as run, *events]}:
            replies = [event for event in events if isinstance(event, dict) and event.get("kind") == "reply"]
            with_hash = [{"instruction": run.get("instruction"), **reply} for reply in replies]
            return [{name: reply[name] for name in _FIELDS if reply.get(name)} for reply in with_hash]
        case list():
            return value
    return [value]


def _problem(line: Any) -> str | None:
    """Return what is wrong with one reply of a recording, or None."""
    if not isinstance(line, dict):
        return f"a reply is an object, like {_EXAMPLE}"
    if line.get("v", _VERSION) != _VERSION:
        return f"this version of routine-runner reads only `v` {_VERSION}; upgrade it"
    for name, value in line.items():
        if name not in _FIELDS:
            return f"unknown key {name!r}; a reply may have {', '.join(_FIELDS)}"
        if not isinstance(value, _FIELDS[name]):
            return f"`{name}` must be a {_FIELDS[name].__name__}"
    if line.get("for", "agent") not in ("agent", "web", "review"):
        return "`for` must be agent, web or review"
    if not all(map(_is_call, line.get("calls", ()))):
        return f"each call has a `name` and an `input` object, like {_EXAMPLE}"
    if not all(isinstance(page, dict) for page in line.get("pages", ())):
        return "each page is an object with a `title` and a `url`"
    if not all(kind in USAGE_KEYS and _is_count(value) for kind, value in line.get("usage", {}).items()):
        return f"`usage` holds whole numbers under {', '.join(USAGE_KEYS)}"
    return None


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and 0 <= value < 10**9


def _is_call(call: Any) -> bool:
    return (
        isinstance(call, dict)
        and call.keys() <= {"name", "input"}
        and isinstance(call.get("name"), str)
        and isinstance(call.get("input", {}), dict)
    )
