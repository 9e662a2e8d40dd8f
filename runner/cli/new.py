"""`routine new` writes a new routine and its workflow."""

import click

from runner.actions.setup import create
from runner.actions.sync import Sync, apply, compare_one
from runner.atomic import write_files
from runner.cli.opening import checkout_root, open_definitions
from runner.cli.output import json_option, print_json, say
from runner.cli.sync import say_changes, say_secrets, to_json
from runner.routine.event_need import how_to_try
from runner.routine.parse import parse_routine
from runner.routine.scaffold import BLANK, scaffold, scaffold_cases, templates

_TEMPLATES = "\n".join(f"{name:17} {summary}" for name, summary in templates().items() if name != BLANK)


@click.command(epilog=f"\b\nTemplates:\n{_TEMPLATES}")
@click.argument("name")
@click.option("--template", default=BLANK, metavar="T", help="Start from a working routine.")
@click.option("--enable", is_flag=True, help="Let it fire by itself as soon as it is pushed.")
@json_option
def command(name: str, template: str, enable: bool, as_json: bool) -> int:
    """Scaffold the routine NAME or WORKSPACE/NAME, with its workflow and its eval cases."""
    root = checkout_root()
    definitions = open_definitions()
    uses_actions = bool(definitions.config.install)
    new = scaffold(definitions.tree, definitions.config, name, template, enabled=enable)
    cases = scaffold_cases(definitions.tree, new.name, template)
    create(root, new)
    write_files({root / path: content for path, content in cases.items()})
    # The definitions are read again, so that they include the new routine.
    sync = compare_one(open_definitions(), new.name) if uses_actions else Sync()
    apply(root, sync.changes)
    if as_json:
        print_json(
            to_json(sync) | {"name": new.name, "path": new.path, "enabled": enable, "cases": list(cases)}
        )
        return int(sync.failed)
    say("\n".join(f"created {path}" for path in (new.path, *cases)))
    say_changes(sync)
    routine = parse_routine(new.path, new.text.encode(), definitions.config).routine
    if routine and routine.trigger and not routine.timer:
        say(f"\nIt runs on an event. Try it with {how_to_try(routine)}.")
        say("That shows what it would do, and sends nothing.")
    else:
        say(f"\nRun it once with `routine run {new.name}`, and inspect what it wrote.")
    say(f"`routine eval {new.name}` tries it on its cases, and saves and posts nothing.")
    if enable:
        say("It is enabled, and fires by itself once it is pushed.")
    else:
        sync_step = "`routine sync`" if uses_actions else "`routine init` if it is to run on Actions"
        say(f"Then enable it: set `enabled: true`, run {sync_step}, commit and push.")
    say_secrets(sync)
    return int(sync.failed)
