"""Decides whether a run has a pull request's files, and what it may then push or propose."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from runner.ledger.submission import FileChange
from runner.occurrences.fire import Fire
from runner.routine.model import Routine
from runner.run.source import Source


def on_pull_request(
    routine: Routine, source: Source, fire: Fire, env: Mapping[str, str], note: Callable[[str], None]
) -> tuple[Routine, Source]:
    """Return the routine and the source as this fire may have them. Raises RunnerError.

    `note` is told which files the run has, and why.
    """
    if not (routine.works_on_head and fire.payload):
        return without_push(routine), source
    from runner.run.pull_request_head import on_head  # Other runs start faster without GitHub's client.

    return on_head(routine, source, fire, env, note) or (without_push(routine), source)


def proposal_problem(source: Source, changes: Sequence[FileChange]) -> str | None:
    """Return why changes that were made on a pull request cannot go onto the default branch, or None."""
    if source.pull_request is None or not changes:
        return None
    default = {file.path: file.blob for file in source.definitions.files("")}
    mixed = [change.path for change in changes if change.base != default.get(change.path)]
    if not mixed:
        return None
    differs = f"{mixed[0]} differs between pull request #{source.pull_request} and the default branch"
    return f"{differs}, so nothing was proposed; use `push`, or set `checkout: default`"


def without_push(routine: Routine) -> Routine:
    """Changes that were made to other files than the head's must never be pushed onto it."""
    if "push" not in routine.github.write:
        return routine
    others = {name: grant for name, grant in routine.github.write.items() if name != "push"}
    return replace(routine, github=replace(routine.github, write=others))
