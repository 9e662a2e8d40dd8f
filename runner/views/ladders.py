"""Works out how often each rung of a routine's ladder sufficed, and whether the ladder has paid."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from runner.agent.past_runs import is_run_of, repriced_usd, rung_of
from runner.agent.prices import Overrides
from runner.ledger.entry import Entry
from runner.ledger.rungs import TriedRung, read_tried_rungs
from runner.routine.model import Routine
from runner.routine.model_field import Rung
from runner.views.formatting import counted, money


class RungUse(NamedTuple):
    rung: str
    tried: int
    sufficed: int
    cost_usd: float


class LadderUse(NamedTuple):
    """A ladder's runs, beside what they would have cost on its last rung alone."""

    routine: str
    rungs: list[RungUse]
    # These two are None if nothing shows what the last rung would have cost.
    saved_usd: float | None
    break_even: float | None  # The earlier rungs pay for themselves if they suffice in this share of runs.

    @property
    def summary(self) -> str:
        runs = self.rungs[0].tried
        last = self.rungs[-1].rung
        if self.saved_usd is None:
            return f"{self.routine}: no run has needed {last}, so the saving is not known."
        result = "has saved" if self.saved_usd >= 0 else "has not paid, and cost an extra"
        text = (
            f"{self.routine}: the ladder {result} {money(abs(self.saved_usd))} in {counted(runs, 'run')},"
            f" beside an estimate for {last} alone."
        )
        if self.break_even is None:
            return text
        share = sum(rung.sufficed for rung in self.rungs[:-1]) / runs
        return f"{text} Earlier rungs sufficed in {share:.0%}, and break even at {self.break_even:.0%}."

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "rungs": [rung._asdict() for rung in self.rungs]}


def ladder_use(routine: Routine, entries: Sequence[Entry], prices: Overrides) -> LadderUse | None:
    """Sum up those of the routine's runs that were on its present ladder, if there are any."""
    ladder = routine.rungs
    runs = [(entry, read_tried_rungs(entry.rungs)) for entry in entries if is_run_of(ladder, entry)]
    if len(ladder) == 1 or not runs:
        return None
    by_rung = [
        [tried[position] for _, tried in runs if len(tried) > position] for position in range(len(ladder))
    ]
    uses = [_rung_use(rung, tries) for rung, tries in zip(ladder, by_rung, strict=True)]
    alone = [entry for entry in entries if not entry.rungs and rung_of(entry) == ladder[-1]]
    known_costs = [entry.cost_usd for entry in alone if entry.cost_usd]
    known_costs = known_costs or [rung.cost_usd for rung in by_rung[-1] if rung.cost_usd]
    usual_usd = fmean(known_costs) if known_costs else None

    alone_usd = 0.0
    for entry, tried in runs:
        if len(tried) == len(ladder):
            alone_usd += tried[-1].cost_usd
            continue
        # The runs that reach the last rung are the hard ones, so the lower estimate is taken.
        is_repriceable = len(tried) == 1 and entry.model != ladder[-1].model
        repriced = repriced_usd(entry, ladder[-1].model, prices) if is_repriceable else None
        estimates = [usd for usd in (usual_usd, repriced) if usd is not None]
        if not estimates:
            return LadderUse(routine.name, uses, None, None)
        alone_usd += min(estimates)
    early_usd = sum(use.cost_usd for use in uses[:-1])
    saved_usd = round(alone_usd - early_usd - uses[-1].cost_usd, 9)
    return LadderUse(routine.name, uses, saved_usd, round(early_usd / alone_usd, 4) if alone_usd else None)


def _rung_use(rung: Rung, tries: Sequence[TriedRung]) -> RungUse:
    sufficed = sum(tried.ended == "passed" for tried in tries)
    return RungUse(str(rung), len(tries), sufficed, round(sum(tried.cost_usd for tried in tries), 9))
