"""Works out which routines each `after` field names, and reports unknown names and cycles."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from runner.renames import Renames, base_name, member_part, workspace_of
from runner.routine.fields import unique
from runner.routine.model import Routine
from runner.routine.parse import Parsed
from runner.routine.problems import did_you_mean

_MAX_NAMES_IN_A_CYCLE = 10
_UNKNOWN = "unknown "  # No routine's name has a space.


class _UnknownUpstream(Exception):
    """An item of `after` names no routine that the follower may follow. The message says why."""


def full_name(written: str, workspace: str | None, names: Renames) -> str:
    """Return the present name of what an item of `after` means. It may leave out its own workspace."""
    if workspace and "/" not in written:
        return names.current(f"{workspace}/{written}")
    return names.current(written)


def resolve_after(files: Sequence[Parsed], names: Renames, others: Iterable[Parsed] = ()) -> None:
    """Fill in `upstream` for each of `files`, and add any errors to its report.

    They may also name `others`, which are left as they are.
    """
    followers = [parsed for parsed in files if parsed.routine and parsed.routine.after]
    if not followers:
        return
    by_name = {parsed.name: parsed for parsed in (*others, *files)}
    for parsed in followers:
        errors: dict[int, str] = {}  # The members of a matrix share a file, which hears of each item once.
        for routine in parsed.routines:
            upstream: list[str] = []
            for index, written in enumerate(routine.after):
                try:
                    upstream += _routines_meant(written, routine, by_name, names)
                except _UnknownUpstream as error:
                    errors.setdefault(index, f"after: {error}")
                    # Something must take its place, or the other items alone would fire the routine.
                    upstream.append(_UNKNOWN + written)
            parsed.upstream[routine.name] = unique(upstream)
        for index, message in errors.items():
            parsed.report.error(("after", index), message)
    _report_cycles({parsed.name: parsed for parsed in followers})


def has_known_upstream(parsed: Parsed) -> bool:
    """Return whether the file has an `after`, and `resolve_after` found all that it names."""
    names = [name for upstream in parsed.upstream.values() for name in upstream]
    return bool(names) and not any(name.startswith(_UNKNOWN) for name in names)


def _routines_meant(
    written: str, follower: Routine, files: Mapping[str, Parsed], names: Renames
) -> list[str]:
    name = full_name(written, follower.workspace, names)
    file = files.get(base_name(name))
    if workspace_of(name) != follower.workspace or (file is None and base_name(written) in files):
        raise _UnknownUpstream(f"{written} is in another workspace; name a routine of this one")
    if file is None:
        hint = did_you_mean(base_name(name), files)
        raise _UnknownUpstream(f"there is no routine named {written}{hint}; `routine list` shows them all")
    # A file that cannot be read may well have that member. Its own error says what to mend.
    if file.routine is None:
        return [name]
    if member_part(name):
        if name in file.routine_names:
            return [name]
        if not file.members:
            raise _UnknownUpstream(f"{file.name} is no matrix, and a name has no .md; write {file.name}")
        if member_part(name) == "md":
            raise _UnknownUpstream(f"a routine's name has no .md; write {file.name}")
        hint = did_you_mean(name, file.routine_names)
        raise _UnknownUpstream(
            f"{file.name} has no member {member_part(name)}{hint}; name one, or {file.name}"
        )
    matching = [routine.name for routine in file.routines if _agree(follower.matrix, routine.matrix)]
    if not matching:
        remedy = "give both the same values in `matrix`, or use another key in one"
        raise _UnknownUpstream(f"{written} has no member for {follower.name} to follow; {remedy}")
    return matching


def _agree(own_values: Mapping[str, str], other_values: Mapping[str, str]) -> bool:
    """Return whether two routines have the same value for each key that both have in `matrix`."""
    return all(other_values.get(key, value) == value for key, value in own_values.items())


def _report_cycles(followers: Mapping[str, Parsed]) -> None:
    """Report the files in each cycle, and take their links away."""
    graph = {
        name: {base_name(other) for upstream in parsed.upstream.values() for other in upstream}
        for name, parsed in followers.items()
    }
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle: list[str] = error.args[1]
        shown = cycle if len(cycle) <= _MAX_NAMES_IN_A_CYCLE else [*cycle[:_MAX_NAMES_IN_A_CYCLE], "..."]
        message = f"after goes round in a cycle ({' -> '.join(shown)}); remove one of its links"
        for name in cycle[1:]:
            del graph[name]
            followers[name].report.error(("after",), message)
            followers[name].upstream.clear()
