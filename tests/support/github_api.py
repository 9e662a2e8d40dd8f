"""A loopback stand-in for GitHub's REST API, for one repository. To add an endpoint, add to ROUTES."""

import re
from urllib.parse import unquote

from tests.support.service import Service

TOKEN = "dummy-github-token"
LONGEST_BODY, LONGEST_TITLE = 65536, 256
NOT_FOUND = 404, {"message": "Not Found"}

# Method, path under /repos/OWNER/NAME, handler, and the permission that a write needs.
ROUTES = [
    ("GET", r"", "_repository", None),
    ("GET", r"/collaborators/([^/]+)/permission", "_permission", None),
    ("GET", r"/issues", "_list_issues", None),
    ("POST", r"/issues", "_create_issue", "issues"),
    ("GET", r"/issues/(\d+)/comments", "_list_comments", None),
    ("POST", r"/issues/(\d+)/comments", "_comment", "issues"),
    ("GET", r"/pulls", "_list_pulls", None),
    ("POST", r"/pulls", "_create_pull", "pull-requests"),
    ("POST", r"/actions/workflows/([^/]+)/dispatches", "_dispatch", "actions"),
]


def invalid(**detail):
    return 422, {"message": "Validation Failed", "errors": [{"code": "custom", **detail}]}


class GitHubApi(Service):
    """With `origin`, branches and workflow files must exist in that bare repository."""

    def __init__(self, *faults, origin=None, private=True, repository="acme/ops", **options):
        super().__init__(*faults, **options)
        self.origin = origin
        self.private = private
        self.repository = repository
        self.writable = {"issues", "pull-requests", "actions"}  # What the token may write.
        self.collaborators = {}  # Login to role: admin, maintain, write, triage or read.
        self.issues = {}  # By number; each has "comments", a list of bodies.
        self.deleted = set()
        self.pulls = []
        self.dispatches = []  # {workflow, ref, inputs}
        self._numbers = 0

    @property
    def env(self):
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN, "GITHUB_REPOSITORY": self.repository}

    def add_issue(self, title, body="", labels=(), user_type="Bot"):
        self._numbers += 1
        self.issues[self._numbers] = {
            "number": self._numbers,
            "title": title,
            "body": body,
            "labels": list(labels),
            "state": "open",
            "user": {"type": user_type},
            "author_association": "NONE",
            "comments": [],
        }
        return self.issues[self._numbers]

    def rate_limit(self, seconds):
        return 403, {"message": "You have exceeded a secondary rate limit."}, {"Retry-After": str(seconds)}

    def answer(self, request):
        credential = request.headers.get("authorization")
        if "user-agent" not in request.headers:
            return 403, "Request forbidden by administrative rules."
        if credential not in (None, f"Bearer {TOKEN}", f"token {TOKEN}"):
            return 401, {"message": "Bad credentials"}
        if self.private and not credential:
            return NOT_FOUND
        for method, path, handler, permission in ROUTES:
            found = re.fullmatch(f"/repos/{re.escape(self.repository)}{path}", request.path)
            if found and method == request.method:
                if not credential and (permission or handler == "_permission"):
                    return 401, {"message": "Requires authentication"}
                if permission and permission not in self.writable:
                    return 403, {"message": "Resource not accessible by integration"}
                return getattr(self, handler)(request, *map(unquote, found.groups()))
        return NOT_FOUND

    def _repository(self, request):
        visibility = "private" if self.private else "public"
        return 200, {"private": self.private, "visibility": visibility, "default_branch": "main"}

    def _permission(self, request, login):
        role = self.collaborators.get(login, "none" if self.private else "read")
        return 200, {"permission": {"maintain": "write", "triage": "read"}.get(role, role), "role_name": role}

    def _list_issues(self, request):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        found = [issue for issue in reversed(self.issues.values()) if issue["state"] == "open"]
        return 200, found[(page - 1) * size : page * size]

    def _create_issue(self, request):
        sent = request.json
        return _refusal(sent) or (
            201,
            self.add_issue(sent["title"], sent.get("body"), sent.get("labels", ())),
        )

    def _list_comments(self, request, number):
        issue = self.issues.get(int(number))
        return (200, [{"body": body} for body in issue["comments"]]) if issue else NOT_FOUND

    def _comment(self, request, number):
        if int(number) in self.deleted:
            return 410, {"message": "This issue was deleted"}
        if int(number) not in self.issues:
            return NOT_FOUND
        body = request.json.get("body", "")
        if not body.strip() or len(body) > LONGEST_BODY:
            return invalid(field="body", message="Body is blank or too long (maximum is 65536 characters)")
        self.issues[int(number)]["comments"].append(body)
        return 201, {"id": len(self.requests), "body": body}

    def _list_pulls(self, request):
        head, state = request.query.get("head"), request.query.get("state", "open")
        return 200, [
            pull
            for pull in self.pulls
            if state in ("all", pull["state"]) and (":" not in (head or "") or pull["head"]["label"] == head)
        ]

    def _create_pull(self, request):
        sent = request.json
        if refusal := _refusal(sent):
            return refusal
        for side in ("head", "base"):
            if not sent.get(side) or not self._has(f"refs/heads/{sent[side]}"):
                return invalid(field=side, code="invalid")
        label = f"{self.repository.partition('/')[0]}:{sent['head']}"
        if any(pull["head"]["label"] == label and pull["state"] == "open" for pull in self.pulls):
            return invalid(message=f"A pull request already exists for {label}.")
        if self.origin and not self.origin.git("rev-list", f"{sent['base']}..{sent['head']}"):
            return invalid(message=f"No commits between {sent['base']} and {sent['head']}")
        self._numbers += 1
        pull = {
            **sent,
            "number": self._numbers,
            "state": "open",
            "head": {"ref": sent["head"], "label": label},
            "base": {"ref": sent["base"]},
            "html_url": f"https://github.com/{self.repository}/pull/{self._numbers}",
        }
        self.pulls.append(pull)
        return 201, pull

    def _dispatch(self, request, workflow):
        ref, path = request.json.get("ref"), f".github/workflows/{workflow}"
        if not self._has(f"HEAD:{path}"):
            return NOT_FOUND
        if not ref or not self._has(ref):
            return 422, {"message": f"No ref found for: {ref}"}
        if self.origin and "workflow_dispatch" not in self.origin.read(path, ref):
            return 422, {"message": "Workflow does not have 'workflow_dispatch' trigger"}
        self.dispatches.append({"workflow": workflow, "ref": ref, "inputs": request.json.get("inputs", {})})
        return 204, ""

    def _has(self, revision):
        return not self.origin or not self.origin.run("git", "cat-file", "-e", revision).returncode


def _refusal(sent):
    if not sent.get("title", "").strip():
        return invalid(field="title", code="missing_field")
    for field, longest in (("title", LONGEST_TITLE), ("body", LONGEST_BODY)):
        if len(sent.get(field) or "") > longest:
            return invalid(field=field, message=f"{field} is too long (maximum is {longest} characters)")
    return None
