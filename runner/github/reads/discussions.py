"""Reads and searches discussions, which only GitHub's GraphQL API has."""

from collections.abc import Mapping
from typing import Any

from runner.github.reads.compact import line, section
from runner.github.reads.reader import RepositoryReader

_MAX_COMMENT_PAGES = 20
_MAX_FOUND = 50
_POST = "author { __typename login } authorAssociation createdAt body"
_DISCUSSION = f"""
query($owner: String!, $name: String!, $number: Int!, $after: String) {{
  repository(owner: $owner, name: $name) {{ discussion(number: $number) {{
    number title closed category {{ name }} {_POST}
    comments(first: 50, after: $after) {{
      pageInfo {{ hasNextPage endCursor }}
      nodes {{ {_POST} replies(first: 100) {{ totalCount nodes {{ {_POST} }} }} }}
    }}
  }} }}
}}"""
_SEARCH = """
query($query: String!, $first: Int!) {
  search(type: DISCUSSION, query: $query, first: $first) { nodes { ... on Discussion {
    number title closed updatedAt author { __typename login } authorAssociation
    category { name } repository { nameWithOwner }
  } } }
}"""


def read_discussion(reader: RepositoryReader, number: int) -> str:
    owner, _, name = reader.github.repository.partition("/")
    variables = {"owner": owner, "name": name, "number": number, "after": None}
    comments: list[dict[str, Any]] = []
    for _page in range(_MAX_COMMENT_PAGES):
        discussion = reader.visible(reader.github.graphql(_DISCUSSION, variables))["repository"]["discussion"]
        reader.require_member(discussion)
        listed = discussion["comments"]
        comments += map(_comment, listed["nodes"])
        if not listed["pageInfo"]["hasNextPage"]:
            break
        variables["after"] = listed["pageInfo"]["endCursor"]
    notes = ["Later comments are left out."] if listed["pageInfo"]["hasNextPage"] else []
    return "\n".join([line(_summary(discussion) | _post(discussion)), *section("Comments", comments), *notes])


def search_discussions(reader: RepositoryReader, query: str) -> str:
    repository = reader.github.repository
    found = reader.github.graphql(_SEARCH, {"query": f"repo:{repository} {query}", "first": _MAX_FOUND})
    lines = [
        line(_summary(one) | {"user": _login(one), "updated_at": one["updatedAt"]})
        for one in reader.visible(found)["search"]["nodes"]
        if one and one["repository"]["nameWithOwner"].lower() == repository.lower()
    ]
    if len(lines) == _MAX_FOUND:
        lines.append("There may be more. Narrow the query to see them.")
    return "\n".join(lines) or "Nothing was found."


def _summary(discussion: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "discussion": discussion["number"],
        "title": discussion["title"],
        "state": "closed" if discussion["closed"] else "open",
        "category": discussion["category"]["name"],
    }


def _comment(comment: Mapping[str, Any]) -> dict[str, Any]:
    replies = [_post(reply) for reply in comment["replies"]["nodes"]]
    left_out = comment["replies"]["totalCount"] - len(replies)
    return _post(comment) | {"replies": replies, "replies_left_out": left_out or None}


def _post(post: Mapping[str, Any]) -> dict[str, Any]:
    author = {"user": _login(post), "author_association": post["authorAssociation"]}
    return author | {"created_at": post["createdAt"], "body": post["body"]}


def _login(post: Mapping[str, Any]) -> str | None:
    """A post has no author if that account was deleted."""
    return post["author"]["login"] if post["author"] else None
