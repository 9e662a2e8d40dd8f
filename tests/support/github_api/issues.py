"""The endpoints for issues, and for the comments, labels, assignees and reactions of pull requests too."""

from tests.support.github_api import shapes
from tests.support.github_api.repository import Comment, now, record
from tests.support.github_api.routes import Refusal, check_texts, comment_body, invalid, not_found, one, route


def in_order(call, items):
    """Sort as the query asks. By default the newest comes first."""
    key = "updated_at" if call.query.get("sort") == "updated" else "created_at"
    is_ascending = "asc" in (call.query.get("direction"), call.query.get("order"))
    return sorted(items, key=lambda item: (item[key], item["number"]), reverse=not is_ascending)


def _names(labels):
    return [label["name"] if isinstance(label, dict) else label for label in labels]


@route("GET", "/issues", "issues")
def list_issues(call):
    labels = {name.lower() for name in call.query.get("labels", "").split(",") if name}
    found = [
        item
        for item in call.repo.issues.values()
        if call.query.get("state", "open") in ("all", item["state"])
        and item["number"] not in call.repo.deleted
        and item["updated_at"] >= call.query.get("since", "")
        and call.query.get("creator") in (None, item["user"]["login"])
        and labels <= {name.lower() for name in item["labels"]}
    ]
    return 200, [shapes.issue(call.repo, item) for item in in_order(call, found)]


@route("POST", "/issues", "issues")
def create_issue(call):
    sent = call.sent
    check_texts(sent)
    assignees = sent.get("assignees", [])
    if set(assignees) - set(call.repo.collaborators):
        raise invalid(field="assignees", code="invalid")
    labels = _names(sent.get("labels", ()))
    issue = call.repo.add_issue(sent["title"], sent.get("body"), labels, user=call.token.login)
    issue["assignees"] = assignees
    return 201, shapes.issue(call.repo, issue)


@route("GET", "/issues/{issue_number}", "issues")
def get_issue(call, issue_number):
    return 200, shapes.issue(call.repo, call.item(issue_number))


@route("PATCH", "/issues/{issue_number}")
def update_issue(call, issue_number):
    item = call.item(issue_number)
    sent = call.sent
    check_texts(sent)
    item |= {name: sent[name] for name in ("title", "body", "assignees") if name in sent}
    if "type" in sent:
        if sent["type"] not in call.repo.issue_types:
            raise invalid(field="type", code="invalid")
        item["type"] = sent["type"]
    if "labels" in sent:
        item["labels"].clear()
        call.repo.add_labels(item, _names(sent["labels"]))
    if sent.get("state", item["state"]) != item["state"]:
        call.repo.set_state(item, sent["state"], sent.get("state_reason"), call.token.login)
    item["updated_at"] = now()
    return 200, shapes.issue(call.repo, item)


@route("GET", "/issues/{issue_number}/comments")
def list_comments(call, issue_number):
    comments = shapes.comments(call.repo, call.item(issue_number))
    return 200, [comment for comment in comments if comment["updated_at"] >= call.query.get("since", "")]


@route("POST", "/issues/{issue_number}/comments")
def create_comment(call, issue_number):
    item = call.item(issue_number)
    if item.get("locked"):
        raise Refusal(403, "Unable to create comment because issue is locked.")
    comment = call.repo.add_comment(item, comment_body(call.sent), call.token.login)
    return 201, shapes.comment(call.repo, item, comment)


def _find_comment(call, comment_id):
    for item in call.repo.issues.values():
        for index, comment in enumerate(shapes.comments(call.repo, item)):
            if comment["id"] == int(comment_id):
                return call.item(item["number"]), index
    raise not_found()


@route("GET", "/issues/comments/{comment_id}")
def get_comment(call, comment_id):
    item, index = _find_comment(call, comment_id)
    return 200, shapes.comments(call.repo, item)[index]


