"""`routine demo` shows whole runs in a scratch repository."""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import click

from runner.cli.output import json_option, print_json, say
from runner.cli.run_report import describe_run, run_as_json
from runner.demo import tour
from runner.drift import check as drift
from runner.process import stop_on_signals
from runner.run.options import RunOptions


@click.command()
@json_option
def command(as_json: bool) -> int:
    """Show whole runs in a scratch repository: a fix, two reports, a false claim, and drift.

    With ANTHROPIC_API_KEY set, one routine calls Claude, for $0.10 at most.
    """

    def show(*lines: str) -> None:
        say("\n".join(lines), err=as_json)

    project = tour.make_project(Path(tempfile.mkdtemp(prefix="routine-demo-")), os.environ)
    root = project.repository.root
    scenes = tour.scenes(with_claude=bool(os.environ.get("ANTHROPIC_API_KEY")))
    show(f"Made a scratch repository with a bare remote, in {root.parent}")
    results = []
    with stop_on_signals() as stop:
        for scene in scenes:
            show("", f"== {scene.caption}", f"$ {scene.command}")
            result = tour.play(project, scene, RunOptions(stop=stop, progress=show))
            results.append(result)
            show(*describe_run(result))
            if result.exit_code == 2 and result.problems:
                show(*result.problems)
            if result.branch:
                diff_command, diff = tour.proposed_diff(project.repository, result.branch)
                show("", "== The proposal, which on GitHub is a pull request", f"$ {diff_command}", *diff)
    drifts = drift.check(project).results
    show("", "== Drift: nightly-backup runs elsewhere, and has never reported", "$ routine drift")
    show(*(f"  {routine.name:<16}{routine.state:<8}{routine.detail}" for routine in drifts))
    show("", "== What the runs pushed", *(f"  {path}" for path in tour.published_files(project.repository)))
    again = [*_path_setting(), f"cd {shlex.quote(str(root))}"]
    # A run starts from its routine's open proposal, in which the fix has been made already.
    again += [f"git push origin --delete {result.branch}" for result in results if result.branch]
    again += [scene.command for scene in scenes]
    show("", "== Look around, and run them again", *(f"  {line}" for line in again))
    show(
        "", "The demo saved its scripted runs. Your own --rehearse gives the same verdict, and saves nothing."
    )
    ok = all(scene.went_as_expected(result) for scene, result in zip(scenes, results, strict=True))
    if as_json:
        states = {routine.name: routine.state for routine in drifts}
        runs = [run_as_json(result) for result in results]
        print_json({"ok": ok, "checkout": str(root), "runs": runs, "drift": states})
    return int(not ok)


def _path_setting() -> list[str]:
    """Return an `export PATH` line if the user's shell would not find this `routine` program."""
    program = Path(sys.argv[0]).absolute()
    found = shutil.which("routine")
    if program.name != "routine" or (found and program.samefile(found)):
        return []
    return [f'export PATH={shlex.quote(str(program.parent))}:"$PATH"']
