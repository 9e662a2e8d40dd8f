"""Finish and Checkpoint, which every agent has."""

from collections.abc import Mapping
from typing import Any

from runner.agent.job import Claim, Job
from runner.agent.sizes import clip
from runner.agent.tools.tool import Tool, ToolFailed
from runner.errors import RunnerError
from runner.ledger.bullets import bullet_problems
from runner.redact import Redactor

_MARKER_BYTES = 8000
_STATUSES = ("green", "amber", "red")


class Finish:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.claim: Claim | None = None
        self.tool = Tool(
            "Finish",
            "End the run. status: green (job done), amber (done in part; a bullet says how), red (not done;"
            " a bullet says what blocks it). bullets: exactly 3 distinct one-line facts, at most 220"
            " characters each. response: the message to post, if the bullets are not enough.",
            {
                "type": "object",
                "properties": {
                    "status": {"enum": _STATUSES},
                    "bullets": {"type": "array", "items": {"type": "string"}},
                    "response": {"type": "string"},
                },
                "required": ["status", "bullets"],
            },
            self._call,
        )

    def _call(self, arguments: Mapping[str, Any]) -> str:
        status, bullets = arguments["status"], self._redactor.json(arguments["bullets"])
        response = arguments.get("response") or ""
        problems = [] if status in _STATUSES else ["status must be green, amber or red"]
        if isinstance(bullets, list) and all(isinstance(bullet, str) for bullet in bullets):
            bullets = [bullet.strip() for bullet in bullets]
            problems += bullet_problems(bullets)
        else:
            problems.append("bullets must be a list of three strings")
        if not isinstance(response, str):
            problems.append("response must be a string")
        if problems:
            raise ToolFailed(f"Mend this and call Finish again: {'; '.join(problems)}")
        self.claim = Claim(status, tuple(bullets), self._redactor.text(response).strip() or None)
        return "Finished."


class Checkpoint:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.marker = job.briefing.checkpoint_marker
        self.tool = Tool(
            "Checkpoint",
            "In a long job, save your output files and a note of what is done and left. An interrupted run"
            " resumes from the last one.",
            {"type": "object", "properties": {"marker": {"type": "string"}}, "required": ["marker"]},
            self._call,
        )

    def _call(self, arguments: Mapping[str, Any]) -> str:
        self.marker = clip(self._job.redactor.text(str(arguments["marker"])), _MARKER_BYTES)
        try:
            self._job.on_checkpoint(self.marker)
        except RunnerError as error:
            raise ToolFailed(f"The checkpoint was not saved: {error}") from error
        return "Saved."
