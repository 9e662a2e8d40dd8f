"""Turns one file's bytes into a Routine, and collects the errors that keep it from running."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from runner.frozen import frozen_instance
from runner.github.grants import EXPECT_PREFIX
from runner.renames import base_name
from runner.routine.checks import check_instruction, check_settings
from runner.routine.config import CONFIG_FILE, Config
from runner.routine.field_rules import broken_rules
from runner.routine.fields import unique
from runner.routine.foreign import IMPORT_IT, is_agentic_workflow
from runner.routine.frontmatter import Document, read_document
from runner.routine.included_files import IncludedFile
from runner.routine.input_checks import check_unfilled
from runner.routine.input_filling import with_fixed_inputs
from runner.routine.leaks import report_leaks
from runner.routine.matrix_field import read_members
from runner.routine.member_checks import check_each, check_member_outputs
from runner.routine.model import FIELDS, Budget, Routine, read_destinations
from runner.routine.model_field import read_ladder
from runner.routine.network_field import check_network
from runner.routine.problems import MAX_FILE_BYTES, FileReport, UnreadableFile, decode
from runner.routine.schema_check import check_fields, is_valid
from runner.routine.schemas import defaults_of, routine_schema
from runner.routine.timing import is_timed, read_timing
from runner.routine.tool_names import read_grants

TOO_LARGE = (
    f"the file is over {MAX_FILE_BYTES // 1024} KB; move reference text to files that the routine reads"
)

_SCHEMA = routine_schema()
_DEFAULTS = defaults_of(_SCHEMA)
_BUDGET_DEFAULTS = defaults_of(_SCHEMA["properties"]["budget"])
_CONVERSIONS = [(name, one.keys[0], one.convert) for name, one in FIELDS.items() if one.convert]


@dataclass
class Parsed:
    """The outcome of parsing one routine file."""

    name: str  # This comes from the path if the file cannot be read.
    report: FileReport
    routine: Routine | None = None  # It is built from the valid fields, and may run only without errors.
    written: frozenset[str] = frozenset()  # These keys are set by the file or by the config's defaults.
    channels: tuple[str, ...] = ()  # These are as `delivery` lists them, with any repeats.
    body_line: int = 1
    members: tuple[Routine, ...] = ()  # These are a matrix's routines. `routine` is then the first of them.
    included: tuple[IncludedFile, ...] = ()
    # A change at one of these paths would alter what it includes. They need not exist.
    included_paths: set[str] = field(default_factory=set)
    # This has the routines that each of the file's own follows. It is filled in once all files are parsed.
    upstream: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def routines(self) -> tuple[Routine, ...]:
        """These are all the routines that the file makes."""
        return self.members or ((self.routine,) if self.routine else ())

    @property
    def routine_names(self) -> list[str]:
        return [member.name for member in self.members] or [self.name]


def name_from_path(path: str, config: Config) -> str:
    """Return the name that a file's path gives it. A file outside the routines' folder has no workspace."""
    folder = f"{config.routines_dir}/"
    relative = path.removeprefix(folder) if path.startswith(folder) else path.rpartition("/")[2]
    return relative.rpartition(".")[0] or relative


def parse_routine(path: str, content: bytes, config: Config) -> Parsed:
    """Parse and check one file. What is wrong with it goes into the result's report, and is not raised."""
    report = FileReport(path)
    try:
        if len(content) > MAX_FILE_BYTES:
            raise UnreadableFile(path, 1, TOO_LARGE)
        return _parse_text(decode(path, content), config, report)
    except UnreadableFile as error:
        report.problems.append(error.problem)
        return Parsed(name_from_path(path, config), report)


def _parse_text(text: str, config: Config, report: FileReport) -> Parsed:
    report_leaks(text, report)
    document = read_document(text, report)
    if is_agentic_workflow(document.header):
        raise UnreadableFile(report.path, report.lines["on",], IMPORT_IT)
    own = check_fields(document.header, _SCHEMA, report)
    written = _with_config_defaults(own.valid, config.defaults)
    for rule in broken_rules(written):
        if rule["x-field"] not in own.invalid:
            report.error((rule["x-field"],), rule["errorMessage"])

    if " " in written.get("name", ""):
        written.setdefault("title", written.pop("name"))  # A name with spaces is taken as the title.
    name = _full_name(written.get("name"), config, report)
    all_names = config.storage.names.every(name)
    if "escalates_to" not in own.valid and base_name(written.get("escalates_to", "")) in all_names:
        # The config's default names this very routine, which must not escalate to itself.
        del written["escalates_to"]

    values = _DEFAULTS | written
    timezone, timer = read_timing(written, report)
    granted = read_grants(values, report)
    computed = {
        "name": name,
        "workspace": name.rpartition("/")[0] or None,
        "path": report.path,
        "fingerprint": _digest(_without_matrix(document) if values["matrix"] else text),
        "body": document.body,
        "included": {},
        "timer": timer,
        "timezone": timezone,
        "tools": granted.tools,
        "bash_commands": granted.bash_commands,
        "mcp_servers": granted.servers,
        "disallowed_mcp_tools": granted.disallowed,
        "skills": granted.skills,
        "ladder": read_ladder(values["model"]),
        "budget": _budget(values),
        "matrix": {},
        **_results(values, all_names),
    }
    routine = frozen_instance(Routine, {**_converted_defaults(), **_converted(written), **computed})

    members = _members(routine, values, config, report) if values["matrix"] else ()
    if members:
        routine = members[0]
        check_member_outputs(members, report)
    elif values["matrix"] or "matrix" in own.invalid:
        # With no values for its placeholders, any further check would only repeat the matrix's fault.
        return Parsed(name, report)
    check_each(members or [routine], report, lambda one, own_report: check_settings(one, config, own_report))
    if routine.inputs:
        check_unfilled(routine, written, report)
    check_network(values["network"], ("network",), report)
    if own.invalid.isdisjoint(("command", "include", "inputs")):
        check_instruction(routine, document.body_line, report)
    channels = tuple(destination.channel for destination in read_destinations(values["delivery"]))
    return Parsed(name, report, routine, frozenset(written), channels, document.body_line, members)


