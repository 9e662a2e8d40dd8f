"""`routine run` runs one routine now, as the checkout has it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click

from runner.cli.completion import routine_names
from runner.cli.inputs import input_option
from runner.cli.output import json_option, print_json, say
from runner.cli.run_report import copy_out, describe_run, run_as_json
from runner.drift import check as drift
from runner.errors import RunnerError
from runner.git.checkout import fast_forward
from runner.git.remote import Unreachable
from runner.occurrences.admission import NotRun, Waiting
from runner.occurrences.fire import Fire
from runner.occurrences.payload import read_payload
from runner.process import stop_on_signals
from runner.project import Project
from runner.routine.github_field import check_run_without_event
from runner.routine.input_filling import accept_inputs
from runner.routine.member_choice import choose_members
from runner.routine.model import Routine
from runner.run.options import PreflightRed, RunOptions, RunResult
from runner.run.run import alert_unsaved, dry_run, warm_up
from runner.run.trust import refuse_one_spec_for_many
from runner.scheduler.dispatch import dispatch
from runner.state.store import Refused

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Shown(NamedTuple):
    """What one run comes to. Its text has been printed, and `document` is what `--json` prints."""

    exit_code: int
    document: dict[str, Any]


@click.command()
@click.argument("name", shell_complete=routine_names)
@click.option("--payload", type=_FILE, help="A JSON event, for the routine's templates.")
@click.option("--text", help="Text for the routine, as /fire would pass it.")
@input_option
@click.option("--dry-run", "dry", is_flag=True, help="Do the work, but save and post nothing.")
@click.option("--record", type=click.Path(dir_okay=False, path_type=Path), help="Save the model's replies.")
@click.option("--rehearse", type=_FILE, help="A dry run on recorded replies. Needs no key.")
@click.option("--no-gate", is_flag=True, help="Do the work even if the gate would find nothing new.")
@json_option
def command(
    name: str,
    payload: Path | None,
    text: str | None,
    inputs: dict[str, str],
    dry: bool,
    record: Path | None,
    rehearse: Path | None,
    no_gate: bool,
    as_json: bool,
) -> int:
    """Run a routine now, as your checkout has it.

    The name of a matrix runs its members in turn, or those that --input chooses.

    Exit 0: green or amber, and saved on the remote. 1: red, or not saved. 2: could not start.
    """
    _check_recording_options(record, rehearse)
    project = Project.local()
    routines = choose_members(project.fleet.select(name), inputs)
    if record and len(routines) > 1:
        raise RunnerError(f"--record saves one run; name a member, such as {routines[0].name}")
    refuse_one_spec_for_many(routines, text, project.config)
    if not payload:
        check_run_without_event(routines[0])
    if no_gate:
        routines = [replace(routine, gate=None) for routine in routines]
    event = read_payload(payload) if payload else None
    fires = [
        Fire.manual(routine.name, text, event, accept_inputs(routine, inputs, project.redactor))
        for routine in routines
    ]
    shown: dict[str, _Shown] = {}
    with stop_on_signals() as stop:
        options = RunOptions(
            stop=stop, progress=lambda line: say(line, err=True), record=record, rehearse=rehearse
        )
        for routine, fire in zip(routines, fires, strict=True):
            if shown and stop.ended:
                break
            is_last = routine is routines[-1]
            shown[routine.name] = _run(
                project, routine, fire, options, dry=dry or bool(rehearse), is_last=is_last, as_json=as_json
            )
    if name in project.fleet.matrices:
        return _show_matrix(name, routines, shown, as_json)
    if as_json:
        print_json(shown[name].document)
    return shown[name].exit_code


def _run(
    project: Project,
    routine: Routine,
    fire: Fire,
    options: RunOptions,
    *,
    dry: bool,
    is_last: bool,
    as_json: bool,
) -> _Shown:
    """Run one routine and show the result. The fleet's drift is looked at only after the last run."""
    warm_up(routine, options)
    try:
        project = _with_remote_settings(project, dry=dry)
        start = dry_run if dry else dispatch
        result = start(project, routine, fire, options)
    except (Unreachable, Refused) as error:
        return _show_unwritable(project, routine, error)
    if not isinstance(result, RunResult):
        return _show_not_run(routine.name, result, as_json)
    _update_checkout(project, result)
    drift_notes = _drift_notes(project) if is_last and not (dry or options.stop.ended) else []
    return _show(result, drift_notes, dry=dry, as_json=as_json)


def _show_matrix(name: str, members: list[Routine], shown: dict[str, _Shown], as_json: bool) -> int:
    """Sum up the runs of a matrix's members, and return the worst exit code."""
    failed = [member for member, one in shown.items() if one.exit_code]
    not_started = [member.name for member in members if member.name not in shown]
    exit_code = max(int(bool(not_started)), *(one.exit_code for one in shown.values()))
    if as_json:
        documents = [one.document for one in shown.values()]
        print_json({"ok": not exit_code, "routine": name, "members": documents, "not_started": not_started})
        return exit_code
    say(f"{name}: {len(shown) - len(failed)} of {len(members)} members succeeded.")
    for label, names in (("Failed", failed), ("Not started", not_started)):
        if names:
            say(f"{label}: {', '.join(names)}")
    return exit_code


def _with_remote_settings(project: Project, *, dry: bool) -> Project:
    """Take the default branch's shared settings. Only a dry run may go ahead without the remote."""
    try:
        shared = project.with_remote_settings()
    except Unreachable:
        if dry:
            return project
        raise
    if shared.config.transcripts != project.config.transcripts and not dry:
        say("note: the default branch's `transcripts` setting replaces this checkout's", err=True)
    if shared.config._replace(transcripts=project.config.transcripts) != project.config:
        say("note: the default branch's prices, ledger and statePrefix replace this checkout's", err=True)
    return shared


def _check_recording_options(record: Path | None, rehearse: Path | None) -> None:
    """Check the paths now. In the run, a wrong one would make it red, or go unnoticed if it was idle."""
    if record and rehearse:
        raise click.UsageError("--record and --rehearse do not go together")
    if record and not record.parent.is_dir():
        raise RunnerError(f"--record: there is no folder {record.parent}; make it, or choose another path")
    if rehearse:
        # A run that calls no model starts faster without this.
        from runner.agent import replay

        replay.load(rehearse)


def _update_checkout(project: Project, result: RunResult) -> None:
    """Bring the run's files into the user's checkout, if it is on their branch and git can do so safely."""
    repository = project.repository
    snapshot = project.remote.latest
    commit = result.receipt.commit if result.receipt else None
    if commit and snapshot and repository.current_branch() == project.ledger.branch.ref(snapshot):
        with suppress(RunnerError, OSError):
            fast_forward(repository, commit)


def _show(result: RunResult, drift_notes: list[str], *, dry: bool, as_json: bool) -> _Shown:
    if result.exit_code == 2:
        say(str(PreflightRed(list(result.problems))), err=True)
    copies = copy_out(result.files)
    if not as_json:
        lines = describe_run(result, dry=dry)
        lines += [f"It wrote: {copy}" for copy in copies]
        lines += [f"drift: {note}" for note in drift_notes]
        say("\n".join(lines))
    return _Shown(
        result.exit_code, {**run_as_json(result), "dry_run": dry, "copies": copies, "drift": drift_notes}
    )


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


def _drift_notes(project: Project) -> list[str]:
    try:
        failing = drift.check(project).failing
    except RunnerError as error:
        return [f"could not be checked: {error}"]
    return [f"{routine.name} is {routine.state}: {routine.detail}" for routine in failing]
