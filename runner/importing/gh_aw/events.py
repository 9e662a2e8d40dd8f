"""Turns the GitHub events under `on` into one trigger, whose filters let through no more than they did."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from runner.events.changed_paths import EVENTS_WITH_PATHS, is_path_pattern
from runner.events.github_events import DEFAULT_ACTIONS, EVENTS
from runner.importing.draft import ImportDraft
from runner.importing.source import CannotCarry, SourceKey

ONE_TRIGGER = "cannot share the routine's one trigger with the rest; give it a routine of its own"
# These keys of an event keep none of its occurrences out, and are dealt with later.
_NOT_FILTERS = ("forks", "lock-for-agent")
# To GitHub, the `**` of `**.md` or `docs/**.md` stands for any folders and the start of a name.
_ANY_NAME_BELOW = re.compile(r"(?<![^/!])\*\*(?=[^/*]+$)")
_GLOB = re.compile(r"[*?+\[!]")
# A filter on branches looks at this path of the event, where the branch's name has this prefix.
_BRANCH_PATHS = {
    "push": ("ref", "refs/heads/"),
    "pull_request": ("pull_request.base.ref", ""),
    "workflow_run": ("workflow_run.head_branch", ""),
}


class _SourceEvent(NamedTuple):
    key: SourceKey
    actions: Sequence[str]  # This is empty if the event's default applies.
    filters: list[str]
    paths: Sequence[str]


def literal(value: object) -> str:
    """Return a value as a filter writes it."""
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return json.dumps(value)


def one_of(path: str, values: Sequence[object]) -> str:
    """Return a filter that holds if the path has one of the values."""
    if len(values) == 1:
        return f"{path} == {literal(values[0])}"
    return f"{path} in [{', '.join(map(literal, values))}]"


def carry_events(on: SourceKey, draft: ImportDraft) -> None:
    """Set `trigger` to as many of the events as can share one. Any other is reported, and fires nothing."""
    chosen: list[_SourceEvent] = []
    for key in on.children():
        if key.name not in EVENTS:
            continue
        key.opened = True
        with draft.attempt(key):
            event = _read_event(key)
            for stray in key.unread():
                if stray.name in _NOT_FILTERS:
                    continue
                raise CannotCarry(stray, f"has no counterpart in a filter, so {key.name} fires nothing")
            if "trigger" in draft.fields or not _can_share([*chosen, event]):
                raise CannotCarry(key, ONE_TRIGGER)
            chosen.append(event)
    if not chosen:
        return
    names = [event.key.name for event in chosen]
    trigger: dict[str, Any] = {"github": names[0] if len(names) == 1 else names}
    if "workflow_run" in names:
        trigger["workflows"] = on.get("workflow_run").get("workflows").texts()
    paths = next((event.paths for event in chosen if event.paths), None)
    if paths:
        trigger["paths"] = paths
    draft.fields["trigger"] = trigger
    if any(event.actions for event in chosen):
        add_filters(draft, one_of("action", _all_actions(chosen)))
    add_filters(draft, *chosen[0].filters)


def add_filters(draft: ImportDraft, *filters: str) -> None:
    if filters:
        draft.section("trigger").setdefault("filter", []).extend(filters)


def _wanted_actions(event: _SourceEvent) -> Sequence[str | None]:
    name = event.key.name
    return event.actions or DEFAULT_ACTIONS.get(name) or EVENTS[name].split() or [None]


def _all_actions(events: Sequence[_SourceEvent]) -> list[str | None]:
    return list(dict.fromkeys(action for event in events for action in _wanted_actions(event)))


def _can_share(events: Sequence[_SourceEvent]) -> bool:
    """Return whether one list of filters would let through just what each of the events wants."""
    if len(events) == 1:
        return True
    if any(event.filters != events[0].filters for event in events):
        return False
    if len({tuple(event.paths) for event in events if event.key.name in EVENTS_WITH_PATHS}) > 1:
        return False
    if not any(event.actions for event in events):
        return True
    # These events have actions that the table does not list, so nothing can be said about a shared filter.
    if any(event.key.name.startswith(("repository_dispatch", "deployment")) for event in events):
        return False
    shared = set(_all_actions(events))
    return all(
        shared & set(EVENTS[event.key.name].split()) <= set(_wanted_actions(event)) for event in events
    )


def _read_event(key: SourceKey) -> _SourceEvent:
    name = key.name
    actions = key.get("types").texts()
    filters = _ref_filters(key) if name in _BRANCH_PATHS else []
    labels = key.get("names").texts()
    if labels:
        # The names say nothing about an action other than these two, which has no label.
        others = [] if actions and set(actions) <= {"labeled", "unlabeled"} else [None]
        filters.append(one_of("label.name", [*labels, *others]))
    if name == "pull_request" and key.peek("draft"):
        filters.append(one_of("pull_request.draft", [key.get("draft").flag()]))
    if name == "workflow_run":
        key.get("workflows").texts()
        if key.get("conclusion").texts():
            filters.append(one_of("workflow_run.conclusion", key.get("conclusion").texts()))
    if name == "deployment_status" and key.get("state").texts():
        filters.append(one_of("deployment_status.state", key.get("state").texts()))
    return _SourceEvent(key, actions, filters, _paths(key) if name in EVENTS_WITH_PATHS else [])


def _paths(key: SourceKey) -> list[str]:
    option = key.get("paths", "paths-ignore")
    patterns = [_ANY_NAME_BELOW.sub("**/*", pattern) for pattern in option.texts()]
    if option.name == "paths-ignore" and patterns:
        patterns = ["**", *(f"!{pattern}" for pattern in patterns)]
    if not all(map(is_path_pattern, patterns)):
        raise CannotCarry(
            option, f"has a pattern that `trigger.paths` cannot say, so {key.name} fires nothing"
        )
    return patterns


def _ref_filters(key: SourceKey) -> list[str]:
    path, prefix = _BRANCH_PATHS[key.name]
    lists = [(key.get("branches"), prefix)]
    if key.name == "push":
        lists.append((key.get("tags"), "refs/tags/"))
    wanted = [(each, start + name) for each, start in lists for name in each.texts()]
    ignored = [prefix + name for name in key.get("branches-ignore").texts()]
    if any(map(_GLOB.search, ignored)) or (ignored and wanted):
        raise CannotCarry(
            key.get("branches-ignore"), f"is more than a filter can say, so {key.name} fires nothing"
        )
    if ignored:
        only_branches = [f"{path} starts_with {literal(prefix)}"] if prefix else []
        return [*only_branches, *(f"{path} != {literal(name)}" for name in ignored)]
    patterns = [(each, name) for each, name in wanted if _GLOB.search(name)]
    if not patterns:
        return [one_of(path, [name for _, name in wanted])] if wanted else []
    each, pattern = patterns[0]
    start = pattern.removesuffix("**")
    if len(wanted) > 1 or _GLOB.search(start):
        raise CannotCarry(each, f"has a pattern that a filter cannot say, so {key.name} fires nothing")
    return [f"{path} starts_with {literal(start)}"]
