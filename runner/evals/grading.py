"""Compares what a run did with what its case expects, and says why it failed. It calls no model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from runner import globs
from runner.agent.sizes import one_line
from runner.ledger.draft import name_some
from runner.routine.cases import Case, Expectation

_MAX_QUOTE_BYTES = 200

Fields = Mapping[str, Any]


class Observed(NamedTuple):
    """What one run did."""

    status: str  # This is green, amber, red or idle.
    bullets: Sequence[str]
    response: str
    files: Mapping[str, str | None]  # This has the text of each file that it wrote, or None if it deleted it.
    writes: Sequence[tuple[str, Fields]]  # Each has its action, and its fields with its `number` and `repo`.
    calls: Sequence[tuple[str, Fields]]


def unmet(case: Case, observed: Observed) -> list[str]:
    """Return a sentence for each expectation that the run does not meet, apart from those of `done_when`."""
    reasons = []
    if observed.status not in case.statuses:
        why = f": {observed.bullets[0]}" if observed.bullets else ""
        reasons.append(f"It was {observed.status}, not {' or '.join(case.statuses)}{why}")
    for expectation in case.expectations:
        reasons += _CHECKS[expectation.kind](expectation, observed)
    return reasons


def _check_files(expectation: Expectation, observed: Observed) -> Iterator[str]:
    glob = expectation.subject
    texts = expectation.wanted
    matching = {path: text for path, text in observed.files.items() if globs.matches([glob], path)}
    holding = [path for path, text in matching.items() if all(part in (text or "") for part in texts)]
    written = [path for path, text in matching.items() if text is not None]
    if expectation.never:
        if holding:
            yield f"It wrote {_quoted(texts[0])} in {holding[0]}" if texts else f"It changed {holding[0]}"
    elif not written:
        others = f", only {name_some(list(observed.files), most=3)}" if observed.files else ""
        yield f"It wrote no file that matches {glob}{others}"
    elif not holding:
        missing = [part for part in texts if part not in (matching[written[0]] or "")]
        yield f"{written[0]} does not hold {', '.join(map(_quoted, missing))}"


def _check_response(expectation: Expectation, observed: Observed) -> Iterator[str]:
    [text] = expectation.wanted
    is_held = text in "\n".join([*observed.bullets, observed.response])
    if is_held == expectation.never:
        yield f"Its report {'holds' if is_held else 'does not hold'} {_quoted(text)}"


def _check_writes(expectation: Expectation, observed: Observed) -> Iterator[str]:
    staged = [fields for action, fields in observed.writes if action == expectation.subject]
    return _check_uses(expectation, _with_labels_together(staged), "stage", "staged")


def _check_calls(expectation: Expectation, observed: Observed) -> Iterator[str]:
    calls = [arguments for tool, arguments in observed.calls if tool == expectation.subject]
    return _check_uses(expectation, calls, "call", "called")


def _check_uses(expectation: Expectation, uses: Sequence[Fields], verb: str, past: str) -> Iterator[str]:
    name = expectation.subject
    wanted = expectation.wanted
    found = [use for use in uses if _fits(use, wanted, any_item=expectation.never)]
    if expectation.never and found:
        with_fields = f" with {_quoted_fields(found[0], wanted)}" if wanted else ""
        yield f"It {past} {name}{with_fields}, which the case forbids"
    elif not (expectation.never or uses):
        yield f"It did not {verb} {name}"
    elif not (expectation.never or found):
        had = list(dict.fromkeys(_quoted_fields(use, wanted) for use in uses))
        yield f"It {past} {name} with {name_some(had, most=3)}, not {_quoted(wanted)}"


def _with_labels_together(writes: Sequence[Fields]) -> list[Fields]:
    """Give each write all the labels that the run staged for its item, in however many calls."""
    together = []
    for write in writes:
        same_item = (other for other in writes if other["number"] == write["number"])
        labels = [label for other in same_item for label in other.get("labels", ())]
        together.append({**write, "labels": labels} if "labels" in write else write)
    return together


def _fits(actual: Any, wanted: Any, *, any_item: bool) -> bool:
    """Return whether a value has all that is wanted of it.

    A text must hold the wanted text. A list must have each wanted item, or with `any_item` one of them.
    """
    if isinstance(wanted, dict):
        return isinstance(actual, Mapping) and all(
            _fits(actual.get(key), value, any_item=any_item) for key, value in wanted.items()
        )
    if isinstance(actual, list):
        items = wanted if isinstance(wanted, list) else [wanted]
        found = (any(_is_item(have, item, any_item=any_item) for have in actual) for item in items)
        return any(found) if any_item else all(found)
    if isinstance(wanted, list):
        found = (_fits(actual, item, any_item=any_item) for item in wanted)
        return any(found) if any_item else all(found)
    if isinstance(actual, str):
        return wanted is not None and wanted in actual
    return json.dumps(actual) == ("null" if wanted is None else wanted)


def _is_item(actual: Any, wanted: Any, *, any_item: bool) -> bool:
    """A text in a list is a name, such as a label's, and `bug` must not match `debug`."""
    if isinstance(actual, str) and isinstance(wanted, str):
        return actual.casefold() == wanted.casefold()
    return _fits(actual, wanted, any_item=any_item)


def _quoted_fields(use: Fields, wanted: Fields) -> str:
    """Quote what a write or a call had in the fields that the case names."""
    return _quoted({key: use.get(key) for key in wanted})


def _quoted(value: Any) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), _MAX_QUOTE_BYTES)


_CHECKS = {"files": _check_files, "response": _check_response, "github": _check_writes, "calls": _check_calls}
