"""`routine tick` runs all that is due, or with --plan lists it."""

from typing import TYPE_CHECKING, Any

import click

from runner.cli.completion import routine_names
from runner.cli.output import json_option, print_json, say
from runner.clock import iso, parse_instant
from runner.ledger.entry import Entry
from runner.process import stop_on_signals
from runner.project import Project
from runner.run.options import RunOptions
from runner.scheduler import heartbeat
from runner.scheduler.idle_tick import has_nothing_to_do
from runner.scheduler.tick_result import TickResult

if TYPE_CHECKING:
    from runner.scheduler.tick_plan import PlannedRoutine, TickPlan


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=routine_names)
@click.option("--plan", "only_plan", is_flag=True, help="List what a tick would do, and change nothing.")
@click.option("--now", metavar="ISO", help="With --plan: the instant to plan for.")
@click.option("--jobs", type=click.IntRange(min=1), help="Runs side by side. Default: maxConcurrentRuns.")
@json_option
def command(names: tuple[str, ...], only_plan: bool, now: str | None, jobs: int | None, as_json: bool) -> int:
    """Run all that is due, resume dead runs, drain queues and retry unsent posts.

    Reads the routines from the remote's default branch. Safe at any time, from any number of machines.
    """
    if now is not None and not only_plan:
        raise click.UsageError("--now needs --plan; a real tick uses the real time")
    if only_plan:
        from runner.scheduler.tick import plan  # See `_tick`.

        instant = None if now is None else parse_instant(now)
        return _show_plan(plan(Project.local(), names, instant), as_json)
    with stop_on_signals() as stop:
        options = RunOptions(
            stop=stop,
            progress=lambda text: say(text, err=True),
            # SIGTERM comes from a reboot or a deploy. Ctrl-C is a person who wants the runs to stop.
            is_shutting_down=lambda: stop.reason == "stopped by SIGTERM",
        )
        return show_tick(_tick(Project.local().on_remote(), names, options, jobs), as_json)


def _tick(project: Project, names: tuple[str, ...], options: RunOptions, jobs: int | None) -> TickResult:
    assert project.snapshot
    may_be_idle = not (names or options.stop.ended)
    if may_be_idle and has_nothing_to_do(project.ledger, project.store, project.snapshot, project.clock()):
        problem = heartbeat.ping(project.config.heartbeat_url_env, project.env, lambda: project.redactor)
        return TickResult(messages=[problem] if problem else [])
    # Most ticks have nothing to do, and end much sooner without the scheduler.
    from runner.scheduler.tick import tick

    return tick(project, names, options, jobs=jobs, is_current=True)


def show_tick(result: TickResult, as_json: bool) -> int:
    """Print what a tick did, and return its exit code."""
    if as_json:
        print_json(tick_as_json(result))
        return result.exit_code
    if not (result.runs or result.ended or result.landed_count):
        say("Nothing to run.")
    show_tick_lines(result)
    return result.exit_code


def tick_as_json(result: TickResult) -> dict[str, Any]:
    runs = [
        {
            **run.entry.to_json(),
            "saved": run.receipt.where if run.receipt else None,
            "problems": list(run.problems),
        }
        for run in result.runs
    ]
    return {
        "ok": not result.exit_code,
        "completed": result.completed,
        "runs": runs,
        "ended": [entry.to_json() for entry in result.ended],
        "landed": result.landed_count,
        "problems": result.problems,
        "messages": result.messages,
    }


def show_tick_lines(result: TickResult) -> None:
    for note in result.landing_notes:
        say(note)
    for entry in result.ended:
        say(_summary(entry))
    for run in result.runs:
        has_landed = run.receipt is not None and run.receipt.is_saved
        say(_summary(run.entry, warning="" if has_landed else " NOT SAVED"))
        save_notes = run.receipt.notes if run.receipt else ()
        for note in dict.fromkeys((*run.problems, *save_notes)):
            say(f"  ! {note}")
    for text in (*result.messages, *result.problems):
        say(text, err=True)


def _summary(entry: Entry, warning: str = "") -> str:
    heading = f"{entry.routine}: {entry.status}, {entry.outcome} ({entry.occurrence}){warning}"
    digest = "\n  - ".join([heading, *entry.bullets])
    if entry.status == "red" and not warning:
        return f"{digest}\n  See `routine show {entry.run_id}`."
    return digest


def _show_plan(planned: "TickPlan", as_json: bool) -> int:
    if as_json:
        routines = list(map(_planned_as_json, planned.routines))
        print_json(
            {
                "ok": not planned.problems,
                "now": iso(planned.now),
                "routines": routines,
                "problems": planned.problems,
            }
        )
        return int(bool(planned.problems))
    for routine in planned.routines:
        for entry in routine.ended:
            say(f"{routine.name}: record {entry.occurrence} as {entry.outcome}. {entry.bullets[1]}")
        for occurrence in routine.run:
            verb = "resume" if occurrence in routine.resume else "run"
            say(f"{routine.name}: {verb} {occurrence}")
        for occurrence in routine.waiting:
            say(f"{routine.name}: leave {occurrence} waiting")
    if not planned.routines:
        say(f"Nothing is due at {iso(planned.now)}.")
    for problem in planned.problems:
        say(problem, err=True)
    return int(bool(planned.problems))


def _planned_as_json(routine: "PlannedRoutine") -> dict[str, Any]:
    missed = None
    if routine.missed:
        missed = {
            "first": iso(routine.missed.first),
            "last": iso(routine.missed.last),
            "count": routine.missed.fires,
        }
    ended = [
        {"occurrence": entry.occurrence, "outcome": entry.outcome, "reason": entry.bullets[1]}
        for entry in routine.ended
    ]
    return {**routine._asdict(), "missed": missed, "ended": ended}
