"""Lists what needs a person's attention, in the routines and in the fleet as a whole."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Literal, NamedTuple

from runner.clock import iso
from runner.drift import lost_history
from runner.ledger.draft import name_some
from runner.occurrences.caps import dollars
from runner.views.cost import CapUse, Costs
from runner.views.fleet_view import FleetView
from runner.views.formatting import counted
from runner.views.routine_status import RoutineStatus
from runner.views.runs import whole_run

Level = Literal["red", "amber"]

_MIN_ROUTINES_IN_AN_OUTAGE = 3
_USUAL_TIME_TO_WRITE = timedelta(minutes=1)


class Concern(NamedTuple):
    """Something that needs a person's attention."""

    level: Level
    kind: str
    routine: str | None  # This is None if the concern is about the whole fleet.
    detail: str
    run_id: str | None = None  # This run shows the cause.

    @property
    def label(self) -> str:
        return self.kind.replace("_", " ")


def find_concerns(
    view: FleetView,
    rows: Sequence[RoutineStatus],
    spend: Costs,
    blind: Sequence[str],
    missing: lost_history.Missing,
) -> list[Concern]:
    """Return the concerns, red ones first. `blind` holds the reasons why drift could not be checked."""
    concerns: list[Concern] = []
    for row in rows:
        concerns += _from_health(view, row)
        concerns += _from_findings(row)
    concerns = _merge_outage(concerns, rows)
    for name, run_ids in missing.items():
        concerns.insert(0, Concern("red", "incomplete", name, lost_history.describe(run_ids)))
    # A run that is amber only because it waits is listed once, as awaiting.
    only_waiting = {held.id for held in view.held_runs.values() if held.status == "green"}
    concerns = [item for item in concerns if not (item.kind == "amber" and item.run_id in only_waiting)]
    concerns += _awaiting_approval(view)
    # A run that is listed as amber is not listed again for its post.
    amber_run_ids = {concern.run_id for concern in concerns if concern.kind == "amber" and concern.run_id}
    concerns += [concern for concern in _unsent_posts(view) if concern.run_id not in amber_run_ids]
    concerns += _owed_writes(view)  # An amber run's reason names only the first of them.
    concerns += [concern for concern in _owed_calls(view) if concern.run_id not in amber_run_ids]
    concerns += _parked_lines(view)
    concerns += _late_reminders(view)
    concerns += _tight_caps(spend)
    concerns += map(_cannot_check, view.unreadable_state())
    concerns = [*map(_cannot_check, blind), *concerns]
    return sorted(concerns, key=lambda concern: concern.level != "red")


def _cannot_check(reason: str) -> Concern:
    return Concern("red", "blind", routine=None, detail=reason)


def _from_health(view: FleetView, row: RoutineStatus) -> Iterator[Concern]:
    name = row.name
    drift = row.drift
    last = row.last
    if drift.failing:
        yield Concern("red", drift.state, name, drift.detail, _run_behind_drift(view, row))
    elif drift.state == "ok" and last and last.status != "green":
        streak = next((finding.detail for finding in drift.findings if finding.kind == "red_streak"), None)
        # If the runner did not lower the status, any of the bullets may be the one that names the fault.
        reasons = whole_run(view, last).reasons[:1] or last.bullets
        detail = streak or "; ".join(reasons) or "it gave no reason"
        yield Concern(level=last.status, kind=last.status, routine=name, detail=detail, run_id=last.run_id)
    elif drift.state == "paused":
        # Only a pause that an agent made is a concern, since a person knows of their own.
        pause = view.states[name].paused
        if pause and pause.by_run:
            advice = f"`routine resume {name}` lifts that, and `routine pause {name}` confirms it"
            yield Concern("amber", "paused", name, f"it was paused {pause.reason}; {advice}", pause.by_run)


def _run_behind_drift(view: FleetView, row: RoutineStatus) -> str | None:
    """Return the id of the run whose runner died, or whose failure tripped (paused) the routine."""
    if row.drift.state == "stuck":
        return view.states[row.name].dead_leases(view.now)[0].run_id
    if row.drift.state == "tripped" and row.last:
        return row.last.run_id
    return None


def _from_findings(row: RoutineStatus) -> Iterator[Concern]:
    last = row.last
    for finding in row.drift.findings:
        if finding.kind in ("hollow", "cost_jump"):
            yield Concern("amber", finding.kind, row.name, finding.detail, last.run_id if last else None)
        elif finding.kind == "held" or (finding.kind == "missed" and not (last and last.outcome == "lost")):
            yield Concern("amber", finding.kind, row.name, finding.detail)


