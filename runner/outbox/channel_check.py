"""Checks whether this machine can post: which channels there are, what each lacks, and a sample post."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from runner.channels.message import Message
from runner.clock import Deadline, iso
from runner.errors import RunnerError
from runner.outbox.channel_access import ChannelAccess, redacted_error
from runner.outbox.destinations import alert_destinations, escalation_destinations
from runner.outbox.sender import SEND_SECONDS, OutgoingPost, send_all
from runner.redact import Redactor
from runner.routine.channel_lists import is_plain, members_of, spread, without_lists
from runner.routine.definitions import Definitions
from runner.routine.input_filling import default_delivery
from runner.routine.model import Destination, Routine

_SAMPLE = """This channel works. A post can hold **bold**, *italic* and `code`, and lists:

- Nothing was saved to the ledger.
- No routine was run.
"""


@dataclass
class ChannelReport:
    """One row of `routine channels`. The names of the fields are printed as JSON."""

    name: str
    type: str | None  # This is None if something uses the name but no channel has it.
    configured: bool
    variables: list[str]
    lacks: list[str]
    used_by: list[str] = field(default_factory=list)
    members: list[str] = field(default_factory=list)  # A list of channels reaches these.

    @property
    def wanted(self) -> bool:
        """Whether the user means to post here, so that anything it lacks is an error."""
        return self.configured or bool(self.used_by)


class ChannelChecker:
    """Checks the channels that `definitions` name. Only `send_sample` calls a service."""

    def __init__(self, definitions: Definitions, channels: ChannelAccess) -> None:
        self._definitions = definitions
        self._config = definitions.config
        self._channels = channels

    def problems_for(self, routine: Routine) -> list[str]:
        """Return what would stop this machine from posting for the routine, each problem once."""
        destinations = without_lists(self._config, default_delivery(routine))
        if routine.escalates_to in self._config.channel_names():
            destinations += escalation_destinations(self._definitions, routine)
        problems = []
        for destination in destinations:
            for problem in self._channels.problems(destination.channel, destination.options):
                problems.append(f"channel {destination.channel}: {problem}")
        return list(dict.fromkeys(problems))

    def reports(self) -> list[ChannelReport]:
        """Return a report on every channel. Those that are configured or used come first."""
        uses: dict[str, dict[str, Destination]] = {name: {} for name in self._config.channel_names()}
        for user, destination in self._uses():
            uses.setdefault(destination.channel, {})[user] = destination
        reports = [self._report(name, uses_by_user) for name, uses_by_user in uses.items()]
        return sorted(reports, key=lambda report: (not report.wanted, report.name))

    def _uses(self) -> Iterator[tuple[str, Destination]]:
        """Yield who posts where. A list is yielded as well as its members."""
        config = self._config
        for routine in self._definitions.fleet.routines.values():
            delivery = default_delivery(routine)
            destinations = [*delivery, *without_lists(config, delivery)]
            if routine.escalates_to and routine.escalates_to in config.channel_lists:
                destinations.append(Destination(routine.escalates_to))
            for destination in (*destinations, *escalation_destinations(self._definitions, routine)):
                yield routine.name, destination
        if config.alerts:
            for destination in (Destination(config.alerts), *alert_destinations(config)):
                yield "the alerts", destination

    def send_sample(self, name: str, routine: str | None, redactor: Redactor, now: datetime) -> str | None:
        """Post a sample, with the options that `routine` gives the channel. Return why it failed, or None."""
        delivery = default_delivery(self._definitions.fleet.get(routine)) if routine else ()
        candidates = (*delivery, *without_lists(self._config, delivery))
        destination = next((each for each in candidates if each.channel == name), Destination(name))
        if name not in self._config.channel_names():
            known = ", ".join(sorted(set(self._config.channel_names())))
            raise RunnerError(f"there is no channel called {name!r}; there are: {known}")
        problems = self._problems(destination)
        if problems:
            raise RunnerError(f"channel {name}: {'; '.join(problems)}")
        message = Message(
            id=secrets.token_hex(8),
            kind="test",
            subject="routine-runner",
            status="green",
            day=iso(now)[:10],
            response=_SAMPLE,
        )
        posts: list[OutgoingPost] = []
        for member in spread(self._config, destination):
            channel = self._channels.open(member.channel, member.options)
            assert channel, "a channel that is not defined has a problem"
            # A service that drops duplicates would take two members' posts for one, if they had the same id.
            sample = replace(message, id=f"{message.id}/{len(posts)}", plain=is_plain(self._config, member))
            posts.append(OutgoingPost(channel, sample))
        failures = []
        for post, result in zip(posts, send_all(posts, Deadline(SEND_SECONDS)), strict=True):
            if result.problem:
                failure = redacted_error(redactor, post.channel, result.problem)
                failures.append(_about_member(name, post.channel.spec.name, failure))
        return "; ".join(failures) or None

    def _problems(self, destination: Destination) -> list[str]:
        members = spread(self._config, destination)
        if not members:
            return ["it lists no channel but itself"]
        return [
            _about_member(destination.channel, member.channel, problem)
            for member in members
            for problem in self._channels.problems(member.channel, member.options)
        ]

    def _report(self, name: str, uses_by_user: Mapping[str, Destination]) -> ChannelReport:
        channel = self._channels.open(name)
        type_name = channel.spec.type if channel else None
        is_list = name in self._config.channel_lists
        members = members_of(self._config, name)
        channels = filter(None, map(self._channels.open, members))
        uses: Iterable[Destination] = uses_by_user.values() or [Destination(name)]
        problems = []
        for use in uses:
            problems += self._problems(use)
        return ChannelReport(
            name=name,
            type="list" if is_list else type_name,
            configured=is_list or name in self._config.channels,
            variables=list(dict.fromkeys(variable for each in channels for variable in each.spec.variables)),
            lacks=list(dict.fromkeys(problems)),
            used_by=list(uses_by_user),
            members=members if is_list else [],
        )


def _about_member(name: str, member: str, problem: str) -> str:
    """Return the problem of the channel `name`. If that is a list, say which member has it."""
    return problem if member == name else f"{member}: {problem}"
