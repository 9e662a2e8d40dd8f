"""Reads `model` and `effort`, and knows which efforts each model takes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from runner.routine.schemas import model_id

Effort = Literal["low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)

# This is the value of `model`: its default, or the list that any written value is turned into.
WrittenModel = str | Sequence[str | Mapping[str, Any]]

_MODEL_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?:-(\d{1,2}))?(?!\d)")


@dataclass(frozen=True)
class Rung:
    """One model of a ladder. With no effort, the model thinks as much as it does by default."""

    model: str  # This is an API id, never an alias.
    effort: Effort | None = None

    def __str__(self) -> str:
        return f"{self.model} ({self.effort})" if self.effort else self.model


def read_rungs(written: WrittenModel) -> tuple[Rung, ...]:
    rungs = []
    for item in [written] if isinstance(written, str) else written:
        fields: Mapping[str, Any] = {"model": item} if isinstance(item, str) else item
        rungs.append(Rung(model_id(fields["model"]), fields.get("effort")))
    return tuple(rungs)


def read_first_model(written: WrittenModel) -> str:
    return read_rungs(written)[0].model


def read_ladder(written: WrittenModel) -> tuple[Rung, ...]:
    """Return the rungs, or none if `model` is only a model's name."""
    rungs = read_rungs(written)
    return rungs if len(rungs) > 1 or rungs[0].effort else ()


def version_of(model: str) -> tuple[int, int] | None:
    """Return the version of Claude that a model's id names, if it names one."""
    version = _MODEL_VERSION.search(model)
    return (int(version[1]), int(version[2] or 0)) if version else None


def effort_taken(model: str, effort: Effort | None) -> Effort | None:
    """Return the highest effort up to this one that the model takes, since it would refuse any other.

    An id that names no version, such as an ARN, gets the effort as it was written.
    """
    version = version_of(model)
    if effort is None or version is None or version >= (4, 7):
        return effort
    if version == (4, 6):
        return "high" if effort == "xhigh" else effort
    if "opus-4-5" in model:
        return "high" if effort in ("xhigh", "max") else effort
    return None


def lowest_effort(model: str) -> Effort | None:
    """Return the effort for the runner's own small requests. Only a model that surely takes it gets one."""
    return effort_taken(model, "low") if version_of(model) else None


def efforts_not_taken(rungs: Sequence[Rung]) -> Iterator[str]:
    """Yield a warning for each rung whose model does not take its effort."""
    for rung in rungs:
        taken = effort_taken(rung.model, rung.effort)
        if taken is None and rung.effort:
            yield f"{rung.model} takes no effort, so it gets none; remove `effort`, or use a newer model"
        elif taken != rung.effort:
            yield f"{rung.model} does not take the effort {rung.effort}, so it gets {taken}; write that"
