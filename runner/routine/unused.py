"""Finds settings that are valid, but that have no effect beside the routine's other settings.

In each function `own` holds the keys of the routine's own file. Only those are reported, because a default
in the config need not suit every routine.
"""

from collections.abc import Container, Iterator

from runner.network.allow_list import AllowList
from runner.routine.model import Routine
from runner.routine.problems import Where, dotted

_FOR_THE_MODEL: tuple[Where, ...] = (
    ("include",),
    ("model",),
    ("effort",),
    ("batch",),
    ("maxTurns",),
    ("tools",),
    ("disallowedTools",),
    ("mcpServers",),
    ("skills",),
    ("budget", "max_tool_calls"),
)
_FOR_COMMANDS: tuple[Where, ...] = (("env",), ("budget", "max_memory_mb"), ("budget", "max_disk_mb"))
_WHY_FROM_DOES_NOTHING = "on a connector's events; choose among senders with `filter`, or add `github`"


def unenforced_limits(routine: Routine, own: Container[Where]) -> Iterator[tuple[Where, str]]:
    """Yield the position and message of each restriction that would not hold. These are errors."""
    for where, why in _unenforced(routine):
        if where in own:
            yield where, f"{dotted(where)} has no effect {why}"


def unused_fields(routine: Routine, own: Container[Where]) -> Iterator[tuple[Where, str]]:
    """Yield the position and message of each setting that does nothing. These are warnings."""
    for where, why in _without_effect(routine, own):
        if where in own:
            yield where, f"{dotted(where)} has no effect {why}"


def _without_effect(routine: Routine, own: Container[Where]) -> Iterator[tuple[Where, str]]:
    if routine.command:
        yield from ((where, "beside `command`, which calls no model; remove it") for where in _FOR_THE_MODEL)
    elif routine.ladder and all(rung.effort for rung in routine.ladder):
        yield ("effort",), "as every rung of `model` has its own; remove it"
    if not routine.runs_commands:
        yield from ((where, "without a script or Bash; remove it") for where in _FOR_COMMANDS)
    if routine.overlap != "parallel":
        yield ("max_parallel",), f"under overlap: {routine.overlap}; set overlap: parallel"
    if not routine.timer:
        yield ("catch_up",), "without `schedule` or `at`; remove it"
    # A connector takes every sender. `from: anyone` agrees with that, so it is only redundant.
    if routine.trigger and not routine.trigger.github and routine.trigger.anyone:
        yield ("trigger", "from"), _WHY_FROM_DOES_NOTHING
    if not routine.routine_id_env_key and ("routine_id_env_key",) not in own:
        yield ("routine_token_env_key",), "without routine_id_env_key; add that"
    if not routine.routine_token_env_key and ("routine_token_env_key",) not in own:
        yield ("routine_id_env_key",), "without routine_token_env_key; add that"
    if routine.gate and not routine.command and not routine.has_shell:
        # Only the gate ignores `network` and `sandbox`. The agent keeps to them, so this is just a warning.
        yield from _isolation_of_scripts(routine)


def _unenforced(routine: Routine) -> Iterator[tuple[Where, str]]:
    """Yield the position of each restriction that would not be enforced, and the reason."""
    # A connector takes events from every sender, so a narrower `from` would keep nobody out.
    if routine.trigger and not routine.trigger.github and not routine.trigger.anyone:
        yield ("trigger", "from"), _WHY_FROM_DOES_NOTHING
    if routine.setup and not routine.sandboxed and routine.setup.network is not True:
        yield ("setup", "network"), "with sandbox: none, which leaves the network open; remove one"
    if routine.command and not routine.verify:
        yield from _isolation_of_scripts(routine)
    elif routine.has_shell and not routine.sandboxed and routine.network is not True:
        yield ("network",), "with sandbox: none, which leaves the network open; remove one"


def _isolation_of_scripts(routine: Routine) -> Iterator[tuple[Where, str]]:
    why = "on `gate` and `command`, which run outside the sandbox; remove it"
    limits_web_fetch = isinstance(routine.network, AllowList) and "WebFetch" in routine.usable_tools
    if routine.network is not True and not limits_web_fetch:
        yield ("network",), why
    if routine.sandboxed and not routine.setup:
        yield ("sandbox",), why
