"""Keeps the served dashboard up to date, and answers with a page even when the repository cannot be read."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from runner.clock import Deadline
from runner.dashboard.paths import STATIC_FILES, STATIC_FOLDER
from runner.errors import RunnerError
from runner.server.access import TOKEN_VARIABLE, reader_token
from runner.server.context import ServerContext
from runner.transcript.reading import Transcript

MAX_REFS_AGE_SECONDS = 2
_MAX_SITE_AGE_SECONDS = 60  # Drift and "5 min ago" change with time, even if the remote does not.
_UNREADABLE = "The server cannot read the repository"


class LiveSite:
    """The dashboard's pages, for readers who have been let in. Any thread may ask for one."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._site: Mapping[str, bytes] = {}
        self._built_from: object = None
        self._expiry = Deadline(0)

    def page(self, path: str) -> tuple[int, bytes]:
        """Return a status and the file at this path, or else a page that says why there is none."""
        if path in STATIC_FILES:
            return 200, (STATIC_FOLDER / path).read_bytes()
        try:
            with self._lock:
                content = self._current_site().get(path)
        except RunnerError as error:
            self._context.log.problem(str(error))
            return 503, self._problem_page(path, _UNREADABLE, self._context.read_problem or str(error))
        if content is None:
            return 404, self._problem_page(path, "No such page", "The dashboard has no page at this address.")
        return 200, content

    def _current_site(self) -> Mapping[str, bytes]:
        # The templates are slow to load, and the server takes events sooner without them.
        from runner.dashboard.served import ServedSite
        from runner.views.fleet_view import FleetView

        context = self._context
        # During an outage the server's own polling keeps trying, so no reader waits for a time-out.
        if context.following:
            with suppress(RunnerError):
                context.refresh(MAX_REFS_AGE_SECONDS)
        project = context.project
        problem = context.read_problem
        if (project.snapshot, problem) == self._built_from and not self._expiry.ended:
            return self._site
        if project.snapshot is None:
            raise RunnerError(problem)
        if problem:
            # By today's clock, every lease in an old snapshot would look dead and every routine silent.
            read_at = project.clock() - timedelta(seconds=context.seconds_since_read)
            project = replace(project, clock=lambda: read_at)
        self._site = ServedSite(FleetView(project, project.snapshot), self._load_transcript, problem)
        self._built_from = (project.snapshot, problem)
        self._expiry = Deadline(_MAX_SITE_AGE_SECONDS)
        return self._site

    def _load_transcript(self, run_id: str) -> Transcript:
        project = self._context.project
        # With no token, any user or program on this machine may read the dashboard. That includes a run.
        if not reader_token(project.env):
            raise RunnerError(f"Transcripts are shown only if the server has {TOKEN_VARIABLE} set.")
        return project.transcripts.load(run_id)

    def _problem_page(self, path: str, title: str, problem: str) -> bytes:
        from runner.dashboard.served import problem_page  # This is imported late for the same reason.

        project = self._context.project
        return problem_page(path, title, problem, project.redactor, project.clock())
