"""Gives a routine's scripts their variables, and reads their results."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner import clock
from runner.agent.session_types import ClaimedDigest
from runner.clock import Deadline
from runner.ledger.bullets import bullet_problems
from runner.ledger.entry import Entry
from runner.occurrences.fire import Fire
from runner.process import Finished
from runner.redact import Redactor
from runner.run.verdict import Fault

OUTPUT_LIMIT = 2 * 2**20  # Past this many bytes, the middle of a stream is dropped.

_DIGEST_SHAPE = '{"status": "green", "bullets": ["…", "…", "…"]}'
# This is how the shell, git, gh, curl, jq and Python report an error. Their progress lines do not match.
_ERROR_LINE = re.compile(
    r"^(?:\S*sh: (?:line )?\d+: |fatal: |gh: |curl: \(\d+\) |jq: (?:parse )?error|\w[\w.]*Error: ).*",
    re.MULTILINE,
)


def variables(fire: Fire, run_id: str, last_good: Entry | None, folder: Path) -> dict[str, str]:
    """Return the environment variables of `gate` and `command`.

    A fire's text and payload go in files under `folder`, where no shell can misread them.
    """
    values = {
        "ROUTINE_NAME": fire.routine,
        "ROUTINE_RUN_ID": run_id,
        "ROUTINE_OCCURRENCE": fire.occurrence,
        "ROUTINE_TRIGGER": fire.trigger,
        "ROUTINE_LAST_GOOD_AT": clock.iso(last_good.started_at or last_good.ts) if last_good else "",
        "ROUTINE_LAST_GOOD_COMMIT": (last_good.source or "") if last_good else "",
    }
    payload = None if fire.payload is None else json.dumps(fire.payload)
    return values | in_files({"ROUTINE_PAYLOAD_FILE": payload, "ROUTINE_TEXT_FILE": fire.text}, folder)


def in_files(contents: Mapping[str, str | bytes | None], folder: Path) -> dict[str, str]:
    """Write each content to a file in `folder`, and return variables that name those files."""
    values = {}
    for name, content in contents.items():
        if content is not None:
            file = folder / name.lower()
            file.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
            values[name] = str(file)
    return values


def failure(field: str, finished: Finished, deadline: Deadline, redactor: Redactor) -> Fault | None:
    """Return the fault that a finished script amounts to, or None. `field` says which script it was."""
    if finished.past_limit:
        return Fault(f"`{field}` {finished.past_limit}", "hard", over_budget=True)
    if finished.stopped:
        return stopped(f"`{field}`", deadline)
    if not finished.returncode:
        return _hidden_gate_error(finished, redactor) if field == "gate" else None
    if field == "command" and _reports_red(finished, redactor):
        return None  # Its own bullets say more than its exit code.
    reason = f"`{field}` exited {finished.returncode}"
    last_line = "".join(last_lines(finished, redactor)[-1:])
    if not last_line:
        reason += ": it printed nothing"
    if field == "gate" and finished.returncode == 1 and not (finished.stdout or finished.stderr):
        reason += "; if that means nothing new, as with grep, end the gate with `|| true`"
    return Fault(reason, "soft" if field == "verify" else "hard", quote=last_line)


def _hidden_gate_error(finished: Finished, redactor: Redactor) -> Fault | None:
    """Return a fault if a gate that exited 0 printed nothing but an error.

    A pipeline exits as its last program does, so a broken gate would otherwise pass for idle on every run.
    """
    if finished.stdout.strip():
        return None
    error = _ERROR_LINE.search(redactor.text(finished.stderr.decode(errors="replace")))
    if error is None:
        return None
    return Fault("`gate` exited 0, but printed only an error", "hard", quote=error[0][:500])


def gate_overflow(output: bytes) -> Fault | None:
    """Return a fault if the gate's output was clipped, which matters only to a `command`.

    A model is told that text was clipped, but a command would work through a list with a hole in it.
    """
    if len(output) <= OUTPUT_LIMIT:
        return None
    limit = f"{OUTPUT_LIMIT >> 20} MB"
    return Fault(f"`gate` printed over {limit}, too much to hand to `command` whole; print less", "hard")


def _reports_red(finished: Finished, redactor: Redactor) -> bool:
    claim = read_claim(finished.stdout, redactor)
    return isinstance(claim, ClaimedDigest) and claim.status == "red"


def stopped(what: str, deadline: Deadline) -> Fault:
    """Return the fault for work that the deadline ended. `what` names the work in the message."""
    if deadline.reason == clock.OUT_OF_TIME:
        return Fault(f"{what} reached the time limit (budget.max_runtime_minutes)", "hard", over_budget=True)
    return Fault(f"{what} was interrupted: {deadline.reason}", "hard")


def read_claim(stdout: bytes, redactor: Redactor) -> ClaimedDigest | Fault:
    """Return the digest that a `command` printed as its last line, or what is wrong with that line."""
    line = _last_line(stdout)
    try:
        digest = redactor.json(json.loads(line))
    except (ValueError, RecursionError):
        digest = None
    match digest:
        case {"status": str(status), "bullets": list(bullets)} if _are_strings(bullets):
            texts = {key: value for key, value in digest.items() if isinstance(value, str)}
        case _:
            reason = f"`command` must end with a line like {_DIGEST_SHAPE}, but printed"
            shown = redactor.text(line)[:80]
            return Fault(f"{reason} {'another' if shown else 'nothing'}", "hard", quote=shown)
    problems = bullet_problems(bullets)
    if problems:
        return Fault("`command` printed a digest that is refused", "hard", quote=problems[0])
    for known in ("green", "amber", "red"):
        if status.strip().lower() == known:
            return ClaimedDigest(known, tuple(bullets), texts.get("response"), texts.get("title"))
    return Fault("`command` must use green, amber or red, and printed another status", "hard", quote=status)


def listed_writes(stdout: bytes) -> Any:
    """Return the `github` value of a last line that `read_claim` has accepted. It is not redacted."""
    return json.loads(_last_line(stdout)).get("github")


def _last_line(stdout: bytes) -> str:
    return stdout.decode("utf-8-sig", errors="replace").rstrip().rpartition("\n")[2]


def _are_strings(values: list[object]) -> bool:
    return all(isinstance(value, str) for value in values)


def last_lines(finished: Finished, redactor: Redactor) -> list[str]:
    """Return the last ten lines that a script printed, redacted, with stderr after stdout."""
    output = redactor.text(b"\n".join([finished.stdout, finished.stderr]).decode(errors="replace"))
    return [line[:500] for line in output.splitlines() if line.strip()][-10:]


def diagnostics(field: str, finished: Finished, redactor: Redactor) -> list[str]:
    """Return the lines of a failed script that may be committed.

    `gate` and `command` work with private data, which their stdout may hold, so that is left out.
    """
    return last_lines(finished if field in ("setup", "verify") else finished._replace(stdout=b""), redactor)