@route("PATCH", "/issues/comments/{comment_id}")
def update_comment(call, comment_id):
    item, index = _find_comment(call, comment_id)
    fields = item["comments"][index].fields | {"updated_at": now()}
    item["comments"][index] = Comment(comment_body(call.sent), fields)
    return 200, shapes.comments(call.repo, item)[index]


def react(call, fields):
    content = call.sent["content"]
    is_new = content not in fields["reactions"]
    if is_new:
        fields["reactions"].append(content)
    return 201 if is_new else 200, record("REA", call.token.login, content=content)


@route("POST", "/issues/{issue_number}/reactions", "issues")
def react_to_issue(call, issue_number):
    return react(call, call.item(issue_number))


@route("POST", "/issues/comments/{comment_id}/reactions", "issues")
def react_to_comment(call, comment_id):
    item, index = _find_comment(call, comment_id)
    return react(call, item["comments"][index].fields)


@route("PUT", "/issues/{issue_number}/lock")
def lock_issue(call, issue_number):
    return _set_locked(call, issue_number, True)


@route("DELETE", "/issues/{issue_number}/lock")
def unlock_issue(call, issue_number):
    return _set_locked(call, issue_number, False)


def _set_locked(call, issue_number, locked):
    item = call.item(issue_number)
    if item.get("locked", False) != locked:
        item["locked"] = locked
        call.repo.add_to_history(item, "locked" if locked else "unlocked", call.token.login)
    return 204, None


@route("GET", "/issues/{issue_number}/events")
def list_events(call, issue_number):
    return 200, call.item(issue_number)["history"]


@route("GET", "/issues/{issue_number}/labels")
def list_labels(call, issue_number):
    return 200, [shapes.label(name) for name in call.item(issue_number)["labels"]]


@route("POST", "/issues/{issue_number}/labels")
def add_labels(call, issue_number):
    labels = call.sent["labels"] if isinstance(call.sent, dict) else call.sent
    item = call.item(issue_number)
    before = list(item["labels"])
    call.repo.add_labels(item, _names(labels))
    for name in item["labels"][len(before) :]:
        call.repo.add_to_history(item, "labeled", call.token.login, label={"name": name, "color": "ededed"})
    return list_labels(call, issue_number)


@route("DELETE", "/issues/{issue_number}/labels/{name}")
def remove_label(call, issue_number, name):
    labels = call.item(issue_number)["labels"]
    kept = [label for label in labels if label.lower() != name.lower()]
    if kept == labels:
        raise Refusal(404, "Label does not exist")
    labels[:] = kept
    label = {"name": name, "color": "ededed"}
    call.repo.add_to_history(call.item(issue_number), "unlabeled", call.token.login, label=label)
    return list_labels(call, issue_number)


@route("POST", "/issues/{issue_number}/assignees")
def add_assignees(call, issue_number):
    """GitHub silently ignores a person who cannot be assigned."""
    item = call.item(issue_number)
    for login in call.sent["assignees"][:10]:
        # Only a person's token can assign the coding agent, which is then listed under another name.
        is_copilot = login == "copilot-swe-agent[bot]" and not call.token.login.endswith("[bot]")
        login = "Copilot" if is_copilot else login
        if (is_copilot or login in call.repo.collaborators) and login not in item["assignees"]:
            item["assignees"].append(login)
            call.repo.add_to_history(item, "assigned", call.token.login, assignee=shapes.user(login))
    return 201, shapes.issue(call.repo, item)


@route("GET", "/issue-types")
def list_issue_types(call):
    return 200, [shapes.issue_type(name) for name in call.repo.issue_types]


@route("POST", "/issues/{issue_number}/sub_issues", "issues")
def add_sub_issue(call, issue_number):
    parent = call.item(issue_number)
    child = one(call.repo.issues.values(), id=call.sent["sub_issue_id"])
    if child.get("parent") or child is parent:
        raise invalid(
            message="Issue may not contain duplicate sub-issues and Sub issue may only have one parent"
        )
    child["parent"] = parent["number"]
    return 201, shapes.issue(call.repo, parent)
