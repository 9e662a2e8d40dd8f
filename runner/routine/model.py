"""The `Routine` class, which is also the one registry of a routine's fields.

Parsing, `routine list --json` and `routine plan` all work from the declarations on that class. To add a
field, describe it in schema.json and declare it here with `from_key`.
"""

# `from_key` and `computed` return dataclass fields, and not default values that instances would share.
# ruff: noqa: RUF009

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from runner.clock import iso
from runner.events.trigger import Trigger, read_trigger
from runner.github.grants import GitHubGrants, read_github_grants
from runner.network.allow_list import AllowList, read_network
from runner.routine import tool_table
from runner.routine.actions_field import ActionsSettings, read_actions
from runner.routine.approval_field import read_approval
from runner.routine.env_field import read_env
from runner.routine.fields import computed, declared_fields, from_key, normalised_paths, trimmed, unique
from runner.routine.inputs import Input, read_inputs
from runner.routine.model_field import Effort, Rung, read_first_model
from runner.routine.propose_field import ProposalSettings, read_propose
from runner.routine.repositories import OtherRepository, Submodules, read_repositories, read_submodules
from runner.routine.setup import Setup, read_setup
from runner.schedule.timer import Timer

Overlap = Literal["queue_all", "skip", "coalesce", "replace", "parallel"]
CatchUp = Literal["latest", "all", "none"]


@dataclass(frozen=True)
class Budget:
    """The limits of one run, over all its attempts."""

    max_cost_usd: float  # This is 0.0 for a `command` routine, which calls no model.
    max_runtime_minutes: float
    max_tool_calls: int
    max_files: int
    max_memory_mb: int
    max_disk_mb: int


@dataclass(frozen=True)
class Destination:
    """A channel that a routine posts to, with the routine's own options for it."""

    channel: str
    options: Mapping[str, Any] = field(default_factory=dict)


def read_destinations(delivery: list[Any] | None) -> list[Destination]:
    """Return a destination for each item of `delivery`, even if it repeats a channel."""
    destinations = []
    for item in delivery or ():
        if isinstance(item, str):
            destinations.append(Destination(item))
        else:
            options = {key: value for key, value in item.items() if key != "channel"}
            destinations.append(Destination(item["channel"], options))
    return destinations


def _read_delivery(delivery: list[Any] | None) -> tuple[Destination, ...]:
    """Return one destination for each channel. A channel that is listed twice keeps its first options."""
    by_channel: dict[str, Destination] = {}
    for destination in read_destinations(delivery):
        by_channel.setdefault(destination.channel, destination)
    return tuple(by_channel.values())


def _read_regex(regex: str | None) -> str | None:
    """Return the regex without the line break that a YAML block leaves at its end, or None if empty."""
    return (regex or "").rstrip("\n") or None


def _read_sentences(sentences: list[str] | None) -> tuple[str, ...]:
    """A sentence may be wrapped over several lines of YAML."""
    return unique(" ".join(sentence.split()) for sentence in sentences or ())


def _timer_json(routine: "Routine") -> dict[str, Any]:
    timer = routine.timer
    return {"schedule": timer.cron if timer else None, "at": iso(timer.at) if timer and timer.at else None}


def _delivery_json(routine: "Routine") -> dict[str, Any]:
    return {"delivery": [{"channel": item.channel, **item.options} for item in routine.delivery]}


def _inputs_json(routine: "Routine") -> dict[str, Any]:
    return {"inputs": {name: asdict(declared) for name, declared in routine.inputs.items()}}


def _batch_access(routine: "Routine") -> Iterator[str]:
    if routine.batch and not routine.command:
        yield "message batches, which save up to half (runs wait for them, and Actions bills those minutes)"


def _network_access(routine: "Routine") -> Iterator[str]:
    if isinstance(routine.network, AllowList):
        yield from routine.network.entries
    elif routine.network:
        yield "shell commands (network: true)"


