"""Turns one `run` step into lines of a routine's script, with the variables that Actions would give it."""

import re
import shlex
from dataclasses import dataclass, field

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.expressions import TEXT_LITERAL, event_path, input_name, split_on, text_of
from runner.importing.gh_aw.folders import TEMPORARY, move_folders
from runner.importing.source import EXPRESSION, CannotCarry, SourceKey, unknown_value
from runner.routine.inputs import variable_name

_TOKENS = ("github.token", "secrets.GITHUB_TOKEN", "secrets.GH_AW_GITHUB_TOKEN")
_ACTIONS_VARIABLE = re.compile(r"\b(?:GITHUB|RUNNER)_[A-Z_]+\b")
# Every script can set these variables of Actions. Nothing reads a step's outputs or its summary.
_IN_ANY_SCRIPT = {
    "GITHUB_WORKSPACE": '"$PWD"',
    "GITHUB_SERVER_URL": "https://github.com",
    "GITHUB_OUTPUT": "/dev/null",
    "GITHUB_STEP_SUMMARY": "/dev/null",
    "RUNNER_TEMP": '"${TMPDIR:-/tmp}"',
}
# Only the gate knows these. None is for one that it has under the same name.
_IN_GATE = {
    "GITHUB_REPOSITORY": None,
    "GITHUB_EVENT_NAME": '"$ROUTINE_TRIGGER"',
    "GITHUB_EVENT_PATH": '"${ROUTINE_PAYLOAD_FILE:-/dev/null}"',
    "GITHUB_RUN_ID": '''"$(echo "$ROUTINE_RUN_ID" | cksum | cut -d' ' -f1)"''',
}
_VARIABLE_OF_CONTEXT = {
    "github.repository": "GITHUB_REPOSITORY",
    "github.workspace": "GITHUB_WORKSPACE",
    "github.server_url": "GITHUB_SERVER_URL",
    "runner.temp": "RUNNER_TEMP",
}
_GH_COMMAND = re.compile(r"(?<![\w./-])gh +([a-z-]+)(?: +([a-z-]+))?")
# The gate's `gh` can run these commands, each with this area of `github.read`.
_GH_READS = {
    **dict.fromkeys(("issue list", "issue view", "search issues", "label list"), "issues"),
    **dict.fromkeys(("pr list", "pr view", "pr diff", "pr checks", "search prs"), "pulls"),
    **dict.fromkeys(("run list", "run view", "workflow list"), "actions"),
    **dict.fromkeys(("release list", "release view"), "releases"),
    "repo view": "code",
}
_GH_API_WRITE = re.compile(r"\bgh +api\b.*(?:-X|--method)[ =]*(?:POST|PUT|PATCH|DELETE)|\bmutation\b")
_BACKGROUND = re.compile(r"(?m)^[^#\n]*(?:(?<![&>])&[ \t]*$|\bnohup\b)")
_OTHER_EVENT_NAME = re.compile(r"GITHUB_EVENT_NAME(?![}\"]* *[!=]?= *[\"']?schedule\b)")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*$")


@dataclass
class StepScript:
    """A step's lines, with what they need."""

    key: SourceKey
    text: str = ""
    needs_gate: bool = False
    uses_github: bool = False
    secrets: list[str] = field(default_factory=list)


def convert_step(key: SourceKey, draft: ImportDraft) -> StepScript:
    """Return the step as lines of bash that stop at the first error. Raises CannotCarry."""
    step = StepScript(key)
    run = key.get("run")
    shell = key.get("shell").text()
    if shell not in ("", "bash", "sh"):
        raise CannotCarry(key.get("shell"), "is not bash, in which a routine's scripts run")
    exports = [line for variable in key.get("env").children() for line in _export(variable, step, draft)]
    body = EXPRESSION.sub(lambda match: _inline_value(match, run, step, draft), run.raw())
    code = _COMMENT.sub("", body)
    _check_commands(code, run, step, draft)
    folder = key.get("working-directory").text()
    if TEMPORARY in code and (folder or re.search(r"\b(?:cd|pushd) ", code)):
        raise CannotCarry(run, f"changes folder and uses {TEMPORARY}, which is a relative path here")
    own_names = {variable.name for variable in key.get("env").children()}
    lines = [
        "set -eo pipefail" if shell == "bash" else "set -e",
        *_actions_variables("\n".join([*exports, code]), own_names, run, step),
        *exports,
        *([f"cd {shlex.quote(folder)}"] if folder else []),
        *(line.rstrip() for line in body.strip("\n").split("\n")),
    ]
    step.text = move_folders("\n".join(lines), draft, to_scratch=True)
    return step


