"""Finds the settings and wording that do not stop a run, but are unlikely to work as their author meant."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from runner.globs import fixed_root
from runner.model_credentials import batch_problem
from runner.renames import base_name
from runner.routine import lint_instruction, tool_table
from runner.routine.channel_lists import list_problems
from runner.routine.claude_files import MCP_FILE, skill_file
from runner.routine.config import CONFIG_FILE, Config
from runner.routine.delivery_options import overruled_lists, unused_channel_keys, unused_delivery_options
from runner.routine.escalation import escalation_target
from runner.routine.grants import servers_used
from runner.routine.include_field import report_in_includer
from runner.routine.inputs import PLACEHOLDER
from runner.routine.member_checks import check_each
from runner.routine.model import Routine
from runner.routine.parse import Parsed
from runner.routine.problems import FileReport, Where, did_you_mean, line_at
from runner.routine.quiet import regex_problem
from runner.routine.unused import unused_fields

_REFUSED = "so preflight will refuse the run"
_MIN_BATCH_MINUTES = 30
_UNFILLED = re.compile(r"<[\w -]+>|\{\{[^{},]*\}\}|\$\(|\$\{|YYYY-MM|%Y")
_CLOCK_PLACEHOLDER = re.compile(r"\{\{ *(?:date|today|now|time) *\}\}")
# A pipe into one of these programs exits 0, even if the program before it failed.
_MASKING_PIPE = re.compile(r"(?<!\|)\|&?\s*(tail|head|tee|cat)\b[^|\n]*$")


class Defined(NamedTuple):
    """The names that a routine may refer to, beside those in the config."""

    routines: Collection[str]
    servers: Collection[str]
    skills: Collection[str]
    files: Collection[str]  # These outputs look like folders, but are existing files.


def lint_routine(parsed: Parsed, config: Config, defined: Defined) -> None:
    """Add to the file's report the problems that only `routine validate` looks for. None stops a run."""
    routine = parsed.routine
    if routine is None:
        return
    check_each(parsed.routines, parsed.report, partial(_lint_settings, parsed, config, defined))
    if not routine.command:
        _lint_instruction(routine, parsed.written, parsed.body_line, parsed.report)
    for file in parsed.included:
        report = FileReport(file.path)
        _lint_instruction(replace(routine, body=file.text), parsed.written, file.first_line, report)
        report_in_includer(report, parsed.report)


def _lint_instruction(
    routine: Routine, written: Collection[str], first_line: int, report: FileReport
) -> None:
    for line, message in (*_missing_tools(routine), *_wording_warnings(routine, written)):
        report.warn(first_line + line - 1, message)


def _lint_settings(
    parsed: Parsed, config: Config, defined: Defined, routine: Routine, report: FileReport
) -> None:
    warnings = (
        *_setting_warnings(routine, parsed),
        *_result_check_warnings(routine, defined),
        *_undefined_names(routine, config, defined),
        *overruled_lists(routine, config),
        *unused_fields(routine, parsed.report.lines),
    )
    for where, message in warnings:
        report.warn(where, message)
    for where, message in unused_delivery_options(routine, config):
        report.error(where, message)
    if routine.batch and not routine.command:
        _lint_batch(routine, config, report)


def _lint_batch(routine: Routine, config: Config, report: FileReport) -> None:
    problem = batch_problem(dict.fromkeys(config.actions["modelEnv"], "1"))
    minutes = routine.budget.max_runtime_minutes
    if problem:
        report.error(("batch",), problem)
    elif minutes < _MIN_BATCH_MINUTES:
        message = "batch: each turn may wait minutes, and batches get only half of the run's time"
        report.warn(("batch",), f"{message}; raise max_runtime_minutes to {_MIN_BATCH_MINUTES} or more")


def lint_config(config: Config, report: FileReport, routines: Collection[str]) -> None:
    """Add the config's doubtful settings to `report`. `routines` holds the names of the routine files."""
    channels = config.channel_names()
    if config.alerts and config.alerts not in channels:
        report.warn(("alerts",), f"alerts: {_no_channel(config.alerts, channels, 'so no alert can be sent')}")
    for where, message in (*unused_channel_keys(config), *list_problems(config)):
        report.error(where, message)
    for name, workspace in config.workspaces.items():
        for channel in workspace.channels:
            if channel not in channels:
                message = _no_channel(channel, channels, "so granting it does nothing")
                report.warn(("workspaces", name, "channels"), message)
    for index, listed in enumerate(config.listed):
        if listed.problem:
            report.error(("routines", index), listed.problem)
        elif listed.max_age_hours is None and listed.name not in routines:
            message = f"routines: {listed.name} has no routine file, so it needs maxAgeHours; add that"
            report.error(("routines", index), message)


def looks_like_folder(pattern: str) -> bool:
    """Return whether a glob names a folder without its final slash, as `reports/daily` does.

    A name that starts with a capital, such as Makefile, is taken for a file.
    """
    last = pattern.rpartition("/")[2]
    return "." not in last and not last[:1].isupper() and fixed_root(pattern) == pattern


def _no_channel(name: str, channels: Collection[str], effect: str) -> str:
    hint = did_you_mean(name, channels)
    return f"the channel {name} is not defined{hint}, {effect}; add it to channels in {CONFIG_FILE}"


