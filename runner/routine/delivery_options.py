"""Finds the delivery options and channel settings that would have no effect, for `validate` to report."""

from collections.abc import Iterator

from runner.channels.registry import DESTINATION_OPTIONS, find_channel
from runner.channels.spec import ChannelSpec
from runner.routine.channel_lists import for_operators, spread, without_lists
from runner.routine.config import Config
from runner.routine.model import Destination, Routine
from runner.routine.problems import Where, dotted

# These settings describe an issue that the runner makes.
_FOR_A_NEW_ISSUE = ("labels", "team", "project", "ticketPrefix")
_ONLY_PLAIN = "has the style plain, so it is never told of a failure; name another channel"


def unused_delivery_options(routine: Routine, config: Config) -> Iterator[tuple[Where, str]]:
    """Yield the location of each of the routine's options that has no effect, and a message."""
    for index, destination in enumerate(routine.delivery):
        members = spread(config, destination)
        specs = [find_channel(config.channels, member.channel, member.options) for member in members]
        for option in destination.options:
            reasons = [_why_no_effect(spec, DESTINATION_OPTIONS[option].setting) for spec in specs if spec]
            if reasons and all(reasons):
                why = (
                    reasons[0] if len(reasons) == 1 else f"on any channel of {destination.channel}; remove it"
                )
                yield ("delivery", index, option), f"delivery: {option} has no effect {why}"
    if routine.escalates_to and _reaches_only_customers(config, routine.escalates_to):
        yield ("escalates_to",), f"escalates_to: {routine.escalates_to} {_ONLY_PLAIN}"


def overruled_lists(routine: Routine, config: Config) -> Iterator[tuple[Where, str]]:
    """Yield a warning for each channel that a list would post to with other options than it gets."""
    chosen = without_lists(config, routine.delivery)
    for index, destination in enumerate(routine.delivery):
        for member in spread(config, destination):
            if member not in chosen:
                message = f"delivery: {member.channel} gets one post, and not with the options that it has in"
                yield (
                    ("delivery", index),
                    f"{message} {destination.channel}; for two posts, define two channels",
                )


def unused_channel_keys(config: Config) -> Iterator[tuple[Where, str]]:
    """Yield the location of each channel setting in the config that has no effect, and a message."""
    for name, settings in config.channels.items():
        spec = find_channel(config.channels, name)
        if spec is None:
            continue
        for key in settings:
            why = _why_no_effect(spec, key)
            if why and key != "type":
                where = ("channels", name, key)
                yield where, f"{dotted(where)} has no effect {why}"
    if config.alerts and _reaches_only_customers(config, config.alerts):
        yield ("alerts",), f"alerts: {config.alerts} {_ONLY_PLAIN}"


def _reaches_only_customers(config: Config, name: str) -> bool:
    destination = Destination(name)
    return bool(spread(config, destination)) and not for_operators(config, [destination])


def _why_no_effect(spec: ChannelSpec, setting: str) -> str | None:
    """Return the end of a sentence that says why the setting has no effect, or None if it has one."""
    if not spec.reads(setting):
        return f"on the {spec.type} channel {spec.name}; remove it"
    if setting not in _FOR_A_NEW_ISSUE or not spec.reads("issue") or "issue" not in spec.settings:
        return None
    # If `issue` is a template, a run with no event comments on the routine's own long-lived issue instead.
    # Making that issue uses each of these settings but `labels`.
    if "{{" in str(spec.settings["issue"]) and setting != "labels":
        return None
    return "beside `issue`, as a comment does not change its issue; remove one of them"
