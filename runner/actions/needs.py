"""Works out what a job must be given: variables, permissions and optional packages."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from runner.actions.errors import UnsupportedSetting
from runner.channels.registry import find_channel
from runner.channels.spec import ChannelSpec
from runner.events.trigger import Trigger
from runner.routine import tool_table
from runner.routine.channel_lists import for_operators, without_lists
from runner.routine.config import Config
from runner.routine.fields import unique
from runner.routine.grants import servers_used
from runner.routine.input_filling import default_delivery
from runner.routine.mcp_entry import variables_in
from runner.routine.model import Destination, Routine
from runner.routine.problems import Where

JOB_TOKEN = "GITHUB_TOKEN"

# Every job has these already. A secret of such a name would be ignored, or would overwrite the job's value.
_PROVIDED = re.compile(
    r"CI|HOME|PATH|PWD|USER|SHELL|LANG|TMPDIR|RUNNER_\w+"
    r"|GITHUB_(?:ACTIONS|ACTOR|(?:API|GRAPHQL|SERVER)_URL|EVENT_\w+|REF\w*|REPOSITORY\w*|RUN_\w+|SHA|WORKSPACE)"
)
# These variables only choose the model's provider, and each maps to the pip extra that it needs. They are
# not passed as secrets, because GitHub would then mask every "1" in the log.
_SWITCHES = {
    "CLAUDE_CODE_USE_BEDROCK": "bedrock",
    "CLAUDE_CODE_USE_VERTEX": "vertex",
    "CLAUDE_CODE_USE_FOUNDRY": "",
}
# Only some Anthropic credentials need a workspace id, so this secret is optional. If it is not set, the job
# gets an empty variable, which is ignored.
_WORKSPACE = "ANTHROPIC_WORKSPACE_ID"
OPTIONAL_VARIABLES = (_WORKSPACE,)
_ANTHROPIC_LOGINS = frozenset({"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FEDERATION_RULE_ID"})
# To react or reply to each event takes these permissions. A pull request's reactions are those of an issue.
_ANSWER_SCOPES = {
    "issues": ("issues",),
    "discussion": ("discussions",),
    "discussion_comment": ("discussions",),
    **dict.fromkeys(
        (
            "issue_comment",
            "pull_request",
            "pull_request_review",
            "pull_request_review_comment",
            "workflow_run",
            "check_run",
            "check_suite",
        ),
        ("issues", "pull-requests"),
    ),
}


@dataclass(frozen=True)
class Needs:
    """What a job must be given. `extras` are the optional parts of our package that it installs."""

    variables: tuple[str, ...]
    permissions: Mapping[str, str]
    extras: frozenset[str]

    @property
    def secrets(self) -> dict[str, str]:
        """The name of each variable's repository secret. GitHub forbids GITHUB_ there, so it becomes GH_."""
        names = (name for name in self.variables if name != JOB_TOKEN and name not in _SWITCHES)
        return {name: re.sub("(?i)^GITHUB_", "GH_", name) for name in names}

    @property
    def optional_secrets(self) -> dict[str, str]:
        """The secrets that the job is also given, but that nobody is asked to set."""
        return {_WORKSPACE: _WORKSPACE} if _ANTHROPIC_LOGINS.intersection(self.variables) else {}

    @property
    def switches(self) -> dict[str, str]:
        """The variables that choose the model's provider, with their values."""
        return {name: "1" for name in self.variables if name in _SWITCHES}