def _setting_warnings(routine: Routine, parsed: Parsed) -> Iterator[tuple[Where, str]]:
    if routine.timer:
        key = "at" if routine.timer.at else "schedule"
        yield from (((key,), f"{key}: {warning}") for warning in routine.timer.warnings)
    problem = regex_problem(routine.quiet_response_regex) if routine.quiet_response_regex else None
    if problem:
        message = f"quiet_response_regex is not a JavaScript regex ({problem}), so every run posts; mend it"
        yield ("quiet_response_regex",), message
    if len(parsed.channels) > len(routine.delivery):
        for channel, count in Counter(parsed.channels).items():
            if count > 1:
                yield ("delivery",), f"the channel {channel} is listed twice, and gets one post; keep one"
    if routine.trigger and not routine.trigger.github and not routine.trigger.filters:
        message = "the trigger has no filter, so each of the connector's events starts a run; add one"
        yield ("trigger",), message
    agent_gets_specs = routine.trust_spec_parsing and not routine.command
    if agent_gets_specs and not lint_instruction.has_trust_section(routine.instruction):
        message = 'the instruction says nothing of trust specs; add a section headed "Trust spec handling"'
        yield ("trust_spec_parsing",), message


def _result_check_warnings(routine: Routine, defined: Defined) -> Iterator[tuple[Where, str]]:
    """Warn of `outputs`, `expect` and `verify` settings that no run can pass, or that no run can fail."""
    for pattern in routine.outputs:
        key = "expect" if pattern in routine.expect else "outputs"
        placeholder = _UNFILLED.search(PLACEHOLDER.sub("", pattern) if routine.inputs else pattern)
        if placeholder:
            remedy = "write * for the part that varies"
            yield (key,), f"{key}: {placeholder[0]} in {pattern} is never filled in; {remedy}"
        elif looks_like_folder(pattern) and pattern not in defined.files:
            yield (key,), f"{key}: {pattern} matches only a file of that name; for a folder, write {pattern}/"
    if routine.expect and not (routine.command or routine.gate or tool_table.writes_files(routine.tools)):
        yield ("expect",), "expect needs a file that no tool here can write, so every run is red; add Write"
    verify = (routine.verify or "").strip()
    pipe = _MASKING_PIPE.search(verify)
    if pipe and "pipefail" not in verify:
        message = f"verify exits as {pipe[1]} does, so it passes when the check fails"
        yield ("verify",), f"{message}; remove the pipe, or start with `set -o pipefail;`"


def _undefined_names(routine: Routine, config: Config, defined: Defined) -> Iterator[tuple[Where, str]]:
    channels = config.channel_names()
    for destination in routine.delivery:
        if destination.channel not in channels:
            yield ("delivery",), _no_channel(destination.channel, channels, _REFUSED)
    for server in servers_used(routine):
        if server not in defined.servers:
            field = "mcpServers" if server in routine.mcp_servers else "tools"
            yield (field,), f"the MCP server {server} is not defined, {_REFUSED}; add it to {MCP_FILE}"
    for skill in routine.skills:
        if skill not in defined.skills:
            yield ("skills",), f"the skill {skill} is not defined, {_REFUSED}; add {skill_file(skill)}"
    connector = routine.trigger.connector if routine.trigger else None
    if connector and connector not in config.connectors:
        message = f"the connector {connector} is not defined, so no event can arrive"
        yield ("trigger", "connector"), f"{message}; add it to connectors in {CONFIG_FILE}"
    target = routine.escalates_to
    if target and target not in channels and not escalation_target(routine, config, defined.routines):
        elsewhere = config.storage.names.current(target) in defined.routines
        reason = "is in another workspace" if elsewhere else "is neither a channel nor a routine"
        if any(base_name(name) == target != name for name in defined.routines):
            reason = "is a matrix and not one of its members"
        message = f"escalates_to: {target} {reason}, so `delivery` is told instead"
        yield ("escalates_to",), f"{message}; name a channel, or a routine of the same workspace"


def _missing_tools(routine: Routine) -> Iterator[tuple[int, str]]:
    for tool, offset in lint_instruction.tools_asked_for(routine.body, routine.tools).items():
        server = tool.split("__")[1] if tool.startswith("mcp__") else None
        if server not in routine.mcp_servers:
            message = f"the instruction names {tool}, which this routine lacks; add it to tools, or reword"
            yield line_at(routine.body, offset), message


def _wording_warnings(routine: Routine, written: Collection[str]) -> Iterator[tuple[int, str]]:
    """Yield a line of the instruction and a message for each phrase that does not suit a routine."""
    lowered = routine.body.lower()
    if not (routine.timer and routine.timer.at):
        for match, advice in lint_instruction.unrepeatable(lowered):
            yield match.line, f'"{match.words}" {advice}'
    slot = None if routine.trigger else _CLOCK_PLACEHOLDER.search(lowered)
    if slot:
        message = f"{slot[0]} is filled only from an event; use words, as the agent is told the date and time"
        yield line_at(lowered, slot.start()), message
    has_reader = (
        routine.delivery or routine.propose or "outputs" in written or routine.expect or routine.github.write
    )
    if not has_reader and lint_instruction.ends_by_reporting_back(lowered) and "reports/" not in lowered:
        message = "the instruction ends by asking for a report that nobody will get; set expect or delivery"
        yield line_at(lowered, len(lowered)), message
    time = None if "timezone" in written else lint_instruction.local_time(lowered)
    if time:
        yield time.line, f'"{time.words}" will be read as UTC; set timezone, or write UTC after it'
