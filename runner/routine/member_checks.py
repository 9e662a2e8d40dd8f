"""Checks the members of a matrix, so that a fault which many of them share is reported once."""

from collections.abc import Callable, Iterable, Sequence

from runner.errors import RunnerError
from runner.routine.input_filling import possible_globs
from runner.routine.model import Routine
from runner.routine.overlapping_outputs import first_overlap
from runner.routine.problems import FileReport
from runner.routine.schema_check import is_valid
from runner.routine.schemas import routine_schema


def check_each(
    routines: Iterable[Routine], report: FileReport, check: Callable[[Routine, FileReport], None]
) -> None:
    """Check a file's routines. Each line of the file gets the problems of the first that has any there."""
    reported: set[tuple[int, str]] = set()
    for routine in routines:
        own = FileReport(report.path)
        own.lines = report.lines
        check(routine, own)
        new = [problem for problem in own.problems if (problem.line, problem.severity) not in reported]
        reported.update((problem.line, problem.severity) for problem in new)
        report.problems += new


def check_member_outputs(members: Sequence[Routine], report: FileReport) -> None:
    """Report a glob that a value has spoiled, or outputs by which one member could overwrite another's."""
    schema = routine_schema()["properties"]["outputs"]["items"]
    for member in members:
        for pattern in member.outputs:
            if not is_valid(schema, pattern):
                key = "expect" if pattern in member.expect else "outputs"
                report.error((key,), f"{key}: {pattern!r}, of {member.name}, {schema['errorMessage']}")
                return
    try:
        overlap = first_overlap({member.name: _globs_of(member) for member in members})
    except RunnerError:
        return  # A glob has too many alternatives, which each member's own check reports.
    if overlap is None:
        return
    earlier, later = overlap
    key = "expect" if any(later.pattern in member.expect for member in members) else "outputs"
    where = later.pattern
    if earlier.pattern != later.pattern:
        where = f"a file that matches {earlier.pattern} and {later.pattern}"
    message = f"{key}: {earlier.owner} and {later.owner} could overwrite each other in {where}"
    position = (key,) if (key,) in report.lines else ("matrix",)
    report.error(position, f"{message}; give each a folder of its own, as reports/<name>/ does")


def _globs_of(member: Routine) -> list[str]:
    return [glob for pattern in member.outputs for glob in possible_globs(pattern, member.inputs)]
