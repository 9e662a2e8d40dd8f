"""Puts an eval's plan and result into words, a table and JSON, for the terminal and for a pull request."""

from collections import Counter
from typing import Any

from runner.evals.planning import EvalPlan
from runner.evals.results import EvalResult, Score
from runner.evals.significance import TEST_NAME
from runner.views.formatting import counted, money

_HEADINGS = {"better": "Better than", "worse": "Worse than", "cannot tell": "Cannot tell it from"}
_MAX_REASONS = 5
_MAX_UNANSWERED = 3
_MAX_TRANSCRIPTS = 3


def announcement(plan: EvalPlan, max_cost_usd: float | None) -> str:
    """Say what is about to run, and the most that it can cost."""
    factors = [counted(len(plan.cases), "case"), counted(plan.repeats, "repeat")]
    if plan.base:
        factors.append("2 versions")
    cost = f"At worst that costs {money(plan.worst_case_usd)}"
    if max_cost_usd is not None and max_cost_usd < plan.worst_case_usd:
        cost += f", and it stops at {money(max_cost_usd)}"
    return f"{plan.name}: {counted(plan.runs, 'run')} ({', '.join(factors)}). {cost}."


def headings(result: EvalResult) -> list[str]:
    base = ["Base passed", "Base cost", "Base turns"] if result.against else []
    return ["Case", "Passed", "Cost", "Turns", *base]


def rows(result: EvalResult) -> list[list[str]]:
    """Return a row for each case and one for them all. Cost and turns are those of a mean run."""
    table = []
    for case in (*result.cases, None):
        base = _figures(result.score(case, is_base=True)) if result.against else []
        table.append([case or "All", *_figures(result.score(case)), *base])
    return table


def failures(result: EvalResult) -> list[str]:
    """Return lines that say why each case failed, with the commonest reasons first."""
    lines = []
    for is_base in (False, True):
        for case in result.cases:
            trials = [trial for trial in result.trials if trial.case == case and trial.is_base == is_base]
            bad = [trial for trial in trials if trial.outcome in ("failed", "error")]
            if not bad:
                continue
            reasons = Counter(
                reason if trial.outcome == "failed" else f"Not counted: {reason}"
                for trial in bad
                for reason in trial.reasons
            )
            lines.append(f"{case} (base):" if is_base else f"{case}:")
            for reason, count in reasons.most_common(_MAX_REASONS):
                lines.append(f"  {reason} ({counted(count, 'run')})" if len(trials) > 1 else f"  {reason}")
            if len(reasons) > _MAX_REASONS:
                lines.append(f"  And {len(reasons) - _MAX_REASONS} more")
            unanswered = list(dict.fromkeys(call for trial in bad for call in trial.unanswered))
            lines += [f"  The case has no result for {call}" for call in unanswered[:_MAX_UNANSWERED]]
            # Of the runs that failed in the same way, one is enough to read.
            run_ids = list({tuple(trial.reasons): trial.run_id for trial in bad if trial.run_id}.values())
            lines += [f"  See `routine show {run_id} --transcript`" for run_id in run_ids[:_MAX_TRANSCRIPTS]]
    return lines


def conclusion(result: EvalResult) -> list[str]:
    """Return the verdict and the cost, as sentences."""
    sentences = []
    missing = result.planned_runs - len(result.counted)
    if missing:
        why = f" {result.stopped[0].upper()}{result.stopped[1:].rstrip('.')}." if result.stopped else ""
        sentences.append(
            f"Incomplete: {missing} of {counted(result.planned_runs, 'run')} did not count.{why}"
        )
    score = result.score()
    comparison = result.comparison
    if comparison:
        base = result.score(is_base=True)
        heading = _HEADINGS[comparison.verdict]
        sentences.append(
            f"{heading} {result.against}: {score.passes} of {score.runs} runs passed, against"
            f" {base.passes} of {base.runs} (p = {comparison.p_value:.2g}; {TEST_NAME})."
        )
        if result.cost_change is not None:
            sentences.append(f"The cost of a run changed by {result.cost_change:+.0%}.")
    elif score.runs:
        scores = [each for each in map(result.score, result.cases) if each.runs]
        passed = sum(each.passes == each.runs for each in scores)
        left_out = len(result.cases) - len(scores)
        others = f", and {left_out} more had no run that counts" if left_out else ""
        sentences.append(f"{passed} of {counted(len(scores), 'case')} passed{others}.")
    return [*sentences, f"The eval cost {money(result.spent_usd)}."]


def as_json(result: EvalResult) -> dict[str, Any]:
    comparison = result.comparison
    document: dict[str, Any] = {
        "ok": not result.exit_code,
        "routine": result.routine,
        **_score_json(result.score()),
        "planned_runs": result.planned_runs,
        "stopped": result.stopped,
        "worst_case_usd": round(result.worst_case_usd, 6),
        "spent_usd": round(result.spent_usd, 9),
        "against": None,
        "cases": [_case_json(result, case) for case in result.cases],
    }
    if comparison:
        document["against"] = {
            "revision": result.against,
            **_score_json(result.score(is_base=True)),
            **comparison._asdict(),
            "test": TEST_NAME,
            "cost_change": result.cost_change,
        }
    return document


def _case_json(result: EvalResult, case: str) -> dict[str, Any]:
    def version(*, is_base: bool) -> dict[str, Any]:
        trials = [
            {key: value for key, value in trial._asdict().items() if key not in ("case", "is_base")}
            for trial in result.trials
            if trial.case == case and trial.is_base == is_base
        ]
        return {**_score_json(result.score(case, is_base=is_base)), "trials": trials}

    return {"name": case, **version(is_base=False), "base": version(is_base=True) if result.against else None}


def _score_json(score: Score) -> dict[str, Any]:
    return {
        "passes": score.passes,
        "runs": score.runs,
        "mean_cost_usd": score.mean_cost_usd,
        "mean_turns": score.mean_turns,
    }


def _figures(score: Score) -> list[str]:
    if score.mean_cost_usd is None or score.mean_turns is None:
        return ["0/0", "", ""]
    return [f"{score.passes}/{score.runs}", money(score.mean_cost_usd), f"{score.mean_turns:.1f}"]
