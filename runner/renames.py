"""The parts of a routine's name, and the names that moved routines have had."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Renames:
    """Maps between a routine's present and former names. Each method takes any of a routine's names.

    The members of a matrix move with their file, so only the file's own name is listed.
    """

    # This gives the former names, oldest first, by the present name.
    former: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def current(self, name: str) -> str:
        base = base_name(name)
        return self._present_names.get(base, base) + name.removeprefix(base)

    def first(self, name: str) -> str:
        """Return the name that the routine had originally.

        Its state is kept under that name, so that machines on both sides of a move share one document.
        """
        former = self._former_names(self.current(name))
        return former[0] if former else name

    def every(self, name: str) -> list[str]:
        """Return all of the routine's names, from the oldest to the present one."""
        present = self.current(name)
        return [*(old for old in dict.fromkeys(self._former_names(present)) if old != present), present]

    def _former_names(self, present: str) -> list[str]:
        base = base_name(present)
        return [old + present.removeprefix(base) for old in self.former.get(base, ())]

    @cached_property
    def _present_names(self) -> dict[str, str]:
        return {old: present for present, former in self.former.items() for old in former}


def workspace_of(name: str) -> str | None:
    """Return the folder part of a routine's name, or None if it has none."""
    return name.rpartition("/")[0] or None


def base_name(name: str) -> str:
    """Return the name of the matrix that a member such as `report.acme` is of. Any other name is kept.

    Only a member's name has a dot, since a routine's file may not give it one.
    """
    return name.partition(".")[0]


def member_part(name: str) -> str:
    """Return what follows the matrix's name in a member's name, or "" for any other routine."""
    return name.partition(".")[2]
