"""Compares a workflow that someone keeps by hand with the job that `routine sync` would have written.

Only what decides whether a run starts and can work is compared: cron, events and secrets.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runner.actions.render import Expression, WorkflowJob, calls_runner, yaml_value
from runner.routine.frontmatter import read_yaml
from runner.routine.problems import FileReport, Problem, UnreadableFile

# Without `types`, these events start a job for some actions only. Every other event does for all.
_DEFAULT_TYPES = {"pull_request": ["opened", "synchronize", "reopened"]}


def differences(path: str, text: str, job: WorkflowJob, optional: Iterable[str] = ()) -> list[Problem]:
    """Return an error for each thing that the workflow lacks, and a warning for each that it has to spare.

    The workflow may go without the variables in `optional`.
    """
    report = FileReport(path)
    try:
        workflow = read_yaml(text, report)
    except UnreadableFile as error:
        return [error.problem]
    events = events_in(workflow.get("on"))
    # The watchdog's schedule changes with the fleet, and one that runs every hour suits any fleet.
    if not (job.kind == "watchdog" and _is_hourly(events.get("schedule"))):
        _compare_cron(events.get("schedule"), job.on.get("schedule", []), report)
    _compare_events(events, job.on, report)
    _compare_variables(workflow, job, set(optional), report)
    return report.problems


def _compare_cron(written: Any, wanted: list[dict[str, str]], report: FileReport) -> None:
    present = [_timer(entry) for entry in as_list(written)]
    for entry in wanted:
        if _timer(entry) not in present:
            message = f"the schedule is not the routine's; write `schedule: {yaml_value(wanted)}` under `on`"
            report.error(("on", "schedule"), message)
    if present and not wanted:
        report.warn(("on", "schedule"), "the routine has no timer or is disabled; remove the schedule")


def _is_hourly(written: Any) -> bool:
    return any(fields[1:] == ["*"] * 4 for fields, _ in map(_timer, as_list(written)))


def _timer(entry: Any) -> tuple[list[str], str]:
    fields = as_mapping(entry)
    return str(fields.get("cron")).split(), str(fields.get("timezone", "UTC"))


def _compare_events(present: Mapping[str, Any], wanted: Mapping[str, Any], report: FileReport) -> None:
    for event, settings in wanted.items():
        if event == "schedule":
            continue
        remedy = f"write `{event}: {yaml_value(settings)}` under `on`"
        if event not in present:
            report.error(("on",), f"the event {event} starts no job; {remedy}")
            continue
        written = as_mapping(present[event])
        lacking = [
            name for name in settings.get("inputs", ()) if name not in as_mapping(written.get("inputs"))
        ]
        lacking += [
            name for name in settings.get("workflows", ()) if name not in as_list(written.get("workflows"))
        ]
        types = as_list(written.get("types")) or _DEFAULT_TYPES.get(event)
        wanted_types = settings.get("types") or _DEFAULT_TYPES.get(event)
        if types:
            lacking += [kind for kind in wanted_types or ["its other types"] if kind not in types]
        if lacking:
            report.error(("on", event), f"{event} leaves out {', '.join(lacking)}; {remedy}")
    for event in present:
        if event not in wanted and event != "schedule":
            report.warn(("on", event), f"the event {event} starts a job that runs nothing; remove it")


def _compare_variables(
    workflow: Mapping[str, Any], job: WorkflowJob, optional: set[str], report: FileReport
) -> None:
    for name, index, variables in _runner_steps(workflow):
        for variable, value in job.env.items():
            if isinstance(value, Expression) and variable not in optional and not variables.get(variable):
                remedy = f"add `{variable}: {value}` to its `env`"
                report.error(("jobs", name, "steps", index), f"this step is not given {variable}; {remedy}")


def _runner_steps(workflow: Mapping[str, Any]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yield each step that calls the runner: its job's name, its position, and the variables that it has."""
    for name, value in as_mapping(workflow.get("jobs")).items():
        job = as_mapping(value)
        for index, step in enumerate(map(as_mapping, as_list(job.get("steps")))):
            if calls_runner(str(step.get("run"))):
                variables: dict[str, Any] = {}
                for level in (workflow, job, step):
                    variables |= as_mapping(level.get("env"))
                yield name, index, variables


def events_in(on: Any) -> Mapping[str, Any]:
    """`on` may be one event, a list of events, or a mapping of events to their settings."""
    return on if isinstance(on, dict) else dict.fromkeys(map(str, as_list(on)))


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def as_mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
