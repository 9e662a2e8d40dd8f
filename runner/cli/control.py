"""The commands that change the fleet's state on the remote, at once and without an edit to the checkout.

They are `routine approve`, `reject`, `pause`, `resume`, `remind` and `ledger`.
"""

import getpass
from collections.abc import Sequence

import click

from runner.cli.completion import routine_names, run_ids
from runner.cli.output import json_option, print_json, say
from runner.drift import lost_history
from runner.errors import RunnerError
from runner.git.commits import identity
from runner.ledger.writes import name_listed
from runner.manage import reminders
from runner.occurrences.service import pause, resume
from runner.outbox import service as outbox
from runner.outbox.deciding import MAX_DECISION_REASON_LENGTH, DecidedRun, Decision
from runner.outbox.landed_runs import first_trouble
from runner.project import Project
from runner.renames import base_name
from runner.schedule.zones import zone_of
from runner.state.reminders import UNATTACHED, Reminder


@click.command("approve")
@click.argument("run_id", shell_complete=run_ids)
@json_option
def approve_command(run_id: str, as_json: bool) -> int:
    """Send what a run holds for approval, once. `routine show RUN_ID` prints what that is.

    What this machine cannot send is left for a tick on one that can.

    Exit 0: it is approved. 1: it was rejected or has lapsed, or something could not be sent.
    """
    project = Project.local().on_remote()
    decided = outbox.decide(project, run_id.strip(), Decision("approved", _user_of(project)))
    if decided.state != "approved":
        return _report_decision(decided, as_json, is_ok=False)
    # This also finishes the work of an earlier `routine approve` that was killed.
    name = project.storage.names.current(decided.entry.routine)
    sent = outbox.flush(project.on_remote(), [name])
    entry = sent.amended.get(run_id.strip(), decided.entry)
    has_failed = first_trouble(entry) is not None
    return _report_decision(decided._replace(entry=entry), as_json, is_ok=not has_failed, messages=sent)


@click.command("reject")
@click.argument("run_id", shell_complete=run_ids)
@click.option("--reason", help="Kept in the ledger.")
@json_option
def reject_command(run_id: str, reason: str | None, as_json: bool) -> int:
    """Drop what a run holds for approval. The run stays amber, and its files stay.

    Exit 0: nothing will be sent. 1: it had been approved.
    """
    if len(reason or "") > MAX_DECISION_REASON_LENGTH:
        raise RunnerError(f"--reason may have {MAX_DECISION_REASON_LENGTH} characters; shorten it")
    project = Project.local().on_remote()
    decided = outbox.decide(project, run_id.strip(), Decision("rejected", _user_of(project), reason))
    return _report_decision(decided, as_json, is_ok=decided.state != "approved")


def _user_of(project: Project) -> str:
    return identity(project.repository) or getpass.getuser()


def _report_decision(decided: DecidedRun, as_json: bool, *, is_ok: bool, messages: Sequence[str] = ()) -> int:
    entry = decided.entry
    if as_json:
        print_json({"ok": is_ok, **entry.to_json(), "changed": decided.is_new, "messages": list(messages)})
    else:
        owed = [name_listed(write) for write in entry.github if write["state"] in ("waiting", "retrying")]
        owes = f", and still owes {', '.join(owed)}" if owed else ""
        say("\n".join([decided.description, *messages, f"Run {entry.run_id} is {entry.status}{owes}."]))
    return int(not is_ok)


@click.command("pause")
@click.argument("name", shell_complete=routine_names)
@click.option("--reason", help="Shown wherever the pause is.")
@json_option
def pause_command(name: str, reason: str | None, as_json: bool) -> int:
    """Stop a routine, or all the members of a matrix, from firing, at once and on every machine.

    Queued fires are recorded as skipped. A run that is under way carries on.
    """
    result = pause(Project.local().on_remote(), name, reason)
    if as_json:
        print_json({"ok": True, "name": name, "paused": True, **result._asdict()})
        return 0
    change = "is now" if result.changed else "was already"
    say(f"{name} {change} paused; `routine resume {name}` undoes it")
    if result.dropped:
        say(f"Waiting fires that will not run: {result.dropped}")
    for run_id in result.running:
        say(f"Run {run_id} is under way, and carries on")
    for message in result.messages:
        say(message, err=True)
    return 0


@click.command("resume")
@click.argument("name", shell_complete=routine_names)
@json_option
def resume_command(name: str, as_json: bool) -> int:
    """Let a paused or tripped routine fire again. Fires that fell in between are not caught up."""
    result = resume(Project.local().on_remote(), name)
    if as_json:
        print_json({"ok": True, "name": name, "paused": False, **result._asdict()})
        return 0
    if result.was:
        say(f"{name} was {result.was}; its fires count from now")
    else:
        say(f"{name} was not paused or tripped")
    for message in result.messages:
        say(message)
    return 0


