"""Shows whoever fired a routine that the event has been seen."""

from runner.events.firing import GitHubEvent
from runner.events.paths import look_up, text_at
from runner.github.api import GitHub
from runner.github.items import fired_item
from runner.network.failure import ServiceError

_COMMENT_PATHS = {"issue_comment": "/issues/comments", "pull_request_review_comment": "/pulls/comments"}
_REACT = "mutation($input: AddReactionInput!) { addReaction(input: $input) { clientMutationId } }"
_GRAPHQL_NAMES = {"+1": "THUMBS_UP", "-1": "THUMBS_DOWN"}


def acknowledge(github: GitHub, event: GitHubEvent, reaction: str = "eyes") -> str | None:
    """React to the event's comment, or else to its item. Return a warning if that fails.

    GitHub keeps one such reaction for each account, so a repeat does no harm.
    """
    comment = look_up("comment.id", event.payload)
    item = fired_item(event.payload)
    try:
        if item and item.kind == "discussion":
            subject = text_at("comment.node_id", event.payload) or text_at(
                "discussion.node_id", event.payload
            )
            content = _GRAPHQL_NAMES.get(reaction, reaction.upper())
            github.graphql(_REACT, {"input": {"subjectId": subject, "content": content}})
        elif event.name in _COMMENT_PATHS and isinstance(comment, int):
            github.call("POST", f"{_COMMENT_PATHS[event.name]}/{comment}/reactions", {"content": reaction})
        elif item:  # The REST API has no reactions to a review.
            github.call("POST", f"/issues/{item.number}/reactions", {"content": reaction})
    except ServiceError as error:
        return f"the reaction could not be added: {error}"
    return None
