"""Posts to Linear, either as a new ticket for each post or as comments on one issue.

The runner chooses the id of everything that it creates, so Linear refuses a second copy.
"""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner import clock
from runner.channels.base import Channel, PostPart, before_posting
from runner.channels.message import STANDING_BODY
from runner.clock import Deadline
from runner.markup.file_links import FileLink
from runner.network import http
from runner.network.failure import ServiceError
from runner.own_post_marks import marked_id

API_URL = "https://api.linear.app/graphql"

CREATE_ISSUE = "mutation CreateIssue($input: IssueCreateInput!) { issueCreate(input: $input) { success } }"
CREATE_COMMENT = (
    "mutation CreateComment($input: CommentCreateInput!) { commentCreate(input: $input) { success } }"
)
UPLOAD_FILE = """mutation UploadFile($contentType: String!, $filename: String!, $size: Int!) {
  fileUpload(contentType: $contentType, filename: $filename, size: $size) {
    success uploadFile { uploadUrl assetUrl headers { key value } }
  }
}"""
FIND_ISSUE = "query FindIssue($filter: IssueFilter) { issues(filter: $filter, first: 1) { nodes { id } } }"
FIND_TEAMS = (
    "query FindTeams($filter: TeamFilter) { teams(filter: $filter, first: 250) { nodes { id key } } }"
)
FIND_PROJECTS = """query FindProjects($filter: ProjectFilter) {
  projects(filter: $filter, first: 2) { nodes { id teams(first: 50) { nodes { id key } } } }
}"""


class LinearTicket(Channel):
    """Opens a ticket for each post. Any further parts become comments on it."""

    max_part_size = 50_000  # Linear publishes no limit.
    markup = "LinearMarkdown"
    drops_duplicates = True
    shows_title = True
    max_upload_bytes = 10 * 2**20

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        if part.thread:
            return self.comment(part.thread, part, deadline)
        title = part.message.title(self.settings.get("ticketPrefix"))
        return self.create_issue(part, title, part.text, self.team_and_project(deadline), deadline)

    def upload(self, part: PostPart, deadline: Deadline) -> str | None:
        """Put the file in the workspace's private storage, and add a comment that shows it."""
        [file] = part.files
        content = file.content(deadline)
        with before_posting():
            description = {"contentType": file.media_type, "filename": file.name, "size": len(content)}
            ticket = self.call(UPLOAD_FILE, description, deadline)["uploadFile"]
            headers = {"content-type": file.media_type, "cache-control": "public, max-age=31536000"}
            headers.update({header["key"].lower(): header["value"] for header in ticket["headers"]})
            reply = http.request(
                "PUT", ticket["uploadUrl"], content=content, headers=headers, deadline=deadline
            )
            if not reply.ok:
                raise reply.error()
        url = ticket["assetUrl"]
        link = FileLink(file.name, url, embed_url=url if file.is_picture else None)
        return self.send(replace(part, text=self.renderer({"file": link})("![](file)")), deadline)

    def create_issue(
        self, part: PostPart, title: str, body: str, owner_ids: Mapping[str, str], deadline: Deadline
    ) -> str:
        issue = {"id": _stable_id(part, "issue"), "title": title, "description": body, **owner_ids}
        self.call(CREATE_ISSUE, {"input": issue}, deadline)
        return issue["id"]

    def comment(self, issue: str, part: PostPart, deadline: Deadline) -> str:
        comment = {"id": _stable_id(part, "comment"), "issueId": issue, "body": part.text}
        self.call(CREATE_COMMENT, {"input": comment}, deadline)
        return issue

    def team_and_project(self, deadline: Deadline) -> dict[str, str]:
        """Look up the `teamId` for a new issue, and its `projectId` if the settings name a project."""
        team = self.settings.get("team")
        project = self.settings.get("project")
        owner_ids = {}
        teams = None
        if project:
            projects = self.find(FIND_PROJECTS, _name_filter(project, "name", "slugId"), deadline)
            if len(projects) != 1:
                how_many = "several projects" if projects else "no project"
                raise ServiceError(f"Linear has {how_many} called {project!r}; mend `project`", "permanent")
            owner_ids["projectId"] = projects[0]["id"]
            teams = projects[0]["teams"]["nodes"]
        if team or not teams:
            team_filter = _name_filter(team, "key", "name") if team else {}
            teams = self.find(FIND_TEAMS, team_filter, deadline)
        if not teams:
            raise ServiceError(f"Linear shows this key no team called {team!r}; mend `team`", "permanent")
        # A prefix such as "ENG" says which team is meant. Within a project, any of its teams will do.
        teams = [node for node in teams if node["key"] == self.settings.get("ticketPrefix")] or teams
        if len(teams) > 1 and not project:
            keys = ", ".join(node["key"] for node in teams)
            raise ServiceError(f"Set `team` or `project`: Linear has several teams ({keys})", "permanent")
        return {**owner_ids, "teamId": teams[0]["id"]}

    def find(self, query: str, where: Mapping[str, Any], deadline: Deadline) -> list[Any]:
        with before_posting():
            return list(self.call(query, {"filter": where}, deadline)["nodes"])

    def call(self, query: str, variables: Mapping[str, Any], deadline: Deadline) -> Any:
        """Run a query or a mutation, and return the one field that it asks for. A duplicate returns None."""
        token = self.settings["token"]
        reply = http.request(
            "POST",
            self.settings.get("apiUrl", API_URL),
            json={"query": query, "variables": variables},
            headers={"Authorization": f"Bearer {token}" if token.startswith("lin_oauth_") else token},
            deadline=deadline,
        )
        errors = reply.field("errors")
        if errors:
            if "input" in variables and _is_duplicate(errors[0]):
                return None
            raise self._error(reply, errors[0])
        data = reply.field("data") or {}
        answer = next(iter(data.values()), None)
        if not reply.ok or not answer or answer.get("success") is False:
            raise reply.error(remedy=f"Check the key in {self.source_of('token')}")
        return answer

    def _error(self, reply: http.HttpResponse, error: Mapping[str, Any]) -> ServiceError:
        code, reason = _code_and_reason(error)
        if code == "RATELIMITED":
            reset_ms = http.parse_seconds(reply.headers.get("x-ratelimit-requests-reset"))
            # The allowance refills steadily, so there is no need to wait until it is full.
            wait = min(reset_ms / 1000 - clock.now().timestamp(), 60) if reset_ms else None
            return reply.error(reason, kind="temporary", wait=reply.retry_after or wait)
        if reply.status >= 500 or code == "INTERNAL_SERVER_ERROR":
            return reply.error(reason, kind="unknown")
        if code in ("AUTHENTICATION_ERROR", "FORBIDDEN"):
            return reply.error(reason, f"Check the key in {self.source_of('token')}", kind="permanent")
        return reply.error(reason, "Check the channel's issue, team and project", kind="permanent")


