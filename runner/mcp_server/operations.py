"""Defines what an MCP client can do."""

import os
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from runner.actions.sync import edits_for
from runner.clock import Deadline, now
from runner.errors import RunnerError
from runner.manage import authoring, lookups, reminders
from runner.manage.edits import edited, write_edits
from runner.mcp_server.runs import BackgroundRuns
from runner.occurrences import service
from runner.occurrences.admission import Waiting
from runner.occurrences.fire import Fire
from runner.outbox.service import channel_checker
from runner.project import Project
from runner.redact import Redactor
from runner.routine.definitions import Definitions
from runner.routine.event_need import check_run_without_event
from runner.routine.input_filling import accept_inputs
from runner.routine.scaffold import templates
from runner.routine.schemas import routine_schema
from runner.run.options import RunResult
from runner.scheduler.dispatch import dispatch
from runner.views.fleet_view import FleetView
from runner.views.runs import find_run

Answer = dict[str, Any]

_MAX_WAIT_SECONDS = 3600


class Operations:
    """The tools of one checkout's MCP server.

    Each method in `reading` or `acting` is a tool, and its docstring is what the client's model reads.
    """

    def __init__(self, root: Path, stop: Deadline, warn: Callable[[str], None]) -> None:
        self._root = root
        self._editing = threading.Lock()
        self.runs = BackgroundRuns(stop, lambda text: warn(self.redactor().text(text)))
        self.reading: list[Callable[..., Answer]] = [
            *(self.list_routines, self.get_routine, self.list_runs, self.read_run, self.list_reminders),
            *(self.parse_schedule, self.describe_fields, self.list_channels, self.list_connectors),
        ]
        self.acting: list[Callable[..., Answer]] = [
            *(self.create_routine, self.update_routine, self.pause_routine, self.resume_routine),
            *(self.fire_routine, self.set_reminder, self.cancel_reminder),
        ]

    def redactor(self) -> Redactor:
        try:
            return self._project().redactor
        except RunnerError:  # The config is broken, and the answer says so.
            return Redactor.for_environment(os.environ)

    def list_routines(self) -> Answer:
        """The routines, worst first, each with its health, next fire and last run."""
        return lookups.routines(self._view())

    def get_routine(self, name: str) -> Answer:
        """One routine: its settings, its file's text and its last three runs."""
        return lookups.routine(self._view(), name)

    def list_runs(
        self, name: str | None = None, failed: bool = False, limit: int = lookups.USUAL_RUNS
    ) -> Answer:
        """The newest runs of one routine or of all, and those not yet finished. `failed` keeps the red."""
        return lookups.runs(self._view(), name, failed=failed, limit=limit)

    def read_run(self, run_id: str) -> Answer:
        """One run: status, bullets, response, timeline and the reasons for its status.

        A routine's name stands for its newest run. `state` is queued or running until it ends.
        """
        return find_run(self._view(), run_id).to_json()

    def list_reminders(self) -> Answer:
        """The reminders that are waiting, the soonest first."""
        waiting = reminders.list_reminders(self._project().on_remote())
        return {"reminders": [reminder.to_json() for reminder in waiting]}

    def parse_schedule(self, text: str, timezone: str = "UTC", count: int = 5) -> Answer:
        """Turn English ("every weekday at 9am") or cron into cron, a description and the next fires."""
        return lookups.schedule(text, timezone, now(), count)

    def describe_fields(self) -> Answer:
        """The JSON Schema of a routine's `fields`, and the templates that one can start from."""
        return {"schema": routine_schema(), "templates": templates()}

    def list_channels(self) -> Answer:
        """The channels that `delivery` can name, and what each lacks on this machine."""
        return {"channels": list(map(asdict, channel_checker(self._project()).reports()))}

    def list_connectors(self) -> Answer:
        """The webhook connectors that `trigger` can name, and the routines that use each."""
        return lookups.connectors(self._project().definitions)

    def create_routine(
        self,
        name: str,
        instruction: str | None = None,
        fields: dict[str, Any] | None = None,
        template: str | None = None,
    ) -> Answer:
        """Write a new routine, NAME or WORKSPACE/NAME, in the checkout. It always starts disabled.

        `fields` is its frontmatter (see describe_fields), such as {"schedule": "every weekday at 9am",
        "budget": {"max_cost_usd": 0.5, "max_runtime_minutes": 10}}. A budget is required.
        """
        return self._write(
            lambda definitions: authoring.draft_new(definitions, name, fields or {}, instruction, template)
        )

    def update_routine(
        self, name: str, fields: dict[str, Any] | None = None, instruction: str | None = None
    ) -> Answer:
        """Change a routine in the checkout. Each of `fields` is replaced whole, and null removes one.

        {"enabled": true} enables it.
        """
        return self._write(
            lambda definitions: authoring.draft_change(definitions, name, fields or {}, instruction)
        )

    def pause_routine(self, name: str, reason: str | None = None) -> Answer:
        """Stop a pushed routine from firing, at once and on every machine. It needs no commit."""
        return {"paused": name, **service.pause(self._project().on_remote(), name, reason)._asdict()}

    def resume_routine(self, name: str) -> Answer:
        """Let a paused or tripped routine fire again."""
        return {"resumed": name, **service.resume(self._project().on_remote(), name)._asdict()}

    def fire_routine(
        self,
        name: str,
        text: str | None = None,
        inputs: dict[str, str | int | float | bool] | None = None,
        wait_seconds: float = 45,
    ) -> Answer:
        """Run a routine now as the checkout has it, even if disabled. It spends, saves and posts.

        `inputs` gives values, by name, for the inputs that the routine declares.
        If it takes longer than `wait_seconds` it carries on; pass the run id to read_run later.
        """
        project = self._project()
        routine = project.fleet.get(name)
        project = project.with_remote_settings()
        check_run_without_event(routine, text, inputs or {})
        fire = Fire.manual(routine.name, text, inputs=accept_inputs(routine, inputs or {}, project.redactor))
        result = self.runs.start(
            partial(dispatch, project, routine, fire, from_known=True),
            fire,
            store=project.store,
            redactor=project.redactor,
            wait_seconds=min(max(0.0, wait_seconds), _MAX_WAIT_SECONDS),
        )
        if isinstance(result, RunResult):
            receipt = result.receipt
            return result.entry.to_json() | {
                "state": "saved" if receipt and receipt.is_saved else "not saved",
                "response": result.response,
                "problems": [*result.problems, *(receipt.notes if receipt else ())],
            }
        if isinstance(result, Waiting):
            return {"routine": name, "run_id": result.run_id, "state": result.reason}
        raise RunnerError(f"{name} did not run ({result.outcome}): {result.reason}")

    def set_reminder(
        self,
        when: str,
        text: str,
        routine: str | None = None,
        channel: str | None = None,
        timezone: str | None = None,
        times: int | None = None,
    ) -> Answer:
        """At `when` ("in 1 hour", "every day at 9am"), run a routine with the text, or else post it."""
        project = self._project().on_remote()
        draft = reminders.draft_reminder(
            project, when, text, routine=routine, channel=channel, timezone=timezone, times=times
        )
        reminder = reminders.set_reminder(project, draft)
        return reminder.to_json() | {"cautions": reminders.cautions(project, draft)}

    def cancel_reminder(self, reminder_id: str) -> Answer:
        """Cancel a reminder that is waiting."""
        return {"cancelled": reminders.cancel_reminder(self._project().on_remote(), reminder_id).id}

    def _project(self) -> Project:
        """Read the project afresh for each call, since the person edits the checkout too."""
        return Project.local(self._root)

    def _view(self) -> FleetView:
        """Return the remote's history and state, with the checkout's routines so that a new one shows."""
        project = self._project()
        return FleetView(project, project.remote.snapshot())

    def _write(self, make_draft: Callable[[Definitions], authoring.RoutineDraft]) -> Answer:
        """Write a routine's file and its workflow in the checkout, one call at a time."""
        with self._editing:
            project = self._project()
            draft = make_draft(project.definitions)
            edits: dict[str, bytes | None] = {draft.path: draft.content}
            workflow_edits, problems = edits_for(edited(project.definitions, edits), [draft.name])
            edits |= workflow_edits
            write_edits(project.repository.root, edits)
        return draft.to_json() | {
            "warnings": [*draft.warnings, *problems],
            "written": list(edits),
            "note": "Only the checkout has changed. Ticks follow once these files are committed and pushed.",
        }
