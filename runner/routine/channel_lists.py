"""Replaces a channel that is a list of channels with its members, and finds the faults in such lists."""

from collections.abc import Iterable, Iterator

from runner.channels.registry import DESTINATION_OPTIONS, find_channel
from runner.routine.config import Config
from runner.routine.model import Destination
from runner.routine.problems import Where, did_you_mean


def members_of(config: Config, name: str) -> list[str]:
    """Return the channels that a name stands for, each once. A name that is no list stands for itself."""
    return [reached for reached in _reached(config, name) if reached not in config.channel_lists]


def spread(config: Config, destination: Destination) -> list[Destination]:
    """Return a destination for each member of a list. Each gets only the options that it reads."""
    if destination.channel not in config.channel_lists:
        return [destination]
    members = []
    for name in members_of(config, destination.channel):
        spec = find_channel(config.channels, name)
        options = {
            key: value
            for key, value in destination.options.items()
            if spec and spec.reads(DESTINATION_OPTIONS[key].setting)
        }
        members.append(Destination(name, options))
    return members


def without_lists(config: Config, destinations: Iterable[Destination]) -> list[Destination]:
    """Return one destination for each channel that these reach.

    A channel that is named directly keeps its own options. Otherwise the first list that has it decides.
    """
    by_channel: dict[str, Destination] = {}
    for destination in destinations:
        if destination.channel not in config.channel_lists:
            by_channel[destination.channel] = destination
        for member in spread(config, destination):
            by_channel.setdefault(member.channel, member)
    return list(by_channel.values())


def is_plain(config: Config, destination: Destination) -> bool:
    """Return whether the destination has `style: plain`, from its own options or from the config."""
    spec = find_channel(config.channels, destination.channel, destination.options)
    return spec is not None and spec.settings.get("style") == "plain"


def for_operators(config: Config, destinations: Iterable[Destination]) -> list[Destination]:
    """Return the channels among these that may be told of a failure. A plain one is read by customers."""
    return [member for member in without_lists(config, destinations) if not is_plain(config, member)]


def list_problems(config: Config) -> Iterator[tuple[Where, str]]:
    """Yield the location of each member that is unknown or leads back to its list, and a message."""
    known = config.channel_names()
    for name, members in config.channel_lists.items():
        for index, member in enumerate(members):
            where = ("channels", name, index)
            if member not in known:
                hint = did_you_mean(member, known)
                yield where, f"channels.{name}: {member} is not a channel{hint}; define it, or remove it"
            elif name in _reached(config, member):
                through = "" if member == name else f" through {member}"
                yield where, f"channels.{name} includes itself{through}; remove {member}, or rename the list"


def _reached(config: Config, start: str) -> list[str]:
    """Return the name and all that it holds at any depth, in order. A cycle is followed once."""
    reached: dict[str, None] = {}
    pending = [start]
    while pending:
        name = pending.pop()
        if name not in reached:
            reached[name] = None
            pending += reversed(config.channel_lists.get(name, ()))
    return list(reached)
