"""Posts to GitHub, either as a new issue for each post or as comments on one issue."""

from collections.abc import Iterator
from functools import cached_property

from runner.channels.base import Channel, PostPart, before_posting
from runner.channels.message import STANDING_BODY
from runner.clock import Deadline
from runner.github.api import API_URL, GitHub
from runner.github.names import repository_slug
from runner.markup.mentions import inert
from runner.own_post_marks import MARK_LENGTH

_TRUSTED_AUTHORS = ("OWNER", "MEMBER", "COLLABORATOR")


class GitHubIssue(Channel):
    """Opens an issue for each post. Any further parts become comments on it."""

    max_part_size = 65536 - MARK_LENGTH
    drops_duplicates = True
    shows_title = True

    def check_settings(self) -> Iterator[str]:
        if not self.repository:
            yield 'the remote is not on GitHub; give the channel a "repo", such as "acme/ops"'

    @cached_property
    def repository(self) -> str:
        return self.settings.get("repo") or repository_slug(self.env, self.remote_url) or ""

    def api(self, deadline: Deadline) -> GitHub:
        url = self.settings.get("apiUrl") or self.env.get("GITHUB_API_URL") or API_URL
        return GitHub(self.repository, self.settings["token"], url, deadline)

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        if part.thread:
            self.api(deadline).comment(int(part.thread), part.text, part.tried_since)
            return part.thread
        title = inert(part.message.title(self.settings.get("ticketPrefix")))
        labels = self.list_setting("labels")
        return str(self.api(deadline).create_issue(title, part.text, labels, part.tried_since))


class GitHubComment(GitHubIssue):
    """Comments on the issue that the settings name, or else on the routine's standing issue."""

    reuses_thread = True
    shows_title = False

    @property
    def issue(self) -> str:
        return str(self.settings.get("issue", "")).removeprefix("#")

    def check_settings(self) -> Iterator[str]:
        yield from super().check_settings()
        if self.issue and not self.issue.isdecimal():
            yield f"issue must be a number, such as 12, not {self.issue!r}"

    def send(self, part: PostPart, deadline: Deadline) -> str | None:
        api = self.api(deadline)
        issue = self.issue or part.thread or self._standing_issue(api, part)
        api.comment(int(issue), part.text, part.tried_since)
        return None if self.issue else issue

    def _standing_issue(self, api: GitHub, part: PostPart) -> str:
        """Return the number of the routine's standing issue, which is opened now if there is none."""
        title = inert(part.message.standing_title(self.settings.get("ticketPrefix")))
        with before_posting():
            for issue in api.open_issues():
                # Anyone can open an issue with our title in a public repository.
                association = issue.get("author_association")
                is_trusted = association in _TRUSTED_AUTHORS or issue["user"]["type"] == "Bot"
                if issue["title"] == title and is_trusted and "pull_request" not in issue:
                    return str(issue["number"])
            return str(api.create_issue(title, STANDING_BODY, self.list_setting("labels")))