def _members(
    whole: Routine, values: Mapping[str, Any], config: Config, report: FileReport
) -> tuple[Routine, ...]:
    """Return the routines that a matrix makes of `whole`, or none if the matrix is at fault."""
    members = []
    for part, own_values in read_members(values["matrix"], whole.inputs, report).items():
        name = f"{whole.name}.{part}"
        member = replace(
            whole,
            name=name,
            fingerprint=_digest(f"{whole.fingerprint} {own_values}"),
            matrix=own_values,
            **_results(values, config.storage.names.every(name)),
        )
        members.append(with_fixed_inputs(member, own_values))
    return tuple(members)


def _without_matrix(document: Document) -> str:
    """Return what the members share. A value that is added for one is then no edit of the others."""
    return repr(({key: value for key, value in document.header.items() if key != "matrix"}, document.body))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _results(values: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Return the attributes that say where results go. `names` are all that the routine has had, in order."""
    expected = _with_names(values["expect"], names[-1:])
    expect = [item for item in expected if not item.startswith(EXPECT_PREFIX)]
    expected_writes = [item.removeprefix(EXPECT_PREFIX).strip() for item in expected if item not in expect]
    # The instruction of a routine that was moved may still name its old folder.
    former_outputs = _with_names(values["outputs"], names[:-1])
    return {
        "outputs": unique([*_with_names(values["outputs"], names[-1:]), *expect, *former_outputs]),
        "expect": unique(expect),
        "expected_writes": unique(expected_writes),
    }


def _converted(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that `Routine` declares with `from_key`, for the keys that are in `values`."""
    return {name: convert(values[key]) for name, key, convert in _CONVERSIONS if key in values}


@cache
def _converted_defaults() -> dict[str, Any]:
    """A file sets few of its fields, so the others are converted once for all routines."""
    return _converted(_DEFAULTS)


def _with_config_defaults(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a file's own fields over the config's defaults. A null in the file removes a default."""
    fields = {**defaults, **own}
    if _inherits(fields.get("model")):
        fields["model"] = None if _inherits(defaults.get("model")) else defaults.get("model")
    if defaults.get("disallowedTools"):
        fields["disallowedTools"] = [*defaults["disallowedTools"], *(own.get("disallowedTools") or ())]
    for key in ("budget", "env"):
        if own.get(key) is not None:
            fields[key] = (defaults.get(key) or {}) | own[key]
    # A file's own timer replaces a default timer of the other kind.
    for key, other_key in (("at", "schedule"), ("schedule", "at")):
        if own.get(key) and other_key not in own:
            fields.pop(other_key, None)
    if not is_timed(fields.get("schedule")):
        fields.pop("schedule", None)
    return {key: value for key, value in fields.items() if value is not None}


def _inherits(model: Sequence[Any] | None) -> bool:
    """Any `model` that was written has been turned into a list."""
    return model is not None and len(model) == 1 and str(model[0]).lower() in ("inherit", "default")


def _full_name(declared: str | None, config: Config, report: FileReport) -> str:
    """Return the routine's name with its workspace, and report a name that it may not have."""
    workspace, _, stem = name_from_path(report.path, config).rpartition("/")
    slug = _SCHEMA["properties"]["name"]["anyOf"][0]
    if "/" in workspace:
        report.error(1, "a workspace is one folder deep; move the file up")
    elif workspace and not is_valid(slug, workspace):
        report.error(1, f"a workspace folder's name {slug['errorMessage']}; rename the folder")
    if not declared and not is_valid(slug, stem):
        report.error(1, f"the file's name {slug['errorMessage']}; rename it, or set `name`")
    name = declared or stem
    if workspace:
        name = f"{workspace}/{name}"
    current_name = config.storage.names.current(name)
    if current_name != name:
        remedy = f"choose another name, or take it out of formerNames in {CONFIG_FILE}"
        report.error(("name",), f"{name} was moved to {current_name}, which keeps its history; {remedy}")
    return name


def _with_names(patterns: Sequence[str] | None, names: Sequence[str]) -> list[str]:
    """Return the globs with `<name>` filled in, once for each of the names."""
    return [pattern.replace("<name>", name) for name in names for pattern in patterns or ()]


def _budget(values: Mapping[str, Any]) -> Budget:
    limits = _BUDGET_DEFAULTS | (values["budget"] or {})
    return Budget(
        max_cost_usd=0.0 if values["command"] else float(limits["max_cost_usd"] or 0),
        max_runtime_minutes=float(limits["max_runtime_minutes"] or 0),
        max_tool_calls=int(limits["max_tool_calls"]),
        max_files=int(limits["max_files"]),
        max_memory_mb=int(limits["max_memory_mb"]),
        max_disk_mb=int(limits["max_disk_mb"]),
    )
