"""Decides who may read the dashboard and the metrics."""

import base64
import hmac
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import Request

from runner.server.errors import HttpError
from runner.server.signatures import has_bearer

TOKEN_VARIABLE = "ROUTINE_DASHBOARD_TOKEN"

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "cf-", "tailscale-")


def reader_token(env: Mapping[str, str]) -> str:
    return env.get(TOKEN_VARIABLE, "").strip()


def require_reader(request: Request, token: str, bound_to: str) -> None:
    """Raise `HttpError` unless the request has the token. With no token set, only this machine may read.

    `bound_to` is the address that the server listens on.
    """
    if not token:
        if not (_is_loopback(bound_to) and _is_direct(request)):
            raise HttpError(
                403, f"set {TOKEN_VARIABLE} on the server to read this from anywhere but loopback"
            )
    elif not (has_bearer(request.headers, token) or _has_password(request, token)):
        challenge = {"WWW-Authenticate": 'Basic realm="routines", charset="UTF-8"'}
        raise HttpError(401, "send the dashboard's token as the password, or as a bearer token", challenge)


def _is_direct(request: Request) -> bool:
    """Return whether the request seems to come from a program on this machine.

    The sender's address is not enough. A proxy's requests come from loopback too, and so do those of a web
    page whose domain name has been pointed at loopback (DNS rebinding).
    """
    try:
        host = urlsplit(f"//{request.headers.get('host', '')}").hostname
    except ValueError:
        return False
    # nginx adds no header unless it is told to, but it has long forwarded requests as HTTP/1.0.
    is_http_1_0 = request.scope["http_version"] == "1.0"
    has_proxy_header = any(name.startswith(_PROXY_HEADERS) for name in request.headers)
    return _is_loopback(host or "") and not (is_http_1_0 or has_proxy_header)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _has_password(request: Request, token: str) -> bool:
    kind, _, given = request.headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        password = base64.b64decode(given).partition(b":")[2]
        return kind.lower() == "basic" and hmac.compare_digest(password, token.encode())
    return False
