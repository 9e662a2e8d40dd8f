"""A routine's `trigger` field, which says which events fire it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.events.places import DEFAULT_PLACES, PLACES

# A label stands for these GitHub events, each with the one action that counts.
LABEL_ACTIONS = {"issues": "labeled", "pull_request": "labeled"}


@dataclass(frozen=True)
class Trigger:
    """The events that fire a routine. They come from a webhook connector or from GitHub."""

    connector: str | None = None
    # These are GitHub's names for the events. With none, a connector's events are taken from any sender.
    github: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    anyone: bool = False  # If true, GitHub events from people without write access start a run too.
    command: str | None = None  # This has no slash.
    label: str | None = None
    workflows: tuple[str, ...] = ()
    bots: tuple[str, ...] = ()  # These are logins in lower case, such as "dependabot[bot]".
    places: tuple[str, ...] = DEFAULT_PLACES  # The command counts in these.
    reaction: str | None = None  # What fired the run gets this reaction.
    # These are the texts of the comment that follows the run, under "started", "succeeded" and "failed".
    replies: Mapping[str, str] = field(default_factory=dict, hash=False)
    paths: tuple[str, ...] = ()  # A push or a pull request must change a file that these patterns pick.
    skip_roles: tuple[str, ...] = ()  # People with these roles in the repository start no run.
    forks: bool = False  # If true, events on a fork's pull request count, and the run never gets its files.
    lock: bool = False  # If true, the event's issue is locked while the run works.

    @property
    def request_actions(self) -> Mapping[str, str]:
        """The one action that counts for each event of a command or a label."""
        return dict(PLACES[place] for place in self.places) if self.command else LABEL_ACTIONS

    @property
    def answers(self) -> bool:
        """Whether the runner itself reacts, replies or locks an issue on the events that fire it."""
        return bool(self.is_request or self.reaction or self.replies or self.lock)

    @property
    def is_request(self) -> bool:
        """Whether someone asks for each run on an issue or a pull request, and so expects an answer there."""
        return bool(self.command or self.label)

    def event_names(self) -> list[str]:
        """Return the trigger's GitHub events, as a person would name them."""
        if self.command:
            places = "" if self.places == DEFAULT_PLACES else f" in {', '.join(self.places)}"
            return [f"/{self.command}{places}"]
        if self.label:
            return [f"label {self.label}"]
        runs = f"workflow_run of {', '.join(self.workflows)}"
        return [runs if event == "workflow_run" else event for event in self.github]

    def describe(self) -> Iterator[str]:
        """Yield a phrase for each source of events, with who may send them."""
        condition = f" where {' and '.join(self.filters)}" if self.filters else ""
        if not self.github:
            yield f"the connector {self.connector}{condition}"
        route = f" through the connector {self.connector}" if self.connector else ""
        senders = f" from writers and {', '.join(self.bots)}" if self.bots else ""
        if self.anyone:
            senders = " from anyone"
        if self.paths:
            condition += f", for changes to {', '.join(self.paths)}"
        if self.skip_roles:
            senders += f" but for the roles {', '.join(self.skip_roles)}"
        forks = ", on forks' pull requests too" if self.forks else ""
        lock = ", locking the issue" if self.lock else ""
        for event in self.event_names():
            yield f"GitHub {event}{route}{senders}{condition}{forks}{lock}"


def read_trigger(trigger: Mapping[str, Any] | None) -> Trigger | None:
    """Return the trigger that a validated `trigger` field describes."""
    if not trigger:
        return None
    command = trigger.get("command", "").removeprefix("/") or None
    label = trigger.get("label", "").strip() or None
    places = tuple(place for place in PLACES if place in trigger.get("places", DEFAULT_PLACES))
    events = LABEL_ACTIONS if label else trigger.get("github", ())
    if command:
        events = [PLACES[place].event for place in places]
    reaction = trigger.get("reaction", "eyes" if command or label else "none")
    bots = [f"{name.lower().removesuffix('[bot]')}[bot]" for name in trigger.get("bots", ())]
    return Trigger(
        connector=trigger.get("connector"),
        github=tuple(dict.fromkeys(events)),
        filters=tuple(dict.fromkeys(trigger.get("filter", ()))),
        anyone=trigger.get("from") == "anyone",
        command=command,
        label=label,
        workflows=tuple(dict.fromkeys(trigger.get("workflows", ()))),
        bots=tuple(dict.fromkeys(bots)),
        places=places,
        reaction=None if reaction == "none" else reaction,
        replies=dict(trigger.get("replies", {})),
        paths=tuple(trigger.get("paths", ())),
        skip_roles=tuple(dict.fromkeys(trigger.get("skip_roles", ()))),
        forks=trigger.get("forks", False),
        lock=trigger.get("lock", False),
    )
