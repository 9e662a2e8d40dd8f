"""Serves the server's health, its metrics, the dashboard, and the link from a fire to its run."""

import mimetypes

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response

from runner.dashboard.paths import run_page
from runner.server.access import reader_token, require_reader
from runner.server.context import ServerContext
from runner.server.errors import HttpError
from runner.server.live_site import MAX_REFS_AGE_SECONDS, LiveSite
from runner.server.metrics import CONTENT_TYPE

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}

MAX_FAILED_TICKS = 3


class Pages:
    """Handles the server's GET requests."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._site = LiveSite(context)

    async def home(self, _: Request) -> Response:
        return RedirectResponse("dashboard/", 302)

    async def health(self, _: Request) -> Response:
        """Answer /healthz. An unreachable remote is shown but is no failure, since events are still taken."""
        context = self._context
        is_failing = context.failed_ticks >= MAX_FAILED_TICKS
        is_up = not (context.closing.ended or is_failing)
        problem = {"problem": "ticks are failing; the log says why"} if is_failing else {}
        return JSONResponse({"ok": is_up, "following": context.following, **problem}, 200 if is_up else 503)

    async def ready(self, _: Request) -> Response:
        """Answer /readyz, for a load balancer.

        It passes while ticks fail, because events can still be spooled and some senders never retry.
        """
        is_up = not self._context.closing.ended
        return JSONResponse({"ok": is_up}, 200 if is_up else 503)

    def metrics(self, request: Request) -> Response:
        self._require_reader(request)
        context = self._context
        text = context.metrics.render(context.spool, following=context.following)
        return Response(text, media_type=CONTENT_TYPE)

    def dashboard(self, request: Request) -> Response:
        self._require_reader(request)
        path = request.path_params["path"] or "index.html"
        status, content = self._site.page(path)
        media_type = mimetypes.guess_type(path)[0] if status == 200 else "text/html"
        return Response(content, status, _HEADERS, media_type)

    def session(self, request: Request) -> Response:
        """Redirect from a fire's session URL to its run.

        The sender gets this URL and not the run's, because a fire has no run id until it is claimed.
        """

        self._require_reader(request)
        spool = self._context.spool
        occurrence = request.path_params["id"]
        events = spool.find(occurrence)
        jobs = [job for event in events for job in spool.jobs_of(event.id)]
        if events:
            run_id = next((job.run_id for job in jobs if job.run_id), None)
        else:
            run_id = self._run_id_in_ledger(occurrence)
        if run_id:
            return RedirectResponse(f"../dashboard/{run_page(run_id)}", 302, _HEADERS)
        if not events:
            raise HttpError(404, "there is no such session")
        if jobs and jobs[0].outcome:
            return PlainTextResponse(f"This fire did not run: {jobs[0].reason}\n", headers=_HEADERS)
        return PlainTextResponse("This fire is waiting its turn.\n", headers={**_HEADERS, "Refresh": "2"})

    def _run_id_in_ledger(self, occurrence: str) -> str | None:
        """Find the run of a fire that has been pruned from the spool."""
        project = self._context.refresh(MAX_REFS_AGE_SECONDS)
        assert project.snapshot
        reader = project.ledger.reader(project.snapshot)
        for name, routine in project.fleet.routines.items():
            entry = reader.find_occurrence(name, occurrence) if routine.routine_id_env_key else None
            if entry:
                return entry.run_id
        return None

    def _require_reader(self, request: Request) -> None:
        require_reader(request, reader_token(self._context.project.env), self._context.settings.host)
