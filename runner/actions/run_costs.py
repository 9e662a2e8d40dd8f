"""Estimates what one run of a routine will cost, from the last month's runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from statistics import fmean
from typing import NamedTuple

from runner.agent.past_runs import batched_usd, is_run_of, repriced_usd, unbatched_usd
from runner.agent.prices import Overrides
from runner.ledger.entry import Entry
from runner.renames import Renames
from runner.routine.model import Routine
from runner.routine.model_field import Rung

MONTH = timedelta(days=30)
# A smaller saving than this share of the cost is within the error of the estimate.
_MIN_SHARE_SAVED = 0.02


class RunCost(NamedTuple):
    usd: float | None  # This is None if it is unknown.
    basis: str  # This says what the figure rests on, or why there is none.
    # Batches that no run has tried yet would save this much more if the prompt cache held.
    unassured_saving_usd: float = 0.0


class _AdjustedRuns(NamedTuple):
    """Past runs, at what they would cost with a routine's present `batch` setting."""

    runs: Sequence[Entry]
    caveat: str  # This is for the end of the basis.
    unassured_share: float = 0.0  # This share of their cost would be saved too if the prompt cache held.


class History:
    """The last month's runs, as they bear on one version of the fleet.

    `prompts` has the prompt hash of each routine in that version, and `edited` names those whose prompt is
    not merged yet. With `names`, a routine as it was before a move still finds its runs.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        *,
        names: Renames,
        prices: Overrides,
        prompts: Mapping[str, str],
        edited: Collection[str] = (),
    ) -> None:
        self._current_name = names.current
        self._prices = prices
        self._prompts = prompts
        self._edited = edited
        self._runs_by_routine: dict[str, list[Entry]] = defaultdict(list)
        self._runs_by_model: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.outcome in ("completed", "idle", "failed"):
                self._runs_by_routine[entry.routine].append(entry)
                if entry.model and entry.cost_usd and len(entry.rungs) <= 1:
                    self._runs_by_model[entry.model].append(entry)
        self._usual_costs: dict[tuple[str, bool], RunCost] = {}

    def events(self, routine: Routine) -> int:
        """Return how many of the routine's runs an event started."""
        if not routine.trigger:
            return 0
        return sum(entry.trigger == "event" for entry in self._runs_of(routine))

    def cost_of_a_run(self, routine: Routine) -> RunCost:
        """Return the likely cost of one fire. One that its gate finds idle costs nothing."""
        runs = self._runs_of(routine)
        cost = self._cost_of_work(routine, [entry for entry in runs if entry.cost_usd and entry.model])
        if cost.usd is None or not (runs and routine.gate):
            return cost
        idle_share = sum(entry.outcome == "idle" for entry in runs) / len(runs)
        share = 1 - idle_share
        return RunCost(cost.usd * share, cost.basis, cost.unassured_saving_usd * share)

    def _runs_of(self, routine: Routine) -> list[Entry]:
        return self._runs_by_routine[self._current_name(routine.name)]

    def _cost_of_work(self, routine: Routine, paid: Sequence[Entry]) -> RunCost:
        rungs = routine.rungs
        if len(rungs) == 1:
            return self._cost_on(rungs[0], routine, paid)
        on_ladder = [entry for entry in self._with_same_prompt(routine, paid) if is_run_of(rungs, entry)]
        if on_ladder:
            return self._mean_cost(on_ladder, "from its own runs on this ladder", batch=routine.batch)
        # Nothing shows yet how often an early rung will suffice.
        costs = [self._cost_on(rung, routine, paid) for rung in rungs]
        unknown = [cost for cost in costs if cost.usd is None]
        if unknown:
            return unknown[0]
        return RunCost(
            usd=sum(cost.usd or 0.0 for cost in costs),
            basis=f"if every rung is tried; {costs[-1].basis}",
            unassured_saving_usd=sum(cost.unassured_saving_usd for cost in costs),
        )

    def _cost_on(self, rung: Rung, routine: Routine, paid: Sequence[Entry]) -> RunCost:
        model = rung.model
        paid = [entry for entry in paid if len(entry.rungs) <= 1]  # The others mix several models' tokens.
        if not paid:
            return self._usual_cost_on(model, batch=routine.batch)
        alike = self._with_same_prompt(routine, paid)
        if not alike:
            return RunCost(
                None, "no run has had this instruction, skills and tools; `routine eval` measures it"
            )
        caveat = "" if alike[0].prompt else ", whose prompt is not recorded"
        on_model = [entry for entry in alike if entry.model == model]
        at_effort = [entry for entry in on_model if entry.effort == rung.effort]
        if on_model and not at_effort:
            caveat += ", at another effort"
        if on_model:
            basis = f"from its own runs on {model}{caveat}"
            return self._mean_cost(at_effort or on_model, basis, batch=routine.batch)
        earlier_models = " and ".join(sorted({str(entry.model) for entry in alike}))
        runs, batch_caveat, unassured_share = self._with_batch_setting(alike, routine.batch)
        estimates = (repriced_usd(entry, model, self._prices) for entry in runs)
        repriced = [usd for usd in estimates if usd is not None]
        if not repriced:
            return RunCost(None, f"its runs on {earlier_models} cannot be repriced for {model}")
        basis = f"from its own runs on {earlier_models}{caveat}, repriced for {model}{batch_caveat}"
        return RunCost(fmean(repriced), basis, fmean(repriced) * unassured_share)

    def _usual_cost_on(self, model: str, *, batch: bool) -> RunCost:
        """Return the mean cost of every routine's runs on the model."""
        if model not in self._runs_by_model:
            return RunCost(None, f"no run on {model} in the last {MONTH.days} days")
        if (model, batch) not in self._usual_costs:
            basis = f"from other routines on {model}"
            self._usual_costs[model, batch] = self._mean_cost(self._runs_by_model[model], basis, batch=batch)
        return self._usual_costs[model, batch]

    def _mean_cost(self, paid: Sequence[Entry], basis: str, *, batch: bool) -> RunCost:
        runs, caveat, unassured_share = self._with_batch_setting(paid, batch)
        usd = fmean(entry.cost_usd or 0.0 for entry in runs)
        return RunCost(usd, basis + caveat, usd * unassured_share)

    def _with_batch_setting(self, paid: Sequence[Entry], batch: bool) -> _AdjustedRuns:
        """Return the runs that had this setting, or else all of them at what it would have made them cost."""
        alike = [entry for entry in paid if bool(entry.batch) == batch]
        if alike:
            return _AdjustedRuns(alike, "")
        originals = []
        estimated = []
        for entry in paid:
            usd = batched_usd(entry, self._prices) if batch else unbatched_usd(entry)
            if usd is not None:
                originals.append(entry)
                estimated.append(replace(entry, cost_usd=usd))
        if not estimated:
            return _AdjustedRuns(paid, ", which were not batched" if batch else ", which were batched")
        if not batch:
            return _AdjustedRuns(estimated, ", plus what batches saved")
        before_usd = sum(entry.cost_usd or 0.0 for entry in originals)
        worst_usd = sum(entry.cost_usd or 0.0 for entry in estimated)
        best_usd = sum(batched_usd(entry, self._prices, cache_holds=True) or 0.0 for entry in originals)
        caveat = ", less the least that batches save"
        if before_usd - worst_usd < before_usd * _MIN_SHARE_SAVED:
            caveat = "; no saving is assured, as batches may miss the prompt cache"
        return _AdjustedRuns(estimated, caveat, unassured_share=1 - best_usd / worst_usd)

    def _with_same_prompt(self, routine: Routine, paid: Sequence[Entry]) -> list[Entry]:
        """A line from an older runner names no prompt. It counts until there is any sign of an edit."""
        if routine.name in self._edited or any(entry.prompt for entry in paid):
            return [entry for entry in paid if entry.prompt == self._prompts[routine.name]]
        return list(paid)
