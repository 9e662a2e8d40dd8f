"""Works out what became of the pull requests and issues that runs opened, and what an accepted one cost."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, get_args

from runner.clock import parse_instant
from runner.github.api import GitHub
from runner.github.lookup import Lookup, look_up_items
from runner.ledger.entry import Entry
from runner.proposal.pulls import is_closed_as_empty
from runner.routine.model import Routine

# A line has one link, so the note for each further pull request starts with this.
ALSO_PROPOSED = "Also proposed: "
# A run's issue is opened only once the run is approved, so the run may be this much older than the issue.
MAX_DELAY = timedelta(days=31)

Fate = Literal["accepted", "rejected", "withdrawn", "open", "unknown"]
FATES: tuple[Fate, ...] = get_args(Fate)

_ADDRESS = re.compile(
    r"https?://[^/]+/(?P<repository>\w[\w.-]*/[\w.-]+)/(?:pull|issues)/(?P<number>\d{1,10})"
)


class _Key(NamedTuple):
    routine: str
    repository: str
    number: int


@dataclass
class OpenedItem:
    """A pull request or an issue, with the runs that opened or updated it."""

    url: str
    fate: Fate = "unknown"
    problem: str | None = None  # This says why its fate is unknown.
    # This has its part of each run's cost, by run id. A run's cost is shared equally among its items.
    shares: dict[str, float] = field(default_factory=dict)

    @property
    def cost_usd(self) -> float:
        return sum(self.shares.values())

    def to_json(self) -> dict[str, Any]:
        facts = {"url": self.url, "outcome": self.fate, "problem": self.problem}
        return facts | {"cost_usd": round(self.cost_usd, 9), "runs": sorted(self.shares)}


class RoutineOutcomes(NamedTuple):
    """What one routine opened in a period."""

    name: str
    items: list[OpenedItem]
    other_usd: float  # Its runs that opened and updated nothing cost this much.

    @property
    def counts(self) -> Counter[Fate]:
        return Counter(item.fate for item in self.items)

    @property
    def share_accepted(self) -> float | None:
        """This counts only the items that someone has decided on, and is None if there is none."""
        decided = self.counts["accepted"] + self.counts["rejected"]
        return self.counts["accepted"] / decided if decided else None

    @property
    def spent_usd(self) -> float:
        return self.other_usd + sum(item.cost_usd for item in self.items)

    @property
    def undecided_usd(self) -> float:
        return sum(item.cost_usd for item in self.items if item.fate in ("open", "unknown"))

    @property
    def usd_per_accepted(self) -> float | None:
        """Failed runs and rejected items are part of the price. Those that may yet be accepted are not."""
        accepted = self.counts["accepted"]
        return (self.spent_usd - self.undecided_usd) / accepted if accepted else None

    def to_json(self) -> dict[str, Any]:
        names = ("share_accepted", "spent_usd", "undecided_usd", "other_usd", "usd_per_accepted")
        figures = {name: getattr(self, name) for name in names}
        return {
            "name": self.name,
            **{fate: self.counts[fate] for fate in FATES},
            **{name: figure and round(figure, 9) for name, figure in figures.items()},
            "items": [item.to_json() for item in self.items],
        }


def outcomes(
    entries: Iterable[Entry],
    period: tuple[datetime, datetime],
    routines: Mapping[str, Routine],
    github: GitHub,
    env: Mapping[str, str],
) -> list[RoutineOutcomes]:
    """Return the outcomes of what each routine opened in the period, the most costly routine first.

    `entries` must go from MAX_DELAY before the period until now, as later runs may have updated an item.
    Raises ServiceError if GitHub does not answer.
    """
    start, end = period
    items: dict[_Key, OpenedItem] = {}
    other_usd: dict[str, float] = defaultdict(float)
    run_times: dict[_Key, list[datetime]] = defaultdict(list)
    for entry in entries:
        usd = entry.cost_usd or 0.0
        addresses = dict(_addresses_in(entry))
        for key, url in addresses.items():
            items.setdefault(key, OpenedItem(url)).shares[entry.run_id or ""] = usd / len(addresses)
            run_times[key].append(entry.ts)
        if not addresses and start <= entry.ts < end:
            other_usd[entry.routine] += usd

    # An item that only later runs name was not opened in the period. A run ends after its pull request opens.
    wanted = [key for key in items if min(run_times[key]) < end + timedelta(days=1)]
    by_routine: dict[str, list[OpenedItem]] = defaultdict(list)
    for key, found in _look_up(wanted, routines, github, env, start - MAX_DELAY):
        opened_at = parse_instant(found.item["created_at"]) if found.item else min(run_times[key])
        if start <= opened_at < end:
            fate = _fate(found.item, routines.get(key.routine)) if found.item else "unknown"
            by_routine[key.routine].append(replace(items[key], fate=fate, problem=found.problem))
    rows = [RoutineOutcomes(name, opened, other_usd[name]) for name, opened in by_routine.items()]
    return sorted(rows, key=lambda row: (-row.spent_usd, row.name))


def _addresses_in(entry: Entry) -> Iterator[tuple[_Key, str]]:
    """Yield what a run opened or updated. An outside agent's link may be to anything, and does not count."""
    if entry.trigger is None:
        return
    urls = [entry.link]
    urls += [note.removeprefix(ALSO_PROPOSED) for note in entry.notes if note.startswith(ALSO_PROPOSED)]
    urls += [write.get("url") for write in entry.github if write.get("action") == "create_issue"]
    for url in urls:
        address = _ADDRESS.fullmatch(str(url))
        if address:
            yield _Key(entry.routine, address["repository"].lower(), int(address["number"])), address[0]


def _look_up(
    keys: Iterable[_Key],
    routines: Mapping[str, Routine],
    github: GitHub,
    env: Mapping[str, str],
    since: datetime,
) -> Iterator[tuple[_Key, Lookup]]:
    """Ask about each repository's items together. Another repository may need its routine's own token."""
    by_client: dict[GitHub, list[_Key]] = defaultdict(list)
    for key in sorted(keys):
        client = github
        if key.repository != github.repository.lower():
            routine = routines.get(key.routine)
            own_token = env.get(routine.github.token_env, "").strip() if routine else ""
            client = replace(github, repository=key.repository, token=own_token or github.token)
        by_client[client].append(key)
    for client, own_keys in by_client.items():
        found = look_up_items(client, {key.number for key in own_keys}, since)
        yield from ((key, found[key.number]) for key in own_keys)


def _fate(item: Mapping[str, Any], routine: Routine | None) -> Fate:
    if item["state"] == "open":
        return "open"
    pull = item.get("pull_request")
    if pull and pull.get("merged_at"):
        return "accepted"
    if pull:
        return "withdrawn" if is_closed_as_empty(item.get("body") or "") else "rejected"
    if item.get("state_reason") not in ("not_planned", "duplicate"):
        return "accepted"
    grant = routine.github.write.get("create_issue") if routine else None
    closer = (item.get("closed_by") or {}).get("login")
    is_closed_by_author = closer and closer == (item["user"] or {}).get("login")
    return "withdrawn" if grant and grant.close_older and is_closed_by_author else "rejected"