class LinearComment(LinearTicket):
    """Comments on the issue that the settings name, or else on the routine's standing issue."""

    reuses_thread = True
    shows_title = False

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        issue = self.settings.get("issue")
        if issue:
            self.comment(str(issue), part, deadline)
            return None
        return self.comment(part.thread or self._standing_issue(part, deadline), part, deadline)

    def _standing_issue(self, part: PostPart, deadline: Deadline) -> str:
        """Return the id of the routine's standing issue, which is opened now if there is none."""
        title = part.message.standing_title(self.settings.get("ticketPrefix"))
        owner_ids = self.team_and_project(deadline)
        where = {"title": {"eq": title}, "team": {"id": {"eq": owner_ids["teamId"]}}}
        issues = self.find(FIND_ISSUE, where, deadline)
        if issues:
            return str(issues[0]["id"])
        with before_posting():
            return self.create_issue(part, title, STANDING_BODY, owner_ids, deadline)


def _stable_id(part: PostPart, what: str) -> str:
    """Return the id for the part's issue or comment. It is the same on every attempt."""
    return marked_id(f"{part.message.id}/{part.index}/{what}")


def _name_filter(name: str, *fields: str) -> dict[str, Any]:
    """Return a filter that matches `name` as an id if it is a UUID, and otherwise in any of `fields`."""
    try:
        return {"id": {"eq": str(uuid.UUID(name))}}
    except ValueError:
        return {"or": [{field: {"eqIgnoreCase": name}} for field in fields]}


def _code_and_reason(error: Mapping[str, Any]) -> tuple[str | None, str]:
    details = error.get("extensions") or {}
    return details.get("code"), str(details.get("userPresentableMessage") or error.get("message"))


def _is_duplicate(error: Mapping[str, Any]) -> bool:
    _, reason = _code_and_reason(error)
    return "conflict on insert" in str(error.get("message")).lower() or "already exists" in reason
