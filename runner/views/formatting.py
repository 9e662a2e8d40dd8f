"""Formats figures and times for people, so that the terminal and the dashboard show them alike."""

from datetime import UTC, datetime

from runner.ledger.batches import read_batch_use
from runner.ledger.entry import Entry
from runner.ledger.rungs import TriedRung, read_tried_rungs

# Each row gives the shortest span that uses a unit, the unit's length (both in seconds), and its name.
_UNITS = ((172_800, 86_400, "days"), (3600, 3600, "h"), (60, 60, "min"))
_FAILURE_KINDS = {"hard": "something broke", "soft": "the agent did not do the job"}


def money(usd: float) -> str:
    """Format dollars. Sums under ten cents get extra digits, so that they can be compared."""
    if 0 < usd < 0.01:
        return f"${usd:.4f}"
    if 0 < usd < 0.1:
        return f"${usd:.3f}"
    return f"${usd:,.2f}"


def duration(seconds: float) -> str:
    """Format a length of time, such as "4.2s", "3m 05s" or "2h"."""
    if seconds < 10:
        return f"{seconds:.1f}s"
    if seconds < 59.5:
        return f"{seconds:.0f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest:02}s".removesuffix(" 00s")
    return f"{minutes // 60:,}h {minutes % 60:02}m".removesuffix(" 00m")


def relative(instant: datetime, now: datetime) -> str:
    """Say how far the instant is from now, such as "in 5 min" or "3 days ago"."""
    seconds = (instant - now).total_seconds()
    for shortest, length, unit in _UNITS:
        if abs(seconds) >= shortest:
            span = f"{abs(seconds) // length:.0f} {unit}"
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "now"


def moment(instant: datetime) -> str:
    """Format an instant, such as "8 Mar 2027, 09:00 UTC"."""
    instant = instant.astimezone(UTC)
    return f"{instant.day} {instant:%b %Y, %H:%M} UTC"


def counted(number: float, noun: str) -> str:
    """Put a number before its noun, such as "1 run" or "1,200 runs"."""
    plural = "" if number == 1 else "s"
    return f"{number:,} {noun}{plural}"


def result_of(entry: Entry) -> str:
    """Return a run's status, followed by its outcome if that adds anything."""
    is_plain = entry.outcome in (None, "completed", "failed")
    return entry.status if is_plain else f"{entry.status}, {entry.outcome}"


def _rung_fact(rung: TriedRung) -> str:
    why = f" ({rung.reason})" if rung.reason else ""
    return f"{rung.label}: {rung.ended}{why}, {money(rung.cost_usd)}"


def _batch_fact(entry: Entry) -> str | None:
    use = read_batch_use(entry.batch)
    if use is None:
        return None
    effect = "saved" if use.saved_usd >= 0 else "lost"
    waited = duration(use.waited_s)
    return f"{counted(use.turns, 'turn')}, waited {waited}, {effect} about {money(abs(use.saved_usd))}"


def facts_of(entry: Entry) -> list[tuple[str, str]]:
    """Return a run's details as labels and values, leaving out those that the run lacks."""
    token_counts = entry.tokens or {}
    tokens = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in token_counts.items() if count]
    cause = _FAILURE_KINDS.get(entry.failure_kind or "")
    trust = entry.trust or {}
    facts = {
        "Ended": moment(entry.ts),
        "Outcome": f"{entry.outcome} ({cause})" if entry.outcome and cause else entry.outcome,
        "Trigger": entry.trigger,
        "Occurrence": entry.occurrence,
        "Rerun of": entry.rerun_of,
        "Attempt": f"{entry.attempt}" if (entry.attempt or 0) > 1 else None,
        "Took": None if entry.duration_s is None else duration(entry.duration_s),
        "Cost": None if entry.cost_usd is None else money(entry.cost_usd),
        "Model": f"{entry.model} ({entry.effort})" if entry.effort else entry.model,
        "Ladder": "; ".join(map(_rung_fact, read_tried_rungs(entry.rungs))),
        "Batches": _batch_fact(entry),
        "Tokens": ", ".join(tokens),
        "Tool calls": None if entry.tool_calls is None else f"{entry.tool_calls}",
        "Trust spec": ", ".join(str(trust[key]) for key in ("state", "issuer", "reason") if key in trust),
        "Ran as": entry.ran_as,
        "Source commit": entry.source[:12] if entry.source else None,
    }
    return [(label, value) for label, value in facts.items() if value]
