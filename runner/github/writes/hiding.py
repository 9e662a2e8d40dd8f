"""The `hide_comment` write, which collapses a comment. Only GitHub's GraphQL API can do that."""

from collections.abc import Sequence
from typing import Any

from runner.github.api import GitHub
from runner.github.write_table import WRITES
from runner.github.writes.action import NUMBER, TEXT, WriteAction, WriteJob, WriteRefused, WriteRequest

_REASONS = WRITES["hide_comment"].choices
_STATES = "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on Minimizable { isMinimized } } }"
_HIDE = "mutation($input: MinimizeCommentInput!) { minimizeComment(input: $input) { clientMutationId } }"


def hide(github: GitHub, node_ids: Sequence[str], reason: str) -> None:
    """Collapse those of the comments that are not collapsed yet."""
    nodes = github.graphql(_STATES, {"ids": list(node_ids)})["nodes"] if node_ids else []
    for node in nodes:
        if not node["isMinimized"]:
            github.graphql(_HIDE, {"input": {"subjectId": node["id"], "classifier": reason.upper()}})


def _check(request: WriteRequest) -> dict[str, Any]:
    reason = request.chosen("reason", _REASONS)
    comment_id = int(request.arguments["comment_id"])
    comment = request.github.get_if_present(f"/issues/comments/{comment_id}")
    if not (comment and comment["issue_url"].endswith(f"/issues/{request.number}")):
        raise WriteRefused(f"#{request.number} has no comment with the id {comment_id}.")
    return {"node_id": comment["node_id"], "reason": reason, "url": comment["html_url"]}


def _apply(job: WriteJob) -> str:
    hide(job.github, [job.fields["node_id"]], job.fields["reason"])
    return str(job.fields["url"])


ACTIONS = {
    "hide_comment": WriteAction(
        f"reason is {'|'.join(_REASONS)}", {"comment_id": NUMBER, "reason": TEXT}, {}, _check, _apply
    )
}
