"""Fills an instruction's placeholders. A value from outside is marked, so the model sees that it is data."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from runner.events.paths import MISSING, PATH, look_up

MARKER = "untrusted-data"
MAX_VALUE_CHARACTERS = 65_536
MAX_TOTAL_CHARACTERS = 4 * MAX_VALUE_CHARACTERS

REPOSITORY = "repository"  # This placeholder is the repository's full name, whatever the event holds.
NUMBER = re.compile(r"-?(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})(?:[eE][-+]?[0-9]{1,3})?")

_PLACEHOLDER = re.compile(rf"\{{\{{ *+({PATH}) *+\}}\}}")


class Rendered(NamedTuple):
    text: str
    missing: tuple[str, ...]  # These paths are not in the payload, and were filled with nothing.


def untrusted(label: str, text: str) -> str:
    """Put outside text between markers. Each `<` is escaped, so the text cannot close or forge a marker."""
    source = re.sub(r"[^\w .$@/:-]", "_", label)
    # A lone surrogate is legal in JSON, and cannot be sent as UTF-8.
    data = text.encode(errors="replace").decode().replace("<", "&lt;")
    return f'<{MARKER} source="{source}">{data}</{MARKER}>'


def as_data(label: str, text: str) -> str:
    """Return outside text between markers, or bare if it is a number or a boolean, which can say nothing."""
    return text if text in ("true", "false") or NUMBER.fullmatch(text) else untrusted(label, text)


def placeholder_paths(body: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(body)))


def render(body: str, payload: Any, known: Mapping[str, str] | None = None) -> Rendered:
    """Fill each {{path}} in one pass, so no value is read as a template. Long values are clipped.

    `known` has the finished text of the paths that do not come from the payload.
    """
    known = known or {}
    values = {path: look_up(path, payload) for path in placeholder_paths(body) if path not in known}
    texts = {path: _as_text(value) for path, value in values.items()}
    characters_left = MAX_TOTAL_CHARACTERS

    def fill(placeholder: re.Match[str]) -> str:
        nonlocal characters_left
        path = placeholder[1]
        if path in known:
            return known[path]
        text = texts[path]
        if text is None:
            return ""
        if isinstance(values[path], int | float):
            return text
        kept = text[: min(characters_left, MAX_VALUE_CHARACTERS)]
        characters_left -= len(kept)
        clipped = f"[... {len(text) - len(kept):,} characters clipped]" if len(kept) < len(text) else ""
        return untrusted(path, kept + clipped)

    missing = tuple(path for path, text in texts.items() if text is None)
    return Rendered(_PLACEHOLDER.sub(fill, body), missing)


def render_without_event(body: str, known: Mapping[str, str]) -> str:
    """Fill only the `known` paths. With no event, any other pair of braces is the author's own text."""
    return _PLACEHOLDER.sub(lambda placeholder: known.get(placeholder[1], placeholder[0]), body)


def _as_text(value: Any) -> str | None:
    if value is MISSING:
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
