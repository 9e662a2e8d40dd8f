"""This module sends requests to Claude, on Anthropic's API or on a cloud platform.

It is the only module that imports the anthropic SDK. That takes about a second, so the imports are inside
the functions, and `warm` starts them early.
"""

import gc
import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner import background
from runner.agent import providers
from runner.agent.caching import cached_fields
from runner.agent.identity import identity_token
from runner.agent.model import (
    UNBILLED,
    BlankTextRefused,
    Busy,
    ContextFull,
    Model,
    ModelError,
    ModelUnavailable,
    Reply,
    Request,
    Usage,
)
from runner.agent.providers import credential_problems
from runner.agent.replay import Recorder
from runner.agent.stream import ReplyBuilder
from runner.clock import Deadline
from runner.model_credentials import Provider, chosen_provider, credential_names, setting
from runner.redact import Redactor

if TYPE_CHECKING:
    from anthropic import APIStatusError

__all__ = ["connect", "credential_names", "credential_problems", "warm"]

_MAX_SILENCE_SECONDS = 300.0  # A working stream sends pings, so a longer silence means that it is dead.
_MAX_CALL_SECONDS = 60.0
_CALL_GRACE_SECONDS = (
    2.0  # An answer that comes just after the deadline may hold the id of a batch to cancel.
)
_GATEWAY_TIMEOUTS = (499, 504, 524)  # The model behind the gateway may have answered, and billed.
_TOO_LONG = ("prompt is too long", "input is too long", "context limit", "context size", "context length")
_LASTING_STREAM_ERRORS = ("invalid_request_error", "billing_error", "permission_error", "validationException")
_BUSY_STREAM_ERRORS = (
    "overloaded_error",
    "rate_limit_error",
    "throttlingException",
    "serviceUnavailableException",
)
_ERROR_CLASSES = {403: ModelUnavailable, 404: ModelUnavailable, 429: Busy, 503: Busy, 529: Busy}
_SDK_VARIABLE_PREFIXES = ("ANTHROPIC_", "AWS_", "GOOGLE_")
_REMEDIES = {
    401: "check the key",
    402: "check the account's billing",
    403: "check what the key may use",
    404: "check `model`",
}


def warm() -> None:
    """Start loading the SDK, so that other work goes on while it loads."""
    background.start(_load_sdk)


def connect(
    env: Mapping[str, str],
    record: Path | None = None,
    redactor: Redactor | None = None,
    instruction: str | None = None,
    wrap: "Callable[[Claude], Model]" = lambda claude: claude,
) -> Model:
    """Return the model that the environment chooses.

    With `record`, its replies are written to that file, with a hash of the routine's `instruction`.
    `wrap` may change how requests are sent.
    """
    model = wrap(Claude(env))
    if record is None:
        return model
    return Recorder(
        model, record, redactor or Redactor.for_environment(env, credential_names(env)), instruction
    )


def _load_sdk() -> None:
    with background.HEAVY_IMPORT:
        _import_once()


@cache
def _import_once() -> None:
    # The import makes many objects and no garbage, so collecting during it or at exit would waste time.
    gc.disable()
    try:
        import anthropic  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


@dataclass
class _PendingRequest:
    """A request on its way, as seen from the thread that waits for it."""

    builder: ReplyBuilder
    answered: bool = False  # The server has accepted the request and begun its stream.


