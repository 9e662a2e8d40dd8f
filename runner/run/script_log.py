"""Records how a script ended: in the timeline, in the progress lines and, if it failed, as a fault."""

from collections.abc import Sequence

from runner.process import Finished
from runner.run import scripts
from runner.run.attempt import Attempt
from runner.run.verdict import Fault


def record_script(attempt: Attempt, field: str, finished: Finished) -> bool:
    """Record a finished script, and return whether it passed. `field` says which script it was."""
    fault = log_script(attempt, field, finished)
    if fault:
        attempt.findings.fail(fault)
    return not fault


def log_script(attempt: Attempt, field: str, finished: Finished) -> Fault | None:
    """Put a finished script in the timeline, and return its fault without making the run red."""
    redactor = attempt.redactor
    fault = scripts.failure(field, finished, attempt.deadline, redactor)
    attempt.timeline.script(field, finished, ok=not fault)
    if fault:
        fault = _with_output(attempt, fault, scripts.diagnostics(field, finished, redactor))
    # The stdout of a script that passed is its result, so only its stderr is shown.
    shown = finished if fault else finished._replace(stdout=b"")
    lines = scripts.last_lines(shown, redactor)
    if lines and attempt.hides_script_output:
        attempt.options.progress(f"         (see `routine show {attempt.lease.run_id} --transcript`)")
    for line in lines:
        show_script_line(attempt, line)
    return fault


def record_script_fault(attempt: Attempt, fault: Fault) -> None:
    """Make the run red for what its `command` printed. The transcript always gets the whole reason."""
    if fault.quote:
        attempt.transcript.add("step", name="command", text=f"{fault.reason}: {fault.quote}", ok=False)
    attempt.findings.fail(_with_output(attempt, fault, printed=()))


def _with_output(attempt: Attempt, fault: Fault, printed: Sequence[str]) -> Fault:
    """Keep what the script printed, in the fault and the timeline, if that is safe.

    A failing script may well quote the private data that it read, which is never committed.
    """
    if fault.quote and not attempt.reads_private_data:
        fault = fault._replace(reason=f"{fault.reason}: {fault.quote}")
        attempt.timeline.printed(printed)
    return fault


def show_script_line(attempt: Attempt, line: str) -> None:
    """Show a line of a script's output as progress. It is not saved."""
    if not attempt.hides_script_output:
        attempt.options.progress(f"         | {line}")
