"""Says which settings would save a routine money, where its own runs show that."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from runner.agent.on_demand import MAX_USED_NAMED
from runner.agent.past_runs import least_batch_saving_usd, rung_of
from runner.agent.prices import Overrides, Price, price_of, price_problem
from runner.ledger.entry import Entry
from runner.ledger.rungs import read_tried_rungs
from runner.routine.model import Routine
from runner.routine.model_field import EFFORTS, Rung, lowest_effort
from runner.views.formatting import money

MIN_RUNS = 5
_MIN_SHARE_SAVED = 0.1
_MIN_THINKING_SHARE = 0.25
_BYTES_PER_TOKEN = 4  # Schemas take fewer, so their cost is not overstated.


class Saving(NamedTuple):
    """What a change would have saved on the routine's recent runs. `routine cost --json` prints these."""

    routine: str
    kind: Literal["effort", "ladder", "batch", "tools"]
    usd: float
    is_upper_bound: bool
    advice: str

    @property
    def summary(self) -> str:
        return (
            f"{self.routine}: {'up to' if self.is_upper_bound else 'about'} {money(self.usd)}. {self.advice}"
        )


class _Try(NamedTuple):
    """One model's try at the work: a whole run, or one rung of a ladder."""

    usd: float
    has_passed: bool


def savings(
    routine: Routine, entries: Sequence[Entry], prices: Overrides, *, can_batch: bool
) -> list[Saving]:
    """Return the changes that would have saved a tenth or more. `entries` are its paid runs, in any order."""
    if len(routine.rungs) > 1 or not entries:
        return []
    [rung] = routine.rungs
    # Runs from before an edit of the instruction or the tools did other work, and batches have other prices.
    latest_prompt = max(entries, key=lambda entry: entry.ts).prompt
    alike = [
        entry for entry in entries if entry.prompt == latest_prompt and bool(entry.batch) == routine.batch
    ]
    runs = [entry for entry in alike if len(entry.rungs) <= 1 and rung_of(entry) == rung]
    if len(runs) < MIN_RUNS or price_problem(rung.model, prices):
        return []
    price = price_of(rung.model, prices)
    others = {
        other: tries for other, tries in _tries(alike).items() if other != rung and len(tries) >= MIN_RUNS
    }
    found = [
        *_from_effort(routine, runs, others, price),
        *_from_ladder(routine, runs, others),
        *_from_tools(routine, runs, price),
        *(_from_batch(routine, runs, price) if can_batch else ()),
    ]
    worthwhile = [saving for saving in found if saving.usd >= _MIN_SHARE_SAVED * _spent(runs)]
    return [saving._replace(usd=round(saving.usd, 9)) for saving in worthwhile]


def _tries(entries: Iterable[Entry]) -> dict[Rung, list[_Try]]:
    """A later rung gets only the hard cases, so only a run's first model counts."""
    tries = defaultdict(list)
    for entry in entries:
        if entry.rungs:
            first = read_tried_rungs(entry.rungs)[0]
            tries[rung_of(first)].append(_Try(first.cost_usd, first.ended == "passed"))
        else:
            tries[rung_of(entry)].append(_Try(entry.cost_usd or 0.0, _has_passed(entry)))
    return tries


def _from_effort(
    routine: Routine, runs: Sequence[Entry], others: dict[Rung, list[_Try]], price: Price
) -> Iterator[Saving]:
    [rung] = routine.rungs
    tried = {other.effort: tries for other, tries in others.items() if other.model == rung.model}
    pass_rate = fmean(map(_has_passed, runs))
    as_good = [effort for effort, tries in tried.items() if effort and _pass_rate(tries) >= pass_rate]
    if as_good:
        effort = min(as_good, key=lambda effort: _mean_usd(tried[effort]))
        usd = _spent(runs) - _mean_usd(tried[effort]) * len(runs)
        if usd > 0:
            advice = f"Set `effort: {effort}`, at which its {len(tried[effort])} runs passed as often."
            yield Saving(routine.name, "effort", usd, False, advice)
            return
    if EFFORTS[0] in (rung.effort, *tried) or not lowest_effort(rung.model):
        return
    thinking_usd = price.cost_of_totals({"output": sum(entry.thinking_tokens or 0 for entry in runs)})
    thinking_usd *= _paid_share(runs, price)
    share = thinking_usd / _spent(runs)
    if share >= _MIN_THINKING_SHARE:
        advice = (
            f"Thinking is {share:.0%} of its cost. Try a lower `effort`, and check it with `routine eval`."
        )
        yield Saving(routine.name, "effort", thinking_usd, True, advice)


