"""The writes to discussions, which only GitHub's GraphQL API has."""

from collections.abc import Iterator, Mapping
from itertools import islice, takewhile
from typing import Any

from runner.github.api import GitHub
from runner.github.writes.action import TEXT, WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.github.writes.texts import body_text, title_text

_REASONS = ("resolved", "outdated", "duplicate")
_MAX_SEARCHED_FOR_OLDER = 300

_CATEGORIES = "id hasDiscussionsEnabled discussionCategories(first: 100) { nodes { id name slug } }"
_ONE = "discussion(number: $number) { id url title closed }"
_NEWEST = """discussions(first: 50, after: $after, orderBy: {field: CREATED_AT, direction: DESC}) {
  pageInfo { hasNextPage endCursor }
  nodes { id url body closed createdAt author { __typename login } }
}"""
_COMMENTS = """discussion(number: $number) { comments(first: 100, after: $after) {
  pageInfo { hasNextPage endCursor }
  nodes { id url body author { __typename login } }
} }"""
_ADD_COMMENT = """mutation($input: AddDiscussionCommentInput!) {
  addDiscussionComment(input: $input) { comment { url } }
}"""
_EDIT_COMMENT = """mutation($input: UpdateDiscussionCommentInput!) {
  updateDiscussionComment(input: $input) { clientMutationId }
}"""
_CREATE = (
    "mutation($input: CreateDiscussionInput!) { createDiscussion(input: $input) { discussion { url } } }"
)
_CLOSE = "mutation($input: CloseDiscussionInput!) { closeDiscussion(input: $input) { discussion { url } } }"


class DiscussionComments:
    """The comments of one discussion, with the fields that the REST API gives those of an issue."""

    def __init__(self, github: GitHub, number: int) -> None:
        self._github = github
        self._number = number

    def listed(self, since: str | None = None) -> Iterator[Mapping[str, Any]]:
        """Yield all the comments, as GitHub cannot leave out those before `since`."""
        after = None
        while True:
            found = _repository(
                self._github, _COMMENTS, "$number: Int! $after: String", number=self._number, after=after
            )
            page = found["discussion"]["comments"]
            for comment in page["nodes"]:
                yield {**_with_user(comment), "node_id": comment["id"], "html_url": comment["url"]}
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    def add(self, body: str) -> str:
        comment = {"discussionId": read_discussion(self._github, self._number)["id"], "body": body}
        answer = self._github.graphql(_ADD_COMMENT, {"input": comment})
        return str(answer["addDiscussionComment"]["comment"]["url"])

    def edit(self, comment: Mapping[str, Any], body: str) -> None:
        self._github.graphql(_EDIT_COMMENT, {"input": {"commentId": comment["id"], "body": body}})


def close_discussion(github: GitHub, number: int, reason: str) -> str:
    """Close the discussion if it is open, and return its address."""
    discussion = read_discussion(github, number)
    if not discussion["closed"]:
        github.graphql(_CLOSE, {"input": {"discussionId": discussion["id"], "reason": reason.upper()}})
    return str(discussion["url"])


def read_discussion(github: GitHub, number: int) -> Any:
    return _repository(github, _ONE, "$number: Int!", number=number)["discussion"]


def _repository(github: GitHub, selection: str, declared: str = "", **variables: Any) -> Any:
    owner, _, name = github.repository.partition("/")
    query = (
        f"query($owner: String!, $name: String! {declared}) "
        f"{{ repository(owner: $owner, name: $name) {{ {selection} }} }}"
    )
    return github.graphql(query, {"owner": owner, "name": name, **variables})["repository"]


def _with_user(post: Mapping[str, Any]) -> dict[str, Any]:
    """Return the post with a `user`, as the REST API would name its author."""
    author = post["author"]
    suffix = "[bot]" if author and author["__typename"] == "Bot" else ""
    return {**post, "user": author and {"login": author["login"].removesuffix("[bot]") + suffix}}


def _newest(github: GitHub) -> Iterator[Mapping[str, Any]]:
    """Yield the discussions, newest first."""
    after = None
    while True:
        page = _repository(github, _NEWEST, "$after: String", after=after)["discussions"]
        yield from map(_with_user, page["nodes"])
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]


def _check_create(request: WriteRequest) -> dict[str, Any]:
    grant = request.grant
    repository = _repository(request.github, _CATEGORIES)
    if not repository["hasDiscussionsEnabled"]:
        raise WriteRefused(f"{request.github.repository} has its discussions turned off.")
    categories = repository["discussionCategories"]["nodes"]
    for category in categories:
        if grant.category.lower() in (category["name"].lower(), category["slug"]):
            return {
                "title": title_text(request.arguments["title"], grant.title_prefix),
                "body": body_text(request.arguments["body"], images=request.uploads),
                "category": category["name"],
                "ids": {"repositoryId": repository["id"], "categoryId": category["id"]},
                "close_older": grant.close_older,
                **({"close_after": grant.close_after} if grant.close_after else {}),
            }
    names = ", ".join(category["name"] for category in categories)
    raise WriteRefused(
        f"There is no category {grant.category}; the routine's `category` must be one of {names}."
    )


def _create(job: WriteJob) -> str:
    authorship = job.authorship
    made = None
    if job.is_repeat:
        recent = takewhile(lambda each: each["createdAt"] >= authorship.since, _newest(job.github))
        made = authorship.made_already(recent)
    if made is None:
        texts = {"title": job.fields["title"], "body": authorship.sign(job.fields["body"])}
        answer = job.github.graphql(_CREATE, {"input": {**job.fields["ids"], **texts}})
        made = answer["createDiscussion"]["discussion"]
    if job.fields["close_older"]:
        for older, marker in authorship.own_posts(islice(_newest(job.github), _MAX_SEARCHED_FOR_OLDER)):
            if not older["closed"] and authorship.is_older_run(marker):
                job.github.graphql(_CLOSE, {"input": {"discussionId": older["id"], "reason": "OUTDATED"}})
    return str(made["url"])


def _check_close(request: WriteRequest) -> dict[str, Any]:
    reason = request.arguments["reason"]
    if reason not in _REASONS:
        raise WriteRefused(f"`reason` must be one of {', '.join(_REASONS)}.")
    if request.item["closed"]:
        raise WriteRefused(f"#{request.number} is closed already.")
    return {"reason": reason}


def _close(job: WriteJob) -> str:
    assert job.write.number
    return close_discussion(job.github, job.write.number, job.fields["reason"])


ACTIONS = {
    "create_discussion": WriteAction("", {"title": TEXT, "body": TEXT}, {}, _check_create, _create),
    "close_discussion": WriteAction(
        f"reason is {'|'.join(_REASONS)}", {"reason": TEXT}, {}, _check_close, _close
    ),
}
