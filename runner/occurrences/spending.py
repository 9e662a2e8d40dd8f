"""Keeps the fleet's spend in one state document, so that checking a cap does not read the ledger."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time
from itertools import chain

from runner.clock import Clock, iso, parse_instant
from runner.errors import RunnerError
from runner.git.remote import Snapshot
from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.ledger.reader import CLOCK_SKEW, END_OF_TIME, Reader
from runner.occurrences import skip_reasons
from runner.occurrences.caps import Cap, CapShortfall, Spend, Totals, add, caps_on
from runner.occurrences.model import read_states
from runner.renames import Renames
from runner.routine.config import Config
from runner.routine.definitions import Definitions
from runner.routine.model import Routine
from runner.state.records import to_document
from runner.state.store import Transaction, UnreadableState
from runner.state.tallies import Tally, read_tallies

KEY = "spending"
_MAX_ROUNDING_USD = 5e-9  # A tally is rounded, so it may be this much higher than its lines.


class CapRefusal(RunnerError):
    """A cap leaves no room for a dry run."""


class Spending:
    """The fleet's spend and reservations, as one transaction sees them.

    `remote_config` returns the config on a snapshot's default branch. Caps always come from there, so that
    a stale checkout cannot spend past a cap that it has not pulled yet.
    """

    def __init__(
        self,
        tx: Transaction,
        ledger: Ledger,
        definitions: Definitions,
        remote_config: Callable[[Snapshot], Config],
        clock: Clock,
    ) -> None:
        self._tx = tx
        self._ledger = ledger
        self._definitions = definitions
        self._remote_config = remote_config
        self._clock = clock

    def caps_on(self, name: str) -> list[Cap]:
        return list(caps_on(name, self._remote_config(self._tx.snapshot)))

    def shortfall(self, name: str, usd: float) -> CapShortfall | None:
        """Return the cap that a run of this routine could pass by spending `usd`, if there is one."""
        caps = self.caps_on(name) if usd else []
        return self._current().shortfall(caps, usd) if caps else None

    def reserve(self, name: str, run_id: str, usd: float) -> None:
        """Hold a run's whole budget against the caps until the run ends."""
        if not usd:
            return
        if not _has_caps(self._remote_config(self._tx.snapshot)):
            # With no caps the document is not needed, and all runs would race to write it. If a cap is set
            # later, the spend is recounted from the ledger and the tallies.
            self._tx.delete(KEY)
            return
        spend = self._current()
        spend.reserved[run_id] = (name, usd)
        self._store(spend)

    def first_requests_usd(self, routine: Routine, ceiling_usd: float) -> float:
        """Return about what the routine's first few model requests will have to reserve."""
        # A tick that starts no agent starts faster without the prices.
        from runner.agent.budget import opening_usd

        return opening_usd(routine.model, self._definitions.config.prices, ceiling_usd)

    def reserve_for_dry_run(self, name: str, run_id: str, usd: float, until: datetime) -> bool:
        """Hold `usd` for a dry run. Returns False if no cap covers it, and raises CapRefusal if one is full.

        No lease shows whether a dry run is alive, so a reservation that outlasts `until` is charged in full.
        """
        if not self.caps_on(name):
            return False
        shortfall = self.shortfall(name, usd)
        if shortfall and shortfall.final:
            reason = skip_reasons.over_cap(shortfall, usd)
            raise CapRefusal(f"{reason.why}. {reason.what_next}")
        if shortfall:
            raise CapRefusal(f"Other runs hold part of {shortfall.cap}. Try again when they have ended")
        spend = self._current()
        spend.reserved[run_id] = (name, usd)
        spend.dry_runs[run_id] = iso(until)
        self._store(spend)
        return True

    def charge_dry_run(self, name: str, run_id: str, usd: float) -> None:
        # A reservation that is no longer there has lapsed, and was charged in full.
        if run_id in stored_spend(self._tx).dry_runs:
            self.charge(name, run_id, usd)

    def charge(self, name: str, run_id: str, usd: float) -> None:
        """Swap a run's reservation for what it spent.

        Call this before the run is added to its tally, or a new day's recount would count the run twice.
        """
        if not self._tx.has(KEY):
            return
        # A document in a newer format keeps the reservation, which is no less than what the run spent.
        with suppress(UnreadableState):
            spend = self._current()
            spend.release(run_id)
            spend.charge(name, usd)
            self._store(spend)

    def _current(self) -> Spend:
        """Return the spend as of this machine's day. Each day's first use recounts it from the ledger."""
        now = self._clock().astimezone(UTC)
        today = now.date().isoformat()
        spend = stored_spend(self._tx)
        is_new_day = today not in spend.days or today[:7] not in spend.months
        if is_new_day:
            # If no totals are stored, lines that are dated in the future count too. This machine's clock
            # may be slow, and leaving them out could let a run pass a cap.
            until = now + CLOCK_SKEW if spend.days else END_OF_TIME
            daily, monthly = self._recount(now, until)
            spend.begin(today, daily, monthly)
            dry_run_reservations = {run_id: spend.reserved[run_id] for run_id in spend.dry_runs}
            spend.reserved = dry_run_reservations | self._reservations_of_leases()
        spend.day = today
        for run_id, lapses_at in list(spend.dry_runs.items()):
            if parse_instant(lapses_at) < now:
                spend.charge(*spend.reserved[run_id])
                spend.release(run_id)
        if is_new_day:
            self._store(spend)
        return spend

    def _recount(self, now: datetime, until: datetime) -> tuple[Totals, Totals]:
        """Return the day's and the month's totals, from the lines that are dated up to `until`."""
        midnight = datetime.combine(now.date(), time(), UTC)
        reader = self._ledger.reader(self._tx.snapshot, END_OF_TIME)
        parked = self._ledger.parked_entries(self._tx.snapshot)
        daily: Totals = {}
        monthly: Totals = {}
        for entry in charged_runs(reader, parked, read_tallies(self._tx), midnight.replace(day=1)):
            if entry.cost_usd and entry.ts <= until:
                add(monthly, entry.ran_as or entry.routine, entry.cost_usd)
                if entry.ts >= midnight:
                    add(daily, entry.ran_as or entry.routine, entry.cost_usd)
        return daily, monthly

    def _reservations_of_leases(self) -> dict[str, tuple[str, float]]:
        """Return the reservations of the runs under way, apart from those that this transaction ends."""
        ending_now = {submission.entry.run_id for submission in self._tx.submissions}
        routines = self._definitions.fleet.routines
        reserved: dict[str, tuple[str, float]] = {}
        for name, state in read_states(self._tx).items():
            for lease in state.leases:
                if lease.run_id not in ending_now:
                    reserved[lease.run_id] = (name, lease.ceiling_usd)
            if state.unreadable and name in routines:
                # Its leases are unknown, so it is taken to have a run under way.
                reserved[name] = (name, routines[name].budget.max_cost_usd)
        return reserved

    def _store(self, spend: Spend) -> None:
        self._tx.put(KEY, to_document(spend))


