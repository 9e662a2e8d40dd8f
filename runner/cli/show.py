"""`routine show` prints all that is known of one run."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

import click

from runner.cli.completion import run_ids
from runner.cli.opening import open_fleet_view, open_transcript
from runner.cli.output import json_option, local_option, print_json, printable, say_notes
from runner.cli.table import Cell, paint, print_painted, table
from runner.cli.transcript_text import TranscriptText
from runner.errors import RunnerError
from runner.ledger.entry import month_of_run
from runner.views.formatting import duration, facts_of, money
from runner.views.held import Unsent, unsent_of
from runner.views.run import CheckResult, Run, TimelineStep
from runner.views.runs import find_run


@click.command("show")
@click.argument("run_id", shell_complete=run_ids)
@click.option("--transcript", is_flag=True, help="Show all that it was given, said and did.")
@click.option("--full", is_flag=True, help="With --transcript: fold no long text.")
@local_option
@json_option
def command(run_id: str, transcript: bool, full: bool, local: bool, as_json: bool) -> int:
    """Show one run: why it has its status, its response, the classifier's verdict and its timeline.

    A routine's name in place of RUN_ID shows its newest run.
    """
    if transcript:
        return _show_transcript(run_id.strip(), full=full, local=local, as_json=as_json)
    if full:
        raise click.UsageError("--full goes with --transcript")
    view = open_fleet_view(local=local)
    run = find_run(view, run_id)
    held = view.held_runs.get(run.entry.run_id or "") if isinstance(run, Run) else None
    unsent = unsent_of(held) if held else []
    if as_json:
        awaiting = {"would_send": [item._asdict() for item in unsent]} if unsent else {}
        print_json({"ok": True, **run.to_json(), **awaiting})
    elif isinstance(run, Run):
        print_painted(*_lines(run), *_unsent_lines(run, unsent))
    else:
        title = f"{paint(run.state.upper(), run.tone)}  {paint(run.routine, 'strong')}"
        print_painted(f"{title}  {paint(run.occurrence.run_id, 'quiet')}", f"  {paint(run.progress)}")
    say_notes(view.damage())  # In the JSON, `notes` are the run's own.
    return 0


def _show_transcript(id_or_name: str, *, full: bool, local: bool, as_json: bool) -> int:
    run_id = id_or_name if month_of_run(id_or_name) else _newest_run_id(id_or_name, local=local)
    transcript = open_transcript(run_id, local=local)
    if as_json:
        print_json({"ok": True, "run_id": run_id, "events": transcript.events})
    else:
        print_painted(*TranscriptText(full=full).lines(transcript))
    return 0


def _newest_run_id(name: str, *, local: bool) -> str:
    view = open_fleet_view(local=local)
    run = find_run(view, name)
    say_notes(view.damage())
    run_id = run.entry.run_id if isinstance(run, Run) else run.occurrence.run_id
    if not (run_id and month_of_run(run_id)):
        raise RunnerError(f"that run of {name} was reported from outside, so it has no transcript")
    return run_id


def _lines(run: Run) -> Iterator[str]:
    entry = run.entry
    title = f"{paint(entry.status.upper(), entry.status)}  {paint(entry.routine, 'strong')}"
    yield f"{title}  {paint(entry.run_id or '', 'quiet')}".rstrip()
    yield from (f"  - {paint(bullet)}" for bullet in entry.bullets)
    yield from (f"  ! {paint(caveat)}" for caveat in run.caveats)
    yield from _section(f"Why it is {entry.status}", map(paint, run.why))
    yield from _section("Inputs", (paint(f"{name}: {value}") for name, value in run.inputs.items()))
    if run.overruled_claim:
        status, bullets = run.overruled_claim
        yield from _section(f"It claimed {status}", (f"- {paint(bullet)}" for bullet in bullets))
    if run.classifier:
        yield from _section("Classifier", [paint(": ".join(filter(None, run.classifier)))])
    yield from _section("After", (paint(f"{name}  {run_id}") for name, run_id in run.followed))
    yield from _section("Done when", _check_lines(run.done_when))
    yield from _section("Rounds of checks", _check_lines(run.rounds))
    if run.response:
        yield from _section("Response", printable(run.response).strip("\n").split("\n"))
    if run.timeline:
        headings = ("AT", "SPENT", "STEP", "DETAIL")
        steps = table(headings, map(_step_row, run.timeline), right={"AT", "SPENT"}, margin=2, wrap=True)
        yield from _section("Timeline", steps)
    yield from _section("GitHub", (paint(f"{text} {url or ''}".strip()) for text, url in run.writes))
    yield from _section("Calls", map(paint, run.calls))
    yield from _section("Approval", [paint(run.approval)] if run.approval else [])
    yield from _section("Files", map(paint, run.files))
    yield from _section("Deleted", map(paint, run.deleted))
    yield from _section("Discarded", map(paint, run.discarded))
    facts = facts_of(entry)
    if entry.link:
        facts.append(("Link", entry.link))
    yield from _section("Details", (f"{label:14} {paint(value)}" for label, value in facts))
    width = max((len(command) for command, _ in run.next_commands), default=0)
    # `paint` closes up spaces, so the padding goes outside it.
    commands = (f"{paint(command):{width}}  # {use}" for command, use in run.next_commands)
    yield from _section("Next", commands)


def _unsent_lines(run: Run, unsent: Sequence[Unsent]) -> Iterator[str]:
    for item in unsent:
        yield from _section(item.title, printable(item.text or "(no arguments)").split("\n"))
    if unsent:
        yield ""
        yield paint(f"`routine approve {run.entry.run_id}` sends that, and `routine reject` drops it.")


def _section(title: str, lines: Iterable[str]) -> list[str]:
    """Return the lines indented under their title, or nothing if there are none."""
    body = [indent(line, "  ") for line in lines]
    return ["", paint(title, "strong"), *body] if body else []


def _check_lines(checks: Iterable[CheckResult]) -> Iterator[str]:
    for check in checks:
        yield f"{paint(check.title)}  {paint(check.result, check.tone)}"
        yield from (f"  - {paint(detail)}" for detail in check.details)


def _step_row(step: TimelineStep) -> list[str | Cell]:
    return [
        "" if step.at_s is None else duration(step.at_s),
        money(step.cost_usd) if step.cost_usd else "",
        Cell(f"{step.what} ({step.ending})", "red") if step.ending else step.what,
        step.detail,
    ]
