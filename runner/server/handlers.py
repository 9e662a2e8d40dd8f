"""Takes webhooks and fires. Each is authenticated, and is on disk before its sender is answered."""

import asyncio
import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from runner.errors import RunnerError
from runner.occurrences.fire import MAX_TEXT_LENGTH, for_all_members
from runner.occurrences.model import MAX_QUEUED
from runner.occurrences.payload import MAX_PAYLOAD_BYTES, NotFinite, PayloadDecoder
from runner.occurrences.service import open_queue
from runner.occurrences.skip_reasons import QUEUE_FULL
from runner.renames import base_name
from runner.routine.definitions import Definitions
from runner.routine.event_need import check_run_without_event
from runner.routine.input_filling import accept_inputs
from runner.routine.member_choice import choose_members
from runner.routine.model import Routine
from runner.run.trust import refuse_one_spec_for_many
from runner.server.context import ServerContext
from runner.server.errors import HttpError
from runner.server.invalid_routines import invalid_routines_naming
from runner.server.rate_limit import RateLimiter
from runner.server.signatures import BadSignature, Signed, digest, has_bearer, verify
from runner.server.spool import FIRE_SOURCE, IncomingEvent, fire_body

_MAX_BODY_SECONDS = 30
_PAUSE_CHECK_SECONDS = 5
_MAX_FIRE_BYTES = 2**20  # The longest text fits, however it is escaped.
_RETRY_SECONDS = 60


class EventHandlers:
    """Handles the server's POST requests."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._rate_limiter = RateLimiter(context.settings.rate)

    async def hook(self, request: Request) -> Response:
        """Take a webhook for one of the config's connectors."""
        name = request.path_params["connector"]
        connector = self._context.project.config.connectors.get(name)
        if connector is None:
            raise HttpError(404, "there is no such connector")
        request.state.source = name
        body = await _read_body(request, MAX_PAYLOAD_BYTES)
        event_id, is_new = await asyncio.to_thread(self._take_hook, name, connector, request.headers, body)
        # Linear takes any other status for a failure, even 202, and may then disable the webhook.
        return JSONResponse({"id": event_id, "duplicate": not is_new}, 200)

    async def fire(self, request: Request) -> Response:
        """Take a fire for one routine, in the way that Anthropic's /fire endpoint does.

        The members of a matrix share an id, and the fire is for all of them that its inputs do not rule out.
        """
        routines = self._authorised_routines(request)
        member_count = len(routines)
        source = FIRE_SOURCE + base_name(routines[0].name)
        self._rate_limiter.take(source, time.monotonic())
        text, given = _read_fire(await _read_body(request, _MAX_FIRE_BYTES))
        project = self._context.project
        try:
            routines = choose_members(routines, given)
            refuse_one_spec_for_many(routines, text, project.config)
            check_run_without_event(routines[0], text, given)
            inputs = await asyncio.to_thread(accept_inputs, routines[0], given, project.redactor)
        except RunnerError as error:
            raise HttpError(400, str(error)) from None
        body = fire_body(text, inputs)
        idempotency_key = request.headers.get("idempotency-key") or secrets.token_hex(16)
        key = digest(f"{request.path_params['id']} {idempotency_key}".encode(errors="replace"))
        is_for_all = len(routines) == member_count > 1
        occurrence = for_all_members(f"fire-{key}") if is_for_all else f"fire-{key}"
        event = IncomingEvent(source, occurrence, body, digest(body))
        if not await asyncio.to_thread(self._is_repeat, event):
            await self._refuse_if_blocked(routines)
            await asyncio.to_thread(self._take_fire, routines, event)
        url = f"{request.base_url}sessions/{event.key}"
        return JSONResponse(
            {"type": "routine_fire", "claude_code_session_id": event.key, "claude_code_session_url": url}
        )

    async def _refuse_if_blocked(self, routines: Sequence[Routine]) -> None:
        """Raise `HttpError` if each of the routines is disabled, paused, or tripped by repeated failures.

        If the remote is slow or out of reach, the fire is taken. It is checked again when it is claimed.
        """
        check = asyncio.ensure_future(run_in_threadpool(self._reason_blocked, routines))
        with suppress(TimeoutError):
            reason = await asyncio.wait_for(asyncio.shield(check), _PAUSE_CHECK_SECONDS)
            if reason:
                raise HttpError(400, reason)

    def _take_hook(
        self, name: str, connector: Mapping[str, Any], headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bool]:
        project = self._context.project
        try:
            secret = _variable(project.env, connector["secretEnv"])
            if not secret:
                raise RunnerError(f"{connector['secretEnv']} is not set")
            event = verify(name, connector["scheme"], Signed(headers, body, secret, project.clock()))
        except BadSignature as error:
            raise HttpError(401, str(error)) from None
        except RunnerError as error:
            self._context.log.problem(f"connector {name} refuses every request: {error}")
            raise HttpError(401, "this connector has no usable secret; the server's log says more") from None
        # The request is counted only now, so that strangers cannot use up the sender's allowance.
        self._rate_limiter.take(name, time.monotonic())
        if not connector.get("translator") and not isinstance(_parse_json(event.body), dict | list):
            raise HttpError(400, "the body must be a JSON object or list")
        return self._add_to_spool(event)

    def _authorised_routines(self, request: Request) -> list[Routine]:
        """Return the routines of the file that has the URL's id. Raises `HttpError` without their token."""
        project = self._context.project
        wanted_id = request.path_params["id"]
        if "authorization" not in request.headers:
            raise HttpError(401, "send the routine's token as Authorization: Bearer")
        routines = project.fleet.routines.values()
        matches = [
            routine for routine in routines if wanted_id and _fire_id(routine, project.env) == wanted_id
        ]
        if not matches:
            variables = [name for name, value in project.env.items() if value.strip() == wanted_id]
            if invalid_routines_naming(project.definitions, variables):
                raise HttpError(
                    400, "the file of the routine with this id is not valid; `routine validate` says why"
                )
            raise HttpError(404, "no routine has this id")
        routine = matches[0]
        request.state.source = FIRE_SOURCE + base_name(routine.name)
        if not has_bearer(request.headers, _variable(project.env, routine.routine_token_env_key)):
            raise HttpError(401, "the bearer token is not this routine's")
        for other in matches:
            if other.path != routine.path:
                raise HttpError(400, f"{routine.name} and {other.name} have this id; give each its own")
        return matches

    def _is_repeat(self, event: IncomingEvent) -> bool:
        """Return whether the spool has this fire. Raises `HttpError` if its key came with another text."""
        spool = self._context.spool
        earlier = [spooled for spooled in spool.find(event.key) if spooled.source == event.source]
        if earlier and spool.body(earlier[0].id) != event.body:
            raise HttpError(
                400, "this Idempotency-Key was used with another text or other inputs; send a new key"
            )
        return bool(earlier)

    def _reason_blocked(self, routines: Sequence[Routine]) -> str | None:
        with suppress(RunnerError):
            project = self._context.refresh()
            view = project.store.view(project.snapshot)
            reason = None
            for routine in routines:
                current = project.fleet.routines.get(routine.name, routine)
                reason = open_queue(project, view, routine.name, current).reason_blocked(by_hand=False)
                if not reason:
                    return None
            if reason:
                return project.redactor.text(f"{reason.why}. {reason.what_next}")
        return None

    def _take_fire(self, routines: Sequence[Routine], event: IncomingEvent) -> None:
        spool = self._context.spool
        pending = spool.pending_counts()
        waiting = max(pending.get(routine.name, 0) for routine in routines)
        waiting += spool.unrouted_counts().get(event.source, 0)
        if waiting >= MAX_QUEUED:
            raise HttpError(429, QUEUE_FULL.why, {"Retry-After": str(_RETRY_SECONDS)})
        _, is_new = self._add_to_spool(event)
        if not is_new:
            # Another request with the same key got in first, and its text must be the same.
            self._is_repeat(event)

    def _add_to_spool(self, event: IncomingEvent) -> tuple[int, bool]:
        context = self._context
        event_id, is_new = context.spool.add(event, context.project.clock())
        context.metrics.count("requests", source=event.source, result="accepted" if is_new else "duplicate")
        context.event_arrived.set()
        return event_id, is_new


