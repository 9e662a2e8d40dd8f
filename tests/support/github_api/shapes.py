"""Turns records into the shapes of GitHub's replies. The server fills in the fields that are left out."""

import zlib

from tests.support.github_api.repository import Comment, record

API = "https://api.github.com"
_REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "eyes", "rocket")


def user(login):
    kind = "Bot" if login.endswith("[bot]") else "User"
    identity = {"login": login, "id": zlib.crc32(login.encode()), "type": kind}
    return identity | {"url": f"{API}/users/{login}", "html_url": f"https://github.com/{login}"}


def repository(repo, name=None):
    """With `name`, return the fork of that name."""
    name = name or repo.name
    return {
        "id": repo.id if name == repo.name else zlib.crc32(name.encode()),
        "node_id": f"R_kgDO{repo.id}",
        "name": name.partition("/")[2],
        "full_name": name,
        "owner": user(name.partition("/")[0]),
        "private": repo.private,
        "visibility": "private" if repo.private else "public",
        "fork": name != repo.name,
        "default_branch": "main",
        "has_issues": True,
        "has_discussions": True,
        "url": f"{API}/repos/{name}",
        "html_url": f"https://github.com/{name}",
        "clone_url": f"https://github.com/{name}.git",
    }


def label(name):
    return {"id": zlib.crc32(name.encode()), "name": name, "color": "ededed", "default": False}


def issue_type(name):
    return {"id": zlib.crc32(name.encode()), "name": name, "is_enabled": True}


def authored(repo, fields):
    login = fields["user"]["login"]
    association = "COLLABORATOR" if login in repo.collaborators else "NONE"
    given = fields.get("reactions", [])
    reactions = {name: given.count(name) for name in _REACTIONS} | {"total_count": len(given)}
    return {"author_association": association, **fields, "user": user(login), "reactions": reactions}


def issue(repo, item):
    assignees = [user(login) for login in item["assignees"]]
    shape = authored(repo, item) | {
        "url": f"{API}/repos/{repo.name}/issues/{item['number']}",
        "repository_url": f"{API}/repos/{repo.name}",
        "body": item["body"] or None,
        "labels": [label(name) for name in item["labels"]],
        "assignees": assignees,
        "assignee": assignees[0] if assignees else None,
        "comments": len(item["comments"]),
    }
    children = [one for one in repo.issues.values() if one.get("parent") == item["number"]]
    shape["sub_issues_summary"] = {"total": len(children), "completed": 0, "percent_completed": 0}
    if item.get("parent"):
        shape["parent_issue_url"] = f"{API}/repos/{repo.name}/issues/{item['parent']}"
    if item.get("type"):
        shape["type"] = issue_type(item["type"])
    if "head" in item:
        url = f"{API}/repos/{repo.name}/pulls/{item['number']}"
        shape["pull_request"] = {"url": url, "html_url": item["html_url"], "merged_at": item["merged_at"]}
    return shape


def comments(repo, item):
    # A test may have added a plain string.
    item["comments"][:] = [
        body if isinstance(body, Comment) else Comment(body, record("IC", "visitor", reactions=[]))
        for body in item["comments"]
    ]
    return [comment(repo, item, body) for body in item["comments"]]


def comment(repo, item, body):
    return authored(repo, body.fields) | {
        "body": str(body),
        "html_url": f"{item['html_url']}#issuecomment-{body.fields['id']}",
        "issue_url": f"{API}/repos/{repo.name}/issues/{item['number']}",
    }


def pull(repo, item):
    shape = issue(repo, item) | {
        "url": f"{API}/repos/{repo.name}/pulls/{item['number']}",
        "merged": bool(item["merged_at"]),
        "requested_reviewers": [user(login) for login in item["reviewers"]],
        "review_comments": len(item["review_comments"]),
    }
    del shape["pull_request"]
    for side in ("head", "base"):
        source = repository(repo, item[side]["repo"])
        shape[side] = item[side] | {"repo": source, "user": source["owner"]}
    return shape


def review(repo, item, fields):
    return authored(repo, fields) | {"html_url": f"{item['html_url']}#pullrequestreview-{fields['id']}"}


def review_comment(repo, item, fields):
    """A test makes a comment outdated by setting its line to None."""
    shape = {"position": 1, "original_position": 1, "original_line": fields.get("line") or 1}
    shape |= authored(repo, fields) | {
        "original_commit_id": fields["commit_id"],
        "html_url": f"{item['html_url']}#discussion_r{fields['id']}",
        "pull_request_url": f"{API}/repos/{repo.name}/pulls/{item['number']}",
    }
    return {name: value for name, value in shape.items() if value is not None}


def run(repo, fields):
    return fields | {
        "repository": repository(repo),
        "head_repository": repository(repo, fields.get("fork")),
        "actor": user(fields.get("actor", "maintainer")),
        "triggering_actor": user(fields.get("actor", "maintainer")),
        "pull_requests": [
            pull(repo, item) for item in repo.pulls if item["head"]["sha"] == fields["head_sha"]
        ],
    }
