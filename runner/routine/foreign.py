"""Recognises another product's file, which `routine import` turns into a routine."""

from collections.abc import Mapping
from typing import Any

IMPORT_IT = (
    "this is a GitHub Agentic Workflows file, and not a routine; "
    "keep it outside the routines' folder, and convert it with `routine import`"
)


def is_agentic_workflow(header: Mapping[str, Any]) -> bool:
    """Return whether frontmatter has that product's one required key, and nothing that only a routine has."""
    return "on" in header and not header.keys() & {"budget", "schedule", "trigger", "delivery", "enabled"}
