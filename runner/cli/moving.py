"""`routine move` and `routine delete` edit the checkout's files, and stage the edits for a commit."""

import click

from runner.actions.sync import edits_for, upstream_files
from runner.cli.completion import routine_names
from runner.cli.output import json_option, print_json, say
from runner.git.repository import Repository
from runner.manage.edits import edited, stage, write_edits
from runner.manage.moving import PlannedEdits, plan_delete, plan_move
from runner.project import Project
from runner.routine.definitions import Definitions

_dry_run_option = click.option("--dry-run", "dry", is_flag=True, help="Say what would change, and stop.")


@click.command("move")
@click.argument("name", shell_complete=routine_names)
@click.argument("to")
@_dry_run_option
@json_option
def move_command(name: str, to: str, dry: bool, as_json: bool) -> int:
    """Rename a routine, or move it to a workspace. Its history and state follow.

    \b
      routine move daily daily-plan
      routine move daily-plan team/
    """
    project = Project.local()
    planned = plan_move(
        project.definitions, name, to, remote=project.remote, store=project.store, ledger=project.ledger
    )
    advice = f"It goes on firing as {name} until this reaches the default branch, then as {planned.new_name}."
    return _apply(project.repository, project.definitions, planned, advice, dry=dry, as_json=as_json)


@click.command("delete")
@click.argument("name", shell_complete=routine_names)
@click.option("--force", is_flag=True, help="Delete it even if it has uncommitted text.")
@_dry_run_option
@json_option
def delete_command(name: str, force: bool, dry: bool, as_json: bool) -> int:
    """Delete a routine's file and workflow. Its history and reports stay."""
    project = Project.local()
    planned = plan_delete(project.definitions, name, repository=project.repository, force=force)
    advice = (
        f"It goes on firing until this reaches the default branch; `routine pause {name}` stops it now.\n"
        f"`routine runs {name}` will still show its history."
    )
    return _apply(project.repository, project.definitions, planned, advice, dry=dry, as_json=as_json)


def _apply(
    repository: Repository,
    definitions: Definitions,
    planned: PlannedEdits,
    advice: str,
    *,
    dry: bool,
    as_json: bool,
) -> int:
    """Make the planned edits and the matching edits to workflows, and report them."""
    names = [name for name in (planned.name, planned.new_name) if name]
    # The routines that a deleted one followed may no longer need the permission to start other jobs.
    names += upstream_files(definitions.fleet, [planned.name])
    workflow_edits, problems = edits_for(edited(definitions, planned.edits), names)
    edits = {**planned.edits, **workflow_edits}
    notes = [*planned.notes, *problems]
    if not dry:
        write_edits(repository.root, edits)
        stage(repository, definitions.tree, edits)
    if as_json:
        print_json(
            {
                "ok": True,
                "name": planned.name,
                "new_name": planned.new_name,
                "dry_run": dry,
                "written": [path for path, content in edits.items() if content is not None],
                "removed": [path for path, content in edits.items() if content is None],
                "notes": notes,
            }
        )
        return 0
    for path, content in edits.items():
        if content is None:
            say(f"would remove {path}" if dry else f"removed {path}")
        else:
            say(f"would write {path}" if dry else f"wrote {path}")
    for note in notes:
        say(note)
    say("Nothing was changed." if dry else f"Commit and push what is staged. {advice}")
    return 0
