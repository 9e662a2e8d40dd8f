"""Describes the kinds of job: a routine's own, the watchdog, the doctor, the check and the eval."""

import math
from collections.abc import Collection
from typing import Any

from runner.actions import setup_cache
from runner.actions.conditions import command_condition, job_condition
from runner.actions.form import input_fields
from runner.actions.install import is_source_folder, requirement
from runner.actions.needs import JOB_TOKEN, Needs
from runner.actions.render import Expression, WorkflowJob
from runner.actions.triggers import events_of, schedule_of
from runner.evals.command import COMMAND, MAX_COMMENT_MINUTES
from runner.renames import base_name
from runner.routine.config import Config
from runner.routine.model import Routine
from runner.routine.watchdog_schedule import watchdog_timers

WATCHDOG_FILE = "routines-watchdog.yml"
CHECK_FILE = "routines-check.yml"
EVAL_FILE = "routines-eval.yml"
HOSTED_LIMIT_MINUTES = 360
# This is the time for the checkout and the install before a run, and for saving and posting after it.
SPARE_MINUTES = 10

# A job's time-out allows for this many runs, because a tick may find several fires.
_RUNS_IN_A_JOB = 3
# An event waits in its own job for earlier runs to end. The time-out allows for this many of them.
_RUNS_AHEAD_OF_AN_EVENT = 10
_INPUTS = {
    "text": {"description": "Extra context for this run", "type": "string"},
    "tick": {"description": "Run only what is due", "type": "boolean", "default": False},
}


def file_name(routine: str) -> str:
    """Return the name of a routine's workflow file. The members of a matrix share one."""
    return f"routine-{base_name(routine).replace('/', '.')}.yml"


def routine_job(routine: Routine, config: Config, needs: Needs) -> WorkflowJob:
    events = events_of(routine.trigger) if routine.trigger else {}
    if routine.trigger and routine.trigger.connector:
        events = {}  # The server takes these events, and a job for each would run the routine twice.
    on: dict[str, Any] = {}
    if routine.enabled:
        if routine.timer:
            on["schedule"] = [schedule_of(routine.timer)]
        on |= events
    checkout: dict[str, int | Expression] = {}
    if events:
        # The event's own commit is never checked out, because it may not have been reviewed.
        checkout["ref"] = Expression("github.event.repository.default_branch")
    if routine.runs_commands:
        checkout["fetch-depth"] = 0  # Commands may read the history.
    return WorkflowJob(
        "run",
        f"Routine {base_name(routine.name)}",
        on | {"workflow_dispatch": {"inputs": input_fields(routine.inputs) | _INPUTS}},
        minutes=job_minutes(routine, config),
        env={"ROUTINE": routine.name, **_env(needs)},
        checkout=checkout,
        condition=job_condition(routine.trigger) if routine.trigger and events else (),
        cached="release" not in on,  # A release's job uses no cache, which other jobs could have altered.
        bubblewrap=routine.needs_sandbox,
        caches_setup=bool(routine.setup and routine.setup.cache),
        setup_key=setup_cache.key_prefix(routine, config, _runs_on(routine, config)),
        own_steps=routine.actions.steps,
        **_common_fields(config, needs, _runs_on(routine, config)),
    )


def watchdog_job(config: Config, needs: Needs, routines: Collection[Routine]) -> WorkflowJob:
    """If a routine has `approval`, a comment that starts with `/approve` starts the job too."""
    schedule = [schedule_of(timer) for timer in watchdog_timers(config, routines)]
    on: dict[str, Any] = {"schedule": schedule, "workflow_dispatch": {}}
    condition = []
    if any(routine.approval for routine in routines):
        on["issue_comment"] = {"types": ["created"]}
        condition = ["github.event_name != 'issue_comment'", *command_condition("approve")]
    return WorkflowJob(
        "watchdog",
        "Routines watchdog",
        on,
        minutes=15,
        env=_env(needs),
        condition=condition,
        **_common_fields(config, needs),
    )


def doctor_job(config: Config, needs: Needs) -> WorkflowJob:
    """This is a job of its own, so that the watchdog's job is never given the routines' secrets."""
    field = {"description": "Also run routine doctor", "type": "boolean", "default": False}
    return WorkflowJob(
        "doctor",
        "Routines doctor",
        {"workflow_dispatch": {"inputs": {"doctor": field}}},
        minutes=10,
        env=_env(needs),
        condition=["github.event.inputs.doctor == 'true'"],
        bubblewrap=True,
        **_common_fields(config, needs),
    )


def check_job(config: Config) -> WorkflowJob:
    # Past costs are in the checkout, unless the ledger has a branch of its own.
    needs = Needs((JOB_TOKEN,) if config.storage.ledger_branch else (), {"contents": "read"}, frozenset())
    return WorkflowJob(
        "check",
        "Routines check",
        {"pull_request": {}},
        minutes=10,
        env=_env(needs),
        checkout={"fetch-depth": 2},  # This fetches the merge commit, and its first parent, the base.
        **_common_fields(config, needs),
    )


def eval_job(config: Config, needs: Needs) -> WorkflowJob:
    """The checkout is the default branch. The runner fetches the pull request, and runs it only sandboxed."""
    return WorkflowJob(
        "eval",
        "Routines eval",
        {"issue_comment": {"types": ["created"]}},
        minutes=MAX_COMMENT_MINUTES + SPARE_MINUTES,
        env=_env(needs),
        checkout={"fetch-depth": 0},
        condition=[f"github.event.issue.pull_request && ({' || '.join(command_condition(COMMAND))})"],
        bubblewrap=True,
        **_common_fields(config, needs),
    )


def job_minutes(routine: Routine, config: Config) -> int:
    """Return the time-out of a routine's job, which allows for the runs that it may wait for or make."""
    waits = routine.trigger and routine.trigger.github and routine.overlap in ("queue_all", "parallel")
    runs = 1 + _RUNS_AHEAD_OF_AN_EVENT if waits else _RUNS_IN_A_JOB
    budget = routine.budget.max_runtime_minutes
    spare = spare_minutes(routine)
    wanted = min(runs * budget + spare, HOSTED_LIMIT_MINUTES)
    if str(_runs_on(routine, config)).startswith("ubuntu-"):
        return math.ceil(wanted)
    # A machine that GitHub does not host has no limit, so one whole run always fits.
    return math.ceil(max(wanted, budget + spare))


def spare_minutes(routine: Routine) -> int:
    """Return the time that a routine's job needs around its runs."""
    return SPARE_MINUTES + sum(int(step.get("timeout-minutes", 0)) for step in routine.actions.steps)


def _runs_on(routine: Routine, config: Config) -> str | list[str]:
    labels = list(routine.actions.runs_on or [config.actions["runsOn"]])
    return labels if len(labels) > 1 else labels[0]


def _common_fields(config: Config, needs: Needs, runs_on: str | list[str] | None = None) -> dict[str, Any]:
    return {
        "runs_on": runs_on or config.actions["runsOn"],
        "permissions": needs.permissions,
        "requirement": requirement(config.install, needs.extras),
        "reinstall": is_source_folder(config.install or ""),
    }


def _env(needs: Needs) -> dict[str, str | Expression]:
    env: dict[str, str | Expression] = {}
    if JOB_TOKEN in needs.variables:
        env[JOB_TOKEN] = Expression("github.token")
    env |= needs.switches
    for name, secret in (needs.secrets | needs.optional_secrets).items():
        env[name] = Expression.secret(secret)
    return env
