"""Holds what an eval's runs came to, and works out its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner.evals.significance import Comparison, PassCounts, compare


class Trial(NamedTuple):
    """One run of one case. One that had an error or was cut short is neither a pass nor a failure."""

    case: str
    is_base: bool
    outcome: Literal["passed", "failed", "error", "cut short"]
    reasons: Sequence[str] = ()
    cost_usd: float = 0.0  # This is the routine's own spend.
    # It would have spent this with nothing in the prompt cache, which the first run fills for the others.
    cold_cost_usd: float = 0.0
    judge_usd: float = 0.0
    turns: int = 0
    unanswered: Sequence[str] = ()  # These calls had no recorded result.
    run_id: str | None = None  # This is set if its transcript was kept.


class Score(NamedTuple):
    """The runs of one version that count, on one case or on all."""

    trials: Sequence[Trial]

    @property
    def runs(self) -> int:
        return len(self.trials)

    @property
    def passes(self) -> int:
        return sum(trial.outcome == "passed" for trial in self.trials)

    @property
    def mean_cost_usd(self) -> float | None:
        return sum(trial.cold_cost_usd for trial in self.trials) / self.runs if self.trials else None

    @property
    def mean_turns(self) -> float | None:
        return sum(trial.turns for trial in self.trials) / self.runs if self.trials else None


@dataclass
class EvalResult:
    """One routine's eval. `against` names the base, if there is one."""

    routine: str
    against: str | None
    cases: Sequence[str]
    planned_runs: int
    worst_case_usd: float
    trials: list[Trial] = field(default_factory=list)
    stopped: str | None = None  # If it ended early, this says why.

    def score(self, case: str | None = None, *, is_base: bool = False) -> Score:
        counted = (trial for trial in self.counted if trial.is_base == is_base)
        return Score([trial for trial in counted if case in (None, trial.case)])

    @property
    def counted(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.outcome in ("passed", "failed")]

    @property
    def spent_usd(self) -> float:
        return sum(trial.cost_usd + trial.judge_usd for trial in self.trials)

    @property
    def comparison(self) -> Comparison | None:
        if self.against is None:
            return None
        return compare(
            PassCounts(own.passes, own.runs, base.passes, base.runs) for own, base in self._pairs()
        )

    @property
    def cost_change(self) -> float | None:
        """The change in a run's cost, as a share of the base's, over the cases that both versions ran."""
        own_usd = sum(own.mean_cost_usd or 0 for own, _ in self._pairs())
        base_usd = sum(base.mean_cost_usd or 0 for _, base in self._pairs())
        return own_usd / base_usd - 1 if base_usd else None

    @property
    def exit_code(self) -> int:
        comparison = self.comparison
        has_failed = comparison.verdict == "worse" if comparison else self.score().passes < self.score().runs
        if has_failed:
            return 1
        return 0 if len(self.counted) == self.planned_runs else 2

    def _pairs(self) -> list[tuple[Score, Score]]:
        pairs = [(self.score(case), self.score(case, is_base=True)) for case in self.cases]
        return [(own, base) for own, base in pairs if own.runs and base.runs]
