"""Writes a draft as the text of a routine file, laid out as a person would write it."""

import copy
import math
import textwrap
from collections.abc import Iterable
from typing import Any

import yaml

from runner.importing.draft import FieldPath, ImportDraft

_WIDTH = 110
_SHORT = 90
# The fields come in the order of the manual: what it is, when it runs, what does the work, what it produces.
_ORDER = (
    *("title", "description", "color", "enabled", "schedule", "timezone", "trigger", "overlap", "inputs"),
    *("include", "model", "effort", "tools", "disallowedTools", "mcpServers", "skills", "network", "env"),
    *(
        "secrets",
        "repositories",
        "branches",
        "submodules",
        "lfs",
        "budget",
        "maxTurns",
        "outputs",
        "approval",
        "propose",
        "github",
    ),
    *("actions", "gate", "setup", "verify"),
)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        fits_on_a_line = all(isinstance(item, str) for item in items) and len(", ".join(items)) <= _SHORT
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=fits_on_a_line)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def render_routine(draft: ImportDraft) -> str:
    fields = copy.deepcopy(draft.fields)
    withheld = _take_out(fields, draft.withheld)
    parts = ["---\n", _as_yaml(draft.inherited | _without_empty_mappings(fields))]
    if draft.left_behind:
        parts.append("# The import left these behind:\n")
        for sentence in dict.fromkeys(remark.sentence for remark in draft.left_behind):
            lines = textwrap.wrap(sentence, _WIDTH, initial_indent="# - ", subsequent_indent="#   ")
            parts += [f"{line}\n" for line in lines]
    if withheld:
        parts.append("# Without them, these fields would allow more than the original did:\n")
        parts.append(textwrap.indent(_as_yaml(withheld), "# "))
    parts += ["---\n", draft.instruction.strip(), "\n"]
    if draft.glossary:
        parts.append("\n## Tools and folders in this run\n\n")
        parts += [f"- {entry}\n" for entry in dict.fromkeys(draft.glossary)]
    return "".join(parts)


def _take_out(fields: dict[str, Any], paths: Iterable[FieldPath]) -> dict[str, Any]:
    """Remove the paths from the fields, and return them in the same nesting."""
    taken: dict[str, Any] = {}
    for *parents, name in sorted(set(paths), key=lambda path: (len(path), path)):
        section = fields
        for parent in parents:
            section = section.get(parent, {})
        if name in section:
            target = taken
            for parent in parents:
                target = target.setdefault(parent, {})
            target[name] = section.pop(name)
    return taken


def _as_yaml(fields: dict[str, Any]) -> str:
    names = sorted(fields, key=lambda name: _ORDER.index(name) if name in _ORDER else len(_ORDER))
    kept = _without_empty_mappings({name: fields[name] for name in names})
    return (
        yaml.dump(kept, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf) if kept else ""
    )


def _without_empty_mappings(fields: dict[str, Any]) -> dict[str, Any]:
    pruned = {
        name: _without_empty_mappings(value) if isinstance(value, dict) else value
        for name, value in fields.items()
    }
    return {name: value for name, value in pruned.items() if value != {}}