def _merge_outage(concerns: list[Concern], rows: Sequence[RoutineStatus]) -> list[Concern]:
    """Merge the missed fires of many routines into one concern.

    When ticks stop, every routine misses fires, and a concern for each would bury the others.
    """
    flagged = {concern.routine for concern in concerns if concern.kind == "missed"}
    affected = {row.name for row in rows if row.name in flagged and _has_missed_but_lost_none(row)}

    def is_part_of_outage(concern: Concern) -> bool:
        return concern.kind == "missed" and concern.routine in affected

    names = [str(concern.routine) for concern in concerns if is_part_of_outage(concern)]
    if len(names) < _MIN_ROUTINES_IN_AN_OUTAGE:
        return concerns
    detail = f"no tick came in time for fires of {name_some(sorted(names))}; `routine drift` lists them"
    others = [concern for concern in concerns if not is_part_of_outage(concern)]
    return [*others, Concern("amber", "missed", routine=None, detail=detail)]


def _has_missed_but_lost_none(row: RoutineStatus) -> bool:
    outcomes = set(row.recent.outcomes)
    return "missed" in outcomes and "lost" not in outcomes


def _unsent_posts(view: FleetView) -> Iterator[Concern]:
    for item in view.outbox_items:
        routine = item.subject if item.is_run else None
        run_id = item.id if item.is_run else None
        for channel, post in item.posts_by_label.items():
            if post.error:
                detail = f"the post to {channel} is {post.status}: {post.error}"
                yield Concern("amber", "unposted", routine, detail, run_id)


def _owed_writes(view: FleetView) -> Iterator[Concern]:
    for group in view.write_groups:
        owed = [task for task in group.writes if task.is_open]
        # A group that has only just been staged is being sent by its own run.
        if owed and (owed[0].error or group.age(view.now) > _USUAL_TIME_TO_WRITE):
            why = owed[0].error or "`routine tick` makes them"
            detail = f"not yet done on GitHub: {', '.join(task.target for task in owed)}; {why}"
            yield Concern("amber", "unwritten", group.subject, detail, group.id)


def _owed_calls(view: FleetView) -> Iterator[Concern]:
    for group in view.call_groups:
        owed = [task for task in group.calls if task.is_open]
        if owed:
            why = owed[0].error or "`routine tick` makes them, on a machine that has their server"
            detail = f"approved, and not yet called: {name_some([task.target for task in owed])}; {why}"
            yield Concern("amber", "uncalled", group.subject, detail, group.id)


def _awaiting_approval(view: FleetView) -> Iterator[Concern]:
    for held in view.held_runs.values():
        advice = f"`routine approve {held.id}` sends it, until {iso(held.expires)}"
        yield Concern("amber", "awaiting", held.subject, f"{held.summary}; {advice}", held.id)


def _parked_lines(view: FleetView) -> Iterator[Concern]:
    advice = "`routine-digest preflight` lands it, or says why it cannot"
    detail = f"a line is parked, and not in the ledger; {advice}"
    last_of_each_routine = {entry.routine: entry for entry in view.parked}
    for entry in last_of_each_routine.values():
        level: Level = "red" if entry.status == "red" else "amber"
        yield Concern(level, "parked", entry.routine, detail, entry.run_id)


def _late_reminders(view: FleetView) -> Iterator[Concern]:
    grace_seconds = view.definitions.config.grace_minutes * 60
    late = [
        reminder for reminder in view.reminders if (view.now - reminder.due).total_seconds() > grace_seconds
    ]
    if late:
        overdue = f"{counted(len(late), 'reminder')} overdue, from {iso(late[0].due)}"
        yield Concern("amber", "missed", routine=None, detail=f"{overdue}; `routine tick` sends them")


def _tight_caps(spend: Costs) -> Iterator[Concern]:
    for use in spend.caps:
        if use.is_tight:
            yield Concern("amber", "budget", routine=None, detail=_describe_cap(use))


def _describe_cap(use: CapUse) -> str:
    parts = [f"{dollars(use.spent_usd)} is spent of {use.cap}"]
    if use.will_be_reached:
        parts.append(f"the month is heading for ${use.forecast_usd:,.2f}")
    refusal = use.refusal
    if refusal:
        will = "will" if refusal.is_certain else "will probably"
        when = f"at {iso(refusal.at)}" if refusal.at else "at its next fire"
        why = f"its budget of {dollars(refusal.budget_usd)} will not fit"
        parts.append(f"{refusal.routine} {will} be refused {when}, as {why}")
        parts.append("raise the cap, or lower its `max_cost_usd`")
    return "; ".join(parts)
