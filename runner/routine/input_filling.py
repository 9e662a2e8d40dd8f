"""Checks the values that a fire gives for a routine's inputs, and fills them into its settings.

A value that the file does not list comes from outside it, and may choose only what the file leaves open.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

from runner.errors import RunnerError
from runner.events.templates import REPOSITORY
from runner.redact import Redactor
from runner.routine.fields import unique
from runner.routine.inputs import PLACEHOLDER, Input, fill, variable_name, with_defaults
from runner.routine.model import Destination, Routine
from runner.routine.problems import Where, did_you_mean

MAX_POSSIBLE_GLOBS = 4096
ISSUE_ID = re.compile(r"\d{1,12}|[A-Za-z0-9]{1,10}-\d{1,12}|[0-9a-f-]{36}", re.ASCII)

_MAX_UNKNOWN_NAMED = 5
_PLACEHOLDER_OR_REPOSITORY = re.compile(rf"{PLACEHOLDER.pattern}|\{{\{{ *+{REPOSITORY} *+\}}\}}")


class BadInputs(RunnerError):
    """The values that were given for a routine's inputs will not do."""


class OutsideValueRule(NamedTuple):
    """What a value from outside the file must look like to be filled into one kind of setting."""

    pattern: re.Pattern[str]
    words: str


_PART_OF_A_NAME = OutsideValueRule(
    re.compile(r"(?!.*\.\.)\w[\w.-]{0,99}"),
    "up to 100 letters, digits, - _ and single dots, and start with a letter or a digit",
)
# A delivery option that is not here says where a post goes or what it sets off, so it takes no such value.
_RULES = {
    "outputs": _PART_OF_A_NAME,
    "expect": _PART_OF_A_NAME,
    "env": OutsideValueRule(re.compile(r".*", re.DOTALL), "text"),
    "issue": OutsideValueRule(ISSUE_ID, "an issue's number or id"),
    "ticket_prefix": OutsideValueRule(
        re.compile(r"[^{\n]{0,100}"), "one line of up to 100 characters, with no {"
    ),
}


class InputUse(NamedTuple):
    """One placeholder in a routine's settings."""

    name: str
    setting: str  # This is a field, or for `delivery` one of its keys.
    where: Where

    @property
    def rule(self) -> OutsideValueRule | None:
        """This is None if the setting takes only the values that the file lists."""
        return _RULES.get(self.setting)


def input_uses(routine: Routine) -> Iterator[InputUse]:
    """Yield each placeholder for an input in `outputs`, `expect`, `env` and `delivery`."""
    texts: list[tuple[str, Where, object]] = []
    for pattern in routine.outputs:
        key = "expect" if pattern in routine.expect else "outputs"
        texts.append((key, (key,), pattern))
    texts += [("env", ("env", name), value) for name, value in routine.env.items()]
    for index, destination in enumerate(routine.delivery):
        for key, value in {"channel": destination.channel, **destination.options}.items():
            texts.append((key, ("delivery", index, key), value))
    for setting, where, text in texts:
        for name in PLACEHOLDER.findall(str(text)):
            yield InputUse(name, setting, where)


def input_problems(routine: Routine, given: Mapping[str, object]) -> list[str]:
    """Return why the routine cannot run with these values. No message repeats a value."""
    unknown = [name for name in given if name not in routine.inputs]
    problems = [_unknown(routine, name) for name in unknown[:_MAX_UNKNOWN_NAMED]]
    values = with_defaults(routine.inputs, given)
    uses = list(input_uses(routine)) if given else []
    for name, declared in routine.inputs.items():
        if name not in values:
            remedy = f"give it, as with --input {name}=VALUE, or set its default in {routine.path}"
            problems.append(f"the input {name} is missing; {remedy}")
        elif not isinstance(given.get(name, ""), str | int | float):
            problems.append(f"the input {name} must be text, a number, true or false")
        elif name in given:
            own_uses = [use for use in uses if use.name == name]
            problem = declared.problem_with(values[name]) or _misuse(declared, values[name], own_uses)
            if problem:
                problems.append(f"the input {name} {problem}")
    return problems


def accept_inputs(routine: Routine, given: Mapping[str, object], redactor: Redactor) -> dict[str, str]:
    """Return the given values as a `Fire` carries them, or raise BadInputs with all that is wrong."""
    problems = input_problems(routine, given) or [
        f"the input {name} looks like a secret, and inputs are stored in Git; use `secrets` instead"
        for name, value in given.items()
        if redactor.text(str(value)) != str(value)
    ]
    if problems:
        raise BadInputs("\n".join(f"{routine.name}: {problem}" for problem in problems))
    return {name: routine.inputs[name].normalise(value) for name, value in given.items()}