def stored_spend(view: Transaction) -> Spend:
    """Return the stored spend. A missing or damaged document gives an empty one, which is then recounted."""
    try:
        return view.read(KEY, Spend) or Spend()
    except UnreadableState as error:
        if error.is_newer:
            raise
        return Spend()


def charged_runs(
    reader: Reader, parked: Iterable[Entry], tallies: Mapping[str, Tally], since: datetime
) -> Iterator[Entry]:
    """Yield once each run whose cost counts from the midnight `since`, whether landed, parked or lost."""
    parked_by_id = charged_parked_runs(parked)
    landed = (entry for entry in reader.since(since) if entry.run_id not in parked_by_id)
    not_landed = (entry for entry in parked_by_id.values() if entry.ts >= since)
    usd_in_lines: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for entry in chain(landed, not_landed):
        if entry.cost_usd:
            usd_in_lines[entry.ran_as or entry.routine][entry.ts.date().isoformat()] += entry.cost_usd
        yield entry
    yield from lost_runs(tallies, usd_in_lines, reader.names, since)


def charged_parked_runs(parked: Iterable[Entry]) -> dict[str, Entry]:
    """Return the parked runs that cost something, by id. Each counts in place of any line that has landed."""
    return {entry.run_id: entry for entry in parked if entry.run_id and entry.cost_usd}


def lost_runs(
    tallies: Mapping[str, Tally],
    usd_in_lines: Mapping[str, Mapping[str, float]],
    names: Renames,
    since: datetime,
) -> Iterator[Entry]:
    """Yield an entry for each day on which a routine's tally is higher than its lines.

    The ledger has then lost some lines. The entry makes up the difference, so that spend never goes down.
    `usd_in_lines` is by the name that the routine ran under, and by day.
    """
    for name, tally in tallies.items():
        usd_by_day = usd_in_lines.get(name, {})
        for day, usd in tally.spent.items():
            lost_usd = usd - usd_by_day.get(day, 0.0)
            if lost_usd <= _MAX_ROUNDING_USD:
                continue
            midnight = parse_instant(day)
            if midnight >= since:
                current = names.current(name)
                lost_usd = round(lost_usd, 8)
                yield Entry(midnight, current, "red", (), outcome="lost", cost_usd=lost_usd, ran_as=name)


def _has_caps(config: Config) -> bool:
    """Return whether the fleet or any of its workspaces has a cap."""
    return any(any(caps_on(f"{workspace}/", config)) for workspace in ("", *config.workspaces))
