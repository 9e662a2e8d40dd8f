"""`routine actions` holds the steps that generated workflows call.

`routine plan` is here too, because it prints locally what the pull-request check reports. Each step imports
what only it needs, so that the others start faster.
"""

import os
from pathlib import Path

import click

from runner.actions import summary
from runner.actions.context import job_environment, read_event
from runner.cli.output import json_option, print_json, printable, say, say_notes
from runner.project import Project


@click.command("plan")
@click.option("--base", required=True, metavar="REV", help="What to compare this checkout with.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@json_option
def plan_command(base: str, markdown: bool, as_json: bool) -> int:
    """Say what a change does to each routine's fire times, cost and reach. Runs nothing.

    Exits 1 if the change breaks a routine or the config.
    """
    from runner.actions import plan_report
    from runner.actions.plan import make_plan

    project = Project.local()
    plan = make_plan(project.definitions, project.remote, base, project.clock(), lambda: project.ledger)
    if as_json:
        print_json(plan_report.as_json(plan))
    else:
        say(plan_report.as_markdown(plan) if markdown else plan_report.as_text(plan))
        say_notes(plan.notes)
    return int(not plan.ok)


@click.group("actions")
def actions_command() -> None:
    """The steps that generated workflows call. Each also writes the job's summary."""


@actions_command.command(short_help="Run a routine for the job's event.")
@click.argument("name")
@json_option
def run(name: str, as_json: bool) -> int:
    """Run NAME for the event that started this job; on a schedule, do as `routine tick NAME` does."""
    from runner.actions import setup_cache
    from runner.actions.receive import receive
    from runner.cli.tick import show_tick
    from runner.process import stop_on_signals
    from runner.run.options import RunOptions

    event = read_event(os.environ)
    project = _job_project()
    with stop_on_signals() as stop:
        options = RunOptions(
            stop=stop,
            progress=lambda text: say(text, err=True),
            writes_setup_cache=setup_cache.may_write(event),
        )
        with setup_cache.reporting_new_result(project.env):
            result = receive(project, name, event, options)
        _write_job_summary(summary.of_tick(result))
        return show_tick(result, as_json)


@actions_command.command(short_help="Start waiting jobs, and alert on drift.")
@json_option
def watchdog(as_json: bool) -> int:
    """Start the jobs of routines that are waiting, alert on drift and ping the heartbeat."""
    from runner.actions.watchdog import watch

    watched = watch(_job_project())
    _write_job_summary(summary.of_watchdog(watched))
    if as_json:
        print_json({**vars(watched), "report": watched.report.to_json(), "ok": not watched.exit_code})
    else:
        say("\n".join(summary.watchdog_lines(watched)))
    return watched.exit_code


@actions_command.command(short_help="Try the job's set-up.")
@json_option
def doctor(as_json: bool) -> int:
    """Do as `routine doctor` does, with the job's token and the repository's secrets."""
    from runner.cli.doctor import exit_code, show_diagnoses
    from runner.cli.opening import open_diagnoses
    from runner.ledger.digest import markdown_text

    shown = show_diagnoses(open_diagnoses(job_environment(os.environ)), as_json)
    rows = (f"- **{one.state}** {markdown_text(f'{one.part}: {one.detail}')}" for one in shown)
    _write_job_summary("\n".join(rows))
    return exit_code(shown)


@actions_command.command(short_help="Check a pull request.")
@click.option("--base", required=True, metavar="REV", help="What the pull request is to be merged into.")
@json_option
def check(base: str, as_json: bool) -> int:
    """Validate with inline annotations, compare the workflows, and say what the change does."""
    from runner.actions import plan_report
    from runner.actions.plan import make_plan
    from runner.actions.review import review

    project = _job_project()
    plan = make_plan(project.definitions, project.remote, base, project.clock(), lambda: project.ledger)
    reviewed = review(project.definitions, plan)
    _write_job_summary(summary.of_review(reviewed))
    if as_json:
        problems = [problem._asdict() for problem in reviewed.problems]
        print_json({"ok": reviewed.ok, "problems": problems, "plan": plan_report.as_json(reviewed.plan)})
        return int(not reviewed.ok)
    for problem in reviewed.problems:
        safe = problem._replace(path=printable(problem.path), message=printable(problem.message))
        # `say` is not used, because it would keep the CI runner from reading this as an annotation.
        click.echo(summary.annotation(safe))
    say(plan_report.as_text(reviewed.plan))
    return int(not reviewed.ok)


@actions_command.command("eval", short_help="Answer /eval on a pull request.")
@json_option
def eval_step(as_json: bool) -> int:
    """Run the evals that a writer's comment asks for, and post their tables."""
    from runner.evals.service import answer_comment
    from runner.process import stop_on_signals

    with stop_on_signals() as stop:
        outcome = answer_comment(_job_project(), read_event(os.environ).payload, stop)
    _write_job_summary(outcome)
    if as_json:
        print_json({"ok": True, "outcome": outcome})
    else:
        say(outcome)
    return 0


def _write_job_summary(markdown: str) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if path:
        with Path(path).open("ab") as stream:
            stream.write(summary.fitted(printable(markdown)))


def _job_project() -> Project:
    return Project.local(env=job_environment(os.environ))
