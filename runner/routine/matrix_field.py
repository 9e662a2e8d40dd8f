"""Turns a file's `matrix` into its members: one name and one set of values for each combination."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import product

from runner.routine.inputs import Input
from runner.routine.problems import FileReport

MAX_MEMBERS = 256  # This is also the most jobs that a matrix may have on GitHub Actions.
MAX_MEMBER_PART_LENGTH = 64

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]+")


def read_members(
    matrix: Mapping[str, Sequence[object]], inputs: Mapping[str, Input], report: FileReport
) -> dict[str, dict[str, str]]:
    """Return each member's values, by the part of its name that follows the file's own.

    If the matrix is at fault, that is added to `report`, and there are no members.
    """
    count = math.prod(map(len, matrix.values()))
    if count > MAX_MEMBERS:
        message = f"matrix makes {count:,} routines, over the limit of {MAX_MEMBERS}"
        report.error(("matrix",), f"{message}; split it between files")
        return {}
    columns = [_values_by_part(key, texts, inputs.get(key, Input()), report) for key, texts in matrix.items()]
    if sum(map(len, columns)) < sum(map(len, matrix.values())):
        return {}
    members = {}
    for parts in product(*columns):
        values = [column[part] for column, part in zip(columns, parts, strict=True)]
        members[".".join(parts)] = dict(zip(matrix, values, strict=True))
    longest = max(members, key=len)
    if len(longest) > MAX_MEMBER_PART_LENGTH:
        message = f"matrix: the values add {len(longest):,} characters to a name, as in .{longest[:30]}..."
        report.error(("matrix",), f"{message}; keep that to {MAX_MEMBER_PART_LENGTH} with shorter values")
        return {}
    return members


def name_part(value: str) -> str:
    """Return a value as it stands in a member's name, which must suit a folder, a Git ref and a URL."""
    letters = unicodedata.normalize("NFKD", value)
    without_accents = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return _NOT_IN_A_NAME.sub("-", without_accents).strip("-")


def _values_by_part(key: str, texts: Sequence[object], declared: Input, report: FileReport) -> dict[str, str]:
    """Return one key's values by their part of a name. One that is at fault is reported and left out."""
    values = {}
    taken: dict[str, str] = {}
    for index, text in enumerate(texts):
        value = declared.normalise(text)
        part = name_part(value)
        problem = _problem_with(value, declared, taken.get(part.lower()))
        if problem:
            report.error(("matrix", key, index), f"matrix.{key}: {value[:60]!r} {problem}")
        else:
            taken[part.lower()] = value
            values[part] = value
    return values


def _problem_with(value: str, declared: Input, namesake: str | None) -> str | None:
    """Return why a value makes no member, or None. `namesake` is an earlier value with the same name."""
    part = name_part(value)
    if "{{" in value:
        return "has a placeholder, which is never filled in here; list the values themselves"
    if not part:
        return "has no letter from A to Z and no digit to name its routine by; use a value that has one"
    if part.lower() == "lock":
        return "cannot name a routine, as Git keeps names with .lock for itself; use another value"
    if namesake == value:
        return "is listed twice; keep one"
    if namesake is not None:
        return f"and {namesake[:60]!r} both give the name .{part} (case is ignored); change one"
    problem = declared.problem_with(value)
    return problem and f"{problem}; change it, or the input of that name"
