"""Decides which channels, or which other routine, are told about a routine."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.channels.registry import find_channel
from runner.events.paths import PATH, look_up
from runner.routine.channel_lists import for_operators, members_of, without_lists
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
    """Return each channel that the routine's `delivery` reaches, apart from those that it may not use."""
    delivery = with_issues_from_event(routine, payload=None).delivery
    allowed = [destination for destination in delivery if _may_use(config, routine, destination.channel)]
    return [
        member for member in without_lists(config, allowed) if find_channel(config.channels, member.channel)
    ]


def delivery_to_operators(config: Config, routine: Routine) -> list[Destination]:
    """Return the channels of `delivery` that may be told of a failure."""
    return for_operators(config, delivery_destinations(config, routine))


def alert_destinations(config: Config) -> list[Destination]:
    return for_operators(config, [Destination(config.alerts)]) if config.alerts else []


def redirected(destinations: list[Destination], places: Places) -> list[Destination]:
    """Point the destinations at the issue or chat that a reminder came from. No channel is added."""
    result = []
    for destination in destinations:
        place = places.get(destination.channel, {})
        result.append(replace(destination, options=place.get("options", destination.options)))
    return result


def escalation_destinations(definitions: Definitions, routine: Routine) -> list[Destination]:
    """Return the channels that `escalates_to` names, or nothing if it names a routine.

    If it names neither a routine nor a channel that this routine may use, return the routine's `delivery`.
    """
    name = routine.escalates_to
    if not name or escalation_routine(definitions, routine):
        return []
    config = definitions.config
    delivery = delivery_to_operators(config, routine)
    named = for_operators(config, [Destination(name)]) if _may_use(config, routine, name) else []
    by_channel = {destination.channel: destination for destination in delivery}
    return [by_channel.get(destination.channel, destination) for destination in named] or delivery


def is_named_by_escalation(config: Config, routine: Routine, channel: str) -> bool:
    """Return false for a channel that merely stands in for `escalates_to`. Its posts need approval."""
    return channel in members_of(config, routine.escalates_to or "")


def escalation_routine(definitions: Definitions, routine: Routine) -> str | None:
    """Return the name of the routine that `escalates_to` names, or None if it names no routine."""
    return escalation_target(routine, definitions.config, definitions.fleet.routines)


def _may_use(config: Config, routine: Routine, name: str) -> bool:
    return name in config.channel_names() and may_use_channel(routine, config, name)