def routine_needs(routine: Routine, config: Config, servers: Mapping[str, Mapping[str, Any]]) -> Needs:
    """Return what a routine's job needs. `servers` are the repository's MCP servers, by name.

    Raises `UnsupportedSetting` if the routine asks for a variable that it cannot have on Actions.
    """
    mcp_variables = server_variables(routine, servers)
    if JOB_TOKEN in mcp_variables or JOB_TOKEN in routine.all_secrets:
        raise UnsupportedSetting(
            _field_that_asks_for(JOB_TOKEN, routine, mcp_variables),
            f"on Actions, {JOB_TOKEN} can push to this repository, so no routine may use it; "
            "make a narrower token and give it another name, such as GH_TOKEN",
        )
    channels = [*channels_of(routine, config), *_alert_channels(config)]
    variables = [] if routine.command else list(config.actions["modelEnv"])
    variables += [*routine.all_secrets, *mcp_variables]
    variables += [*routine.repository_tokens, *routine.github.own_token]
    if routine.trust_spec_parsing:
        variables += [config.trust.secret_env, config.trust.issuers_env]
    write_scopes = _write_scopes(routine)
    if "ANTHROPIC_FEDERATION_RULE_ID" in variables:
        write_scopes.append("id-token")
    extras = _provider_extras(variables)
    if servers_used(routine):
        extras.append("mcp")
    if servers_used(routine) or {"Read", "WebFetch"}.intersection(routine.usable_tools):
        extras.append("media")  # Any of these tools may meet an image or a PDF.
    needs = _needs(variables, channels, write_scopes, extras)
    if "ROUTINE" in needs.variables:
        raise UnsupportedSetting(
            _field_that_asks_for("ROUTINE", routine, mcp_variables),
            "the variable ROUTINE holds the routine's name on Actions; give the secret another",
        )
    # The job's other permissions are all to write, so they win over these.
    for_grants = _permissions_for_grants(routine)
    added = {scope: level for scope, level in for_grants.items() if scope not in needs.permissions}
    return replace(needs, permissions={**needs.permissions, **added})


def api_permissions(routine: Routine) -> dict[str, str]:
    """Return what the routine's GitHub token must allow, wherever it runs and whichever token that is."""
    if routine.github.own_token:
        routine = replace(routine, github=replace(routine.github, token_env=JOB_TOKEN))
    return _permissions_for_grants(routine) | dict.fromkeys(_write_scopes(routine), "write")


def _write_scopes(routine: Routine) -> list[str]:
    """Return what the job's token must be able to write, for proposals and for answers to events."""
    scopes = []
    proposes_with_job_token = routine.propose and not routine.github.own_token
    if proposes_with_job_token or tool_table.opens_pull_requests(routine.tools):
        scopes.append("pull-requests")
    if proposes_with_job_token and routine.propose and routine.propose.falls_back:
        scopes.append("issues")
    if routine.trigger and routine.trigger.answers and not routine.trigger.connector:
        scopes += _scopes_for_answers(routine.trigger)
    return scopes


def _permissions_for_grants(routine: Routine) -> dict[str, str]:
    permissions = routine.github.permissions(routine.trigger.github if routine.trigger else ())
    if routine.trigger and "issue_comment" in routine.trigger.github:
        # A comment's event does not name the head, or say whether that is in a fork.
        permissions.setdefault("pull-requests", "read")
    if routine.trigger and routine.trigger.paths and "pull_request" in routine.trigger.github:
        permissions.setdefault("pull-requests", "read")  # The job lists the pull request's files.
    if routine.propose and not routine.github.own_token and not routine.command:
        # The agent is shown the failing checks of its pull request.
        permissions = {"checks": "read", "statuses": "read", **permissions}
    return permissions


def combined_needs(all_needs: Sequence[Needs]) -> Needs:
    """Return what a workflow needs for all the members of a matrix, whose channels may differ."""
    permissions: dict[str, str] = {}
    for needs in all_needs:
        for scope, level in needs.permissions.items():
            if permissions.get(scope) != "write":
                permissions[scope] = level
    variables = unique(name for needs in all_needs for name in needs.variables)
    return Needs(variables, permissions, frozenset(extra for needs in all_needs for extra in needs.extras))


def _scopes_for_answers(trigger: Trigger) -> list[str]:
    """Return the permissions for the runner's own reactions and replies to the trigger's events."""
    return [scope for event in trigger.github for scope in _ANSWER_SCOPES.get(event, ())]


