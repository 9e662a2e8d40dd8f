"""Turns a workflow's `if` into filters, and finds the steps under `on` whose success it asks for."""

import json
import re
from collections.abc import Iterator

from runner.events.filters import first_failing
from runner.importing.draft import FIRING, ImportDraft
from runner.importing.gh_aw.events import add_filters, literal, one_of
from runner.importing.gh_aw.expressions import TEXT_LITERAL, event_path, split_on, text_of
from runner.importing.source import EXPRESSION, CannotCarry, SourceKey

_VALUE = rf"{TEXT_LITERAL}|true|false|null|[1-9][0-9]{{0,15}}|0"
_COMPARISON = re.compile(rf"([\w.-]+) *(==|!=) *({_VALUE})")
_CALL = re.compile(rf"(contains|startsWith)\( *([\w.*-]+) *, *({TEXT_LITERAL}) *\)")
_STEP_SUCCEEDED = re.compile(r"needs\.pre_activation\.outputs\.([\w-]+)_result *== *'success'")
_BY_HAND = re.compile(r"github\.event_name *== *'workflow_dispatch'")


def carry_condition(key: SourceKey, draft: ImportDraft) -> list[str]:
    """Add the condition's filters to the trigger, and return the ids of the steps that must succeed."""
    checks = []
    with draft.attempt(key, *FIRING):
        filters = []
        for term in _terms(EXPRESSION.sub(r"\1", " ".join(key.raw().split()))):
            step = _STEP_SUCCEEDED.fullmatch(term)
            if step:
                checks.append(step[1])
            else:
                filters.append(_as_filter(term, key))
        # The original tests a scheduled run too, with no event. A routine's filters see only events.
        if "schedule" in draft.fields and first_failing(filters, {}):
            draft.leave(key, "tests an event, which a scheduled run does not have", ("schedule",))
        if "trigger" in draft.fields:
            add_filters(draft, *filters)
        elif filters:
            raise CannotCarry(key, "tests an event, and no event fires the routine; test it in `gate`")
    return checks


def _terms(condition: str) -> Iterator[str]:
    """Yield the parts that must all hold. A run by hand passes any filter, so an `||` for it is dropped."""
    alternatives = split_on("||", condition)
    kept = [each for each in alternatives if not _BY_HAND.fullmatch(each)] or alternatives
    if len(kept) > 1:
        yield " || ".join(f"({each})" for each in kept)
        return
    parts = split_on("&&", kept[0])
    if len(parts) == 1:
        yield from filter(None, parts)
        return
    for part in parts:
        yield from _terms(part)


def _as_filter(term: str, key: SourceKey) -> str:
    comparisons = [_COMPARISON.fullmatch(each) for each in split_on("||", term)]
    first = comparisons[0]
    path = event_path(first[1]) if first else None
    if first and path and len(comparisons) == 1:
        return f"{path} {first[2]} {literal(_value(first[3]))}"
    if first and path and all(each and each.group(1, 2) == (first[1], "==") for each in comparisons):
        return one_of(path, [_value(each[3]) for each in comparisons if each])
    call = _CALL.fullmatch(term)
    path = event_path(call[2].removesuffix(".*.name")) if call else None
    if call and path:
        return f"{path} {'contains' if call[1] == 'contains' else 'starts_with'} {literal(text_of(call[3]))}"
    path = event_path(term.removeprefix("!").strip())
    if path and term.startswith("!"):
        return one_of(path, [None, False])
    if path and path.endswith(".pull_request"):
        return f"{path} != null"
    if path and path.endswith((".merged", ".draft", ".prerelease", ".fork")):
        return f"{path} == true"
    raise CannotCarry(key, f"has `{term[:120]}`, which a filter cannot say; test it in `gate`")


def _value(text: str) -> object:
    return text_of(text) if text.startswith("'") else json.loads(text)
