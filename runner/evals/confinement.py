"""Takes from a routine all that could reach outside an eval, or that a pull request may not give itself."""

from dataclasses import astuple, replace

from runner.network.allow_list import AllowList
from runner.network.presets import REGISTRIES
from runner.routine.model import Budget, Routine
from runner.routine.schemas import defaults_of, routine_schema
from runner.routine.setup import Setup
from runner.routine.tool_table import MCP_PREFIX

# A routine that a pull request adds has no merged budget to keep to, and so gets at most this.
MAX_NEW_USD = 3.0
MAX_NEW_MINUTES = 30.0


def confined(routine: Routine) -> Routine:
    """Return the routine as an eval runs it: sandboxed, with no secrets and no servers.

    Its shell reaches only the package registries that it could reach before.
    """
    setup = routine.setup
    if setup:
        network = _registries(True) if setup.network is True else setup.network
        setup = replace(setup, secrets=(), network=network)
    return replace(
        routine,
        sandboxed=True,
        secrets=(),
        network=_registries(routine.network),
        setup=setup,
        mcp_servers=(),
        tools=tuple(name for name in routine.tools if not name.startswith(MCP_PREFIX)),
        trust_spec_parsing=False,
        target="new_chat",
    )


def within_merged(proposed: Routine, merged: Routine | None, *, is_fork: bool) -> Routine:
    """Return a pull request's routine with no more budget, hosts or repositories than the default branch's.

    `merged` is None for a new routine.
    """
    setup = proposed.setup
    if setup:
        merged_setup = (merged.setup if merged else None) or Setup("")
        setup = replace(setup, network=merged_setup.network)
    fetching = None if is_fork else merged
    return replace(
        proposed,
        budget=_lower(proposed.budget, merged.budget if merged else _budget_of_new_routine()),
        network=merged.network if merged and proposed.network else False,
        setup=setup,
        repositories=fetching.repositories if fetching else (),
        submodules=fetching.submodules if fetching else None,
        lfs=False,
    )


def _registries(network: bool | AllowList) -> bool | AllowList:
    if network is True:
        return AllowList(REGISTRIES)
    presets = tuple(entry for entry in network.entries if entry in REGISTRIES) if network else ()
    return AllowList(presets) if presets else False


def _budget_of_new_routine() -> Budget:
    defaults = Budget(**defaults_of(routine_schema()["properties"]["budget"]))
    return replace(defaults, max_cost_usd=MAX_NEW_USD, max_runtime_minutes=MAX_NEW_MINUTES)


def _lower(first: Budget, second: Budget) -> Budget:
    return Budget(*map(min, astuple(first), astuple(second)))
