"""Decides one routine's drift state, as a pure function of what is known of it and the time."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from runner.clock import iso
from runner.drift.held_back import Hindrance
from runner.drift.recent_runs import Expectations, RecentRuns
from runner.drift.report import Finding, RoutineDrift, State
from runner.drift.warnings import is_report

if TYPE_CHECKING:
    from runner.occurrences.model import RoutineState
    from runner.routine.model import Routine
    from runner.schedule.timer import Timer

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)  # However wide a window is, it starts no earlier.


class Subject(NamedTuple):
    """All that is known of one routine when its drift is decided."""

    name: str
    # This is None if the routine runs elsewhere or its file is broken.
    routine: "Routine | None" = None
    max_age_hours: float | None = None
    starts_after: datetime | None = None
    # This says what is wrong with the routine's file, or with its entry in the config.
    problem: str | None = None
    state: "RoutineState | None" = None
    # These reach back to the newest entry that ends a silence, or else to `owed_since`.
    recent: RecentRuns = RecentRuns()
    # This is set if the routine's ledger ends in a line that cannot be trusted.
    damage: str | None = None
    # This is when the routine was last enabled. It is looked up only if the routine seems silent.
    enabled_since: datetime | None = None
    # This is set if its `after` lacks a result, or has one that is no success.
    hindrance: Hindrance | None = None

    @property
    def timer(self) -> "Timer | None":
        return self.routine.timer if self.routine else None

    def owed_since(self, now: datetime, grace: timedelta) -> datetime | None:
        """Return the instant at or after which the routine must have reported, or None if it need not."""
        longest = now - _EPOCH
        if self.max_age_hours:
            return now - timedelta(hours=min(self.max_age_hours, longest / timedelta(hours=1)))
        return self.timer.latest_at(now - min(grace, longest)) if self.timer else None

    @property
    def expectations(self) -> Expectations:
        routine = self.routine
        has_tools = routine is None or bool(not routine.command and (routine.tools or routine.mcp_servers))
        return Expectations(has_timer=bool(self.timer), has_tools=has_tools)


def decide(subject: Subject, now: datetime, grace: timedelta) -> RoutineDrift:
    """Return the routine's drift. `grace` is how late a scheduled run's line may be."""
    state, detail = (
        _overriding_state(subject, now)
        or _left_queued(subject, now, grace)
        or _ok_or_silent(subject, now, grace)
    )
    last = subject.recent.report
    is_inactive = state in ("disabled", "paused", "pending")
    warnings = () if is_inactive else subject.recent.findings
    if state == "ok":
        warnings += _never_fired(subject, now, grace)
    hindrance = None if is_inactive else subject.hindrance
    if hindrance and hindrance.is_held_back:
        warnings += (Finding("held", hindrance.detail),)
    elif hindrance:
        detail += f"; {hindrance.detail}"
    return RoutineDrift(subject.name, state, detail, last.status if last else None, warnings)


def _overriding_state(subject: Subject, now: datetime) -> tuple[State, str] | None:
    """Return the state and its detail if the routine is in one where silence does not matter."""
    routine = subject.routine
    state = subject.state
    if subject.problem:
        return "misconfigured", subject.problem
    if not routine and not subject.max_age_hours:
        return (
            "misconfigured",
            "it has no routine file, so its entry in routines needs a maxAgeHours above zero",
        )
    if state and state.unreadable:
        return "blind", state.unreadable
    if subject.damage:
        return "blind", f"{subject.damage}; no sound line follows it, so mend or remove it"
    dead = state.dead_leases(now) if state else []
    if dead:
        return "stuck", f"the run of {dead[0].id} lost its runner; `routine tick` takes it over"
    if routine and not routine.enabled:
        return "disabled", f"{routine.path} says enabled: false"
    if state and state.paused:
        return "paused", ": ".join(filter(None, (f"since {iso(state.paused.at)}", state.paused.reason)))
    if state and routine and state.is_tripped(routine.fingerprint):
        remedy = f"change its file, or run `routine resume {subject.name}`"
        return "tripped", f"stopped after {state.failures} failures in a row; {remedy}"
    if subject.starts_after and now < subject.starts_after:
        return "pending", f"checked from {iso(subject.starts_after)} on"
    return None


def _left_queued(subject: Subject, now: datetime, grace: timedelta) -> tuple[State, str] | None:
    """Find a fire from `after` that no runner has come for. No schedule would show that it is owed."""
    state = subject.state
    if state is None or state.leases:
        return None
    for queued in state.queue:
        if queued.trigger == "after" and queued.offered_at and now - queued.offered_at > grace:
            return (
                "silent",
                f"its fire {queued.id}, {_ago(queued.claimed_at, now)}, is still queued for a tick",
            )
    return None


def _ok_or_silent(subject: Subject, now: datetime, grace: timedelta) -> tuple[State, str]:
    owed = subject.owed_since(now, grace)
    report = subject.recent.silence_end
    if report:
        latest = f"last reported {_ago(report.ts, now)} ({report.status})"
        newest = subject.recent.report or report
        if newest.status != report.status:
            latest += f", and a later {newest.trigger} run was {newest.status}"
    else:
        latest = _describe_no_report(subject, now)
    if owed is None or (report and report.ts >= owed) or _starts_later(subject, owed):
        upcoming = subject.timer.next_after(now) if subject.timer else None
        return "ok", f"{latest}; next fire {iso(upcoming)}" if upcoming else latest
    if subject.max_age_hours:
        return "silent", f"it did not run within its maxAgeHours of {subject.max_age_hours:g}; {latest}"
    if subject.state and any(lease.id == iso(owed) for lease in subject.state.live_leases(now)):
        return "ok", f"the fire at {iso(owed)} is running now"
    if subject.state and any(queued.id == iso(owed) for queued in subject.state.queue):
        return "silent", f"the fire at {iso(owed)}, {_ago(owed, now)}, is still queued for a tick; {latest}"
    return "silent", f"it did not run at {iso(owed)}, {_ago(owed, now)}; {latest}"


def _starts_later(subject: Subject, owed: datetime) -> bool:
    """Return whether the routine was enabled, resumed or first checked only after its report fell due."""
    if not subject.routine:
        return False
    state = subject.state
    if state and state.tripped and state.counts_from and state.counts_from >= owed:
        return True  # An edit has lifted the trip that skipped this fire, and no tick has seen it yet.
    starts = (subject.enabled_since, subject.starts_after, state.resumed_at if state else None)
    return any(start and start > owed for start in starts)


def _never_fired(subject: Subject, now: datetime, grace: timedelta) -> tuple[Finding, ...]:
    """Warn of a one-off fire that came before the routine was enabled. It left no line, and none follows."""
    at = subject.timer.at if subject.timer else None
    if not at or now - at < grace or not _starts_later(subject, at):
        return ()
    if subject.recent.report and subject.recent.report.ts >= at:
        return ()
    why = f"its only fire, at {iso(at)}, came before it was enabled or resumed"
    return (Finding("missed", f"{why}; give it a later `at`, or run `routine run {subject.name}`"),)


def _describe_no_report(subject: Subject, now: datetime) -> str:
    newest = subject.recent.newest
    if not newest:
        return "it has never reported"
    kind = f"{newest.trigger} run" if is_report(newest) else f"{newest.outcome} fire"
    return f"its newest line, {_ago(newest.ts, now)}, is for a {kind}, which does not count"


def _ago(instant: datetime, now: datetime) -> str:
    hours = max(0.0, (now - instant) / timedelta(hours=1))
    if hours < 1:
        return f"{hours * 60:.0f} min ago"
    return f"{hours:.1f} h ago" if hours < 72 else f"{hours / 24:.1f} days ago"
