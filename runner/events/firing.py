"""Decides whether a GitHub event fires a trigger, and whether its sender may do that.

Actions and the server both ask here, so the same rules hold on each.
"""

import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from runner.events.commands import command_args, with_command
from runner.events.filters import first_failing
from runner.events.github_events import actions_wanted
from runner.events.paths import look_up, text_at
from runner.events.places import place_of
from runner.events.trigger import Trigger

# Only someone with write access can cause these. Their sender is often an app or a deploy key, with no role.
_NEED_WRITE_ACCESS = frozenset(
    {
        "branch_protection_rule",
        "create",
        "delete",
        "deployment",
        "deployment_status",
        "label",
        "merge_group",
        "milestone",
        "page_build",
        "public",
        "push",
        "registry_package",
        "release",
        "repository_dispatch",
    }
)
# A workflow that one of these started on our own branch goes back to a writer too. A stranger's comment can
# also start a workflow on our own branch, and then the sender is checked.
_TRUSTED_STARTS = _NEED_WRITE_ACCESS | {"pull_request", "schedule", "workflow_dispatch"}
_FLEET_WORKFLOW = re.compile(r"\.github/workflows/routines?-[^/]+\.yml(?:@.*)?")
_ONLY_ON_REQUEST = (
    "a pull request from a fork runs only on a command or a label from someone with write access"
)


class GitHubEvent(NamedTuple):
    name: str  # This is GitHub's name for the event, such as "issue_comment".
    payload: Any
    sender: str  # This is the login of whoever caused it.


def why_not_wanted(trigger: Trigger, event: GitHubEvent) -> str | None:
    """Return why the trigger does not ask for this event, whoever sent it, or None if it does."""
    payload = event.payload
    if event.name not in trigger.github:
        return f"the default branch does not list {event.name} in its trigger"
    if trigger.command and command_args(trigger.command, payload) is None:
        return f"the comment does not start with /{trigger.command}"
    if trigger.command and place_of(event.name, payload) not in trigger.places:
        return f"its trigger takes the command only in: {', '.join(trigger.places)}"
    if trigger.label and text_at("label.name", payload).casefold() != trigger.label.casefold():
        return f"the event is not about the label {trigger.label}"
    if trigger.lock and text_at("action", payload) in ("locked", "unlocked"):
        return "each of its runs locks and unlocks the issue, so those events would fire it for ever"
    failing = first_failing(trigger.filters, with_command(trigger.command, payload))
    if failing:
        return f"the event does not pass the filter {failing}"
    if trigger.is_request or event.name == "workflow_run":
        actions = actions_wanted(trigger, event.name) or []
        if text_at("action", payload) not in actions:
            return f"the event's action is not {' or '.join(actions)}"
    return _why_not_this_run(trigger, payload) if event.name == "workflow_run" else None


def why_not_allowed(
    trigger: Trigger, event: GitHubEvent, can_write: Callable[[str], bool], is_fork: Callable[[int], bool]
) -> str | None:
    """Return why the sender may not fire the trigger, or None if they may.

    `can_write` asks GitHub about a login, and `is_fork` about a pull request's number. Each is called only if
    nothing else settles the matter.
    """
    commented_pull = _commented_pull(event)
    if not trigger.forks and (commented_pull or is_from_a_fork(event)):
        if trigger.is_request and event.sender and can_write(event.sender):
            return None
        if not commented_pull or is_fork(commented_pull):
            return _ONLY_ON_REQUEST
    if trigger.anyone or event.sender.lower() in trigger.bots or _needed_write_access(event):
        return None
    if event.sender and can_write(event.sender):
        return None
    if event.sender.endswith("[bot]"):
        remedy = f"`bots: [{event.sender.removesuffix('[bot]')}]` in its trigger would let that app start it"
    else:
        remedy = "`from: anyone` in its trigger would let anyone start it"
    return f"{event.sender} has no write access; {remedy}"


def why_passed_over(
    trigger: Trigger, event: GitHubEvent, roles_of: Callable[[str], Collection[str]]
) -> str | None:
    """Return why `skip_roles` passes over the sender, or None. `roles_of` asks GitHub about a login."""
    roles = roles_of(event.sender) if trigger.skip_roles and event.sender else ()
    role = next((role for role in trigger.skip_roles if role in roles), None)
    return f"{event.sender} has the role {role}, which is in `skip_roles`" if role else None


def is_from_a_fork(event: GitHubEvent) -> bool:
    """Return whether this is a pull request's event, and its head is in another repository or is gone.

    An `issue_comment` event does not say where a pull request's head is, so this is false for it.
    """
    if not event.name.startswith("pull_request"):
        return False
    head = text_at("pull_request.head.repo.full_name", event.payload)
    return not head or head != text_at("pull_request.base.repo.full_name", event.payload)


def _commented_pull(event: GitHubEvent) -> int | None:
    """Return the pull request's number, if the event is a comment on a pull request's conversation."""
    number = look_up("issue.number", event.payload)
    is_pull = isinstance(look_up("issue.pull_request", event.payload), dict)
    return number if is_pull and isinstance(number, int) else None


def _why_not_this_run(trigger: Trigger, payload: Any) -> str | None:
    # A run's own `name` is its title if the workflow sets `run-name`.
    name = text_at("workflow.name", payload) or text_at("workflow_run.name", payload)
    if name.casefold() not in map(str.casefold, trigger.workflows):
        return "its trigger does not list that workflow"
    if _FLEET_WORKFLOW.fullmatch(text_at("workflow.path", payload) or text_at("workflow_run.path", payload)):
        return "it tells of one of the fleet's own workflows"
    head = text_at("workflow_run.head_repository.full_name", payload)
    if not head or head != text_at("repository.full_name", payload):
        return "that workflow ran on a fork's branch"
    return None


def _needed_write_access(event: GitHubEvent) -> bool:
    if event.name == "workflow_run":
        return text_at("workflow_run.event", event.payload) in _TRUSTED_STARTS
    return event.name in _NEED_WRITE_ACCESS