def _fire_id(routine: Routine, env: Mapping[str, str]) -> str:
    """Return the routine's id in a /fire URL, or "" if it cannot be fired over HTTP."""
    return _variable(env, routine.routine_id_env_key) if routine.routine_token_env_key else ""


def set_up_problems(definitions: Definitions, env: Mapping[str, str]) -> Iterator[str]:
    """Yield a message for each connector or routine whose variables are not set."""
    for name, connector in definitions.config.connectors.items():
        if not _variable(env, connector["secretEnv"]):
            yield f"connector {name} refuses every request: {connector['secretEnv']} is not set"
    files = {base_name(name): routine for name, routine in definitions.fleet.routines.items()}
    for name, routine in files.items():
        for key in filter(None, (routine.routine_id_env_key, routine.routine_token_env_key)):
            if not _variable(env, key):
                yield f"{name} cannot be fired over HTTP: {key} is not set"


def _variable(env: Mapping[str, str], name: str | None) -> str:
    return env.get(name or "", "").strip()


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = HttpError(413, f"the body is past the limit of {limit // 2**20} MB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_MAX_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HttpError(408, f"the body did not arrive within {_MAX_BODY_SECONDS} seconds") from None
    return bytes(body)


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body, cls=PayloadDecoder)
    except NotFinite as error:
        raise HttpError(400, str(error)) from None
    except (ValueError, RecursionError):
        raise HttpError(400, "the body is not valid JSON") from None


def _read_fire(body: bytes) -> tuple[str, Mapping[str, Any]]:
    """Return the `text` and the `inputs` in the body of a /fire request. Either may be empty."""
    fields = _parse_json(body) if body.strip() else {}
    if not (
        isinstance(fields, dict)
        and isinstance(fields.get("text"), str | None)
        and isinstance(fields.get("inputs"), dict | None)
    ):
        raise HttpError(400, 'the body must be like {"text": "...", "inputs": {"name": "..."}}, or empty')
    text: str | None = fields.get("text")
    if text and len(text) > MAX_TEXT_LENGTH:
        raise HttpError(400, f"the text has {len(text):,} characters, past the limit of {MAX_TEXT_LENGTH:,}")
    return text or "", fields.get("inputs") or {}
