"""Carries over `on`: the schedule, the inputs, commands, labels and events, and who may fire them."""

import re
from collections.abc import Sequence
from typing import Any

from runner.events.github_events import EVENTS
from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.events import ONE_TRIGGER, add_filters, carry_events, literal
from runner.importing.gh_aw.moderating import carry_locking, carry_skipped_roles
from runner.importing.gh_aw.schedule import to_cron
from runner.importing.source import CannotCarry, SourceKey, key_tree
from runner.routine.problems import FileReport

_TRIGGER = ("trigger",)
_WRITERS = {"admin", "maintainer", "write"}
# These are the places where a command can be given, by the original's name for each.
_PLACES = {
    "issues": "issue",
    "issue_comment": "issue_comment",
    "pull_request": "pull_request",
    "pull_request_comment": "pull_request_comment",
    "pull_request_review_comment": "review_comment",
    "discussion": "discussion",
    "discussion_comment": "discussion_comment",
}
_LABELLED = re.compile(r"(issue|pull_request|pull-request|discussion) labeled (.+)")
_EVENT_AND_ACTION = re.compile(r"(issue|pull_request|discussion|release) ([a-z_]+)")


def carry_triggers(root: SourceKey, draft: ImportDraft) -> None:
    on = root.get("on")
    with draft.attempt(on):
        _expand_shorthand(on, draft.name)
    with draft.attempt(on.get("schedule")):
        _carry_schedule(on.get("schedule"), draft)
    fires_itself = any(on.peek(name) for name in (*EVENTS, "schedule", "slash_command", "label_command"))
    for key in on.get("workflow_dispatch").get("inputs").children():
        with draft.attempt(key):
            _carry_input(key, draft, fires_itself)
    command = on.get("slash_command", "command")
    with draft.attempt(command, _TRIGGER):
        _carry_command(command, draft)
    with draft.attempt(on.get("label_command")):
        _carry_label(on.get("label_command"), draft)
    carry_events(on, draft)
    # An earlier version of that product has these two keys at the top of the file.
    roles = on.get("roles") or root.get("roles")
    bots = on.get("bots") or root.get("bots")
    for key, carry in (
        (roles, _carry_roles),
        (bots, _carry_bots),
        (on.get("skip-bots"), _carry_skipped_bots),
        (on.get("skip-roles"), carry_skipped_roles),
    ):
        if "trigger" in draft.fields:
            with draft.attempt(key, _TRIGGER):
                carry(key, draft)
        elif key.name != "roles" or key.value == "all":
            draft.ignore(key, "is about events, and none fires the routine")
        else:
            with draft.attempt(key):
                _roles(key)
    carry_locking(on, draft)
    with draft.attempt(on.get("reaction")):
        _carry_reaction(on.get("reaction"), draft)


def _expand_shorthand(on: SourceKey, name: str) -> None:
    """Rewrite `on: daily`, `on: /fix`, `on: [push]` and the like as the mapping that each stands for."""
    if on.is_mapping:
        return
    expanded: dict[str, Any] = {}
    for text in on.texts():
        labelled = _LABELLED.fullmatch(text)
        with_action = _EVENT_AND_ACTION.fullmatch(text)
        if text in EVENTS or text == "workflow_dispatch":
            expanded[text] = None
        elif text.startswith("/"):
            expanded["slash_command"] = text[1:]
        elif labelled:
            labels = [label.strip() for label in labelled[2].split(",")]
            expanded[_event_name(labelled[1])] = {"types": ["labeled"], "names": labels}
        elif with_action and with_action[2] in EVENTS[_event_name(with_action[1])].split():
            expanded[_event_name(with_action[1])] = {"types": [with_action[2]]}
        elif to_cron(text, name):
            expanded["schedule"] = text
        else:
            raise CannotCarry(on, f"has {text!r}, which the import cannot read; write it out as a mapping")
    on.value = key_tree(expanded, on.where, FileReport(on.file), on.line).value
    on.settled = False


def _event_name(word: str) -> str:
    return "issues" if word == "issue" else word.replace("-", "_")


def _carry_schedule(key: SourceKey, draft: ImportDraft) -> None:
    for item in key.items():
        text = (item.get("cron") if item.is_mapping else item).text()
        zone = item.get("timezone").text() if item.is_mapping else ""
        cron = to_cron(text, draft.name)
        if cron is None:
            draft.leave(item, f"has {text!r}, which the import cannot read; write it as cron")
        elif "schedule" in draft.fields:
            draft.leave(item, f"has a second line, {text!r}, and a routine has one; join them, or copy it")
        else:
            draft.fields["schedule"] = cron
            draft.fields["timezone"] = zone or "UTC"