class Claude:
    """The real model. It sets up its client on first use, and never retries by itself."""

    reviews = True

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._provider = chosen_provider(env)
        self._regional = self._provider == "vertex" and setting(env, "CLOUD_ML_REGION") != "global"
        self._client: Any = None
        self._was_just_rejected = False

    def send(self, request: Request, deadline: Deadline) -> Reply:
        self.ensure_client()
        if deadline.ended:
            raise ModelError("The run ended before the request was sent")
        pending = _PendingRequest(ReplyBuilder(self._regional))
        sending = background.start(lambda: self._stream(request, pending, deadline))
        if not background.done_in_time(sending, deadline):
            raise ModelError("The request was abandoned", usage=_most_billed(request, pending))
        try:
            reply = sending.result()
        except Exception as error:
            failure = _as_model_error(error, request, pending)
            if getattr(error, "status_code", None) == 401 and self._may_renew_token():
                failure.retry = True
                failure.wait = 0
            # One of our own errors comes back as it is, and must not become its own cause.
            raise failure from (None if failure in (error, error.__cause__) else error)
        self._was_just_rejected = False
        if reply is None:
            raise ModelError("The model's reply broke off", usage=_most_billed(request, pending), retry=True)
        return reply

    def count(self, request: Request, deadline: Deadline) -> int | None:
        body = {"model": self._model_id(request), **_prompt_fields(request)}
        body["extra_body"] = self._version_fields(request)
        with suppress(Exception):  # Many providers cannot count, and then the request's size is used.
            self.ensure_client()
            counting = background.start(lambda: self._client.messages.count_tokens(**body, timeout=20))
            if background.done_in_time(counting, deadline):
                return int(counting.result().input_tokens) or None
        return None

    def call(self, method: str, path: str, body: Mapping[str, Any] | None, deadline: Deadline) -> bytes:
        """Make one request that has no stream, and return the answer's body.

        Raises ModelError, whose `usage` is None if the request may have taken effect.
        """
        self.ensure_client()
        if deadline.ended:
            raise ModelError("The run ended before the request was sent")
        send = getattr(self._client, method.lower())
        arguments = {} if body is None else {"body": body}
        options = {"timeout": _MAX_CALL_SECONDS}
        calling = background.start(lambda: send(path, cast_to=bytes, options=options, **arguments))
        if not background.done_in_time(calling, deadline, _CALL_GRACE_SECONDS):
            raise ModelError("The request was abandoned", usage=None)
        try:
            return bytes(calling.result())
        except Exception as error:
            raise _call_error(error) from error

    def _may_renew_token(self) -> bool:
        """Note a 401, and return whether one more attempt is worth making.

        The SDK drops an access token that was rejected, so the next attempt carries a new one.
        """
        is_first_rejection = not self._was_just_rejected
        self._was_just_rejected = True
        return is_first_rejection and self._provider == "anthropic" and self._client.credentials is not None

    def _stream(self, request: Request, pending: _PendingRequest, deadline: Deadline) -> Reply | None:
        """Send the request and read its stream. Return None if the stream ended before the reply did."""
        from anthropic import Stream

        # This uses plain JSON, since the typed methods would walk the whole history again on every turn.
        body = {**self.params(request), "stream": True}
        events = self._client.post(
            "/v1/messages", body=body, cast_to=object, stream=True, stream_cls=Stream[object]
        )
        pending.answered = True
        with events:
            for event in events:
                if deadline.ended:
                    return None
                pending.builder.add(event)
        reply = pending.builder.reply()
        content_type = events.response.headers.get("content-type", "no content type")
        if reply is None and "event-stream" not in content_type:
            message = f"The API answered with {content_type}, not a stream; check its base URL"
            raise ModelError(message, usage=None)
        return reply

    def params(self, request: Request, *, hour_cache: bool = False) -> dict[str, Any]:
        """Return the request as the Messages API takes it."""
        body = {"model": self._model_id(request), "max_tokens": request.max_tokens}
        body.update(_prompt_fields(request))
        body.update(self._version_fields(request))
        if request.effort:
            body["output_config"] = {"effort": request.effort}
        # Only the agent sends its prompt again, so only it gains from a cache.
        if request.purpose == "agent":
            body.update(
                cached_fields(request, automatic=self._provider == "anthropic", for_an_hour=hour_cache)
            )
        return body

    def _version_fields(self, request: Request) -> dict[str, str]:
        return providers.bedrock_version(request.model) if self._provider == "bedrock" else {}

    def _model_id(self, request: Request) -> str:
        bare_on_bedrock = self._provider == "bedrock" and request.model.startswith("claude-")
        return f"global.anthropic.{request.model}" if bare_on_bedrock else request.model

    def ensure_client(self) -> None:
        """Load the SDK and set the client up, unless that has been done. Raises ModelError."""
        _load_sdk()
        try:
            self._client = self._client or _new_client(self._provider, self._env)
        except Exception as error:
            raise ModelError(f"Cannot set up the {self._provider} client: {error}") from error


def _prompt_fields(request: Request) -> dict[str, Any]:
    tools = {"tools": request.tools} if request.tools else {}
    return {"system": request.system, **tools, "messages": request.messages}


def _new_client(provider: Provider, env: Mapping[str, str]) -> Any:
    import anthropic

    # The SDK and the cloud libraries read the process's environment too, and treat an empty value as set.
    for name in [name for name in os.environ if name.startswith(_SDK_VARIABLE_PREFIXES)]:
        if not setting(os.environ, name):
            os.environ.pop(name, None)
    # The SDK's retries would be neither budgeted nor bound by the deadline.
    common: dict[str, Any] = {
        "max_retries": 0,
        "timeout": anthropic.Timeout(_MAX_SILENCE_SECONDS, connect=10),
    }
    # Connections are not reused. One that the server had just closed would be charged as a lost reply.
    common["default_headers"] = {"Connection": "close"}
    if provider == "anthropic":
        common["default_headers"] |= providers.workspace_header(env)
        return anthropic.Anthropic(
            base_url=setting(env, "ANTHROPIC_BASE_URL"), **_anthropic_credentials(env), **common
        )
    common["base_url"] = setting(env, f"ANTHROPIC_{provider.upper()}_BASE_URL")
    if provider == "bedrock":
        region = setting(env, "AWS_REGION", "AWS_DEFAULT_REGION")
        key = setting(env, "AWS_BEARER_TOKEN_BEDROCK")
        return anthropic.AnthropicBedrock(aws_region=region, api_key=key, **common)
    if provider == "vertex":
        region = env["CLOUD_ML_REGION"]
        project = env["ANTHROPIC_VERTEX_PROJECT_ID"]
        return anthropic.AnthropicVertex(region=region, project_id=project, **common)
    common["resource"] = None if common["base_url"] else setting(env, "ANTHROPIC_FOUNDRY_RESOURCE")
    return anthropic.AnthropicFoundry(api_key=setting(env, "ANTHROPIC_FOUNDRY_API_KEY"), **common)


