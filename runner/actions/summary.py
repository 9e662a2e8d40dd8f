"""Writes what a job shows on GitHub: its summary page, and annotations on the lines of a pull request."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from runner.ledger.digest import markdown_text, section
from runner.routine.problems import Problem

if TYPE_CHECKING:  # Each step of a workflow loads only its own module.
    from runner.actions.review import PullRequestCheck
    from runner.actions.watchdog import WatchdogResult
    from runner.scheduler.tick_result import TickResult

_MAX_BYTES = 1_000_000  # GitHub shows nothing of a summary that is over 1 MiB.
_IN_MESSAGES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTIES = _IN_MESSAGES | str.maketrans({":": "%3A", ",": "%2C"})


def annotation(problem: Problem) -> str:
    """Return the workflow command that shows a problem beside its line."""
    properties = f"file={problem.path.translate(_IN_PROPERTIES)},line={problem.line}"
    return f"::{problem.severity} {properties}::{problem.message.translate(_IN_MESSAGES)}"


def fitted(markdown: str) -> bytes:
    """Return the summary as bytes, cut at the end of a line if it is too large for GitHub."""
    data = f"{markdown}\n".encode()
    if len(data) <= _MAX_BYTES:
        return data
    return data[:_MAX_BYTES].rpartition(b"\n")[0] + b"\n\nThe rest is in the job's log.\n"


def of_tick(result: "TickResult") -> str:
    """Return the summary of a routine's job, as Markdown."""
    blocks = [section(entry, amends=False).decode().strip() for entry in result.ended]
    for run in result.runs:
        where = (
            f"Saved in {run.receipt.path}" if run.receipt and run.receipt.is_saved else "Not in the ledger"
        )
        cost = f"; cost ${run.entry.cost_usd:.4f}" if run.entry.cost_usd else ""
        blocks.append(section(run.entry, amends=False).decode().strip())
        blocks += map(markdown_text, (f"{where}{cost}.", *run.problems))
        if run.entry.status == "red" and run.receipt and run.receipt.where == "landed":
            blocks.append(f"`routine show {run.entry.run_id}` says why it is red, and what to do next.")
    blocks += map(markdown_text, (*result.landing_notes, *result.problems, *result.messages))
    return "\n\n".join(blocks) or "Nothing was due."


def of_watchdog(result: "WatchdogResult") -> str:
    """Return the summary of the watchdog's job, as Markdown."""
    return _listing("Watchdog", watchdog_lines(result))


def watchdog_lines(result: "WatchdogResult") -> Iterator[str]:
    yield result.report.summary()
    yield from result.refused.values()
    yield from (f"Started the job of {name}." for name in result.dispatched)
    yield from (*result.warnings, *result.messages, *result.report.lines())


def of_review(review: "PullRequestCheck") -> str:
    """Return the summary of the pull-request check, as Markdown."""
    # A routine's own job starts faster without the plan.
    from runner.actions.plan_report import as_markdown

    problems = [_listing("Problems", map(str, review.problems))] if review.problems else []
    return "\n\n".join([*problems, as_markdown(review.plan)])


def _listing(title: str, lines: Iterable[str]) -> str:
    return "\n".join([f"## {title}\n", *(f"- {markdown_text(line)}" for line in lines)])
