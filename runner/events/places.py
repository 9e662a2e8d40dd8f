"""The places on GitHub where someone can give a command, which `trigger.places` chooses among."""

from typing import Any, NamedTuple

from runner.events.paths import look_up


class CommandPlace(NamedTuple):
    event: str
    action: str  # Only this action of the event counts, so an edit fires nothing.


PLACES = {
    "issue_comment": CommandPlace("issue_comment", "created"),
    "pull_request_comment": CommandPlace("issue_comment", "created"),
    "review_comment": CommandPlace("pull_request_review_comment", "created"),
    "review": CommandPlace("pull_request_review", "submitted"),
    "issue": CommandPlace("issues", "opened"),
    "pull_request": CommandPlace("pull_request", "opened"),
    "discussion": CommandPlace("discussion", "created"),
    "discussion_comment": CommandPlace("discussion_comment", "created"),
}
DEFAULT_PLACES = ("issue_comment", "pull_request_comment", "review_comment", "review")
# In these places the command starts the description of a new item.
DESCRIPTIONS = ("issue", "pull_request", "discussion")


def place_of(event: str, payload: Any) -> str | None:
    """Return the place that an event is about, if it is one of PLACES."""
    if event == "issue_comment" and isinstance(look_up("issue.pull_request", payload), dict):
        return "pull_request_comment"
    return next((name for name, place in PLACES.items() if place.event == event), None)
