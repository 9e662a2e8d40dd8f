"""The `assign` write."""

import re
from typing import Any

from runner.github.access import NotGranted
from runner.github.grants import COPILOT
from runner.github.writes.action import NAMES, WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.github.writes.history import own_changes
from runner.network.failure import ServiceError

# GitHub is asked for its coding agent by this name, and then lists it as Copilot.
_COPILOT_ACCOUNT = "copilot-swe-agent[bot]"
_MAX_ASSIGNEES = 10  # GitHub adds no more than this.
_LOGIN = re.compile(r"[\w-]{1,100}", re.ASCII)


def _check(request: WriteRequest) -> dict[str, Any]:
    logins = list(dict.fromkeys(name.removeprefix("@").lower() for name in request.arguments["assignees"]))
    most = min(request.grant.max, _MAX_ASSIGNEES)
    if not 0 < len(logins) <= most:
        raise NotGranted(f"`assignees` must have from 1 to {most} logins.")
    for login in logins:
        if not request.grant.allows(login):
            raise NotGranted(f"Only these may be assigned: {', '.join(request.grant.allowed or ())}.")
        if not _can_be_assigned(request, login):
            raise WriteRefused(f"{login!r} cannot be assigned in {request.github.repository}.")
    return {"assignees": logins, "url": request.item["html_url"]}


def _can_be_assigned(request: WriteRequest, login: str) -> bool:
    if not _LOGIN.fullmatch(login):
        return False
    try:
        request.github.call("GET", f"/assignees/{login}")
    except ServiceError as error:
        if error.status == 404:
            return False
        raise
    return True


def assign(job: WriteJob) -> None:
    """Assign the job's `assignees` to its item, apart from those that an earlier try assigned."""
    done = {event["assignee"]["login"].lower() for event in own_changes(job, "assigned")}
    logins = [login for login in job.fields["assignees"] if login not in done]
    if logins:
        accounts = [_COPILOT_ACCOUNT if login == COPILOT else login for login in logins]
        issue = job.github.call("POST", f"{job.issue_path}/assignees", {"assignees": accounts})
        # GitHub passes over a login that it will not assign, and still reports success.
        ignored = set(logins) - {user["login"].lower() for user in issue["assignees"]}
        if ignored:
            raise ServiceError(f"GitHub did not assign {', '.join(sorted(ignored))}", "permanent")


def _apply(job: WriteJob) -> str:
    assign(job)
    return str(job.fields["url"])


ACTIONS = {
    "assign": WriteAction(
        "", {"assignees": NAMES}, {}, _check, _apply, lambda fields: len(fields["assignees"])
    )
}
