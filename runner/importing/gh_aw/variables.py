"""Deals with the variables that a workflow can do without, if the user has given no value for them.

The import takes such a variable as not set. A step in the routine's job stops it if that is untrue, because
the routine would then do something other than its original, such as write to another repository.
"""

import re
from collections.abc import Iterator

from runner.importing.draft import ImportDraft, Remark
from runner.importing.gh_aw.expressions import split_on
from runner.importing.gh_aw.workflow import Passage, Workflow
from runner.importing.source import EXPRESSION

_VARIABLE = re.compile(r"vars\.(\w+)", re.ASCII)


def assume_optional_unset(workflow: Workflow, draft: ImportDraft) -> None:
    """Take as not set each variable that the frontmatter or the instruction follows with `||`."""
    for place in _texts(workflow):
        for name in _with_fallback(place.text):
            if name in workflow.variables:
                continue
            workflow.variables = {**workflow.variables, name: ""}
            draft.section("actions").setdefault("steps", []).append(_check_step(name))
            message = (
                f"the variable {name} is taken as not set, and a job on Actions stops if it is; "
                f"if you use it, import again with --var {name}=VALUE"
            )
            draft.notes.append(Remark(place.file, place.line, "", message))


def _texts(workflow: Workflow) -> Iterator[Passage]:
    """Yield each value of the frontmatter, and each line of the instruction."""
    for key in workflow.root.walk():
        if isinstance(key.value, str):
            yield Passage(key.file, key.line, key.value)
    for passage in workflow.passages:
        yield from passage.lines()


def _with_fallback(text: str) -> list[str]:
    parts = [part for expression in EXPRESSION.findall(text) for part in split_on("||", expression)[:-1]]
    return [match[1].upper() for match in map(_VARIABLE.fullmatch, parts) if match]


def _check_step(name: str) -> dict[str, object]:
    remedy = f"{name} is set, and this routine ignores it. Import it again with --var {name}=VALUE."
    return {
        "name": f"Check that {name} is not set",
        "env": {"VALUE": f"${{{{ vars.{name} }}}}"},
        "run": f'if [ -n "$VALUE" ]; then\n  echo "::error::{remedy}"\n  exit 1\nfi\n',
    }