def _setup_network_access(routine: "Routine") -> list[str]:
    if routine.setup is None:
        return []
    network = routine.setup.network if routine.sandboxed else True
    if isinstance(network, AllowList):
        return [f"{entry} (setup)" for entry in network.entries]
    return ["the setup script"] if network else []


def _setup_commands(routine: "Routine") -> list[str]:
    if routine.setup is None:
        return []
    cache = f" (cached on {', '.join(routine.setup.cache)})" if routine.setup.cache else ""
    return [f"setup{cache}: {routine.setup.run.strip()}"]


def _open_web_tools(routine: "Routine") -> list[str]:
    """Return the tools that reach any public host. With a list, WebFetch reaches only what is listed."""
    limited = ["WebFetch"] if isinstance(routine.network, AllowList) else []
    return [name for name in tool_table.web_tools(routine.usable_tools) if name not in limited]


def _tools_with_limits(routine: "Routine") -> list[str]:
    shell = [f"Bash({pattern})" for pattern in routine.bash_commands] or ["Bash"]
    return [shown for name in routine.usable_tools for shown in (shell if name == "Bash" else [name])]


def _script(key: str, script: str | None) -> list[str]:
    return [f"{key}: {script.strip()}"] if script else []


def _phrase_if(condition: object, phrase: str) -> list[str]:
    return [phrase] if condition else []


