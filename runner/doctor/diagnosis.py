"""Describes what the doctor found out about one part of the set-up."""

from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    """One line of `routine doctor`. The names of the fields are printed as JSON."""

    part: str
    # A part is skipped if nothing needs it here, or if it cannot be tried without an effect.
    state: Literal["ok", "failed", "skipped"]
    detail: str  # For a failure, this has the remedy.
