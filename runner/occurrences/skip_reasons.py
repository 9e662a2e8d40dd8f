"""Lists the reasons for which an occurrence ends without a result of its own, as the ledger words them."""

from typing import NamedTuple

from runner.clock import iso
from runner.ledger.entry import Outcome, Status
from runner.occurrences.caps import CapShortfall, dollars
from runner.occurrences.catch_up import MissedFires
from runner.occurrences.model import MAX_ATTEMPTS, MAX_QUEUED, Occurrence, Pause


class SkipReason(NamedTuple):
    """`why` and `what_next` become the second and third bullets of the line."""

    outcome: Outcome
    why: str
    what_next: str

    @property
    def status(self) -> Status:
        return "red" if self.outcome in ("lost", "rejected") else "amber"


DISABLED = SkipReason("skipped", "The routine is disabled", "Set `enabled: true` to let it fire")
DELETED = SkipReason("skipped", "The routine's file is gone", "Its history stays in the ledger")
WITHDRAWN = SkipReason("skipped", "It was stopped while it waited its turn", "Run it again when it is wanted")
QUEUE_FULL = SkipReason(
    "rejected",
    f"The queue already holds {MAX_QUEUED:,} occurrences, which is the limit",
    "Narrow the trigger's filter, or set `overlap` to coalesce or parallel",
)
NO_ATTEMPTS_LEFT = SkipReason(
    "lost",
    f"Its runner died in each of {MAX_ATTEMPTS} attempts",
    "Look for what ends it: a job time-out, too little memory, a machine that sleeps",
)
NO_BUDGET_LEFT = SkipReason(
    "lost",
    "Its runner died, and may have spent the whole budget by then",
    "A larger `max_cost_usd` leaves room to resume",
)
RECEIVER_GONE = SkipReason(
    "lost",
    "What received this fire never came back to finish it",
    "Payloads are not kept in Git, so fire it again if it is still wanted",
)
OTHER_FILE = SkipReason(
    "lost",
    "It was started by hand from a file that the default branch does not have, and its runner died",
    "Run it again by hand",
)
LEASE_GONE = SkipReason(
    "lost",
    "The state refs were deleted while it ran, and its lease with them",
    "Its cost counts, and its files are beside its record",
)


def paused(name: str, pause: Pause) -> SkipReason:
    why = f"The routine has been paused since {iso(pause.at)}" + (f": {pause.reason}" if pause.reason else "")
    return SkipReason("skipped", why, f"Run `routine resume {name}` to let it fire")


def tripped(name: str, trip: Pause) -> SkipReason:
    why = f"The routine is tripped: {trip.reason}"
    return SkipReason("skipped", why, f"Edit its file, or run `routine resume {name}`")


def skipped(ahead: Occurrence) -> SkipReason:
    return SkipReason(
        "skipped", f"Run {ahead.run_id} had not ended", "`overlap: queue_all` would run it afterwards"
    )


def coalesced(ahead: Occurrence) -> SkipReason:
    return SkipReason("coalesced", f"Run {ahead.run_id} had not ended", "That run answers for this fire too")


def replaced(newer: Occurrence) -> SkipReason:
    return SkipReason(
        "replaced", f"The newer run {newer.run_id} took its place", "Nothing of it is published"
    )


def over_cap(shortfall: CapShortfall, usd: float) -> SkipReason:
    why = (
        f"Its budget of {dollars(usd)} could pass {shortfall.cap}, with {dollars(shortfall.spent_usd)} spent"
    )
    remedy = "lower `max_cost_usd`, or raise the cap on the default branch"
    if usd > shortfall.cap.usd:
        return SkipReason("rejected", why, f"Waiting cannot help, so {remedy}")
    reset = "UTC day" if shortfall.cap.period == "daily" else "month"
    return SkipReason("rejected", why, f"Wait for the next {reset}, {remedy}")


def missed(fires: MissedFires, catch_up: str) -> SkipReason:
    why = f"No tick came in time for {fires.fires:,} fires, from {iso(fires.first)} to {iso(fires.last)}"
    rule = {
        "latest": "`catch_up: latest` runs only the newest",
        "none": "`catch_up: none` runs only the newest, and only within the grace",
    }.get(catch_up, f"At most {MAX_QUEUED:,} can be queued, so the newest are")
    return SkipReason("missed", why if fires.fires > 1 else "No tick came in time for it", rule)


def bullets(reason: SkipReason, occurrence: Occurrence) -> tuple[str, str, str]:
    """Return the three bullets of the line that ends a skipped occurrence."""
    kind = "scheduled" if occurrence.trigger == "schedule" else occurrence.trigger
    fire = f"{kind} fire {occurrence.id}"
    if occurrence.attempt:
        what_happened = f"Attempt {occurrence.attempt} at the {fire} did not finish"
    else:
        what_happened = f"The {fire} did not run"
    return what_happened, reason.why, reason.what_next