@dataclass(frozen=True, kw_only=True)
class Routine:
    """A routine whose file has been validated, with the config's defaults applied."""

    # These say which routine it is.
    name: str = computed("name", listed=True)  # It is "daily-plan", or "team/daily-plan" in a workspace.
    workspace: str | None = computed(listed=True)
    path: str = computed(listed=True)
    fingerprint: str = (
        computed()
    )  # This changes with the file and what it includes, but not with other members.
    body: str = computed()  # This is the file's own part of the instruction.
    include: tuple[str, ...] = from_key("include", normalised_paths, listed=True)
    # This has the text of each included file by its path, in order. It is filled in as the fleet is loaded.
    included: Mapping[str, str] = computed()
    title: str | None = from_key("title", trimmed, listed=True)
    description: str | None = from_key("description", trimmed, listed=True)
    when_to_use: str | None = from_key("when_to_use", trimmed)
    color: str | None = from_key("color", trimmed)

    # These say when it fires.
    enabled: bool = from_key("enabled", listed=True)
    timer: Timer | None = computed("schedule", "at", listed=True, to_json=_timer_json)
    timezone: str = computed("timezone", listed=True)
    catch_up: CatchUp = from_key("catch_up")
    overlap: Overlap = from_key("overlap", listed=True)
    max_parallel: int = from_key("max_parallel", int)
    routine_id_env_key: str | None = from_key("routine_id_env_key")
    routine_token_env_key: str | None = from_key(
        "routine_token_env_key",
        access={"triggers": lambda routine: _phrase_if(routine.routine_token_env_key, "/fire requests")},
    )
    trust_spec_parsing: bool = from_key("trust_spec_parsing")
    trigger: Trigger | None = from_key(
        "trigger",
        read_trigger,
        listed=True,
        access={"triggers": lambda routine: routine.trigger.describe() if routine.trigger else ()},
    )
    # These names are as the file has them. The fleet's `dependencies` has the routines that they mean.
    after: tuple[str, ...] = from_key(
        "after",
        unique,
        listed=True,
        access={"triggers": lambda routine: [f"after {name}" for name in routine.after]},
    )
    inputs: Mapping[str, Input] = from_key("inputs", read_inputs, listed=True, to_json=_inputs_json)
    # These are the values that make it a member of its file's matrix. Any other routine has none.
    matrix: Mapping[str, str] = computed("matrix", listed=True)

    # These say which commands it runs, and what those can use.
    env: Mapping[str, str] = from_key(
        "env",
        read_env,
        access={"env": lambda routine: [f"{name}={value}" for name, value in routine.env.items()]},
    )
    secrets: tuple[str, ...] = from_key(
        "secrets", unique, access={"secrets": lambda routine: routine.secrets}
    )
    network: bool | AllowList = from_key("network", read_network, access={"network": _network_access})
    sandboxed: bool = from_key(
        "sandbox",
        lambda sandbox: sandbox != "none",
        access={
            "network": lambda routine: _phrase_if(
                routine.has_shell and not routine.sandboxed, "shell commands, with no sandbox"
            )
        },
    )
    isolation: str = from_key("isolation")  # Every run has a checkout of its own, whatever this says.
    gate: str | None = from_key(
        "gate",
        access={
            "commands": lambda routine: _script("gate", routine.gate),
            "network": lambda routine: _phrase_if(routine.gate, "the gate script"),
        },
    )
    setup: Setup | None = from_key(
        "setup",
        read_setup,
        access={
            "commands": _setup_commands,
            "network": _setup_network_access,
            "secrets": lambda routine: [f"{name} (setup)" for name in routine.setup_secrets],
        },
    )
    command: str | None = from_key(
        "command",
        listed=True,
        access={
            "commands": lambda routine: _script("command", routine.command),
            "network": lambda routine: _phrase_if(routine.command, "the command script"),
        },
    )
    verify: str | None = from_key(
        "verify", access={"commands": lambda routine: _script("verify", routine.verify)}
    )

    # These say what is fetched for it, and what its job on GitHub Actions does first.
    repositories: tuple[OtherRepository, ...] = from_key(
        "repositories",
        read_repositories,
        access={
            "repositories": lambda routine: [other.describe() for other in routine.repositories],
            "secrets": lambda routine: routine.repository_tokens,
        },
    )
    submodules: Submodules | None = from_key(
        "submodules",
        read_submodules,
        access={"repositories": lambda routine: _phrase_if(routine.submodules, "its submodules")},
    )
    lfs: bool = from_key("lfs")
    branches: bool = from_key(
        "branches", access={"repositories": lambda routine: _phrase_if(routine.branches, "all its branches")}
    )
    checkout: Literal["head", "default"] = from_key(
        "checkout",
        access={
            "repositories": lambda routine: _phrase_if(
                routine.works_on_head and routine.may_fire_on_pull_request, "a pull request's head"
            )
        },
    )
    actions: ActionsSettings = from_key(
        "actions",
        read_actions,
        access={
            "workflow": lambda routine: routine.actions.describe(),
            "secrets": lambda routine: routine.actions.secrets,
        },
    )

    # These say what the agent is given.
    model: str = from_key(  # This is an API id, never an alias. Of a ladder, it is the first.
        "model",
        read_first_model,
        listed=True,
        to_json=lambda routine: {"model": None if routine.command else routine.model},
    )
    effort: Effort | None = from_key("effort", listed=True)
    # This is empty if `model` is only a model's name. Read `rungs`, which is never empty.
    ladder: tuple[Rung, ...] = computed(listed=True)
    batch: bool = from_key("batch", access={"model requests": _batch_access})
    max_turns: int = from_key("maxTurns", int)
    target: Literal["new_chat", "same_chat"] = from_key("target")
    tools: tuple[str, ...] = computed(
        "tools",
        listed=True,
        to_json=lambda routine: {"tools": _tools_with_limits(routine)},
        access={
            "tools": _tools_with_limits,
            "network": _open_web_tools,
        },
    )
    bash_commands: tuple[str, ...] = computed()  # If there are any, Bash runs only what these patterns allow.
    mcp_servers: tuple[str, ...] = computed("mcpServers")
    # This holds only single tools of `mcp_servers`. Any other disallowed tool is left out of `tools`.
    disallowed_mcp_tools: tuple[str, ...] = computed("disallowedTools")
    skills: tuple[str, ...] = computed("skills", access={"skills": lambda routine: routine.skills})
    budget: Budget = computed("budget", listed=True)

    # These say where its results go. `outputs` includes the globs of `expect`.
    outputs: tuple[str, ...] = computed(
        "outputs", listed=True, access={"outputs": lambda routine: routine.outputs}
    )
    expect: tuple[str, ...] = computed("expect")
    expected_writes: tuple[str, ...] = computed()  # These are the `github:` items of `expect`, by action.
    github: GitHubGrants = from_key(
        "github",
        read_github_grants,
        access={
            "GitHub access": lambda routine: routine.github.describe(),
            "secrets": lambda routine: routine.github.own_token,
        },
    )
    approval: tuple[str, ...] = from_key("approval", read_approval)
    done_when: tuple[str, ...] = from_key("done_when", _read_sentences)
    propose: ProposalSettings | None = from_key(
        "propose",
        read_propose,
        access={"outputs": lambda routine: routine.propose.describe() if routine.propose else ()},
    )
    delivery: tuple[Destination, ...] = from_key(
        "delivery", _read_delivery, listed=True, to_json=_delivery_json
    )
    quiet_response_regex: str | None = from_key("quiet_response_regex", _read_regex)
    escalates_to: str | None = from_key("escalates_to", trimmed)

    @property
    def instruction(self) -> str:
        """This is the text of the included files and then the body, with no placeholder filled in."""
        return "\n\n".join(filter(None, (*self.included.values(), self.body)))

    @property
    def rungs(self) -> tuple[Rung, ...]:
        """These are the models that a run tries, in order. A rung with no effort has the routine's."""
        return tuple(
            Rung(rung.model, rung.effort or self.effort) for rung in self.ladder or [Rung(self.model)]
        )

    @property
    def usable_tools(self) -> tuple[str, ...]:
        """These are the tools that a run gets. A `command` routine has no agent, and so has none."""
        return () if self.command else self.tools

    @property
    def repository_tokens(self) -> tuple[str, ...]:
        """These variables hold the tokens with which the runner fetches. The run itself gets none of them."""
        sources = (*self.repositories, self.submodules)
        return unique(source.token_env for source in sources if source and source.token_env)

    @property
    def works_on_head(self) -> bool:
        """Whether a run on a pull request has its files. A `command` has no sandbox, so it never does."""
        return self.checkout == "head" and not self.command

    @property
    def may_fire_on_pull_request(self) -> bool:
        events = self.trigger.github if self.trigger else ()
        return any(event.startswith(("pull_request", "issue_comment")) for event in events)

    @property
    def writes_to_github(self) -> bool:
        """Whether its runs can leave GitHub writes in the outbox."""
        return bool(
            self.github.write or (self.propose and (self.propose.falls_back or self.propose.close_after))
        )

    @property
    def pushes(self) -> bool:
        return "push" in self.github.write

    @property
    def keeps_edits(self) -> bool:
        """Whether changes outside `outputs` have somewhere to go."""
        return bool(self.propose) or self.pushes

    @property
    def has_shell(self) -> bool:
        """Whether a run has commands that `sandbox` and `network` apply to."""
        return bool(self.verify) or tool_table.runs_shell(self.usable_tools)

    @property
    def needs_sandbox(self) -> bool:
        return self.sandboxed and (self.has_shell or self.setup is not None)

    @property
    def setup_secrets(self) -> tuple[str, ...]:
        return self.setup.secrets if self.setup else ()

    @property
    def all_secrets(self) -> tuple[str, ...]:
        """These are the secrets that any script of a run gets."""
        return unique([*self.secrets, *self.setup_secrets])

    def keeps_edit_of(self, path: str) -> bool:
        """Return whether a change at this path, outside `outputs`, may be proposed or pushed."""
        return self.propose.covers(path) if self.propose else self.keeps_edits

    def falls_back_for(self, path: str) -> bool:
        """Return whether a change at this path goes into an issue, if it may not be proposed."""
        return bool(self.propose and self.propose.may_fall_back(path))

    def secret_field(self, name: str) -> str:
        """Return the field that asks for one of `all_secrets`."""
        return "secrets" if name in self.secrets else "setup"

    @property
    def runs_commands(self) -> bool:
        return bool(self.gate or self.setup or self.command) or self.has_shell


FIELDS = declared_fields(Routine)