@click.command("remind")
@click.argument("when", required=False)
@click.argument("text", nargs=-1)
@click.option(
    "--routine", metavar="NAME", shell_complete=routine_names, help="Run this routine with the text."
)
@click.option("--channel", metavar="NAME", help="Post the text here. Default: the config's `alerts`.")
@click.option("--timezone", metavar="ZONE", help="Default: the routine's, the config's, or UTC.")
@click.option("--times", type=click.IntRange(min=1), help="End a recurring reminder after this many.")
@click.option("--list", "listing", is_flag=True, help="List the reminders that are waiting.")
@click.option("--cancel", metavar="ID", help="Cancel a reminder.")
@json_option
def remind_command(
    when: str | None,
    text: tuple[str, ...],
    routine: str | None,
    channel: str | None,
    timezone: str | None,
    times: int | None,
    listing: bool,
    cancel: str | None,
    as_json: bool,
) -> int:
    """Set, list or cancel reminders. The first tick after WHEN delivers one.

    \b
      routine remind "in 1 hour" Check the deploy
      routine remind "every friday at 4pm" "Cover the release too" --routine weekly-retro
      routine remind --list
    """
    modes_given = sum((when is not None, listing, cancel is not None))
    if modes_given > 1 or (when is not None and not text):
        raise click.UsageError('give one of: "WHEN" TEXT, --list, or --cancel ID')
    project = Project.local().on_remote()
    if cancel is not None:
        return _show_reminder("Cancelled", reminders.cancel_reminder(project, cancel), [], as_json)
    if when is None:
        return _show_reminders(
            reminders.list_reminders(project, lambda name: routine in (None, name, base_name(name))), as_json
        )
    draft = reminders.draft_reminder(
        project, when, " ".join(text), routine=routine, channel=channel, timezone=timezone, times=times
    )
    cautions = reminders.cautions(project, draft)
    return _show_reminder("Set", reminders.set_reminder(project, draft), cautions, as_json)


def _show_reminder(verb: str, reminder: Reminder, cautions: list[str], as_json: bool) -> int:
    if as_json:
        print_json({"ok": True, **reminder.to_json(), "cautions": cautions})
        return 0
    say(f"{verb} {_describe_reminder(reminder)}")
    for caution in cautions:
        say(f"warning: {caution}", err=True)
    return 0


def _show_reminders(waiting: list[Reminder], as_json: bool) -> int:
    if as_json:
        print_json({"ok": True, "reminders": [reminder.to_json() for reminder in waiting]})
    else:
        say("\n".join(map(_describe_reminder, waiting)) or "No reminders are waiting.")
    return 0


def _describe_reminder(reminder: Reminder) -> str:
    due = f"{reminder.due.astimezone(zone_of(reminder.timezone)):%a %Y-%m-%d %H:%M %Z}"
    left = f", {reminder.times_left} in all" if reminder.times_left else ""
    again = f" and on `{reminder.cron}`{left}" if reminder.cron else ""
    posts = f"posts to {reminder.channel}" if reminder.channel else "is recorded"
    action = posts if reminder.routine == UNATTACHED else f"runs {reminder.routine}"
    return f"{reminder.id}  {due}{again}  {action}: {' '.join(reminder.text.split())}"


@click.command("ledger")
@click.option("--restore", "revision", metavar="COMMIT", help="Land the lost runs again from this commit.")
@click.option("--accept", is_flag=True, help="Stop reporting the lost runs. Their spend still counts.")
@json_option
def ledger_command(revision: str | None, accept: bool, as_json: bool) -> int:
    """List the runs that the ledger has lost, as after a force-push.

    Exit 0: none is missing. 1: some are, or could not be saved again. 2: could not check.
    """
    if revision is not None and accept:
        raise click.UsageError("--restore and --accept do not go together; restore first")
    project = Project.local().on_remote()
    receipts = []
    if revision is not None:
        receipts = lost_history.restore(
            project.store, project.ledger, revision, ledger_dir=project.storage.ledger_dir, env=project.env
        )
    restored = [receipt.entry.run_id for receipt in receipts if receipt.is_saved]
    problems = sorted({note for receipt in receipts if not receipt.is_saved for note in receipt.notes})
    # A restore has moved the remote, so the snapshot from before it is of no use.
    view = project.store.view(project.snapshot if revision is None else None)
    missing = lost_history.missing_runs(
        project.store, project.ledger, view, project.ledger.reader(view.snapshot)
    )
    accepted = []
    if accept:
        lost_history.accept(project.store, missing)
        accepted = [run_id for run_ids in missing.values() for run_id in run_ids]
        missing = {}
    ok = not missing and len(restored) == len(receipts)
    if as_json:
        print_json(
            {"ok": ok, "missing": missing, "restored": restored, "accepted": accepted, "problems": problems}
        )
        return int(not ok)
    if revision is not None:
        say(f"Runs restored from {revision}: {len(restored)}")
    if accept:
        say(f"Runs accepted as lost: {len(accepted)}")
    for name, missing_ids in missing.items():
        say(f"{name}: {lost_history.describe(missing_ids)}")
    for problem in problems:
        say(problem, err=True)
    if ok:
        say("No run is missing from the ledger.")
    return int(not ok)
