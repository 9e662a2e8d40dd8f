"""Decides which channels, or which other routine, are told about a routine."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.channels.registry import find_channel
from runner.events.paths import PATH, look_up
from runner.routine.config import Config
from runner.routine.definitions import Definitions
from runner.routine.escalation import escalation_target
from runner.routine.grants import may_use_channel
from runner.routine.input_filling import ISSUE_ID, default_delivery
from runner.routine.model import Destination, Routine

# For each channel by name, this has the "options" and the "thread" of the conversation that a fire came from.
Places = Mapping[str, Mapping[str, Any]]

_EVENT_PLACEHOLDER = re.compile(rf"\{{\{{ *({PATH}) *\}}\}}")


def has_audience(routine: Routine) -> bool:
    """Return whether anyone is ever told about the routine's runs."""
    return bool(routine.delivery or routine.escalates_to or (routine.trigger and routine.trigger.is_request))


def with_issues_from_event(routine: Routine, payload: Any) -> Routine:
    """Return the routine with each `issue: "{{path}}"` filled in. Nothing else of the event is stored.

    An input that no run has filled in gets its default.
    """
    delivery = [
        replace(destination, options=fill_issue(destination.options, payload))
        for destination in default_delivery(routine)
    ]
    return replace(routine, delivery=tuple(delivery))


def fill_issue(options: Mapping[str, Any], payload: Any) -> Mapping[str, Any]:
    """Return the options with a placeholder in `issue` filled in from an event's payload.

    If there is no event, or it has no issue's id at that path, `issue` is dropped. The post then goes to
    the routine's standing issue, which is the one issue that collects its posts as comments.
    """
    placeholder = _EVENT_PLACEHOLDER.fullmatch(str(options.get("issue")))
    if not placeholder:
        return options
    issue = str(look_up(placeholder[1], payload))
    others = {key: value for key, value in options.items() if key != "issue"}
    return {**others, "issue": issue} if ISSUE_ID.fullmatch(issue) else others


def delivery_destinations(config: Config, routine: Routine) -> list[Destination]:
    """Return the routine's `delivery`, without repeats and without the channels that it may not use."""
    destinations: list[Destination] = []
    for destination in with_issues_from_event(routine, payload=None).delivery:
        if destination not in destinations and _may_use(config, routine, destination.channel):
            destinations.append(destination)
    return destinations


def redirected(destinations: list[Destination], places: Places) -> list[Destination]:
    """Point the destinations at the issue or chat that a reminder came from. No channel is added."""
    result = []
    for destination in destinations:
        place = places.get(destination.channel, {})
        result.append(replace(destination, options=place.get("options", destination.options)))
    return result


def escalation_destinations(definitions: Definitions, routine: Routine) -> list[Destination]:
    """Return the channel that `escalates_to` names, or nothing if it names a routine.

    If it names neither a routine nor a channel that this routine may use, return the routine's `delivery`.
    """
    name = routine.escalates_to
    if not name or escalation_routine(definitions, routine):
        return []
    delivery = delivery_destinations(definitions.config, routine)
    if not _may_use(definitions.config, routine, name):
        return delivery
    return [destination for destination in delivery if destination.channel == name] or [Destination(name)]


def only_named_by_escalation(routine: Routine, destinations: list[Destination]) -> list[Destination]:
    """Leave out the channels that merely stand in for `escalates_to`. Their posts need approval."""
    return [destination for destination in destinations if destination.channel == routine.escalates_to]


def escalation_routine(definitions: Definitions, routine: Routine) -> str | None:
    """Return the name of the routine that `escalates_to` names, or None if it names no routine."""
    return escalation_target(routine, definitions.config, definitions.fleet.routines)


def _may_use(config: Config, routine: Routine, name: str) -> bool:
    return find_channel(config.channels, name) is not None and may_use_channel(routine, config, name)
