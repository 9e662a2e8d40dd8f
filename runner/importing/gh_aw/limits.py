"""Carries over the engine, and the limits on a run's time, turns, cost and overlap."""

import re

from runner.importing.budget import DEFAULT_MINUTES, set_budget
from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.source import CannotCarry, SourceKey

_CREDITS_PER_DOLLAR = 100
# A group that has one of these in it is the same for all of a workflow's runs.
_CONSTANT = re.compile(r"\$\{\{ *github\.(?:workflow|repository) *\}\}")


def carry_limits(workflow: Workflow, draft: ImportDraft) -> None:
    root = workflow.root
    engine = root.get("engine")
    with draft.attempt(engine):
        _carry_engine(workflow, draft)
    minutes = _number(root.get("timeout-minutes", "timeout_minutes"), draft)
    turns = _number(root.get("max-turns") or engine.get("max-turns"), draft)
    credits = _number(root.get("max-ai-credits"), draft)
    set_budget(draft, minutes or DEFAULT_MINUTES, turns, credits and credits / _CREDITS_PER_DOLLAR)
    with draft.attempt(root.get("concurrency")):
        _carry_concurrency(root.get("concurrency"), draft)


def _number(key: SourceKey, draft: ImportDraft) -> int | None:
    with draft.attempt(key):
        return key.number()
    return None


def _carry_engine(workflow: Workflow, draft: ImportDraft) -> None:
    engine = workflow.root.get("engine")
    name = engine.get("id") if engine.is_mapping else engine
    if name.text() not in ("", "claude", "copilot"):
        draft.leave(name, f"is {name.text()}, and a routine runs on Claude")
    model = workflow.root.get("model") or engine.get("model")
    family = re.search("sonnet|opus|haiku", model.text().lower())
    if family:
        draft.fields["model"] = family[0]
        if model.text() != family[0]:
            draft.note(model, f"is now the newest {family[0]}; for another, put its API id in `model`")
    elif model.text():
        draft.leave(model, f"is {model.text()}, and a routine runs on Claude")


def _carry_concurrency(key: SourceKey, draft: ImportDraft) -> None:
    group = (key.get("group") if key.is_mapping else key).raw()
    cancels = key.get("cancel-in-progress").flag()
    if key.is_mapping and not group:
        raise CannotCarry(key, "should have a `group`")
    is_one_group = "${{" not in _CONSTANT.sub("", group)
    if not is_one_group and cancels:
        raise CannotCarry(key, "cancels the run for the same item, and a routine's runs wait their turn")
    # With no group, the original has one for each item that fires it. A routine then queues every fire.
    if is_one_group and (group or "trigger" not in draft.fields):
        draft.fields["overlap"] = "replace" if cancels else "coalesce"
    if group and "github.workflow" not in group:
        draft.note(key, "now holds for this routine alone, even if other workflows were in that group")
