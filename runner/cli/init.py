"""`routine init` sets up a repository."""

import os
from dataclasses import asdict
from pathlib import Path

import click

from runner.actions.first_settings import SettingsChooser, write_settings
from runner.actions.setup import set_up
from runner.actions.sync import apply, compare
from runner.actions.transcript_reader import AddedReader, add_own_reader
from runner.cli.opening import checkout_root, open_definitions, open_repository
from runner.cli.output import json_option, print_json, say
from runner.cli.sync import say_changes, say_secrets, to_json
from runner.errors import RunnerError
from runner.git.remote import Remote
from runner.routine.config import CONFIG_FILE


@click.command()
@click.option("--upgrade", is_flag=True, help="Make the workflows install this version from now on.")
@click.option("--ledger-branch", metavar="NAME", help="Keep the ledger and reports on this branch.")
@click.option("--no-ledger-branch", is_flag=True, help="Keep them on the default branch.")
@json_option
def command(upgrade: bool, ledger_branch: str | None, no_ledger_branch: bool, as_json: bool) -> int:
    """Set up this repository: the config, the workflows, a disabled routine and a note for agents.

    It writes a daily cap, and gives the ledger a branch of its own if the default one is protected or has
    workflows that run on push. It also makes your key for reading transcripts. It is safe to repeat, and
    overwrites nothing.
    """
    if ledger_branch is not None and no_ledger_branch:
        raise click.UsageError("give --ledger-branch or --no-ledger-branch, and not both")
    root = checkout_root()
    before = open_definitions()
    chooser = SettingsChooser(before, Remote(open_repository()), os.environ)
    chosen = chooser.choose(ledger_branch, no_branch=no_ledger_branch)
    paths = set_up(root, before, os.environ, upgrade=upgrade)
    has_new_settings = write_settings(root, chosen)
    # Whoever upgrades the workflows has not asked for the power to read every run.
    reader = None if upgrade else _add_reader(root)
    if (reader or has_new_settings) and CONFIG_FILE not in paths:
        paths.append(CONFIG_FILE)
    definitions = open_definitions()  # They are read again, because the set-up may have written some.
    sync = compare(definitions)
    # A workflow that exists already is touched only to follow a new version or a new branch.
    may_update = upgrade or chosen.ledger_branch != before.config.storage.ledger_branch
    skipped = [] if may_update else [change for change in sync.changes if change.action != "create"]
    sync.changes = [change for change in sync.changes if change not in skipped]
    apply(root, sync.changes)
    if as_json:
        added = {"transcripts": reader._asdict() if reader else None} | asdict(chosen)
        print_json(to_json(sync) | {"files": paths, "install": definitions.config.install} | added)
        return int(sync.failed)
    for path in paths:
        say(f"wrote {path}" if (root / path).exists() else f"removed {path}")
    say_changes(sync)
    for note in chosen.notes:
        say(note)
    if reader:
        key = "a new key" if reader.is_new_key else "your key"
        say(f"Transcripts are encrypted to {key}, {reader.key_file}. Keep a copy of it.")
    if skipped:
        say("Some workflows are out of date, and were left as they are; `routine sync` rewrites them.")
    elif not paths and not sync.changes:
        say("This repository is already set up.")
    say("\nNext: `routine new NAME --template morning-digest`, then commit and push.")
    say_secrets(sync)
    return int(sync.failed)


def _add_reader(root: Path) -> AddedReader | None:
    """Make the user a reader of transcripts. Routines run without one, so a failure is only a warning."""
    try:
        return add_own_reader(root, os.environ)
    except RunnerError as error:
        say(f"warning: you are not a reader of transcripts: {error}; then run `routine init` again", err=True)
        return None
