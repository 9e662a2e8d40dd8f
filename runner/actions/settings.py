"""Finds the settings that no workflow can carry out, and their lines, for `validate` and `sync` alike."""

from collections.abc import Callable, Iterator

from runner.actions.install import requirement
from runner.actions.render import yaml_value
from runner.errors import RunnerError
from runner.git.tree import Tree
from runner.routine.config import Config, check_config
from runner.routine.model import Routine
from runner.routine.parse import parse_routine
from runner.routine.problems import Problem, Severity, Where, dotted
from runner.routine.watchdog_schedule import watchdog_timers


def config_problems(tree: Tree, config: Config) -> Iterator[Problem]:
    """Yield the faults in the config that keep every workflow from being written."""
    checks: dict[Where, Callable[[], object]] = {
        ("actions", "watchdog"): lambda: watchdog_timers(config, ()),
        ("actions", "runsOn"): lambda: yaml_value(config.actions["runsOn"]),
        ("install",): lambda: config.install and requirement(config.install),
    }
    for where, check in checks.items():
        try:
            check()
        except RunnerError as error:
            yield config_problem(tree, where, f"{dotted(where)}: {error}")


def config_problem(tree: Tree, where: Where, message: str) -> Problem:
    """Return an error on the line of the config's field `where`."""
    report = check_config(tree)[1]
    report.error(where, message)
    return report.problems[-1]


def routine_problem(
    tree: Tree, config: Config, routine: Routine, where: Where, message: str, severity: Severity = "error"
) -> Problem:
    """Return a problem on the line of a routine's field `where`. The file is read again to find the line."""
    content = tree.read([routine.path]).get(routine.path, b"")
    report = parse_routine(routine.path, content, config).report
    report.error(where, message)
    return report.problems[-1]._replace(severity=severity)