def _field_that_asks_for(variable: str, routine: Routine, mcp_variables: list[str]) -> Where:
    if variable in routine.secrets:
        return ("secrets", routine.secrets.index(variable))
    if variable in routine.setup_secrets:
        return ("setup", "secrets")
    if variable in mcp_variables:
        return ("mcpServers",) if routine.mcp_servers else ("tools",)
    return ("delivery",)


def watchdog_needs(config: Config) -> Needs:
    variables = [config.heartbeat_url_env] if config.heartbeat_url_env else []
    return _needs(variables, _alert_channels(config), write_scopes=["actions"], extras=[])


def doctor_needs(config: Config, routines: Collection[Routine]) -> Needs:
    """The job gets the model's key and every routine's secrets. It runs no routine, and posts nothing."""
    variables = list(config.actions["modelEnv"])
    for routine in routines:
        with suppress(UnsupportedSetting):  # That is reported for the routine's own workflow.
            variables += routine_needs(routine, config, servers={}).variables
    scopes = ["id-token"] if "ANTHROPIC_FEDERATION_RULE_ID" in variables else []
    extras = _provider_extras(variables)
    channels = [
        *_alert_channels(config),
        *(one for routine in routines for one in channels_of(routine, config)),
    ]
    needs = _needs(variables, channels, scopes, extras)
    return replace(needs, permissions=dict.fromkeys(["contents", *scopes], "write"))


def eval_needs(config: Config) -> Needs:
    """The job gets the model's key and no routine's secrets. It pushes only to state refs."""
    variables = list(config.actions["modelEnv"])
    scopes = ["issues", "pull-requests"]  # These are for the reaction and the reply.
    if "ANTHROPIC_FEDERATION_RULE_ID" in variables:
        scopes.append("id-token")
    extras = _provider_extras(variables)
    return _needs(variables, (), scopes, [*extras, "media"])


def _provider_extras(variables: Iterable[str]) -> list[str]:
    """Return the pip extras of the model providers that these variables choose."""
    return [_SWITCHES[name] for name in variables if _SWITCHES.get(name)]


def server_variables(routine: Routine, servers: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Return the variables that the routine's MCP servers read."""
    return [variable for name in servers_used(routine) for variable in variables_in(servers.get(name, {}))]


def channels_of(routine: Routine, config: Config) -> list[ChannelSpec]:
    """Return the channels that the routine delivers or escalates to."""
    escalation = for_operators(config, [Destination(routine.escalates_to or "")])
    # An option that its input's default leaves out falls back on the channel's own variable.
    by_default = [one for one in default_delivery(routine) if one not in routine.delivery]
    return _specs(config, [*without_lists(config, [*routine.delivery, *by_default]), *escalation])


def _alert_channels(config: Config) -> list[ChannelSpec]:
    return _specs(config, for_operators(config, [Destination(config.alerts or "")]))


def _specs(config: Config, destinations: Iterable[Destination]) -> list[ChannelSpec]:
    specs = (find_channel(config.channels, each.channel, each.options) for each in destinations)
    return list(filter(None, specs))


def _needs(
    variables: Iterable[str], channels: Iterable[ChannelSpec], write_scopes: list[str], extras: list[str]
) -> Needs:
    names = [JOB_TOKEN, *variables]
    scopes = ["contents", *write_scopes]
    for channel in channels:
        names += channel.variables
        if channel.declaration.extra:
            extras = [*extras, channel.declaration.extra]
        if channel.declaration.writes_github_issues and JOB_TOKEN in channel.variables:
            # A comment on a pull request goes to the issues API, but needs `pull-requests`.
            scopes += ["issues", "pull-requests"] if "issue" in channel.settings else ["issues"]
    return Needs(
        tuple(name for name in dict.fromkeys(names) if not _PROVIDED.fullmatch(name)),
        dict.fromkeys(scopes, "write"),
        frozenset(extras),
    )
