"""The `set_issue_type` write. An organisation defines the types, such as Bug and Task."""

from collections.abc import Mapping
from typing import Any

from runner.github.writes.action import TEXT, WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.network.failure import ServiceError


def _check(request: WriteRequest) -> dict[str, Any]:
    if request.earlier_fields("set_issue_type"):
        raise WriteRefused(f"This run has already staged a type for #{request.number}.")
    listed = request.github.get_if_present("/issue-types") or []
    names = [
        one["name"] for one in listed if one.get("is_enabled", True) and request.grant.allows(one["name"])
    ]
    for name in names:
        if name.lower() == request.arguments["type"].lower():
            return {"type": name, "was": _type_of(request.item)}
    raise WriteRefused(f"That type cannot be set here. Choose from: {', '.join(names) or '(none)'}")


def _apply(job: WriteJob) -> str:
    issue = job.github.call("GET", job.issue_path)
    wanted = job.fields["type"]
    if _type_of(issue) != wanted:
        if _type_of(issue) != job.fields["was"]:
            raise ServiceError("someone has set its type since the run, so it was left as it is", "permanent")
        # GitHub passes over a type that the token may not set, and still reports success.
        if _type_of(job.github.call("PATCH", job.issue_path, {"type": wanted})) != wanted:
            raise ServiceError("GitHub did not set the type; the token needs write access", "permanent")
    return str(issue["html_url"])


def _type_of(issue: Mapping[str, Any]) -> str | None:
    return (issue.get("type") or {}).get("name")


ACTIONS = {"set_issue_type": WriteAction("", {"type": TEXT}, {}, _check, _apply)}
