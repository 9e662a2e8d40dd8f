"""`routine list` lists the routines in the checkout. It also works in a folder that Git does not track."""

from pathlib import Path

import click

from runner import clock
from runner.cli.output import json_option, print_json, say
from runner.cli.table import print_painted, table
from runner.git.repository import Repository
from runner.git.tree import WorkTree
from runner.routine.config import load_config
from runner.routine.fleet import load_fleet
from runner.routine.model import Routine
from runner.routine.root import find_root
from runner.routine.summary import summarise, what_fires
from runner.routine.valid_values import VALID_VALUES

_HEADINGS = ("NAME", "STATE", "FIRES", "RUNS", "BUDGET", "DESCRIPTION")
_MAX_DESCRIPTION_LENGTH = 60


@click.command("list")
@json_option
def command(as_json: bool) -> int:
    """List the routines in this checkout. Exit 1 if a file is broken."""
    root = find_root(Path.cwd()) or Path.cwd()
    # Where `.git` is not a folder, nothing is kept.
    VALID_VALUES.keep_in(Repository(root, root / ".git", env={}).local_dir)
    tree = WorkTree(root)
    config = load_config(tree)
    fleet = load_fleet(tree, config)
    if as_json:
        now = clock.now()
        routines = [summarise(routine, now) for routine in fleet.routines.values()]
        broken = [
            {"name": name, "problems": [problem._asdict() for problem in problems]}
            for name, problems in fleet.broken.items()
        ]
        print_json({"ok": not broken, "routines": routines, "broken": broken})
    elif fleet.routines or fleet.broken:
        broken_rows = [(name, "broken", "", "", "", "") for name in fleet.broken]
        print_painted(*table(_HEADINGS, [*broken_rows, *map(_row, fleet.routines.values())]))
        for problems in fleet.broken.values():
            say("\n".join(map(str, problems)), err=True)
    else:
        say(f"There are no routines in {config.routines_dir}/. Make one with `routine new NAME`.")
    return 1 if fleet.broken else 0


def _row(routine: Routine) -> tuple[str, ...]:
    minutes = f"{routine.budget.max_runtime_minutes:g} min"
    dollars = f"{routine.budget.max_cost_usd:.4f}".removesuffix("00")
    description = " ".join((routine.description or routine.title or "").split())
    if len(description) > _MAX_DESCRIPTION_LENGTH:
        description = f"{description[: _MAX_DESCRIPTION_LENGTH - 3]}..."
    return (
        routine.name,
        "enabled" if routine.enabled else "disabled",
        what_fires(routine),
        "command" if routine.command else ", ".join(map(str, routine.rungs)),
        minutes if routine.command else f"${dollars}, {minutes}",
        description,
    )
