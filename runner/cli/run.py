"""`routine run` and `routine rerun` run a routine now, as the checkout has it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from runner.cli.completion import routine_names, run_ids
from runner.cli.inputs import input_option
from runner.cli.opening import open_fleet_view, open_transcript
from runner.cli.output import json_option, print_json, say
from runner.cli.run_report import copy_out, describe_run, run_as_json
from runner.cli.tick import show_tick_lines, tick_as_json
from runner.drift import check as drift
from runner.errors import RunnerError
from runner.git.checkout import fast_forward
from runner.git.remote import Unreachable
from runner.occurrences.admission import NotRun, Waiting
from runner.occurrences.fire import Fire, for_all_members
from runner.occurrences.payload import read_payload
from runner.process import stop_on_signals
from runner.project import Project
from runner.routine.event_need import check_event_names_item, check_run_without_event, event_for_item
from runner.routine.input_filling import accept_inputs
from runner.routine.member_choice import choose_members
from runner.routine.model import Routine
from runner.run.options import PreflightRed, RunOptions, RunResult
from runner.run.run import alert_unsaved, dry_run, warm_up
from runner.run.trust import refuse_one_spec_for_many
from runner.scheduler.dispatch import dispatch
from runner.scheduler.tick import run_queued
from runner.scheduler.tick_result import TickResult
from runner.state.store import Refused

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_dry_run_option = click.option(
    "--dry-run", "dry", is_flag=True, help="Do the work, but save and post nothing."
)
_no_gate_option = click.option(
    "--no-gate", is_flag=True, help="Do the work even if the gate would find nothing new."
)
_no_followers_option = click.option(
    "--no-followers", is_flag=True, help="Leave the routines that come after it queued."
)


class _Shown(NamedTuple):
    """What one run comes to. Its text has been printed, and `document` is what `--json` prints."""

    exit_code: int
    document: dict[str, Any]
    has_run: bool = False


@click.command()
@click.argument("name", shell_complete=routine_names)
@click.option("--payload", type=_FILE, help="A JSON event, for the routine's templates.")
@click.option(
    "--on",
    "item_number",
    type=click.IntRange(min=1),
    metavar="NUMBER",
    help="Run on this issue, pull request or workflow run, as its event would.",
)
@click.option("--text", help="Text for the routine, as /fire would pass it.")
@input_option
@_dry_run_option
@click.option("--record", type=click.Path(dir_okay=False, path_type=Path), help="Save the model's replies.")
@click.option("--rehearse", type=_FILE, help="A dry run on recorded replies. Needs no key.")
@_no_gate_option
@_no_followers_option
@json_option
def command(
    name: str,
    payload: Path | None,
    item_number: int | None,
    text: str | None,
    inputs: dict[str, str],
    dry: bool,
    record: Path | None,
    rehearse: Path | None,
    no_gate: bool,
    no_followers: bool,
    as_json: bool,
) -> int:
    """Run a routine now, as your checkout has it.

    The name of a matrix runs its members in turn, or those that --input chooses. The routines that come
    after it are run next.

    Exit 0: green or amber, and saved on the remote. 1: red, or not saved. 2: could not start.
    """
    _check_recording_options(record, rehearse)
    project = Project.local()
    routines = choose_members(project.fleet.select(name), inputs)
    if record and len(routines) > 1:
        raise RunnerError(f"--record saves one run; name a member, such as {routines[0].name}")
    refuse_one_spec_for_many(routines, text, project.config)
    event = _chosen_event(project, routines[0], payload, item_number)
    if not (payload or item_number):
        check_run_without_event(routines[0], text, inputs)
    if no_gate:
        routines = [replace(routine, gate=None) for routine in routines]
    fires = [
        Fire.manual(routine.name, text, event, accept_inputs(routine, inputs, project.redactor))
        for routine in routines
    ]
    if len(fires) == len(project.fleet.matrices.get(name, ())):
        fires = [replace(fire, occurrence=for_all_members(fires[0].occurrence)) for fire in fires]
    dry = dry or bool(rehearse)
    shown: dict[str, _Shown] = {}
    with stop_on_signals() as stop:
        options = RunOptions(stop=stop, progress=partial(say, err=True), record=record, rehearse=rehearse)
        for routine, fire in zip(routines, fires, strict=True):
            if shown and stop.ended:
                break
            shown[routine.name] = _run(project, routine, fire, options, dry=dry, as_json=as_json)
        has_run = any(one.has_run for one in shown.values()) and not (dry or stop.ended)
        names = [] if no_followers else list(shown)
        followers, drift_notes = _follow_up(project, names, options) if has_run else (TickResult(), [])
    result = _show_matrix(name, routines, shown, as_json) if name in project.fleet.matrices else shown[name]
    return _show_ending(result, followers, drift_notes, as_json)


@click.command()
@click.argument("run_id", shell_complete=run_ids)
@input_option
@_dry_run_option
@_no_gate_option
@_no_followers_option
@json_option
def rerun_command(
    run_id: str, inputs: dict[str, str], dry: bool, no_gate: bool, no_followers: bool, as_json: bool
) -> int:
    """Repeat a run with the same event, text and inputs, under the routine as your checkout has it.

    It is a new run, which spends, saves and posts as any other. The exit codes are those of `routine run`.
    """
    # `routine run` starts faster without the views and the spool.
    from runner.scheduler.rerun import RerunBuilder
    from runner.server.history import spooled_fire

    project = Project.local()
    builder = RerunBuilder(
        open_fleet_view(local=False),
        project.definitions,
        project.redactor,
        load_transcript=partial(open_transcript, local=False),
        find_in_spool=partial(spooled_fire, project.repository, project.config),
    )
    routine, fire, warnings = builder.build(run_id.strip(), inputs)
    for warning in warnings:
        say(f"note: {warning}", err=True)
    if no_gate:
        routine = replace(routine, gate=None)
    with stop_on_signals() as stop:
        options = RunOptions(stop=stop, progress=partial(say, err=True))
        shown = _run(project, routine, fire, options, dry=dry, as_json=as_json)
        has_run = shown.has_run and not (dry or stop.ended)
        names = [] if no_followers else [routine.name]
        followers, drift_notes = _follow_up(project, names, options) if has_run else (TickResult(), [])
    document = {**shown.document, "rerun_of": fire.rerun_of, "warnings": warnings}
    return _show_ending(shown._replace(document=document), followers, drift_notes, as_json)


def _chosen_event(project: Project, routine: Routine, payload: Path | None, item_number: int | None) -> Any:
    """Return the event that --payload or --on gives, or None if there is neither."""
    if payload and item_number:
        raise click.UsageError("--payload and --on do not go together")
    if item_number:
        return event_for_item(routine, item_number, project.env, project.remote.url)
    if not payload:
        return None
    event = read_payload(payload)
    check_event_names_item(routine, event)
    return event


def _run(
    project: Project,
    routine: Routine,
    fire: Fire,
    options: RunOptions,
    *,
    dry: bool,
    as_json: bool,
) -> _Shown:
    """Run one routine and show the result."""
    warm_up(routine, options)
    try:
        project = _with_remote_settings(project, dry=dry)
        start = dry_run if dry else partial(dispatch, from_known=True)
        result = start(project, routine, fire, options)
    except (Unreachable, Refused) as error:
        return _show_unwritable(project, routine, error)
    if not isinstance(result, RunResult):
        return _show_not_run(routine.name, result, as_json)
    _update_checkout(project, result)
    return _show(result, project.config.storage.ledger_branch, dry=dry, as_json=as_json)


def _follow_up(project: Project, names: list[str], options: RunOptions) -> tuple[TickResult, list[str]]:
    """Run the followers that these routines have fired. Return their result, and notes on drift."""
    followers = TickResult()
    try:
        published = project.on_remote()
        followed = map(published.storage.names.current, names)
        chain = published.fleet.dependencies.all_followers_of(followed)
        if chain:
            followers = run_queued(published, (), chain, replace(options, record=None))
            for run in followers.runs:
                _update_checkout(project, run)
            published = published.on_remote()
        checked = published if drift.declares_routines(published.definitions) else project
        report = drift.check(checked, snapshot=published.snapshot)
    except RunnerError as error:
        return followers, [f"could not be checked: {error}"]
    for routine in report.results:
        if routine.name in chain and routine.state == "paused":
            followers.messages.append(f"{routine.name} is paused, so it does not follow this run")
    return followers, [f"{routine.name} is {routine.state}: {routine.detail}" for routine in report.failing]


def _show_ending(shown: _Shown, followers: TickResult, drift_notes: list[str], as_json: bool) -> int:
    """Print what came after the runs, or with `as_json` all of it. Return the exit code."""
    exit_code = shown.exit_code or followers.exit_code
    has_followers = followers != TickResult()
    if as_json:
        document = {**shown.document, "ok": not exit_code, "drift": drift_notes}
        print_json(document | ({"followers": tick_as_json(followers)} if has_followers else {}))
        return exit_code
    show_tick_lines(followers)
    for note in drift_notes:
        say(f"drift: {note}")
    return exit_code


def _show_matrix(name: str, members: list[Routine], shown: dict[str, _Shown], as_json: bool) -> _Shown:
    """Sum up the runs of a matrix's members, with the worst of their exit codes."""
    failed = [member for member, one in shown.items() if one.exit_code]
    not_started = [member.name for member in members if member.name not in shown]
    exit_code = max(int(bool(not_started)), *(one.exit_code for one in shown.values()))
    if as_json:
        documents = [one.document for one in shown.values()]
        return _Shown(exit_code, {"routine": name, "members": documents, "not_started": not_started})
    say(f"{name}: {len(shown) - len(failed)} of {len(members)} members succeeded.")
    for label, names in (("Failed", failed), ("Not started", not_started)):
        if names:
            say(f"{label}: {', '.join(names)}")
    return _Shown(exit_code, {})