def _anthropic_credentials(env: Mapping[str, str]) -> dict[str, Any]:
    """Return the client's argument for signing in: a key, a token, a profile, or else federation."""
    from anthropic.lib.credentials import WorkloadIdentityCredentials

    for argument in ("api_key", "auth_token", "profile"):
        value = setting(env, f"ANTHROPIC_{argument.upper()}")
        if value:
            return {argument: value}
    credentials = WorkloadIdentityCredentials(
        identity_token_provider=lambda: identity_token(env),
        federation_rule_id=env["ANTHROPIC_FEDERATION_RULE_ID"],
        organization_id=env["ANTHROPIC_ORGANIZATION_ID"],
        service_account_id=setting(env, "ANTHROPIC_SERVICE_ACCOUNT_ID"),
        workspace_id=setting(env, "ANTHROPIC_WORKSPACE_ID"),
    )
    return {"credentials": credentials}


def _most_billed(request: Request, pending: _PendingRequest) -> Usage | None:
    """Return the most that a lost reply can have cost. The server may have gone on writing it."""
    return pending.builder.most_billed(request, server_stopped=False)


def _as_model_error(error: Exception, request: Request, pending: _PendingRequest) -> ModelError:
    """Turn any failure into a ModelError that says what it may have cost and whether to retry."""
    import anthropic

    cause = error.__cause__
    if isinstance(error, ModelError):
        return error
    if isinstance(cause, ModelError):  # The SDK wraps what our own token provider raises.
        return cause
    if isinstance(error, anthropic.APIStatusError):
        return _stream_error(error, request, pending) if pending.answered else _status_error(error, request)
    if isinstance(error, anthropic.APIConnectionError):
        usage = UNBILLED if _was_never_sent(cause) else _most_billed(request, pending)
        message = f"The connection to {error.request.url.host} failed: {cause or error}"
        return ModelError(message, usage=usage, retry=True)
    if pending.answered:
        return ModelError(
            f"The model's reply cannot be read: {error!r}", usage=_most_billed(request, pending)
        )
    return ModelError(f"Cannot sign in to the model's provider: {error}")


def _was_never_sent(cause: BaseException | None) -> bool:
    import httpx2

    return isinstance(
        cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError | httpx2.UnsupportedProtocol
    )


def _call_error(error: Exception) -> ModelError:
    """Explain the failure of a request that has no stream, and say whether it may have taken effect."""
    import anthropic

    if isinstance(error, anthropic.APIStatusError):
        status = error.status_code
        was_refused = status < 500 or status in (501, 529)
        message = f"The API answered {status}: {error.api_message or error.message}"
        return _ERROR_CLASSES.get(status, ModelError)(message, usage=UNBILLED if was_refused else None)
    cause = error.__cause__
    # Any other error comes from signing in, which is done before the request is sent.
    is_lost = isinstance(error, anthropic.APIConnectionError) and not isinstance(cause, ModelError)
    usage = None if is_lost and not _was_never_sent(cause) else UNBILLED
    return ModelError(f"The request failed: {cause or error}", usage=usage)


def _stream_error(error: "APIStatusError", request: Request, pending: _PendingRequest) -> ModelError:
    """Explain an error event that arrived in the stream."""
    usage = pending.builder.most_billed(request, server_stopped=True)
    message = f"The API broke off its reply: {error.api_message or error.message}"
    if error.type in _BUSY_STREAM_ERRORS:  # As the first event it is not billed, just like a 529 or a 429.
        return Busy(message, usage=usage if pending.builder.started else UNBILLED, retry=True)
    return ModelError(message, usage=usage, retry=error.type not in _LASTING_STREAM_ERRORS)


def _status_error(error: "APIStatusError", request: Request) -> ModelError:
    """Explain an HTTP error that the API answered in place of a stream."""
    status = error.status_code
    headers = error.response.headers
    detail = str(error.api_message or error.message)
    remedy = f"; {_REMEDIES[status]}" if status in _REMEDIES else ""
    message = f"The API answered {status} for {request.model}{remedy}: {detail}"
    if status == 413 or (status == 400 and any(words in detail.lower() for words in _TOO_LONG)):
        return ContextFull(message)
    if status == 400 and "text content blocks must" in detail:
        return BlankTextRefused(message)
    if status == 400 and "anthropic-workspace-id" in detail:
        message += "; set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use"
    is_temporary = status in (408, 409, 429) or (status >= 500 and status != 501)
    advice = headers.get("x-should-retry")
    retry = advice == "true" if advice else is_temporary
    if "spend_limit" in (error.error_code or ""):
        retry = False
    usage = None if status in _GATEWAY_TIMEOUTS else UNBILLED
    error_class = _ERROR_CLASSES.get(status, ModelError)
    return error_class(message, usage=usage, retry=retry, wait=_retry_after(headers))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the server asks us to wait, if it gives a usable number."""
    for name, unit_seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit_seconds
            if 0 <= seconds < math.inf:
                return seconds
    return None
