"""`routine drift` and `routine-drift-check` find routines that have gone silent.

The second works in any repository whose agents report with `routine-digest`.
"""

from dataclasses import replace

import click

from runner import clock
from runner.cli.output import json_option, print_json, say
from runner.drift.check import check, check_checkout_and_deferred_lines
from runner.drift.report import DriftReport
from runner.errors import RunnerError
from runner.project import Project

_strict_option = click.option(
    "--strict", is_flag=True, help="Also fail on red streaks, missed fires, hollow runs and jumps in cost."
)
_now_option = click.option("--now", metavar="ISO", help="Judge as if it were this instant.")


@click.command("drift")
@click.option("--local", is_flag=True, help="Read this checkout instead of the remote.")
@_strict_option
@_now_option
@json_option
def command(local: bool, strict: bool, now: str | None, as_json: bool) -> int:
    """Find routines that have gone silent.

    Exit 0: no drift. 1: a routine is silent, stuck or tripped, or has lost runs. 2: could not check.
    """
    instant = clock.parse_instant(now) if now else None
    return _show(check(Project.local(), local=local, now=instant), strict, as_json)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--config", metavar="PATH", help="The config file, from the repository's root.")
@_strict_option
@_now_option
@json_option
def standalone_command(config: str | None, strict: bool, now: str | None, as_json: bool) -> int:
    """Check that every routine has reported in time, by this checkout's ledger.

    With ledger.branch in the config, the ledger is read from the remote.

    Exit 0: no drift. 1: a routine is silent. 2: could not check.
    """
    instant = clock.parse_instant(now) if now else None
    project = Project.local()
    if config:
        project = replace(project, config_path=config)
        if not project.config.present:
            raise RunnerError(f"there is no config at {config}; give its path from the repository's root")
    if project.storage.ledger_branch:
        report = check(project, now=instant, snapshot=project.remote.snapshot())
    else:
        report = check_checkout_and_deferred_lines(project, instant)
    return _show(report, strict, as_json)


def _show(report: DriftReport, strict: bool, as_json: bool) -> int:
    code = report.exit_code(strict)
    if as_json:
        print_json(report.to_json(strict))
    else:
        lines = list(report.lines())
        if lines:
            say("\n".join(lines))
    # A failure is summed up on stderr, even beside JSON.
    if code or not as_json:
        say(report.summary(strict), err=bool(code))
    return code
