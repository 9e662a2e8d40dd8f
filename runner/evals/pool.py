"""Runs an eval's trials side by side, for as long as its money lasts."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from runner.clock import now
from runner.evals.allowance import Allowance, OutOfMoney
from runner.evals.judge import judge_usd
from runner.evals.results import EvalResult
from runner.evals.trial import TrialPlan, TrialRunner
from runner.ledger.entry import new_run_id
from runner.routine.model import Routine

MAX_ERRORS = 3


class CapAccount(NamedTuple):
    """Counts runs against the fleet's caps. Each function takes the routine, a run's id and dollars."""

    reserve: Callable[[Routine, str, float], None]  # This raises CapRefusal if a cap has no room.
    charge: Callable[[Routine, str, float], None]


class TrialPool:
    """Fills `result` with the trials of one eval. `on_trial` is called as each ends."""

    def __init__(
        self,
        runner: TrialRunner,
        allowance: Allowance,
        caps: CapAccount,
        result: EvalResult,
        on_trial: Callable[[], None],
    ) -> None:
        self._runner = runner
        self._allowance = allowance
        self._caps = caps
        self._result = result
        self._on_trial = on_trial
        self._starting = threading.Lock()  # Trials start in order, so that an early end leaves them balanced.
        self._has_crashed = False

    def run(self, plans: Sequence[TrialPlan]) -> None:
        """Run them all, unless the eval is stopped. An error is raised once the runs under way have ended."""
        with ThreadPoolExecutor(self._runner.config.max_concurrent_runs) as threads:
            futures = [threads.submit(self._run_or_stop, plan) for plan in plans]
        for future in futures:
            future.result()
        self._result.stopped = self._result.stopped or self._runner.stop.reason

    def _run_or_stop(self, plan: TrialPlan) -> None:
        try:
            self._run(plan)
        except OutOfMoney as error:
            self._result.stopped = self._result.stopped or str(error)
        except BaseException:
            self._has_crashed = True
            raise

    def _run(self, plan: TrialPlan) -> None:
        result = self._result
        routine = plan.version.routine
        run_id = new_run_id(now())
        judging_usd = judge_usd(plan.case, self._runner.config)
        with self._starting:
            if self._has_ended():
                return
            reserve = partial(self._caps.reserve, routine, run_id)
            usd = self._allowance.take(routine.budget.max_cost_usd + judging_usd, judging_usd, reserve)
        spent = [usd]  # If a run ends without saying what it spent, all of its money counts.
        try:
            if self._has_ended():
                spent.append(0.0)
                return
            trial = self._runner.run(plan, usd, spent.append)
            result.trials.append(trial)
            if trial.outcome == "cut short" and not self._runner.stop.ended:
                result.stopped = result.stopped or self._allowance.limit_reached
            if sum(earlier.outcome == "error" for earlier in result.trials) >= MAX_ERRORS:
                result.stopped = result.stopped or f"{MAX_ERRORS} runs ended in an error"
        finally:
            self._caps.charge(routine, run_id, spent[-1])
            self._allowance.give_back(usd, spent[-1])
        self._on_trial()

    def _has_ended(self) -> bool:
        return bool(self._has_crashed or self._result.stopped or self._runner.stop.ended)
