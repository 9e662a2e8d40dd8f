"""Works out which routine an `escalates_to` field names."""

from collections.abc import Container

from runner.renames import member_part, workspace_of
from runner.routine.config import Config
from runner.routine.model import Routine


def escalation_target(routine: Routine, config: Config, names: Container[str]) -> str | None:
    """Return the routine among `names` that `escalates_to` means.

    The result is None if it names a channel, or no routine of the same workspace. If a member of one matrix
    names another matrix, it means the member there that has the same values.
    """
    target = routine.escalates_to
    if not target or target in config.channel_names():
        return None
    candidates = [f"{routine.workspace}/{target}", target] if routine.workspace else [target]
    if member_part(routine.name):
        candidates += [f"{candidate}.{member_part(routine.name)}" for candidate in candidates]
    for name in map(config.storage.names.current, candidates):
        if name in names and workspace_of(name) == routine.workspace:
            return name
    return None
