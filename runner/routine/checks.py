"""Finds the errors in a routine that its schema cannot express. Warnings are in lint.py."""

import re
from datetime import timedelta

from runner import globs
from runner.errors import RunnerError
from runner.routine.actions_field import check_actions
from runner.routine.approval_field import check_approval
from runner.routine.config import CONFIG_FILE, Config
from runner.routine.env_field import check_env
from runner.routine.github_field import check_github
from runner.routine.grants import servers_used, ungranted
from runner.routine.input_checks import check_inputs, check_placeholders
from runner.routine.input_filling import possible_globs
from runner.routine.lint_instruction import WORKFLOW_CALL
from runner.routine.model import Routine
from runner.routine.problems import OPT_IN, FileReport
from runner.routine.protected import protected_reach
from runner.routine.repositories import check_repositories
from runner.routine.schema_check import is_valid
from runner.routine.schemas import routine_schema
from runner.routine.setup_checks import check_setup
from runner.routine.trigger_checks import check_trigger
from runner.routine.unused import unenforced_limits

_MODEL_KEYS = re.compile(r"ANTHROPIC_(?:API_KEY|AUTH_TOKEN|FOUNDRY_API_KEY)|CLAUDE_CODE_OAUTH_TOKEN")


def check_settings(routine: Routine, config: Config, report: FileReport) -> None:
    """Add to `report` each setting that the routine may not have, or that cannot work."""
    _check_interval(routine, config.min_interval_minutes, report)
    check_inputs(routine, report)
    _check_outputs(routine, config, report)
    _check_propose(routine, report)
    for name in filter(_MODEL_KEYS.fullmatch, routine.all_secrets):
        key = routine.secret_field(name)
        report.error((key,), f"{key}: {name} is the model's key, which no command gets; remove it")
    for key, message in ungranted(routine, config, routine.workspace):
        report.error((key,), message)
    check_env(routine.env, routine.all_secrets, report)
    if routine.trigger:
        check_trigger(routine.trigger, config.connectors, report)
        is_unsandboxed = routine.has_shell and not routine.sandboxed
        if routine.trigger.forks and (routine.all_secrets or routine.repositories or is_unsandboxed):
            # A fork's diff can steer an agent as well as its code can.
            message = (
                "a routine that any fork can start must be sandboxed, with no `secrets` or `repositories`"
            )
            report.error(("trigger", "forks"), f"{message}; remove those, or remove trigger.forks")
    _check_done_when(routine, config, report)
    if routine.setup:
        check_setup(routine.setup, report)
    check_repositories(routine.repositories, routine.outputs, report)
    check_actions(routine.actions, report)
    check_github(routine, report)
    _check_approval(routine, report)
    for where, message in unenforced_limits(routine, report.lines):
        report.error(where, message)


def check_instruction(routine: Routine, body_line: int, report: FileReport) -> None:
    """Report an instruction that is missing or cannot be followed. It starts on `body_line` of the file."""
    if routine.command:
        return
    if not (routine.body or routine.include):
        message = "there is no instruction; write one below the frontmatter, or set `command`"
        report.error(body_line - 1, message)
        return
    check_placeholders(routine, routine.body, body_line, report)
    call = WORKFLOW_CALL.first(routine.body)
    if call:
        report.error(body_line - 1 + call.line, f"the Workflow tool {OPT_IN}")


def _check_interval(routine: Routine, min_minutes: int, report: FileReport) -> None:
    if routine.timer is None or not routine.timer.breaks_floor(timedelta(minutes=min_minutes)):
        return
    gap = routine.timer.shortest_gap()
    if gap:
        report.error(
            ("schedule",),
            f"schedule fires as little as {gap // timedelta(minutes=1)} min apart, under the floor of "
            f"{min_minutes}; fire less often, or lower minIntervalMinutes in {CONFIG_FILE}",
        )


def _check_outputs(routine: Routine, config: Config, report: FileReport) -> None:
    for pattern in routine.outputs:
        key = "expect" if pattern in routine.expect else "outputs"
        try:
            protected = _protected_reach_with_inputs(pattern, routine, config)
        except RunnerError as error:
            report.error((key,), f"{key}: {error}")
            continue
        if protected:
            remedy = f"narrow it to a folder such as reports/{routine.name}/"
            report.error((key,), f"{key}: {pattern} reaches {protected}, which is protected; {remedy}")


def _protected_reach_with_inputs(pattern: str, routine: Routine, config: Config) -> str | None:
    """Return a protected path that the glob can match, with any value of the inputs in it."""
    schema = routine_schema()["properties"]["outputs"]["items"]
    for glob in possible_globs(pattern, routine.inputs):
        if glob != pattern and not is_valid(schema, glob):
            raise RunnerError(f"{pattern} may become {glob!r}, and {schema['errorMessage']}")
        protected = protected_reach(glob, config)
        if protected:
            return protected
    return None


def _check_propose(routine: Routine, report: FileReport) -> None:
    if routine.propose is None:
        return
    for key, patterns in (("paths", routine.propose.paths), ("except", routine.propose.excepted)):
        for pattern in patterns:
            try:
                globs.alternatives(pattern)
            except RunnerError as error:
                report.error(("propose", key), f"propose.{key}: {error}")
    if routine.command and routine.propose.max > 1:
        report.warn(
            ("propose", "max"), "propose.max has no effect beside `command`, which has no keys; remove it"
        )


def _check_approval(routine: Routine, report: FileReport) -> None:
    check_approval(routine.approval, servers_used(routine), routine.tools, report)
    if ("approval",) not in report.lines:
        return
    if "github" in routine.approval and not routine.github.write:
        message = "approval: github holds only the writes of `github.write`, and there are none"
        report.error(("approval",), f"{message}; add them, or for an MCP server write mcp__github")
    if "delivery" in routine.approval and not routine.delivery:
        report.warn(
            ("approval",), "approval: delivery has no effect without `delivery`; add it, or remove this"
        )


def _check_done_when(routine: Routine, config: Config, report: FileReport) -> None:
    """Refuse sentences that nothing would check, since the routine would seem safer than it is."""
    if routine.done_when and routine.command:
        message = "done_when has no effect beside `command`, which calls no model"
        report.error(("done_when",), f"{message}; use `verify`, and set done_when: [] if it is a default")
    elif routine.done_when and not config.compliance:
        remedy = f"name a model under `compliance` in {CONFIG_FILE}, or remove done_when"
        report.error(("done_when",), f"done_when needs the classifier, which is turned off; {remedy}")
