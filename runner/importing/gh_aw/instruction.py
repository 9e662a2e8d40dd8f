"""Carries over the instruction, with its expressions as placeholders and its folders where they now are."""

import re

from runner.events.templates import placeholder_paths
from runner.importing.draft import ImportDraft, Remark
from runner.importing.gh_aw.expressions import Placeholders
from runner.importing.gh_aw.folders import move_folders
from runner.importing.gh_aw.workflow import Passage, Workflow
from runner.importing.source import EXPRESSION, unknown_value

# The original shows its agent no comment, unless that is inside a block of code.
_CODE_OR_COMMENT = re.compile(r"(?ms)^[ \t]*+(`{3,}+|~{3,}+).*?(?:^[ \t]*+\1|\Z)|<!--.*?(?:-->\n?|\Z)")
_CONDITION = re.compile(r"\{\{#if ++(?:\$\{\{(?P<wrapped>[^{}]*+)\}\} *+|(?P<bare>[^{}]*+))\}\}")
_RUN_URL = re.compile(
    r"(?:\$\{\{ *github\.server_url *\}\}|https://github\.com)/\$\{\{ *github\.repository *\}\}"
    r"/actions/runs/\$\{\{ *github\.run_id *\}\}"
)
_OTHER_BRANCHES = {"{{#else}}": "(Otherwise, follow this part.)", "{{/if}}": "(That part ends here.)"}
# The agent could run these there, with a token or with that product's own program.
_UNAVAILABLE_COMMAND = re.compile(r"\bgh aw (?:logs|audit|status)\b|\$\{?GH_AW_\w+")


def carry_instruction(workflow: Workflow, draft: ImportDraft) -> None:
    placeholders = Placeholders(workflow.title, draft.fields, workflow.root.peek("env"), workflow.variables)
    workflow.passages = [
        passage._replace(text=_blank_comments(passage.text)) for passage in workflow.passages
    ]
    parts: list[str] = []
    for passage in workflow.passages:
        lines = [_convert_line(place.text, place, placeholders, draft) for place in passage.lines()]
        converted = "\n".join(line for line in lines if line != "\0").replace("\0", "").strip("\n").rstrip()
        text = move_folders(converted, draft)
        # A shared file must read the same for every routine that includes it, and it comes before the rest.
        can_be_shared = text == converted and "${{" not in _own(passage.text) and not parts
        if text and passage.shared_name and can_be_shared:
            path = f"{workflow.shared_folder}/{passage.shared_name}"
            draft.shared_files[path] = f"{text}\n"
            draft.extend("include", path)
        elif text:
            parts.append(text)
    draft.instruction = "\n\n".join(parts)


def _own(text: str) -> str:
    """Return the text without the expressions that have the same value in every routine."""
    return re.sub(r"\$\{\{ *github\.(?:repository|server_url|workspace|run_id) *\}\}", "", text)


def _blank_comments(text: str) -> str:
    """Put a NUL in place of each line of a comment, so that the lines after it keep their numbers."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[1] else re.sub(r"[^\n]+|(?<=\n)(?=\n)", "\0", match[0])

    return _CODE_OR_COMMENT.sub(blank, text)


def _convert_line(line: str, place: Passage, placeholders: Placeholders, draft: ImportDraft) -> str:
    def leave(message: str) -> None:
        draft.left_behind.append(Remark(place.file, place.line, "", f"the instruction {message}"))

    def write(expression: str) -> str:
        text = placeholders.write(expression.strip())
        if text is None:
            leave(unknown_value(expression.strip()))
        return "(unknown)" if text is None else text

    def write_condition(match: re.Match[str]) -> str:
        value = write(match["wrapped"] or match["bare"] or "''")
        return f'(Follow the next part only if "{value}" is not empty, 0 or false.)'

    command = _UNAVAILABLE_COMMAND.search(line)
    if command:
        leave(f"uses `{command[0]}`, which a run does not have")
    if "{{" not in line:
        return line
    if "trigger" in draft.fields:
        # With an event, a routine would fill these braces, which the original left as they were.
        for path in placeholder_paths(EXPRESSION.sub("", line)):
            leave(f"has {{{{{path}}}}}, which a routine takes for a placeholder; reword it")
    line = _CONDITION.sub(write_condition, _RUN_URL.sub("{{run_url}}", line))
    for marker, sentence in _OTHER_BRANCHES.items():
        line = line.replace(marker, sentence)
    line = EXPRESSION.sub(lambda match: write(match[1]), line)
    if "{{#" in line or "${{" in line:
        leave("has a directive or an expression that the import cannot read")
    return line