def _with_remote_settings(project: Project, *, dry: bool) -> Project:
    """Take the default branch's shared settings. Only a dry run may go ahead without the remote."""
    try:
        shared = project.with_remote_settings()
    except Unreachable:
        if dry:
            return project
        raise
    if shared.config.transcripts != project.config.transcripts and not dry:
        say(
            "note: this checkout's `transcripts` setting counts only once it is on the default branch",
            err=True,
        )
    if shared.config._replace(transcripts=project.config.transcripts) != project.config:
        say("note: the default branch's prices, ledger and statePrefix replace this checkout's", err=True)
    return shared


def _check_recording_options(record: Path | None, rehearse: Path | None) -> None:
    """Check the paths now. In the run, a wrong one would make it red, or go unnoticed if it was idle."""
    if record and rehearse:
        raise click.UsageError("--record and --rehearse do not go together")
    if record and not record.parent.is_dir():
        raise RunnerError(f"--record: there is no folder {record.parent}; make it, or choose another path")
    if not (record or rehearse):
        return
    # A run that calls no model starts faster without this.
    from runner.agent import replay

    if rehearse:
        replay.load(rehearse)
    if record and record.is_file() and record.stat().st_size:
        try:
            replay.load(record)
        except RunnerError:
            raise RunnerError(
                f"--record would overwrite {record}, which is not a recording; name another file"
            ) from None


