"""Takes the steps that follow a gate that found work: setup, the agent or the command, and the checks.

An idle run never loads this module.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

from runner.clock import Clock
from runner.ledger.entry import Entry
from runner.ledger.reader import Reader
from runner.run import setup
from runner.run.attempt import Attempt
from runner.run.checks import WorkChecks
from runner.run.command import run_command
from runner.run.environment import RunEnvironment


def work_and_check(
    attempt: Attempt,
    environment: RunEnvironment,
    *,
    reader: Reader,
    last_good: Entry | None,
    variables: Mapping[str, str],
    gate_output: bytes | None,
    env: Mapping[str, str],
    clock: Clock,
    classifier_model: str | None,
    lock_issue: Callable[[], AbstractContextManager[None]],
) -> None:
    """Do the work, unless the attempt has a fault already, and put what it changed into the findings."""
    routine = attempt.routine
    findings = attempt.findings
    checks = WorkChecks(attempt, environment)

    # After a fault in this block the checks still run, so that the work's files are set aside.
    with attempt.faults_recorded():
        # Setup comes before a proposal's or a checkpoint's files, so it never runs what an agent wrote.
        with attempt.faults_recorded():
            setup.run_setup(attempt, environment)
            environment.baseline.include_outputs()
            if not attempt.options.offline:
                _start_from_proposals(attempt, environment, env)
        environment.checkout.apply(environment.resumed)

        with lock_issue():
            if not findings.fault and routine.command:
                run_command(attempt, environment, variables, gate_output)
            elif not findings.fault:
                from runner.run import agent_work  # A `command` starts faster without the agent.

                context = agent_work.agent_context(
                    attempt,
                    environment,
                    reader=reader,
                    last_good=last_good,
                    gate_output=gate_output,
                    now=clock(),
                )
                agent_work.run_agent(
                    attempt, environment, context, checks, env=env, classifier_model=classifier_model
                )

    # The checks that ran at the agent's last Finish are not run again.
    checks.conclude()


def _start_from_proposals(attempt: Attempt, environment: RunEnvironment, env: Mapping[str, str]) -> None:
    """Give an agent the routine's open proposals. A `command` has no sandbox, so it must not meet them."""
    routine = attempt.routine
    if routine.propose and not (routine.command or attempt.findings.fault or environment.source.reviewed):
        # Most runs propose nothing, and start faster without the Markdown parser and the GitHub client.
        from runner.run.proposing import start_from_proposals

        start_from_proposals(attempt, environment, env)
