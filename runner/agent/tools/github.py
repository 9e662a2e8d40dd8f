"""The GitHub tool reads GitHub and stages writes. Its schema holds only what the `github` field grants."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from runner.agent.tools.context import ToolContext
from runner.agent.tools.define import Arguments
from runner.agent.tools.github_reads import GitHubReads
from runner.agent.tools.tool import Confirmation, Tool, ToolDenied, ToolFailed
from runner.errors import RunnerError
from runner.github.access import NotGranted
from runner.github.reads.table import READS
from runner.github.write_table import WRITES
from runner.github.writes.action import NUMBER, TEXT, action_named
from runner.github.writes.stager import WriteStager

_ABOUT_WRITES = (
    "Writes are checked now, and made in order after you Finish, unless the run is red. They cannot be taken"
    " back, and reads do not show them. Text is Markdown, without HTML."
)


class ToolAction(NamedTuple):
    """One value of the tool's `action` argument."""

    name: str
    usage: str  # This is its line in the tool's description.
    arguments: Mapping[str, Mapping[str, Any]]  # This has the JSON Schema of each.
    call: Callable[[Arguments], str]  # It is given the other arguments, and checks them itself.


def build(context: ToolContext) -> Tool:
    assert context.github
    stager = context.github
    access = stager.access
    reads = GitHubReads(access, context.deadline, context.redactor.credentials)
    actions = [_read_action(reads, name) for name in reads.granted]
    actions += [_write_action(stager, name) for name in access.grants.write]
    properties: dict[str, Any] = {"action": {"enum": [action.name for action in actions]}}
    for action in actions:
        properties |= action.arguments
    if access.grants.repos:
        properties["repo"] = TEXT
    return Tool(
        name="GitHub",
        description="\n".join([*_introduction(stager), *(action.usage for action in actions)]),
        input_schema={"type": "object", "properties": properties, "required": ["action"]},
        call=partial(_call, actions),
        read_only=not access.grants.write,
        logs_action=True,
    )


def _introduction(stager: WriteStager) -> list[str]:
    access = stager.access
    sentences = [f"Use the GitHub repository {access.own.repository}."]
    if access.grants.repos:
        sentences.append(f"Give `repo` to use {', '.join(access.grants.repos)}.")
    if access.item:
        sentences.append(
            f"The {access.item.kind} {access.item.repository}#{access.item.number} fired this run."
        )
    if access.grants.read:
        sentences.append(f"You may read {', '.join(access.grants.read)}. Pass `offset` to read on.")
    if access.grants.write:
        sentences.append(_ABOUT_WRITES)
    if stager.staged:
        sentences.append(f"Already staged: {'; '.join(write.summary for write in stager.staged)}.")
    return [" ".join(sentences)]


def _read_action(reads: GitHubReads, name: str) -> ToolAction:
    action = READS[name]
    names = ", ".join([*action.required, *(f"{key}?" for key in action.optional)])
    kinds = {**action.required, **action.optional, "offset": int}
    schemas = {key: NUMBER if kind is int else TEXT for key, kind in kinds.items()}
    return ToolAction(name, f"{name} {{{names}}}: {action.hint}", schemas, partial(reads.call, name))


def _write_action(stager: WriteStager, name: str) -> ToolAction:
    grant = stager.access.grants.write[name]
    action = action_named(name)
    required = {"number": NUMBER, **action.required} if grant.target == "any" else action.required
    optional = {key: schema for key, schema in action.optional.items() if key != "verdict" or grant.allowed}
    names = ", ".join([*required, *(f"{key}?" for key in optional)])
    counts = WRITES[name].counts
    notes = [f"max {grant.max}" if counts == "times" else f"max {grant.max} {counts}", action.hint]
    if "verdict" in optional:
        notes.append(f"verdict is {'|'.join(('comment', *(grant.allowed or ())))}")
    elif grant.allowed:
        notes.append(f"only {', '.join(grant.allowed)}")
    if grant.blocked:
        notes.append(f"never {', '.join(grant.blocked)}")
    if grant.required_title_prefix:
        notes.append(f"only on titles that start with {grant.required_title_prefix!r}")
    if grant.required_labels:
        notes.append(f"only on items labelled {' and '.join(grant.required_labels)}")

    def call(arguments: Arguments) -> str:
        write = stager.stage(name, arguments)
        if name == "upload_file":
            return f"Staged. After Finish the file will be at {write.fields['url']}"
        return Confirmation(f"Staged: {write.summary}. The runner makes it after Finish.")

    usage = f"{name} {{{names}}}: {'; '.join(filter(None, notes))}"
    return ToolAction(name, usage, {**required, **optional}, call)


def _call(actions: Sequence[ToolAction], arguments: Arguments) -> str:
    chosen = next((action for action in actions if action.name == arguments.get("action")), None)
    if chosen is None:
        raise ToolDenied(f"`action` must be one of {', '.join(action.name for action in actions)}")
    others = {key: value for key, value in arguments.items() if key != "action" and value is not None}
    try:
        return chosen.call(others)
    except NotGranted as error:
        raise ToolDenied(str(error)) from error
    except RunnerError as error:
        raise ToolFailed(str(error)) from error
