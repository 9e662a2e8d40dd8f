"""Checks staged writes against what a case says of GitHub, and sends nothing.

The checks are the real ones. Where the case is silent, whatever a write refers to is taken to exist.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from runner.events.paths import text_at
from runner.github.access import GitHubAccess
from runner.github.api import GitHub
from runner.github.grants import GitHubGrants
from runner.github.items import fired_item
from runner.github.writes.action import StagedWrite
from runner.github.writes.authorship import ACTIONS_LOGIN
from runner.github.writes.run_facts import run_facts
from runner.github.writes.stager import WriteStager
from runner.network.failure import ServiceError
from runner.network.http import HttpResponse
from runner.redact import Redactor
from runner.routine.cases import Case

_ANY_LINE = "@@ -1,1000000000 +1,1000000000 @@"


def with_repository(payload: Any, repository: str) -> Any:
    """Return the event with its repository's name, which a case may leave out."""
    if not isinstance(payload, dict) or "repository" in payload:
        return payload
    return {**payload, "repository": {"full_name": repository}}


def open_recorded_stager(
    case: Case, grants: GitHubGrants, repository: str, redactor: Redactor
) -> WriteStager:
    payload = with_repository(case.payload, repository)
    client = _RecordedClient(text_at("repository.full_name", payload) or repository, None, case=case)
    run = run_facts("eval", client.repository, {})
    return _RecordedStager(GitHubAccess(grants, client, fired_item(payload)), redactor, run=run)


class _RecordedStager(WriteStager):
    def _checked(self, name: str, arguments: Mapping[str, Any]) -> StagedWrite:
        """Tell the client which write it is asked about. The stager's lock is held."""
        access = self.access
        assert isinstance(access.own, _RecordedClient)
        fired = access.item.number if access.item else 0
        asked = {"number": fired, **arguments, "action": name, "grant": access.grants.write[name]}
        self.access = replace(access, own=replace(access.own, asked=asked))
        return super()._checked(name, arguments)


@dataclass(frozen=True, kw_only=True)
class _RecordedClient(GitHub):
    """Answers the requests that the checks of one write make. `asked` has that write's arguments."""

    case: Case
    asked: Mapping[str, Any] = field(default_factory=dict)

    def call(self, method: str, path: str = "", body: Any = None, **params: str) -> Any:
        if params.get("page", "1") != "1":
            return []
        match path.split("/")[1:]:
            case []:
                return {"has_issues": True, "default_branch": "main", "html_url": self._url}
            case ["labels"]:
                names = self.asked.get("labels", ()) if self.case.labels is None else self.case.labels
                return [{"name": name} for name in names]
            case ["issue-types"]:
                return [{"name": self.asked["type"]}]
            case ["issues", "comments", _]:
                issue_url = f"{self._url}/issues/{self.asked['number']}"
                return {"issue_url": issue_url, "html_url": issue_url, "node_id": ""}
            case ["issues", number]:
                return self._item(int(number))
            case ["pulls", "comments", _]:
                return {"pull_request_url": f"{self._url}/pulls/{self.asked['number']}"}
            case ["pulls", number]:
                return self._pull(int(number))
            case ["pulls", _, "files"]:
                commented = {comment["path"]: _ANY_LINE for comment in self.asked.get("comments", ())}
                patches = commented if self.case.patches is None else self.case.patches
                return [{"filename": name, "patch": patch} for name, patch in patches.items()]
            case ["assignees", _] | ["actions", "workflows", _]:
                return {"state": "active"}
        return super().call(method, path, body, **params)

    def login(self) -> str:
        return ACTIONS_LOGIN

    def graphql(self, query: str, variables: Mapping[str, Any] | None = None) -> Any:
        category = self.asked["grant"].category
        repository = {
            "id": "",
            "hasDiscussionsEnabled": True,
            "discussionCategories": {"nodes": [{"id": "", "name": category, "slug": category}]},
            "discussion": {"id": "", "url": self._url, "title": "", "closed": False},
        }
        return {"repository": repository}

    def _send(
        self, method: str, url: str, body: Any, params: Mapping[str, str], accept: str | None = None
    ) -> HttpResponse:
        raise ServiceError("Nothing is available for that call.", "permanent")

    @property
    def _url(self) -> str:
        return f"https://github.com/{self.repository}"

    def _item(self, number: int) -> dict[str, Any]:
        """Return an item that the write can go to, with whatever the event says of it."""
        grant = self.asked["grant"]
        item = {
            "state": "closed" if self.asked["action"] == "reopen_issue" else "open",
            "title": grant.required_title_prefix,
            "body": "",
            "html_url": f"{self._url}/issues/{number}",
            "labels": [{"name": name} for name in (*self.asked.get("labels", ()), *grant.required_labels)],
        }
        payload = self.case.payload if isinstance(self.case.payload, dict) else {}
        for key in ("issue", "pull_request"):
            if isinstance(payload.get(key), dict) and payload[key].get("number") == number:
                item |= payload[key]
        return item

    def _pull(self, number: int) -> dict[str, Any]:
        pull = self._item(number)
        repository = {"full_name": self.repository}
        pull["head"] = {"sha": "0" * 40, "ref": f"pull-{number}", "repo": repository, **pull.get("head", {})}
        pull["base"] = {"repo": repository, **pull.get("base", {})}
        return {"maintainer_can_modify": True, **pull}
