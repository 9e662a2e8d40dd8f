"""Runs a routine's `gate`, the script that says whether there is anything to do."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from runner.process import Finished
from runner.run import scripts
from runner.run.attempt import Attempt, GateResult
from runner.run.environment import RunEnvironment
from runner.run.script_changes import ScriptChanges
from runner.run.script_log import record_script


def run_gate(attempt: Attempt, environment: RunEnvironment, variables: Mapping[str, str]) -> bytes | None:
    """Return what the gate printed, or None if it was not run or there is no work to do.

    A gate that prints nothing marks the attempt as idle, and one that fails gives it a fault.
    """
    routine = attempt.routine
    # A checkpoint shows that the gate found work, so it runs again only for the files that it leaves.
    checkpoint = attempt.lease.checkpoint
    if not routine.gate or (checkpoint and not checkpoint.needs_gate):
        return None
    # The same holds for a later rung of a ladder, which is also given what the gate printed before.
    earlier = attempt.gate_result
    if earlier and not earlier.left_files:
        return earlier.output
    has_found_work = bool(checkpoint or earlier)

    for_verify = ScriptChanges(environment.checkout) if routine.verify else None
    recorded = attempt.options.offline.gate_output if attempt.options.offline else None
    if recorded is None:
        with _gh_variables(attempt) as for_gh:
            finished = environment.run_script(routine.gate, {**variables, **for_gh})
    else:
        finished = Finished(0, recorded.encode(errors="replace"), b"", stopped=False)
    passed = record_script(attempt, "gate", finished)
    # An idle run collects no changes, so it needs no baseline.
    if finished.stdout or has_found_work or not passed:
        environment.baseline.include_gate()
    if not passed:
        return None

    overflow = scripts.gate_overflow(finished.stdout) if routine.command else None
    if overflow:
        attempt.findings.fail(overflow)
        return None
    has_output = bool(finished.stdout.decode(errors="replace").strip())
    if not (has_output or has_found_work):
        attempt.findings.idle = True
        return None
    if for_verify:
        environment.saved_baseline.keep("gate", *for_verify.find())
    if has_output:
        attempt.gate_result = GateResult(finished.stdout, environment.baseline.has_gate_leftovers)
    return attempt.gate_result.output if attempt.gate_result else None


def _gh_variables(attempt: Attempt) -> AbstractContextManager[dict[str, str]]:
    stager = attempt.findings.github
    if not (stager and attempt.routine.github.in_gate):
        return nullcontext({})
    # Most gates do without GitHub, and start faster without the HTTP server.
    from runner.github.gh_relay import gh_relay

    return gh_relay(stager.access)
