"""Sums up, for `routine plan`, what a change does to a matrix as a whole."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from runner.actions.forecast import Forecast, outlook_of_all
from runner.actions.run_costs import History
from runner.renames import base_name, member_part
from runner.routine.config import Config
from runner.routine.fleet import Fleet


class MatrixChange(NamedTuple):
    """A matrix in which something changes. The names of the fields are the keys of `routine plan --json`."""

    name: str
    members: int
    gained: list[str]
    lost: list[str]
    before: Forecast | None  # These two add up all the members, with those that do not change.
    after: Forecast | None


def matrix_changes(
    changed: Iterable[str],
    old: tuple[Fleet, Config, History],
    new: tuple[Fleet, Config, History],
    now: datetime,
) -> Iterator[MatrixChange]:
    """Yield each matrix that has, or had, one of the `changed` routines. A broken one has no members."""
    old_fleet, old_config, old_history = old
    new_fleet, new_config, new_history = new
    current_name = new_fleet.former.current
    old_members = {current_name(name): old_fleet.select(name) for name in old_fleet.matrices}
    for name in dict.fromkeys(base_name(one) for one in changed if member_part(one)):
        before = old_members.get(name, [])
        after = new_fleet.select(name) if name in new_fleet.matrices else []
        if not (before or after):
            continue
        old_names = [current_name(member.name) for member in before]
        new_names = [member.name for member in after]
        yield MatrixChange(
            name,
            members=len(after),
            gained=[member for member in new_names if member not in old_names],
            lost=[member for member in old_names if member not in new_names],
            before=outlook_of_all(before, old_fleet, old_config, old_history, now) if before else None,
            after=outlook_of_all(after, new_fleet, new_config, new_history, now) if after else None,
        )
