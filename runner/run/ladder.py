"""Shares a run's limits among the rungs of its ladder, and moves the run from one rung to the next.

A routine with one model has one rung, which gets all that is left.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from runner import clock
from runner.agent.shares import money_share
from runner.agent.sizes import clip
from runner.ledger.bullets import fit_bullet
from runner.ledger.rungs import RungEnding, TriedRung
from runner.routine.model import Routine
from runner.run.attempt import Attempt
from runner.run.verdict import Verdict

_MAX_LASTING_CALLS_BYTES = 8000
_MAX_TOOLS_NAMED = 10


@contextmanager
def within_share(attempt: Attempt) -> Iterator[Routine]:
    """Keep the later rungs' money and time out of reach, and yield the routine as this rung's agent has it.

    A share is taken of what was left when the rung began, so a resumed rung does not get a second one.
    """
    routine = attempt.routine
    rungs_left = attempt.rungs_left
    tried = attempt.tried_rungs
    if len(routine.rungs) == 1 and not tried:
        yield routine
        return
    budget = routine.budget
    usd = attempt.meter.cap_usd - sum(rung.cost_usd for rung in tried)
    seconds = budget.max_runtime_minutes * 60 - sum(rung.duration_s for rung in tried)
    calls = budget.max_tool_calls - sum(rung.tool_calls for rung in tried)
    own_usd = usd * money_share(rungs_left, attempt.meter)
    own_seconds = seconds / len(rungs_left)
    share = replace(
        budget,
        max_cost_usd=round(own_usd, 4),
        max_runtime_minutes=round(own_seconds / 60, 2),
        max_tool_calls=calls // len(rungs_left),
    )
    attempt.deadline.shorten(attempt.run_deadline.remaining() - (seconds - own_seconds))
    attempt.timeline.begin_rung(f"{len(tried) + 1} of {len(tried) + len(rungs_left)}: {rungs_left[0]}")
    with attempt.meter.holding_back(usd - own_usd):
        yield replace(
            routine, model=rungs_left[0].model, effort=rungs_left[0].effort, ladder=(), budget=share
        )


def climb(attempt: Attempt) -> bool:
    """If the next rung should do the work again, drop all that this one made, and return True."""
    session = attempt.findings.session
    if session is None or len(attempt.rungs_left) == 1:
        return False
    verdict = attempt.verdict()
    ended = _ending(attempt, verdict)
    if ended == "passed" or (ended == "failed" and verdict.failure_kind != "soft"):
        return False
    if ended == "limit":
        reason = f"It used up its share of the run's limits ({_limit_reached(attempt)})"
    else:
        reason = fit_bullet(attempt.redactor.text(verdict.bullets[0]))
    acted_with = tuple(dict.fromkeys(call.tool for call in session.lasting_calls))[:_MAX_TOOLS_NAMED]
    rung = _this_rung(attempt, ended)._replace(reason=reason, acted_with=acted_with)
    attempt.timeline.note("rung", f"{rung.label} gives way to the next: {reason}", ok=False)
    if attempt.keeper:
        attempt.keeper.climb(
            [*attempt.tried_rungs, rung], attempt.tool_calls, attempt.transcript.compressed()
        )
    attempt.lasting_calls += session.lasting_calls
    attempt.start_again(rung)
    return True


def all_rungs(attempt: Attempt, verdict: Verdict) -> list[TriedRung]:
    """Return every rung that a finished run has tried. A routine with one model has none to report."""
    if attempt.findings.session is None or len(attempt.routine.rungs) == 1:
        return attempt.tried_rungs
    return [*attempt.tried_rungs, _this_rung(attempt, _ending(attempt, verdict, is_last=True))]


def _this_rung(attempt: Attempt, ended: RungEnding) -> TriedRung:
    session = attempt.findings.session
    tried = attempt.tried_rungs
    rung = attempt.rungs_left[0]
    return TriedRung(
        model=rung.model,
        effort=rung.effort,
        ended=ended,
        cost_usd=round(attempt.meter.spent_usd - sum(other.cost_usd for other in tried), 9),
        duration_s=round(attempt.elapsed_s - sum(other.duration_s for other in tried), 2),
        turns=session.turns if session else 0,
        tool_calls=attempt.rung_tool_calls,
    )


def lasting_effects(attempt: Attempt) -> str:
    """Describe the earlier rungs' calls that a clean checkout does not undo.

    Their arguments may be private, so a resumed run knows only the names of the tools.
    """
    known = {call.tool for call in attempt.lasting_calls}
    names = dict.fromkeys(name for rung in attempt.tried_rungs for name in rung.acted_with)
    lines = [f"{name} (its arguments were not kept)" for name in names if name not in known]
    lines += [call.summary for call in attempt.lasting_calls]
    return clip("\n".join(lines), _MAX_LASTING_CALLS_BYTES)


def _ending(attempt: Attempt, verdict: Verdict, *, is_last: bool = False) -> RungEnding:
    session = attempt.findings.session
    fault = attempt.findings.fault
    assert session
    if session.is_model_unavailable:
        return "unavailable"
    if fault and fault.over_budget:
        return "limit"
    if verdict.status == "red":
        return "failed"
    # A share's end must not leave the run amber, with half of the work done and most of its budget unspent.
    was_cut_short = session.was_hurried or attempt.deadline.reason == clock.OUT_OF_TIME
    return "limit" if verdict.status == "amber" and was_cut_short and not is_last else "passed"


def _limit_reached(attempt: Attempt) -> str:
    assert attempt.findings.session
    if attempt.deadline.reason == clock.OUT_OF_TIME:
        return "time"
    names = {"cost": "money", "turns": "turns", "tool_calls": "tool calls"}
    return names.get(attempt.findings.session.ending, "it ended amber after a warning")