def for_one_run(routine: Routine, given: Mapping[str, str], repository: str) -> Routine:
    """Return the routine with every input filled into its settings. `given` must have no problems."""
    values = with_defaults(routine.inputs, given)

    def value_of(placeholder: re.Match[str]) -> str:
        return values.get(placeholder[1], placeholder[0]) if placeholder[1] else repository

    env = {name: _PLACEHOLDER_OR_REPOSITORY.sub(value_of, value) for name, value in routine.env.items()}
    env |= {variable_name(name): value for name, value in values.items()}
    return replace(_filled(routine, values), env=env)


def with_fixed_inputs(routine: Routine, values: Mapping[str, str]) -> Routine:
    """Return the routine with these inputs settled for all its runs. The values must be the file's own."""
    inputs = dict(routine.inputs)
    for name, value in values.items():
        inputs[name] = replace(inputs.get(name, Input()), default=value, choices=(value,))
    env = {name: fill(value, values) for name, value in routine.env.items()}
    return replace(_filled(routine, values), inputs=inputs, env=env)


def possible_globs(pattern: str, inputs: Mapping[str, Input]) -> tuple[str, ...]:
    """Return what a glob may become, with `*` for a value from outside.

    Raises RunnerError if there are too many to check.
    """
    if not inputs:
        return (pattern,)
    options = {}
    for name in PLACEHOLDER.findall(pattern):
        if name in inputs:
            options[name] = (("*",) if inputs[name].is_free else ()) + inputs[name].own_values
    if prod(map(len, options.values())) > MAX_POSSIBLE_GLOBS:
        limit = f"over {MAX_POSSIBLE_GLOBS:,} combinations of choices"
        raise RunnerError(f"the inputs in {pattern} have {limit}; use fewer")
    return unique(
        fill(pattern, dict(zip(options, values, strict=True))) for values in product(*options.values())
    )


def default_delivery(routine: Routine) -> tuple[Destination, ...]:
    """Return where posts go that belong to no run. An option whose input has no default is left out."""
    missing = {name: "" for name, declared in routine.inputs.items() if declared.default is None}
    destinations = []
    for destination in routine.delivery:
        options = {
            key: value
            for key, value in destination.options.items()
            if missing.keys().isdisjoint(PLACEHOLDER.findall(str(value)))
        }
        destinations.append(replace(destination, options=options))
    values = with_defaults(routine.inputs, {})
    return tuple(_fill_destination(destination, values) for destination in destinations)


def with_delivery_for(routine: Routine, given: Mapping[str, str]) -> Routine:
    """Return the routine with the `delivery` of an occurrence that was given these values.

    If the file no longer takes them, the destinations that depend on them are left out. Their defaults
    would send the post to someone else.
    """
    if not given:
        return routine
    if input_problems(routine, given):
        delivery = (one for one in routine.delivery if not PLACEHOLDER.search(str(one.options)))
    else:
        values = with_defaults(routine.inputs, given)
        delivery = (_fill_destination(one, values) for one in routine.delivery)
    return replace(routine, delivery=tuple(delivery))


def _unknown(routine: Routine, name: str) -> str:
    known = f"it takes {', '.join(routine.inputs)}" if routine.inputs else f"{routine.path} has no `inputs`"
    return f"there is no input named {name[:100]!r}{did_you_mean(name, routine.inputs)}; {known}"


def _misuse(declared: Input, value: str, uses: list[InputUse]) -> str | None:
    """Return the end of a sentence that says why the value cannot go where the routine puts it, or None."""
    if value in declared.own_values:
        return None
    for use in uses:
        if use.rule is None:
            return f"sets the delivery option `{use.setting}`, so it takes only values in its `choices`"
        if not use.rule.pattern.fullmatch(value):
            return f"goes into `{use.setting}`, so it must be {use.rule.words}"
    return None


def _filled(routine: Routine, values: Mapping[str, str]) -> Routine:
    return replace(
        routine,
        outputs=unique(fill(pattern, values) for pattern in routine.outputs),
        expect=unique(fill(pattern, values) for pattern in routine.expect),
        delivery=tuple(_fill_destination(destination, values) for destination in routine.delivery),
    )


def _fill_destination(destination: Destination, values: Mapping[str, str]) -> Destination:
    """An option that an empty value leaves empty is dropped, so that the channel's own setting holds."""
    options: dict[str, Any] = {}
    for key, written in destination.options.items():
        value = written
        if isinstance(written, str):
            value = fill(written, values)
        elif isinstance(written, list):
            value = [text for text in (fill(item, values) for item in written) if text]
        if value or value == written:
            options[key] = value
    return replace(destination, channel=fill(destination.channel, values), options=options)
