"""The `resolve_thread` write. Only GitHub's GraphQL API knows the threads of a review."""

from collections.abc import Iterator
from typing import Any

from runner.github.api import GitHub
from runner.github.writes.action import NUMBER, WriteAction, WriteJob, WriteRequest
from runner.github.writes.reviews import first_of_thread
from runner.network.failure import ServiceError

_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id isResolved comments(first: 1) { nodes { id } } }
} } } }"""
_RESOLVE = (
    "mutation($input: ResolveReviewThreadInput!) { resolveReviewThread(input: $input) { clientMutationId } }"
)


def _threads(github: GitHub, number: int | None) -> Iterator[Any]:
    owner, _, name = github.repository.partition("/")
    variables = {"owner": owner, "name": name, "number": number, "after": None}
    while True:
        page = github.graphql(_THREADS, variables)["repository"]["pullRequest"]["reviewThreads"]
        yield from page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            return
        variables["after"] = page["pageInfo"]["endCursor"]


def _check(request: WriteRequest) -> dict[str, Any]:
    return {"comment_id": first_of_thread(request)}


def _apply(job: WriteJob) -> str:
    first = job.github.call("GET", f"/pulls/comments/{job.fields['comment_id']}")
    for thread in _threads(job.github, job.write.number):
        if thread["comments"]["nodes"] == [{"id": first["node_id"]}]:
            if not thread["isResolved"]:
                job.github.graphql(_RESOLVE, {"input": {"threadId": thread["id"]}})
            return str(first["html_url"])
    raise ServiceError("no thread starts with that comment", "permanent")


ACTIONS = {
    "resolve_thread": WriteAction(
        "comment_id is any review comment in the thread", {"comment_id": NUMBER}, {}, _check, _apply
    )
}
