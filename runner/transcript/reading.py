"""Parses a transcript, and answers the usual questions about it."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.transcript.writer import GZIP, MAX_PLAIN_BYTES, VERSION

Event = Mapping[str, Any]

# Anyone who can push can write a transcript, so the fields that readers compute with are checked.
_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("kind", "run_id", "routine", "for", "tool", "result", "stop_reason"), str),
    **dict.fromkeys(("at_s", "cost_usd"), (int, float)),
    **dict.fromkeys(("tools", "bullets", "reasons", "files", "calls"), list),
    **dict.fromkeys(("input", "inputs", "places", "usage"), dict),
    "depth": int,
    "text": (str, type(None)),
}


class DamagedTranscript(RunnerError):
    """A transcript's bytes are not what was written."""

    def __init__(self, where: str, cause: str) -> None:
        super().__init__(f"the transcript in {where} is damaged ({cause}); the run's result is not affected")


class Transcript(NamedTuple):
    """The events of a run's attempts, oldest first. Each attempt starts with an event of kind `run`."""

    events: Sequence[Event]

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["kind"] == kind]

    @property
    def run(self) -> Event:
        """The newest attempt's first event: the routine, the trigger, and any `text` and `payload`."""
        return self.of_kind("run")[-1]

    @property
    def calls(self) -> list[Event]:
        """Each tool call, with its `tool`, its `input`, its `result` and whether it was `ok`."""
        return self.of_kind("call")

    @property
    def end(self) -> Event | None:
        """The run's status, bullets and cost. This is None if no attempt got as far as a verdict."""
        return next(reversed(self.of_kind("end")), None)


def parse(compressed: bytes, where: str) -> list[Event]:
    """Return the events of one attempt. `where` names its file or ref in an error."""
    decompressor = zlib.decompressobj(GZIP)
    try:
        plain = decompressor.decompress(compressed, MAX_PLAIN_BYTES)
    except zlib.error:
        raise DamagedTranscript(where, "it cannot be decompressed") from None
    if not decompressor.eof:
        raise DamagedTranscript(where, "it is cut short, or too long")
    try:
        events = [json.loads(line) for line in plain.splitlines()]
    except (ValueError, RecursionError):
        raise DamagedTranscript(where, "a line is not JSON") from None
    match events:
        case [{"kind": "run", "v": int(version)}, *_] if version > VERSION:
            raise RunnerError(f"{where} was written by a newer routine-runner; upgrade this one")
        case [{"kind": "run", "v": int(), "run_id": str(), "routine": str()}, *_]:
            if not all(map(_is_event, events)):
                raise DamagedTranscript(where, "a line is not an event")
            return events
    raise DamagedTranscript(where, "its first line does not describe a run")


def _is_event(value: Any) -> bool:
    if not (isinstance(value, dict) and "kind" in value):
        return False
    if not all(isinstance(value[name], kind) for name, kind in _FIELD_TYPES.items() if name in value):
        return False
    return all(isinstance(count, int) for count in value.get("usage", {}).values())
