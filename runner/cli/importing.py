"""`routine import` turns other products' workflow and agent files into routines."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from runner.cli.opening import checkout_root, open_definitions, project_name
from runner.cli.output import json_option, print_json, say
from runner.errors import RunnerError
from runner.importing.service import Importer, ImportResult


@click.command("import")
@click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", help="The value of ${{ vars.NAME }}."
)
@click.option("--force", is_flag=True, help="Replace routines and shared files that are already there.")
@json_option
def import_command(paths: tuple[Path, ...], variables: tuple[str, ...], force: bool, as_json: bool) -> int:
    """Turn GitHub Agentic Workflows and Claude Code agent files into disabled routines.

    A PATH is a file or a folder of them. Exit 0: nothing that affects behaviour was left behind.
    1: the routines were written, and what was left behind is listed. 2: a file was not imported.
    """
    config = open_definitions().config
    importer = Importer(checkout_root(), config, project_name(), _read_variables(variables), force=force)
    results = importer.import_paths(paths)
    if all(result.skipped for result in results):
        raise RunnerError("there is no workflow or agent file there; name the folder that holds them")
    status = max(2 if result.error else int(bool(result.left_behind)) for result in results)
    if as_json:
        print_json({"ok": status == 0, "imports": [_to_json(result) for result in results]})
        return status
    for result in results:
        _say_result(result)
    written = [result for result in results if result.path]
    if written:
        whole = sum(not result.left_behind for result in written)
        say(f"\nImported {len(written)}, of which {whole} with nothing left behind. All are disabled.")
        say("Review each one and its budget, and try it with `routine run NAME --dry-run`.")
        say("Then turn the original off, set `enabled: true` and run `routine sync`.")
    return status


def _read_variables(pairs: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter("write NAME=VALUE, or NAME= for one that is not set", param_hint="--var")
        variables[name.upper()] = value
    return variables


def _say_result(result: ImportResult) -> None:
    if result.error:
        say(f"not imported: {result.error}", err=True)
    elif result.skipped:
        say(f"skipped {result.source}: {result.skipped}")
    else:
        say(f"{result.source}: wrote {', '.join(result.files)}")
    for remark in result.left_behind:
        say(f"  left behind: {remark}")
    for remark in result.notes:
        say(f"  note: {remark}")


def _to_json(result: ImportResult) -> dict[str, Any]:
    lists = {"left_behind": result.left_behind, "notes": result.notes, "no_effect": result.no_effect}
    return asdict(result) | {name: [remark._asdict() for remark in each] for name, each in lists.items()}
