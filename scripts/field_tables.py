"""Writes the manual's tables of routine fields and config keys from their JSON Schemas.

Run it as `python -m scripts.field_tables`. A page asks for a table with two markers, of which the first names
the table's top-level keys. Nested keys follow their parent.

    <!-- routine fields: schedule timezone -->
    <!-- end of fields -->

A row's text is the key's `description`. If that ends in "Default: ….", those words are its default.
`x-links` maps phrases of the description to pages of the manual, so the description itself stays plain text.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from runner.routine.schemas import Schema, config_schema, routine_schema

DOCS = Path(__file__).parent.parent / "docs"
PAGES = {"routines.md": routine_schema(), "config.md": config_schema()}

# The keys under these are left out, because another page has a fuller table of them.
DESCRIBED_ELSEWHERE = {"github.write", "delivery", "actions.steps", "defaults", "channels"}

_TABLE = re.compile(
    r"(?P<start><!-- (?:routine fields|config keys): (?P<names>[^>]*?) -->\n)"
    r".*?(?P<end><!-- end of fields -->)",
    re.DOTALL,
)
_DEFAULT_IN_WORDS = re.compile(r" Default: (.*)\.$")


class TableError(Exception):
    """A page's markers, or a description's links, do not fit the schema."""


def with_tables(page: str, schema: Schema) -> str:
    """Return the page with a new table between each pair of markers."""
    named = [name for match in _TABLE.finditer(page) for name in match["names"].split()]
    for name in named:
        if name not in schema["properties"]:
            raise TableError(f"a marker names {name}, which the schema lacks; take it out")
    for name in schema["properties"]:
        if named.count(name) != 1:
            raise TableError(f"{name} is in {named.count(name)} markers; name it in just one")
    return _TABLE.sub(lambda match: match["start"] + _table(match["names"], schema) + match["end"], page)


def _table(names: str, schema: Schema) -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for name in names.split():
        rows.extend(_rows(name, schema["properties"][name], is_required=False))
    return "\n" + "\n".join(rows) + "\n\n"


def _rows(path: str, field: Schema, is_required: bool) -> Iterator[str]:
    """Yield the row of a key, and then those of the keys under it."""
    yield _row(path, field, is_required)
    if path in DESCRIBED_ELSEWHERE:
        return
    parents = {
        path: field,
        f"{path}[]": field.get("items"),
        f"{path}.NAME": field.get("additionalProperties"),
    }
    for parent_path, parent in parents.items():
        if isinstance(parent, dict):
            for name, child in parent.get("properties", {}).items():
                yield from _rows(f"{parent_path}.{name}", child, name in parent.get("required", []))


def _row(path: str, field: Schema, is_required: bool) -> str:
    meaning = _with_links(path, field)
    default = "required" if is_required else ""
    in_words = _DEFAULT_IN_WORDS.search(meaning)
    if in_words:
        default = in_words[1]
        meaning = meaning[: in_words.start()]
    elif "default" in field:
        default = f"`{_as_written(field['default'])}`"
    choices = [f"`{choice}`" for choice in field.get("items", field).get("enum", [])]
    if any(choice not in meaning for choice in choices):
        meaning += f" Choices: {', '.join(choices)}."
    cells = [f"`{path}`", default, meaning]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _with_links(path: str, field: Schema) -> str:
    text: str = field["description"]
    links = field.get("x-links", {})
    for phrase in links:
        if text.count(phrase) != 1:
            raise TableError(f'the description of {path} must have "{phrase}" just once, as x-links names it')
    if not links:
        return text
    phrases = "|".join(map(re.escape, links))
    return re.sub(phrases, lambda match: f"[{match[0]}]({links[match[0]]})", text)


def _as_written(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_written, value))
    return value if isinstance(value, str) else json.dumps(value)


def main() -> None:
    for name, schema in PAGES.items():
        page = DOCS / name
        try:
            page.write_text(with_tables(page.read_text(), schema))
        except TableError as error:
            sys.exit(f"docs/{name}: {error}")


if __name__ == "__main__":
    main()
