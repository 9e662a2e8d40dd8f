"""Finds the errors in a routine's `inputs`, and in the placeholders that use them."""

import re
from collections.abc import Iterator, Mapping

from runner.routine.input_filling import InputUse, input_uses
from runner.routine.inputs import PLACEHOLDER, Input, variable_name
from runner.routine.model import Routine
from runner.routine.problems import FileReport, Where, did_you_mean, line_at

_FILLED = ("outputs", "expect", "env", "delivery")
# Only people read these, and `actions` has GitHub's own expressions, which look the same.
_LEFT_AS_WRITTEN = ("title", "description", "when_to_use", "inputs", "actions")
_SCRIPTS = ("gate", "setup", "command", "verify")
# This finds a placeholder as GitHub Actions and other tools write it, too.
_ANY_SPELLING = re.compile(
    r"(?P<dollar>\$?)\{\{(?P<space> *+)(?:(?P<prefix>matrix|inputs?)\.)?(?P<name>[\w-]++) *+\}\}"
)


def check_inputs(routine: Routine, report: FileReport) -> None:
    """Add to `report` each input that cannot get a value, and each setting that uses one unsafely."""
    if not routine.inputs:
        return
    by_variable: dict[str, str] = {}
    for name, declared in routine.inputs.items():
        _check_own_values(name, declared, report)
        other = by_variable.setdefault(variable_name(name), name)
        if other != name:
            message = f"inputs: {other} and {name} would both be {variable_name(name)}; rename one"
            report.error(("inputs", name), message)
        if declared.default is None and (routine.timer or routine.trigger or routine.after):
            source = "a scheduled fire" if routine.timer else "an event" if routine.trigger else "`after`"
            remedy = 'add one, or default: "" if it is optional'
            report.error(
                ("inputs", name), f"inputs: {name} has no default, and {source} gives no value; {remedy}"
            )
    for use in dict.fromkeys(input_uses(routine)):
        _check_use(use, routine, report)


def check_placeholders(routine: Routine, text: str, first_line: int, report: FileReport) -> None:
    """Report the first use of each input that `text` names and the routine lacks.

    A routine with no `inputs` may mean a value of its event, which can have a key of that name.
    """
    if "{{" not in text:  # Most instructions have no placeholder, and this is far quicker than a search.
        return
    for misspelt in _misspelt_placeholders(routine, text):
        _report_misspelt(misspelt, None, first_line - 1 + line_at(text, misspelt.start()), report)
    reported = set(routine.inputs)
    for placeholder in PLACEHOLDER.finditer(text):
        name = placeholder[1]
        if name in reported:
            continue
        reported.add(name)
        line = first_line - 1 + line_at(text, placeholder.start())
        if routine.inputs:
            report.error(line, _not_declared(name, routine))
        elif not routine.trigger:
            report.warn(line, _not_declared(name, routine))


def check_unfilled(routine: Routine, fields: Mapping[str, object], report: FileReport) -> None:
    """Report a placeholder in a field that is never filled in. A shell would read the value as code."""
    for key, value in fields.items():
        if key in _LEFT_AS_WRITTEN:
            continue
        placeholder = None if key in _FILLED else PLACEHOLDER.search(str(value))
        if placeholder and key in _SCRIPTS:
            remedy = f'write "${variable_name(placeholder[1])}"'
            report.error((key,), f"{key}: {placeholder[0]} is not filled in inside a script; {remedy}")
        elif placeholder:
            remedy = f"use it only in the instruction, {', '.join(_FILLED)}"
            report.error((key,), f"{key}: {placeholder[0]} is not filled in here; {remedy}")
        else:
            for misspelt in _misspelt_placeholders(routine, str(value)):
                _report_misspelt(misspelt, key, (key,), report)


def _misspelt_placeholders(routine: Routine, text: str) -> Iterator[re.Match[str]]:
    """Yield the first use of each wrong way to name one of the routine's inputs."""
    seen = set()
    for found in _ANY_SPELLING.finditer(text):
        if found["prefix"] == "inputs":
            is_wrong = bool(found["dollar"] and found["space"])  # With no space, it may well be a price.
        else:
            is_wrong = bool(found["prefix"]) or not routine.trigger  # A bare name may be the event's.
        if is_wrong and found["name"] in routine.inputs and found[0] not in seen:
            seen.add(found[0])
            yield found


def _report_misspelt(found: re.Match[str], key: str | None, where: int | Where, report: FileReport) -> None:
    """`key` is None for the instruction. A spelling that could be meant as it stands is only a warning."""
    name = found["name"]
    right = f'"${variable_name(name)}"' if key in _SCRIPTS else f"{{{{inputs.{name}}}}}"
    fault = "leaves a $ before the value" if found["prefix"] == "inputs" else "is never filled in"
    add = report.error if found["prefix"] in ("matrix", "input") else report.warn
    message = f"{found[0]} {fault}; write {right}"
    add(where, f"{key}: {message}" if key else message)


def _check_own_values(name: str, declared: Input, report: FileReport) -> None:
    values = [("choices", choice) for choice in declared.choices]
    if declared.default is not None:
        values.append(("default", declared.default))
    for key, value in values:
        problem = declared.problem_with(value)
        if problem:
            subject = "its default" if key == "default" else "each of its choices"
            report.error(("inputs", name, key), f"inputs: {name}: {subject} {problem}")
            return


def _check_use(use: InputUse, routine: Routine, report: FileReport) -> None:
    key = use.where[0]
    declared = routine.inputs.get(use.name)
    if declared is None:
        report.error(use.where, f"{key}: {_not_declared(use.name, routine)}")
    elif use.setting == "channel":
        report.error(use.where, "delivery: a run's input cannot choose the channel; put it in an option")
    elif key in ("outputs", "expect") and "" in declared.own_values:
        message = f"{key}: the input {use.name} may be empty, which would widen the glob"
        report.error(use.where, f"{message}; give it a default that is not empty")
    elif use.rule is None and declared.is_free:
        message = f"delivery: {use.setting} takes only values that this file lists; give {use.name} `choices`"
        if declared.default is None:
            report.error(use.where, message)
        else:
            report.warn(use.where, message)


def _not_declared(name: str, routine: Routine) -> str:
    hint = did_you_mean(name, routine.inputs)
    return f"{{{{inputs.{name}}}}} names no input{hint}; add it to `inputs`"
