"""Fires a routine over HTTP, at our server or Anthropic's.

A fire that may have started is never sent again.
"""

import re
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple
from urllib.parse import quote

from runner.clock import Deadline
from runner.errors import Failed, RunnerError
from runner.ledger.bullets import fit_bullet
from runner.ledger.entry import Entry, new_run_id
from runner.ledger.ledger import Ledger
from runner.ledger.submission import Receipt, Submission
from runner.network.failure import ServiceError
from runner.network.http import HttpResponse, request
from runner.redact import Redactor
from runner.routine.model import Routine

ANTHROPIC_URL = "https://api.anthropic.com"

_VERSION_HEADERS = {"anthropic-version": "2023-06-01", "anthropic-beta": "experimental-cc-routine-2026-04-01"}
_TIMEOUT_SECONDS = 60
_RETRY_PAUSES = (1.0, 3.0)
_MAX_WAIT_SECONDS = 30
_KEY = re.compile(r"[!-~]{1,255}")


class Fired(NamedTuple):
    """The result of a fire that was not refused. `key` is its idempotency key."""

    fate: Literal["started", "unknown"]
    key: str
    detail: str  # This is the session's id, or the reason why it is not known whether one started.
    session_url: str | None = None


def fire(
    routine: Routine,
    env: Mapping[str, str],
    redactor: Redactor,
    *,
    base_url: str | None,
    text: str | None,
    inputs: Mapping[str, str],
    key: str | None,
) -> Fired:
    """Fire the routine at `base_url`, or else at Anthropic. Raises `Failed` if nothing was started."""
    if inputs and not base_url:
        raise RunnerError("Anthropic's endpoint takes no inputs; give the --url of a `routine serve`")
    key = key or secrets.token_hex(16)
    if not _KEY.fullmatch(key):
        raise RunnerError("an idempotency key is 1 to 255 ASCII characters, with no spaces")
    routine_id = _variable_named_by(routine, "routine_id_env_key", env)
    token = _variable_named_by(routine, "routine_token_env_key", env)
    base = (base_url or ANTHROPIC_URL).rstrip("/")
    url = f"{base}/v1/claude_code/routines/{quote(routine_id, safe='')}/fire"
    headers = {**_VERSION_HEADERS, "Authorization": f"Bearer {token}", "Idempotency-Key": key}
    body = {name: value for name, value in (("text", text), ("inputs", inputs)) if value}
    pauses = iter(_RETRY_PAUSES)
    while True:
        try:
            reply = request("POST", url, json=body, headers=headers, deadline=Deadline(_TIMEOUT_SECONDS))
            return _read_reply(reply, key, redactor)
        except ServiceError as error:
            reason = redactor.text(str(error))
            if error.kind == "unknown":
                return Fired("unknown", key, reason)
            pause = next(pauses, None)
            wait = error.retry_after or 0
            if error.kind == "permanent" or pause is None or wait > _MAX_WAIT_SECONDS:
                later = f"; try again in {wait:.0f} seconds" if wait else ""
                raise Failed(f"{routine.name} was not fired: {reason}{later}") from None
            Deadline().sleep(max(pause, wait))


def record(ledger: Ledger, routine: Routine, fired: Fired, now: datetime) -> Receipt:
    """Write the ledger line that says the routine was fired.

    The line names no occurrence, because a server that shares this ledger would then skip it as a repeat.
    """
    if fired.fate == "started":
        bullets = [f"Fired over HTTP, as session {fired.detail}", "The endpoint took the fire"]
    else:
        bullets = ["Fired over HTTP, and it is not known whether a session started", fired.detail]
    bullets.append("This is not a report: the run writes its own line")
    entry = Entry(
        now,
        routine.name,
        "amber",
        tuple(map(fit_bullet, bullets)),
        link=fired.session_url,
        run_id=new_run_id(now),
        outcome="dispatched",
        trigger="fire",
    )
    return ledger.publish(Submission(entry))


def _read_reply(reply: HttpResponse, key: str, redactor: Redactor) -> Fired:
    session = reply.field("claude_code_session_id")
    url = reply.field("claude_code_session_url")
    if reply.ok and isinstance(session, str):
        is_link = isinstance(url, str) and re.fullmatch(r"https?://[!-~]{1,2000}", url)
        session_url = redactor.text(url) if is_link else None
        return Fired("started", key, redactor.text(session)[:200], session_url)
    # Only the endpoint's own 503 says that nothing started. Any other 5xx may have come after it did.
    refused = 300 <= reply.status < 500 or (reply.status == 503 and reply.field("type") == "error")
    raise reply.error(reply.field("error", "message"), kind=None if refused else "unknown")


def _variable_named_by(routine: Routine, field: str, env: Mapping[str, str]) -> str:
    name = getattr(routine, field)
    if not name:
        raise RunnerError(f"{routine.path} has no {field}; add it, with the name of a variable")
    value = env.get(name, "").strip()
    if not value:
        raise RunnerError(f"{name} is not set; {routine.path} names it as its {field}")
    return value