def _check_commands(code: str, run: SourceKey, step: StepScript, draft: ImportDraft) -> None:
    if _BACKGROUND.search(code):
        raise CannotCarry(run, "starts a process in the background, which would end with the script")
    if _OTHER_EVENT_NAME.search(code):
        raise CannotCarry(run, "reads GITHUB_EVENT_NAME, of whose values a run shares only `schedule`")
    if re.search(r"\$\{?GH_TOKEN\b", code):
        raise CannotCarry(run, "uses the job's token, which no script gets; read with `gh` instead")
    if _GH_API_WRITE.search(code):
        raise CannotCarry(run, "writes with `gh api`, and a script's `gh` only reads")
    for command in _GH_COMMAND.finditer(code):
        words = f"{command[1]} {command[2]}"
        area = _GH_READS.get(words)
        if area is None and command[1] != "api":
            raise CannotCarry(run, f"uses `{command[0]}`, and a script's `gh` only reads from the API")
        require_reads(run, draft, area)
        step.needs_gate = True
        step.uses_github = True


def require_reads(key: SourceKey, draft: ImportDraft, area: str | None) -> None:
    """Raise CannotCarry unless the gate's `gh` can read that area, or with None any area at all."""
    granted = draft.fields.get("github", {}).get("read", [])
    if not granted or (area and area not in granted) or ("github", "read") in draft.withheld:
        raise CannotCarry(key, f"reads {area or 'GitHub'}, which the gate can do only if the agent may too")


def _actions_variables(code: str, own_names: set[str], run: SourceKey, step: StepScript) -> list[str]:
    lines = []
    for name in dict.fromkeys(_ACTIONS_VARIABLE.findall(code)):
        if name in _IN_GATE:
            step.needs_gate = True
            step.uses_github |= name == "GITHUB_REPOSITORY"
        elif name not in _IN_ANY_SCRIPT and (name not in own_names or name == "GITHUB_TOKEN"):
            raise CannotCarry(run, f"uses {name}, which a routine's script does not have")
        value = (_IN_ANY_SCRIPT | _IN_GATE).get(name)
        if value:
            lines.append(f"export {name}={value}")
    return lines


def _export(variable: SourceKey, step: StepScript, draft: ImportDraft) -> list[str]:
    value = variable.raw()
    whole = EXPRESSION.fullmatch(value.strip())
    if whole and set(split_on("||", whole[1])) <= set(_TOKENS):
        # The gate's `gh` needs no token, and a script that names one of its own is refused.
        if variable.name not in ("GH_TOKEN", "GITHUB_TOKEN"):
            raise CannotCarry(variable, "holds the job's token, which no script gets")
        return []
    if not re.fullmatch(r"[A-Za-z_]\w*", variable.name, re.ASCII):
        raise CannotCarry(variable, "is not a name that bash can export")
    # The pieces are text and expressions by turns.
    pieces = EXPRESSION.split(value)
    words = [
        f'"{_shell_value(piece.strip(), variable, step, draft)}"' if index % 2 else shlex.quote(piece)
        for index, piece in enumerate(pieces)
        if piece
    ]
    word = "".join(words) or "''"
    return [] if word == f'"${{{variable.name}}}"' else [f"export {variable.name}={word}"]


def _inline_value(match: re.Match[str], run: SourceKey, step: StepScript, draft: ImportDraft) -> str:
    """Return what stands for an expression inside a script, where a variable must be able to expand."""
    before = match.string[: match.start()]
    if before.rpartition("\n")[2].count("'") % 2 or re.search(r"<<-? *['\"]", before):
        raise CannotCarry(run, f"has {match[0]} in quoted text; pass it in the step's `env`")
    return _shell_value(match[1].strip(), run, step, draft)


def _shell_value(expression: str, key: SourceKey, step: StepScript, draft: ImportDraft) -> str:
    """Return what has the expression's value between double quotes."""
    if expression in _VARIABLE_OF_CONTEXT:
        return f"${{{_VARIABLE_OF_CONTEXT[expression]}}}"
    if re.fullmatch(TEXT_LITERAL, expression):
        return re.sub(r'[$`"\\]', r"\\\g<0>", text_of(expression))
    name = input_name(expression)
    if name and name in draft.fields.get("inputs", {}):
        return f"${{{variable_name(name)}}}"
    secret = re.fullmatch(r"secrets\.(\w+)", expression)
    if secret and expression not in _TOKENS:
        step.secrets.append(secret[1])
        return f"${{{secret[1]}}}"
    path = event_path(expression)
    if path and re.fullmatch(r"[a-z_.]+", path):
        step.needs_gate = True
        return f"$(jq -r '.{path} | values' ${{ROUTINE_PAYLOAD_FILE:-/dev/null}})"
    raise CannotCarry(key, unknown_value(expression))
