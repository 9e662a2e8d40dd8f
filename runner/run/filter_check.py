"""Finds, before the work starts, the outputs that need a filter which this clone lacks."""

import re

from runner import globs
from runner.git.conversion import Conversion
from runner.ledger.layout import notes_folder
from runner.routine import tool_table
from runner.routine.model import Routine


def missing_filters(routine: Routine, conversion: Conversion, memory_dir: str) -> list[str]:
    """Return a problem for each glob of outputs or notes whose Git filter is not set up.

    A filter that only some names under a glob need, such as `*.png`, is not found until one is written.
    """
    patterns = list(routine.outputs) if _is_meant_to_write(routine) else []
    if "Memory" in routine.tools and not routine.command:
        patterns.append(f"{notes_folder(memory_dir, routine.name)}/*.md")
    glob_by_sample = {}
    for pattern in patterns:
        for parts in filter(None, globs.alternatives(pattern)):
            glob_by_sample[_sample(parts)] = "/".join(parts)
    return [f"{glob_by_sample[file.path]} {file.why}" for file in conversion.lacking(glob_by_sample)]


def _is_meant_to_write(routine: Routine) -> bool:
    """Guess whether the routine writes outputs. Many never use their default folder under reports/."""
    if routine.expect or routine.outputs != (f"reports/{routine.name}/**",):
        return True
    if routine.command:
        return "reports/" in routine.command
    return tool_table.writes_files(routine.tools)


def _sample(parts: tuple[str, ...]) -> str:
    """Return a path that matches the glob, with a name that no attribute rule singles out."""
    return re.sub(r"\*+|\?|\[[^\]/]+\]", "_", "/".join(parts))