def _carry_input(key: SourceKey, draft: ImportDraft, fires_itself: bool) -> None:
    key.opened = True
    settings: dict[str, Any] = {}
    if key.get("description").text():
        settings["description"] = key.get("description").text()
    kind = key.get("type").choice("string", "boolean", "number", "choice", "environment")
    if kind in ("boolean", "number"):
        settings["type"] = kind
    if key.get("options").texts():
        settings["choices"] = key.get("options").texts()
    default = key.get("default").text()
    is_required = key.get("required").flag()
    # A schedule or an event gives no inputs, and there even a required one is empty.
    if default or not is_required or fires_itself:
        settings["default"] = default or ("false" if kind == "boolean" else "")
    draft.section("inputs")[key.name] = settings or None


def _names(key: SourceKey, default: str) -> Sequence[str]:
    return (key.get("name", "names") if key.is_mapping else key).texts() or [default]


def _carry_command(key: SourceKey, draft: ImportDraft) -> None:
    if not key:
        return
    names = _names(key, draft.name)
    if "*" in names[0]:
        raise CannotCarry(key, "has a wildcard, and a routine answers one command")
    if names[1:]:
        draft.leave(key.get("name"), f"has several commands, and the routine answers only /{names[0]}")
    events = key.get("events").texts()
    if not events or "*" in events:
        events = list(_PLACES)
    if not set(events) <= _PLACES.keys():
        raise CannotCarry(key.get("events"), f"should list some of {', '.join(_PLACES)}")
    draft.fields["trigger"] = {"command": names[0], "places": [_PLACES[event] for event in events]}
    draft.leave_unread(key, _TRIGGER)


def _carry_label(key: SourceKey, draft: ImportDraft) -> None:
    if not key:
        return
    if "trigger" in draft.fields:
        raise CannotCarry(key, ONE_TRIGGER)
    names = _names(key, draft.name)
    events = set(key.get("events").texts()) - {"*"} or {"issues", "pull_request", "discussion"}
    if not events & {"issues", "pull_request"}:
        raise CannotCarry(
            key.get("events"), "has no issues or pull requests, where a label can fire a routine"
        )
    draft.fields["trigger"] = {"label": names[0]}
    if "issues" not in events:
        add_filters(draft, "pull_request != null")
    if "pull_request" not in events:
        add_filters(draft, "issue != null")
    if "discussion" in events:
        draft.leave(key.get("events"), "includes discussions, where a label fires no routine")
    if names[1:]:
        draft.leave(key.get("name", "names"), f"has several labels, and only {names[0]} fires the routine")
    if key.get("remove_label").flag(default=True):
        draft.leave(key.get("remove_label"), "takes the label off at the start; see `remove_labels`")
    draft.leave_unread(key, _TRIGGER)


def _roles(key: SourceKey) -> set[str]:
    roles = {"maintainer" if role == "maintain" else role for role in key.texts()} or _WRITERS
    if "all" not in roles and not roles >= _WRITERS:
        raise CannotCarry(key, "admits only some of those with write access, and a routine admits them all")
    return roles


def _carry_roles(key: SourceKey, draft: ImportDraft) -> None:
    roles = _roles(key)
    if "all" in roles:
        draft.section("trigger")["from"] = "anyone"
    elif roles != _WRITERS:
        draft.leave(
            key, f"also admits {', '.join(sorted(roles - _WRITERS))}; a routine admits writers or all"
        )


def _carry_bots(key: SourceKey, draft: ImportDraft) -> None:
    if key.texts():
        draft.section("trigger")["bots"] = [name.removesuffix("[bot]") for name in key.texts()]


def _carry_skipped_bots(key: SourceKey, draft: ImportDraft) -> None:
    for name in key.texts():
        login = name.removesuffix("[bot]")
        add_filters(draft, *(f"sender.login != {literal(each)}" for each in (login, f"{login}[bot]")))


def _carry_reaction(key: SourceKey, draft: ImportDraft) -> None:
    trigger = draft.fields.get("trigger")
    if not trigger:
        draft.ignore(key, "goes on the item that fired the run, and no event fires the routine")
    elif key.text() not in ("", "none" if "github" in trigger else "eyes"):
        trigger["reaction"] = {"1": "+1"}.get(key.text(), key.text())
