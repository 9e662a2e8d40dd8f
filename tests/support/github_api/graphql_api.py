"""The GraphQL endpoint, for discussions and review threads. graphql_schema.py lists the types it knows."""

from graphql import GraphQLError, graphql_sync

from tests.support.github_api import shapes
from tests.support.github_api.graphql_schema import schema
from tests.support.github_api.repository import Comment, now
from tests.support.github_api.routes import MAX_BODY, MAX_TITLE, Refusal, route
from tests.support.github_api.search import discussion_matches

MAX_NODES = 100


class QueryRefusal(GraphQLError):
    """An error that GitHub itself would give, in a reply whose status is 200."""

    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


@route("POST", "/graphql", in_repository=False)
def run_query(call):
    if not call.token.login:
        raise Refusal(401, "This endpoint requires you to be authenticated.")
    result = graphql_sync(
        schema(), call.sent["query"], Root(call), variable_values=call.sent.get("variables")
    )
    errors = []
    for error in result.errors or ():
        cause = error.original_error or error
        if not isinstance(cause, QueryRefusal):
            call.api.violations.append(f"GraphQL: {error}")
        errors.append(error.formatted | {"type": getattr(cause, "kind", "INTERNAL")})
    return 200, {"data": result.data} | ({"errors": errors} if errors else {})


def _connection(nodes):
    def resolve(info, first=None, last=None, after=None, orderBy=None, states=None, categoryId=None, **_):
        assert 0 < (first or last or 0) <= MAX_NODES, "A connection needs `first` or `last`, of 1 to 100"
        found = [node for node in nodes if not states or ("CLOSED" if node["closed"] else "OPEN") in states]
        found = [node for node in found if not categoryId or node["category"]["id"] == categoryId]
        if orderBy:
            key = "createdAt" if orderBy["field"] == "CREATED_AT" else "updatedAt"
            found.sort(key=lambda node: (node[key], node["id"]), reverse=orderBy["direction"] == "DESC")
        start = max(len(found) - last, 0) if last else int(after or 0)
        end = start + (first or last)
        page = {"hasNextPage": end < len(found), "hasPreviousPage": start > 0, "endCursor": str(end)}
        return {"nodes": found[start:end], "totalCount": len(found), "pageInfo": page}

    return resolve


def _missing(what):
    return QueryRefusal("NOT_FOUND", f"Could not resolve to {what}.")


def _category(repo, name):
    return {"id": f"DIC_{repo.id}_{name}", "name": name, "slug": name.lower().replace("&", "-")}