def _update_checkout(project: Project, result: RunResult) -> None:
    """Bring the run's files into the user's checkout, if it is on their branch and git can do so safely."""
    repository = project.repository
    snapshot = project.remote.latest
    commit = result.receipt.commit if result.receipt else None
    if commit and snapshot and repository.current_branch() == project.ledger.branch.ref(snapshot):
        with suppress(RunnerError, OSError):
            fast_forward(repository, commit)


def _show(result: RunResult, ledger_branch: str | None, *, dry: bool, as_json: bool) -> _Shown:
    if result.exit_code == 2:
        say(str(PreflightRed(list(result.problems))), err=True)
    copies = copy_out(result.files)
    if not as_json:
        lines = describe_run(result, dry=dry, ledger_branch=ledger_branch)
        lines += [f"It wrote: {copy}" for copy in copies]
        say("\n".join(lines))
    return _Shown(result.exit_code, {**run_as_json(result), "dry_run": dry, "copies": copies}, has_run=True)


def _show_unwritable(project: Project, routine: Routine, error: RunnerError) -> _Shown:
    red = PreflightRed(project.ledger.preflight() or [str(error)])
    say("\n".join([str(red), *alert_unsaved(project, routine, red.problems)]), err=True)
    return _Shown(
        red.exit_code, {"ok": False, "routine": routine.name, "saved": None, "problems": red.problems}
    )


def _show_not_run(name: str, result: Waiting | NotRun, as_json: bool) -> _Shown:
    outcome = result.outcome if isinstance(result, NotRun) else "waiting"
    if not as_json:
        say(f"{name} did not run ({outcome}): {result.reason}", err=True)
    exit_code = result.exit_code if isinstance(result, NotRun) and result.exit_code else 2
    return _Shown(exit_code, {"ok": False, "routine": name, "outcome": outcome, "reason": result.reason})
