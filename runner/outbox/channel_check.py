"""Checks whether this machine can post: which channels there are, what each lacks, and a sample post."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from runner.channels.message import Message
from runner.channels.registry import CHANNEL_TYPES, find_channel
from runner.clock import Deadline, iso
from runner.errors import RunnerError
from runner.outbox.channel_access import ChannelAccess, redacted_error
from runner.outbox.destinations import escalation_destinations
from runner.outbox.sender import SEND_SECONDS, OutgoingPost, send_all
from runner.redact import Redactor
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
        destinations = list(default_delivery(routine))
        if routine.escalates_to and find_channel(self._config.channels, routine.escalates_to):
            destinations += escalation_destinations(self._definitions, routine)
        problems = []
        for destination in destinations:
            for problem in self._channels.problems(destination.channel, destination.options):
                problems.append(f"channel {destination.channel}: {problem}")
        return list(dict.fromkeys(problems))

    def reports(self) -> list[ChannelReport]:
        """Return a report on every channel. Those that are configured or used come first."""
        uses: dict[str, dict[str, Destination]] = {
            name: {} for name in (*self._config.channels, *CHANNEL_TYPES)
        }
        for routine in self._definitions.fleet.routines.values():
            for destination in (
                *default_delivery(routine),
                *escalation_destinations(self._definitions, routine),
            ):
                uses.setdefault(destination.channel, {})[routine.name] = destination
        if self._config.alerts:
            uses.setdefault(self._config.alerts, {})["the alerts"] = Destination(self._config.alerts)
        reports = [self._report(name, uses_by_user) for name, uses_by_user in uses.items()]
        return sorted(reports, key=lambda report: (not report.wanted, report.name))

    def send_sample(self, name: str, routine: str | None, redactor: Redactor, now: datetime) -> str | None:
        """Post a sample, with the options that `routine` gives the channel. Return why it failed, or None."""
        delivery = default_delivery(self._definitions.fleet.get(routine)) if routine else ()
        options = next((destination.options for destination in delivery if destination.channel == name), None)
        channel = self._channels.open(name, options)
        if channel is None:
            known = ", ".join(sorted({*self._config.channels, *CHANNEL_TYPES}))
            raise RunnerError(f"there is no channel called {name!r}; there are: {known}")
        problems = channel.problems()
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
        [result] = send_all([OutgoingPost(channel, message)], Deadline(SEND_SECONDS))
        return redacted_error(redactor, channel, result.problem) if result.problem else None

    def _report(self, name: str, uses_by_user: Mapping[str, Destination]) -> ChannelReport:
        channel = self._channels.open(name)
        uses: Iterable[Destination] = uses_by_user.values() or [Destination(name)]
        problems = []
        for use in uses:
            problems += self._channels.problems(name, use.options)
        return ChannelReport(
            name=name,
            type=channel.spec.type if channel else None,
            configured=name in self._config.channels,
            variables=channel.spec.variables if channel else [],
            lacks=list(dict.fromkeys(problems)),
            used_by=list(uses_by_user),
        )
