"""Shows the steps of an attempt as they happen, and keeps them for the run's record."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from runner.agent.budget import Meter
from runner.agent.session_types import SessionStep
from runner.process import Finished
from runner.redact import Redactor
from runner.run.transcribing import add_script
from runner.transcript.writer import TranscriptWriter

_MAX_STEPS = 2000
_MAX_TEXT_LENGTH = 500


class Timeline:
    """The steps of one attempt. Subagents add to it from their own threads."""

    def __init__(
        self, progress: Callable[[str], None], redactor: Redactor, meter: Meter, transcript: TranscriptWriter
    ) -> None:
        self.steps: list[dict[str, Any]] = []
        self._progress = progress
        self._redactor = redactor
        self._meter = meter
        self._transcript = transcript
        self._started = time.monotonic()
        self.tool_calls = 0
        self._turn = 0
        self._lock = threading.Lock()

    @property
    def elapsed_s(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def note(self, kind: str, note: str, ok: bool | None = None) -> None:
        """Add a step that the runner took, such as preflight."""
        self._transcript.add("step", name=kind, text=note, ok=ok)
        self._add({"kind": kind, "note": note, "ok": ok})

    def begin_rung(self, note: str) -> None:
        """Note that a rung of the ladder starts. Its turns count from one."""
        self._turn = 0
        self.note("rung", note)

    def script(self, field: str, finished: Finished, *, ok: bool) -> None:
        """Add a script that has ended. Only the transcript gets all that it printed."""
        add_script(self._transcript, field, finished, ok=ok)
        ending = "stopped" if finished.stopped else f"exited {finished.returncode}"
        self._add({"kind": field, "note": ending, "ok": ok})

    def printed(self, lines: Iterable[str]) -> None:
        """Keep the lines that a failed script printed. They have been shown already."""
        with self._lock:
            self.steps += [{"at_s": self.elapsed_s, "kind": "printed", "note": line} for line in lines]

    def step(self, step: SessionStep, *, with_details: bool = False) -> None:
        """Add a step that the agent took. `with_details` keeps its command and its failure, unshown."""
        if step.kind in ("notice", "restart", "review"):  # The transcript has the others in full.
            self._transcript.add("step", name=step.kind, text=step.note, ok=step.ok)
        self._turn = max(self._turn, step.turn)
        facts: dict[str, Any] = {"kind": step.kind, "tool": step.tool, "path": step.path, "note": step.note}
        facts |= {"ok": step.ok, "denied": step.denied or None, "cost_usd": round(self._meter.spent_usd, 6)}
        if with_details:
            facts |= {"command": step.command, "failure": list(step.failure) or None}
        self._add(facts)

    def _add(self, raw_facts: dict[str, Any]) -> None:
        facts = {}
        for key, value in raw_facts.items():
            if value is None or value == "":
                continue
            facts[key] = self._redactor.text(value)[:_MAX_TEXT_LENGTH] if isinstance(value, str) else value
        with self._lock:
            if facts["kind"] == "tool":
                self.tool_calls += 1
            if len(self.steps) < _MAX_STEPS:
                self.steps.append({"at_s": self.elapsed_s, **facts})
            usage = f"turn {self._turn}  ${self._meter.spent_usd:.4f}  " if self._turn else ""
            self._progress(f"{self.elapsed_s:6.1f}s  {usage}{_describe(facts)}")


def _describe(facts: dict[str, Any]) -> str:
    words = [facts.get("tool") or facts["kind"], facts.get("path"), facts.get("note")]
    if facts.get("denied"):
        words.append("(denied)")
    elif facts.get("ok") is False:
        words.append("(failed)")
    return " ".join(filter(None, words))