def _from_ladder(routine: Routine, runs: Sequence[Entry], others: dict[Rung, list[_Try]]) -> Iterator[Saving]:
    def saved_usd(first: Rung) -> float:
        return _pass_rate(others[first]) * _spent(runs) - _mean_usd(others[first]) * len(runs)

    # An effort that passes as often needs no ladder, and has been suggested by itself.
    pass_rate = fmean(map(_has_passed, runs))
    candidates = [
        other for other in others if other.model != routine.model or _pass_rate(others[other]) < pass_rate
    ]
    if candidates:
        first = max(candidates, key=saved_usd)
        passed = sum(one.has_passed for one in others[first])
        record = f"{passed} of {len(others[first])} runs"
        advice = f"Make `model` a ladder that starts on {first}, which passed {record}."
        yield Saving(routine.name, "ladder", saved_usd(first), False, advice)


def _from_tools(routine: Routine, runs: Sequence[Entry], price: Price) -> Iterator[Saving]:
    """A large set of tools is loaded on demand already. A smaller one is sent whole with every request."""
    used: set[str] = set()
    for entry in runs:
        names = (entry.mcp or {}).get("used")
        if not isinstance(names, list) or len(names) >= MAX_USED_NAMED:
            return
        used.update(map(str, names))
    usd = 0.0
    for entry in runs:
        listed, listed_bytes = ((entry.mcp or {}).get(key) for key in ("listed", "listed_bytes"))
        if not (isinstance(listed, int) and isinstance(listed_bytes, int) and listed > len(used)):
            return
        unused_tokens = listed_bytes * (1 - len(used) / listed) / _BYTES_PER_TOKEN
        written = min(unused_tokens, (entry.tokens or {}).get("cache_write", 0))
        read = unused_tokens * (entry.turns or 1) - written
        usd += price.cost_of_totals({"cache_write": written, "cache_read": read})
    usd *= _paid_share(runs, price)
    advice = f"It called only {', '.join(sorted(used))}. Name those in `tools`, in place of the whole server."
    yield Saving(routine.name, "tools", usd, False, advice if used else "It called no MCP tool. Grant none.")


def _from_batch(routine: Routine, runs: Sequence[Entry], price: Price) -> Iterator[Saving]:
    """Batches are slow, so they are suggested only for scheduled runs, at the worst rate of cache hits."""
    scheduled = [entry for entry in runs if entry.trigger == "schedule"]
    if routine.batch or routine.trigger or len(scheduled) < MIN_RUNS:
        return
    advice = (
        "Set `batch: true` and a longer max_runtime_minutes, if nobody waits for it and the machine's minutes"
        " are not billed."
    )
    yield Saving(
        routine.name, "batch", least_batch_saving_usd(_total_tokens(scheduled), price), False, advice
    )


def _paid_share(runs: Sequence[Entry], price: Price) -> float:
    """Return the share of their tokens' list price that the runs paid, which is less with batches."""
    listed_usd = price.cost_of_totals(_total_tokens(runs))
    return min(1.0, _spent(runs) / listed_usd) if listed_usd else 1.0


def _total_tokens(runs: Sequence[Entry]) -> Counter[str]:
    return sum((Counter(entry.tokens or {}) for entry in runs), Counter())


def _has_passed(entry: Entry) -> bool:
    return entry.outcome == "completed"


def _pass_rate(tries: Sequence[_Try]) -> float:
    return fmean(one.has_passed for one in tries)


def _mean_usd(tries: Sequence[_Try]) -> float:
    return fmean(one.usd for one in tries)


def _spent(runs: Sequence[Entry]) -> float:
    return sum(entry.cost_usd or 0.0 for entry in runs)
