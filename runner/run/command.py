"""Does a run's work with its `command`, which leaves a claim or a fault."""

from collections.abc import Mapping

from runner.agent.session_types import ClaimedDigest
from runner.run import scripts
from runner.run.attempt import Attempt
from runner.run.environment import RunEnvironment
from runner.run.script_log import record_script, record_script_fault, show_script_line
from runner.run.verdict import Fault


def run_command(
    attempt: Attempt, environment: RunEnvironment, variables: Mapping[str, str], gate_output: bytes | None
) -> None:
    """Run the routine's `command`, and take its last line as the claim."""
    assert attempt.routine.command
    gate_file = {"ROUTINE_GATE_FILE": gate_output} if gate_output else {}
    variables = {**variables, **scripts.in_files(gate_file, environment.checkout.folder)}
    finished = environment.run_script(attempt.routine.command, variables)
    if not record_script(attempt, "command", finished):
        return
    claim_or_fault = scripts.read_claim(finished.stdout, attempt.redactor)
    if isinstance(claim_or_fault, ClaimedDigest):
        attempt.findings.claim = claim_or_fault
        writes = scripts.listed_writes(finished.stdout)
        fault = _stage_writes(attempt, writes) if writes and claim_or_fault.status != "red" else None
    else:
        fault = claim_or_fault
    if fault:
        record_script_fault(attempt, fault)
        show_script_line(attempt, fault.quote)


def _stage_writes(attempt: Attempt, writes: object) -> Fault | None:
    # Most commands list none, and start faster without the writes and their Markdown parser.
    from runner.run.github_writes import stage_listed

    return stage_listed(attempt.findings.github, writes, attempt.redactor)
