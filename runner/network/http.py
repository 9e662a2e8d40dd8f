"""Makes every outbound HTTP request, within limits of time and size, and says what each failure means.

The libraries are imported inside the functions, because they are slow to load and most commands need none.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from runner import clock
from runner.clock import Deadline
from runner.network.failure import FailureClass, ServiceError, TimedCall

if TYPE_CHECKING:
    import httpx2

DEFAULT_SECONDS = 10.0
# `client` raises one of these if the environment names a bad proxy or certificate file.
CLIENT_SETUP_ERRORS = (OSError, ImportError, ValueError)
_MAX_REPLY_BYTES = 16 * 2**20
_MAX_QUOTE_LENGTH = 2000
_TRY_LATER = {408, 425, 429, 503, 529}
_NEVER_REACHED = {521, 522, 523, 525, 526, 530}  # Cloudflare could not connect to the service behind it.
_NOT_SUPPORTED = {501, 505}


@dataclass(frozen=True)
class HttpResponse:
    """A service's answer, whatever its status."""

    host: str
    status: int
    headers: Mapping[str, str]  # The names are in lower case.
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        """Return the body parsed as JSON, or None if it is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None

    def field(self, *path: str) -> Any:
        """Return the value under these keys in the JSON body, or None if there is none."""
        value = self.json()
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def retry_after(self) -> float | None:
        """The Retry-After header in seconds. The service may have given a number or a date."""
        from email.utils import parsedate_to_datetime

        text = self.headers.get("retry-after", "")
        try:
            return parse_seconds((parsedate_to_datetime(text) - clock.now()).total_seconds())
        except (ValueError, TypeError):
            return parse_seconds(text)

    def error(
        self,
        reason: object = None,
        remedy: str = "",
        *,
        kind: FailureClass | None = None,
        wait: object = None,
    ) -> ServiceError:
        """Return this answer as an error.

        `reason` is quoted in place of the body. `remedy` is shown only if the failure is permanent. `kind`
        overrides what the status implies, and `wait`, in seconds, overrides Retry-After.
        """
        kind = kind or _failure_class(self.status)
        quote = str(reason or self.text).strip()
        message = f"{self.host} answered {self.status}"
        # A long quote is left out and never cut, because half of an echoed secret would escape redaction.
        if 0 < len(quote) <= _MAX_QUOTE_LENGTH:
            message += f": {quote}"
        if remedy and kind == "permanent":
            message = f"{remedy} ({message})"
        retry_after = parse_seconds(wait) or self.retry_after
        return ServiceError(message, kind, status=self.status, retry_after=retry_after)


def parse_seconds(value: Any) -> float | None:
    """Return a wait that a service asked for as a number, or None if it is not a finite one."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return max(number, 0.0) if math.isfinite(number) else None


def request(
    method: str,
    url: str,
    *,
    json: Any = None,
    content: bytes | None = None,
    form: Mapping[str, str] | None = None,
    files: Mapping[str, tuple[str, bytes, str]] | None = None,
    params: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    deadline: Deadline | None = None,
) -> HttpResponse:
    """Send a request once, and return the answer whatever its status. Redirects are not followed.

    `files` are sent with `form` as multipart, each as its name, its content and its media type.
    Raises ServiceError if no answer comes. Errors name only the host, since a URL's path is often a secret.
    """
    import httpx2

    deadline = deadline or Deadline(DEFAULT_SECONDS)
    target = _parse_url(url, params or {})
    call = TimedCall(target.host, deadline)

    def trace(event: str, info: Mapping[str, Any]) -> None:
        if event.endswith("send_request_headers.started") and info["request"].method != b"CONNECT":
            call.mark_started()

    def exchange() -> HttpResponse:
        with client().stream(
            method,
            target,
            json=json,
            content=content,
            data=form,
            files=files,
            headers=headers,
            timeout=min(deadline.remaining(), 3600) + 1,
            extensions={"trace": trace},
        ) as response:
            body = bytearray()
            with suppress(httpx2.HTTPError):  # If the body breaks off, the status still counts.
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_REPLY_BYTES or deadline.ended:
                        break
            return HttpResponse(target.host, response.status_code, dict(response.headers), bytes(body))

    try:
        return call.run(exchange)
    except (httpx2.LocalProtocolError, UnicodeError):
        raise ServiceError(
            f"the credential for {target.host} holds a character that HTTP forbids; copy it again",
            "permanent",
        ) from None
    except (httpx2.HTTPError, *CLIENT_SETUP_ERRORS) as error:
        raise call.failure(str(error) or type(error).__name__) from None


def _parse_url(url: str, params: Mapping[str, str]) -> "httpx2.URL":
    import httpx2

    try:
        target = httpx2.URL(url)
        if target.scheme in ("http", "https") and target.host:
            return target.copy_merge_params(params) if params else target
    except (httpx2.InvalidURL, UnicodeError):
        pass
    raise ServiceError("the address is not a URL; it must start with https://", "permanent")


def _failure_class(status: int) -> FailureClass:
    if status in _TRY_LATER or status in _NEVER_REACHED:
        return "temporary"
    if 300 <= status < 500 or status in _NOT_SUPPORTED:
        return "permanent"
    return "unknown"  # A service, or the gateway in front of it, can fail after the work is done.


@cache
def client() -> "httpx2.Client":
    """Return the client that the whole process shares. It keeps no cookies and no connections."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx2

    return httpx2.Client(
        headers={"User-Agent": "routine-runner"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        # On a kept connection that the far end has closed, nobody can tell whether a post arrived.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
    )
