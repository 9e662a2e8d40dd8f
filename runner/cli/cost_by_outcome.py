"""`routine cost --by outcome` shows what became of the pull requests and issues that routines opened."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from runner.cli.output import print_json, say_notes
from runner.cli.table import paint, print_painted, table
from runner.clock import iso
from runner.errors import RunnerError
from runner.github.api import GitHub
from runner.network.failure import ServiceError
from runner.occurrences.spending import charged_runs
from runner.proposal.outcomes import MAX_DELAY, RoutineOutcomes, outcomes
from runner.views.cost import month_bounds
from runner.views.fleet_view import FleetView
from runner.views.formatting import money

# Reviews take time, so the current month alone would mostly show open items.
_USUAL_PERIOD = timedelta(days=90)
_MAX_UNKNOWN_SHOWN = 10
_HEADINGS = (
    "ROUTINE",
    "ACCEPTED",
    "REJECTED",
    "WITHDRAWN",
    "OPEN",
    "SHARE",
    "SPENT",
    "UNDECIDED",
    "EACH ACCEPTED",
)


def show_outcomes(view: FleetView, month: datetime | None, *, as_json: bool) -> None:
    """Print the outcomes of what was opened in that month, or else lately."""
    if month:
        start, end = month_bounds(month.date(), view.now)
        when = f"in {start:%B %Y}"
    else:
        tomorrow = view.now.astimezone(UTC) + timedelta(days=1)
        end = tomorrow.replace(hour=0, minute=0, second=0, microsecond=0)
        start = end - _USUAL_PERIOD
        when = f"in the last {_USUAL_PERIOD.days} days"
    github = _client(view)
    entries = charged_runs(view.reader, view.parked, view.tallies, start - MAX_DELAY)
    try:
        rows = outcomes(entries, (start, end), view.definitions.fleet.routines, github, view.env)
    except ServiceError as error:
        raise RunnerError(f"--by outcome could not read the issues and pull requests: {error}") from None
    if as_json:
        routines = [row.to_json() for row in rows]
        period = {"from": iso(start), "until": iso(end)}
        print_json({"ok": True, **period, "routines": routines, "notes": view.damage()})
        return
    if rows:
        print_painted(*_lines(rows, when))
    else:
        print_painted(paint(f"No routine opened a pull request or an issue {when}."))
    say_notes(view.damage())


def _client(view: FleetView) -> GitHub:
    github = GitHub.find(view.env, view.remote.url)
    if github is None:
        raise RunnerError(
            "--by outcome asks GitHub what became of pull requests and issues, and the remote is not there; "
            "if this is a mirror, set GITHUB_REPOSITORY to owner/name"
        )
    if not github.token:
        raise RunnerError(
            "--by outcome needs a token that can read issues and pull requests; "
            "export GITHUB_TOKEN, as with GITHUB_TOKEN=$(gh auth token)"
        )
    return github


def _lines(rows: Sequence[RoutineOutcomes], when: str) -> Iterator[str]:
    yield paint(f"Pull requests and issues that were opened {when}.", "strong")
    yield ""
    yield from table(_HEADINGS, map(_row, rows), right=set(_HEADINGS[1:]))
    yield ""
    yield "SHARE is of those accepted or rejected. EACH ACCEPTED is SPENT less UNDECIDED, over ACCEPTED."
    unknown = [item for row in rows for item in row.items if item.problem]
    for item in unknown[:_MAX_UNKNOWN_SHOWN]:
        yield paint(f"Undecided, as its outcome is unknown: {item.url}: {item.problem}", "amber")
    if unknown[_MAX_UNKNOWN_SHOWN:]:
        yield paint(f"{len(unknown):,} are unknown in all, and --json lists them.", "amber")


def _row(row: RoutineOutcomes) -> list[str]:
    counts = row.counts
    return [
        row.name,
        *(f"{counts[fate]:,}" for fate in ("accepted", "rejected", "withdrawn", "open")),
        "-" if row.share_accepted is None else f"{row.share_accepted:.0%}",
        money(row.spent_usd),
        money(row.undecided_usd),
        "-" if row.usd_per_accepted is None else money(row.usd_per_accepted),
    ]