class Root:
    """The queries and mutations, under GitHub's names for them."""

    def __init__(self, call):
        self.token = call.token
        self.repos = [repo for repo in call.api.repositories.values() if call.token.may(repo, "metadata")]

    def viewer(self, info):
        return {"login": self.token.login}

    def repository(self, info, owner, name, **_):
        for repo in self.repos:
            if repo.name.lower() == f"{owner}/{name}".lower():
                return self._repository(repo)
        raise _missing(f"a Repository with the name '{owner}/{name}'")

    def search(self, info, query, type, **paging):
        if type != "DISCUSSION":
            found = [
                self._item(repo, item)
                for repo in self.repos
                for item in repo.issues.values()
                if self.token.may(repo, "pull-requests" if "head" in item else "issues")
                and discussion_matches(repo, item, query)
            ]
            return _connection(found)(info, **paging) | {"issueCount": len(found)}
        found = [
            self._discussion(repo, one) | {"__typename": "Discussion", "repository": self._repository(repo)}
            for repo in self.repos
            for one in repo.discussions.values()
            if self.token.may(repo, "discussions") and discussion_matches(repo, one, query)
        ]
        return _connection(found)(info, **paging)

    def createDiscussion(self, info, input):
        repos = {shapes.repository(repo)["node_id"]: repo for repo in self.repos}
        repo = repos.get(input["repositoryId"])
        names = {_category(repo, name)["id"]: name for name in repo.categories} if repo else {}
        if input["categoryId"] not in names:
            raise _missing("a node with that global id")
        self._require(repo, "discussions", write=True)
        if not 0 < len(input["title"].strip()) <= MAX_TITLE or not 0 < len(input["body"].strip()) <= MAX_BODY:
            raise QueryRefusal("UNPROCESSABLE", "The title or body is blank or too long")
        made = repo.add_discussion(
            input["title"], input["body"], names[input["categoryId"]], self.token.login
        )
        return {"discussion": self._discussion(repo, made)}

    def updateDiscussion(self, info, input):
        repo, discussion = self._discussion_to_change(input)
        discussion |= {name: input[name] for name in ("title", "body") if name in input}
        return {"discussion": self._discussion(repo, discussion)}

    def closeDiscussion(self, info, input):
        repo, discussion = self._discussion_to_change(input)
        discussion |= {"state": "closed", "state_reason": input.get("reason")}
        return {"discussion": self._discussion(repo, discussion)}

    def addDiscussionComment(self, info, input):
        repo, discussion = self._discussion_to_change(input)
        repo.add_comment(discussion, input["body"], self.token.login)
        return {"comment": self._discussion(repo, discussion)["comments"](info, last=1)["nodes"][0]}

    def updateDiscussionComment(self, info, input):
        item, index = self._comment(input["commentId"], write=True)
        item["comments"][index] = Comment(input["body"], item["comments"][index].fields)
        return {}

    def nodes(self, info, ids):
        found = [self._comment(node_id) for node_id in ids]
        return [
            {
                "__typename": "DiscussionComment" if "category" in item else "IssueComment",
                "id": item["comments"][index].fields["node_id"],
                "isMinimized": "hidden_as" in item["comments"][index].fields,
            }
            for item, index in found
        ]

    def minimizeComment(self, info, input):
        item, index = self._comment(input["subjectId"], write=True)
        item["comments"][index].fields["hidden_as"] = input["classifier"]
        return {}

    def addReaction(self, info, input):
        if input["subjectId"].startswith("D_"):
            _, fields = self._discussion_to_change({"discussionId": input["subjectId"]})
        else:
            item, index = self._comment(input["subjectId"], write=True)
            fields = item["comments"][index].fields
        fields.setdefault("reactions", []).append(input["content"].lower())
        return {}

    def _comment(self, node_id, write=False):
        """Return the item that has this comment, and the comment's place in it."""
        for repo in self.repos:
            for item in (*repo.issues.values(), *repo.discussions.values()):
                for index, comment in enumerate(item["comments"]):
                    if getattr(comment, "fields", {}).get("node_id") == node_id:
                        scope = "pull-requests" if "head" in item else "issues"
                        self._require(repo, "discussions" if "category" in item else scope, write)
                        return item, index
        raise _missing("a node with that global id")

    def resolveReviewThread(self, info, input):
        repo, pull, first = self._thread_to_change(input["threadId"])
        self._require(repo, "contents", write=True)
        first["resolved"] = True
        return {"thread": self._thread(repo, pull, first)}

    def addPullRequestReviewThreadReply(self, info, input):
        repo, pull, first = self._thread_to_change(input["pullRequestReviewThreadId"])
        made = repo.add_reply(pull, first, input["body"], self.token.login)
        return {"comment": self._review_comment(repo, pull, made)}

    def _require(self, repo, permission, write=False):
        if not self.token.may(repo, permission, write):
            raise QueryRefusal("FORBIDDEN", "Resource not accessible by integration")

    def _discussion_to_change(self, input):
        for repo in self.repos:
            for discussion in repo.discussions.values():
                if discussion["node_id"] == input["discussionId"]:
                    self._require(repo, "discussions", write=True)
                    discussion["updated_at"] = now()
                    return repo, discussion
        raise _missing("a node with that global id")

    def _thread_to_change(self, node_id):
        for repo in self.repos:
            for pull in repo.pulls:
                for comment in pull["review_comments"]:
                    if f"PRRT_{comment['id']}" == node_id:
                        self._require(repo, "pull-requests", write=True)
                        return repo, pull, comment
        raise _missing("a node with that global id")

    def _repository(self, repo):
        def discussions(info, **arguments):
            self._require(repo, "discussions")
            nodes = [self._discussion(repo, one) for one in repo.discussions.values()]
            return _connection(nodes)(info, **arguments)

        def discussion(info, number):
            self._require(repo, "discussions")
            if number not in repo.discussions:
                raise _missing(f"a Discussion with the number of {number}")
            return self._discussion(repo, repo.discussions[number])

        def pull_request(info, number):
            self._require(repo, "pull-requests")
            pull = repo.issues.get(number, {})
            if "head" not in pull:
                raise _missing(f"a PullRequest with the number of {number}")
            firsts = [comment for comment in pull["review_comments"] if "in_reply_to_id" not in comment]
            threads = _connection([self._thread(repo, pull, first) for first in firsts])
            return self._post(repo, pull) | {
                "number": number,
                "url": pull["html_url"],
                "reviewThreads": threads,
            }

        def listed(permission, is_pull):
            def resolve(info, **arguments):
                self._require(repo, permission)
                items = [item for item in repo.issues.values() if ("head" in item) == is_pull]
                return _connection([self._item(repo, item) for item in items])(info, **arguments)

            return resolve

        return {
            "id": shapes.repository(repo)["node_id"],
            "hasIssuesEnabled": True,
            "issues": listed("issues", is_pull=False),
            "pullRequests": listed("pull-requests", is_pull=True),
            "nameWithOwner": repo.name,
            "hasDiscussionsEnabled": bool(repo.categories),
            "discussionCategories": _connection([_category(repo, name) for name in repo.categories]),
            "discussions": discussions,
            "discussion": discussion,
            "pullRequest": pull_request,
        }

    def _post(self, repo, fields):
        user = fields["user"]
        return {
            "id": fields["node_id"],
            "databaseId": fields["id"],
            "fullDatabaseId": str(fields["id"]),
            "title": fields.get("title"),
            "body": fields["body"],
            # GraphQL gives an app's login without the ending that REST gives it.
            "author": {"__typename": user["type"], "login": user["login"].removesuffix("[bot]")},
            "authorAssociation": shapes.authored(repo, fields)["author_association"],
            "viewerDidAuthor": user["login"] == self.token.login,
            "createdAt": fields["created_at"],
            "updatedAt": fields["updated_at"],
        }

    def _item(self, repo, item):
        """Return an issue or a pull request, with what `gh issue list` and `gh pr list` commonly ask for."""
        labels = [
            {"id": f"LA_{name}", "name": name, "color": "ededed", "createdAt": item["created_at"]}
            for name in item["labels"]
        ]
        post = self._post(repo, item)
        return post | {
            "__typename": "PullRequest" if "head" in item else "Issue",
            "author": post["author"] | {"id": f"U_{item['user']['login']}"},
            "number": item["number"],
            "url": item["html_url"],
            "state": item["state"].upper(),
            "closed": item["state"] == "closed",
            "labels": _connection(labels),
            "assignees": _connection([{"id": f"U_{login}", "login": login} for login in item["assignees"]]),
        }

    def _discussion(self, repo, discussion):
        url = f"https://github.com/{repo.name}/discussions/{discussion['number']}"
        comments = [
            self._post(repo, body.fields | {"body": str(body)})
            | {"url": f"{url}#discussioncomment-{body.fields['id']}", "replies": _connection([])}
            for body in discussion["comments"]
        ]
        return self._post(repo, discussion) | {
            "number": discussion["number"],
            "url": url,
            "closed": discussion["state"] == "closed",
            "stateReason": discussion["state_reason"],
            "category": _category(repo, discussion["category"]),
            "comments": _connection(comments),
        }

    def _review_comment(self, repo, pull, comment):
        url = shapes.review_comment(repo, pull, comment)["html_url"]
        place = {"path": comment["path"], "line": comment["line"], "diffHunk": comment["diff_hunk"]}
        return self._post(repo, comment) | place | {"url": url, "outdated": comment["line"] is None}

    def _thread(self, repo, pull, first):
        comments = [
            one for one in pull["review_comments"] if one.get("in_reply_to_id", one["id"]) == first["id"]
        ]
        return {
            "id": f"PRRT_{first['id']}",
            "isResolved": first["resolved"],
            "isOutdated": first["line"] is None,
            "path": first["path"],
            "line": first["line"],
            "comments": _connection([self._review_comment(repo, pull, comment) for comment in comments]),
        }
