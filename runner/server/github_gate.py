"""Holds GitHub's webhooks to the rules that a job on Actions follows, for triggers that name its events."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from runner.events.firing import GitHubEvent, why_not_allowed, why_not_wanted, why_passed_over
from runner.events.github_events import DEFAULT_ACTIONS, actions_wanted, event_name
from runner.events.paths import text_at
from runner.events.trigger import Trigger
from runner.github.api import GitHub
from runner.github.changed_files import why_not_these_files
from runner.github.pull_head import ask_if_fork
from runner.github.reactions import acknowledge
from runner.network.failure import ServiceError
from runner.outbox.approve_comment import obey_comment
from runner.outbox.deciding import DecidedRun, Decision
from runner.routine.model import Routine
from runner.server.log import ServerLog
from runner.server.spool import SpoolJob


class GitHubGate:
    """Serves one pass of the router, and asks GitHub about each sender and pull request once in that pass."""

    def __init__(self, env: Mapping[str, str], remote_url: str, log: ServerLog) -> None:
        self._github = GitHub.find(env, remote_url)
        self._log = log
        self._can_write = cache(lambda login: self._client().can_write(login))
        self._roles_of = cache(lambda login: self._client().roles_of(login))
        self._is_fork = cache(lambda number: ask_if_fork(self._client(), number))

    def apply(self, job: SpoolJob, routine: Routine, payload: Any) -> SpoolJob:
        """Return the job as pending if the event fires the routine, and otherwise as filtered or failed.

        Raises ServiceError while GitHub is out of reach, so that the event is kept and judged again.
        """
        trigger = routine.trigger
        assert trigger
        if self._github is None:
            return _failed(job, "the remote is not on GitHub; set GITHUB_REPOSITORY for the server")
        # An organisation's webhook also tells of its other repositories.
        if text_at("repository.full_name", payload).lower() != self._github.repository.lower():
            return job._replace(outcome="filtered", reason=f"it is not about {self._github.repository}")
        event = GitHubEvent(event_name(payload) or "this event", payload, text_at("sender.login", payload))
        try:
            reason = (
                why_not_wanted(trigger, event)
                or _why_not_by_default(trigger, event)
                or why_not_allowed(trigger, event, self._can_write, self._is_fork)
                or why_passed_over(trigger, event, self._roles_of)
                or why_not_these_files(trigger, event, self._client)
            )
        except ServiceError as error:
            if error.kind != "permanent":
                raise
            return _failed(job, f"GitHub did not say whether its sender may fire the routine: {error}")
        if reason:
            return job._replace(outcome="filtered", reason=reason)
        warning = (
            acknowledge(self._github, event, trigger.reaction)
            if trigger.reaction and routine.enabled
            else None
        )
        if warning:
            self._log.problem(f"{routine.name}: {warning}")
        return job._replace(outcome=None, reason=None)

    def approve(self, run_id: str, payload: Any, decide: Callable[[str, Decision], DecidedRun]) -> str:
        """Obey a comment that approves a run, and say what happened. Raises ServiceError as `apply` does."""
        repository = self._github.repository if self._github else "a repository on GitHub"
        if text_at("repository.full_name", payload).lower() != repository.lower():
            return f"it is not about {repository}"
        try:
            return obey_comment(run_id, payload, self._can_write, decide)
        except ServiceError as error:
            if error.kind != "permanent":
                raise
            return f"GitHub did not say whether its sender has write access: {error}"

    def _client(self) -> GitHub:
        if not (self._github and self._github.token):
            raise ServiceError("set GITHUB_TOKEN for the server, then replay the event", "permanent")
        return self._github


def _why_not_by_default(trigger: Trigger, event: GitHubEvent) -> str | None:
    """Leave out the actions for which GitHub itself would start no job."""
    actions = actions_wanted(trigger, event.name) or DEFAULT_ACTIONS.get(event.name)
    if actions and text_at("action", event.payload) not in actions:
        return f"without a filter on `action`, only these count: {', '.join(actions)}"
    return None


def _failed(job: SpoolJob, reason: str) -> SpoolJob:
    return job._replace(outcome="failed", status="red", reason=reason)
