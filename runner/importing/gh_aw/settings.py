"""Carries over a workflow's name, variables, machine and checkout."""

import re

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.expressions import input_name
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.source import EXPRESSION, CannotCarry, SourceKey, unknown_value


def carry_settings(workflow: Workflow, draft: ImportDraft) -> None:
    root = workflow.root
    for name, field in (("name", "title"), ("description", "description")):
        with draft.attempt(root.get(name)):
            text = "\n".join(line.rstrip() for line in root.get(name).raw().strip().split("\n"))
            if text:
                draft.fields[field] = text
    for key in root.get("env").children():
        with draft.attempt(key):
            _carry_variable(key, draft)
    with draft.attempt(root.get("runs-on")):
        labels = root.get("runs-on").texts()
        if labels not in ([], ["ubuntu-latest"]):
            draft.section("actions")["runs_on"] = labels
    with draft.attempt(root.get("checkout")):
        for item in root.get("checkout").items():
            carry_checkout(item, draft)


def carry_checkout(key: SourceKey, draft: ImportDraft) -> None:
    """Carry over the settings of a checkout, which the original takes as `checkout` or in a step."""
    if key.value == "false":
        raise CannotCarry(key, "asks for no checkout, and every run has one")
    draft.ignore(key.peek("fetch-depth"), "says how much history to fetch, and a run has all of it")
    if key.peek("persist-credentials").value == "false":
        draft.ignore(
            key.peek("persist-credentials"), "keeps the token out of the checkout, as every run does"
        )
    if key.get("submodules").text() not in ("", "false"):
        draft.fields["submodules"] = True
    if key.get("lfs").flag():
        draft.fields["lfs"] = True
    if any(ref.startswith("refs/") for ref in key.get("fetch").texts()):
        draft.leave(key.get("fetch"), "fetches refs other than branches, which a run does not have")
    elif key.get("fetch").texts():
        draft.fields["branches"] = True


def _carry_variable(key: SourceKey, draft: ImportDraft) -> None:
    value = key.raw()
    if re.search(r"\bsecrets\.", value):
        if key.secret() != key.name:
            raise CannotCarry(key, "renames a secret, and `secrets` passes each under its own name")
        draft.extend("secrets", key.name)
        return

    def fill(match: re.Match[str]) -> str:
        expression = match[1].strip()
        name = input_name(expression)
        if name in draft.fields.get("inputs", {}):
            return f"{{{{inputs.{name}}}}}"
        if expression == "github.repository":
            return "{{repository}}"
        raise CannotCarry(key, unknown_value(expression))

    draft.section("env")[key.name] = EXPRESSION.sub(fill, value)
