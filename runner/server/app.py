"""Maps the server's URLs to their handlers, and gives every error the same JSON shape."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from runner.errors import RunnerError
from runner.server.context import ServerContext
from runner.server.errors import HttpError
from runner.server.handlers import EventHandlers
from runner.server.pages import Pages

# These are Anthropic's names for errors, so that its clients can read ours.
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


def make_app(context: ServerContext) -> Starlette:
    handlers = EventHandlers(context)
    pages = Pages(context)

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = HttpError(error.status_code, error.detail, error.headers)
        elif not isinstance(error, HttpError):
            context.log.problem(str(error))
            error = HttpError(503, "the server cannot do this now; its log says why", {"Retry-After": "30"})
        assert isinstance(error, HttpError)
        # Only a source that the repository defines is named, so strangers cannot add labels or log lines.
        source = getattr(request.state, "source", None)
        if source:
            context.metrics.count("requests", source=source, result=str(error.status))
            context.log.problem(f"answered {error.status} to a request for {source}: {error}")
        details = {"type": _ERROR_TYPES.get(error.status, "invalid_request_error"), "message": str(error)}
        return JSONResponse({"type": "error", "error": details}, error.status, error.headers)

    routes = [
        Route("/hooks/{connector}", handlers.hook, methods=["POST"]),
        Route("/v1/claude_code/routines/{id}/fire", handlers.fire, methods=["POST"]),
        Route("/", pages.home),
        Route("/healthz", pages.health),
        Route("/readyz", pages.ready),
        Route("/metrics", pages.metrics),
        Route("/sessions/{id}", pages.session),
        Route("/dashboard/{path:path}", pages.dashboard),
    ]
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys((HttpError, HTTPException, RunnerError), refuse)
    )
