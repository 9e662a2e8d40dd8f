"""Writes the first and last events of an attempt's transcript, and what its scripts printed."""

from runner import clock
from runner.agent.transcribing import instruction_hash
from runner.ledger.submission import Submission
from runner.occurrences.admission import Lease
from runner.process import Finished
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.transcript.writer import TranscriptWriter


def begin_transcript(routine: Routine, lease: Lease, redactor: Redactor) -> TranscriptWriter:
    fire = lease.fire
    transcript = TranscriptWriter(redactor.for_run(routine.all_secrets, reaches_environment=True))
    facts = {
        "run_id": lease.run_id,
        "routine": routine.name,
        "occurrence": fire.occurrence,
        "trigger": fire.trigger,
        "attempt": lease.attempt,
        "started_at": clock.iso(lease.started_at),
        "instruction": instruction_hash(routine.instruction),
        "depth": fire.depth,
    }
    given = {"text": fire.text, "payload": fire.payload, "inputs": fire.inputs, "places": fire.places}
    transcript.begin(facts, given)
    return transcript


def add_script(transcript: TranscriptWriter, field: str, finished: Finished, *, ok: bool) -> None:
    """Add what a script printed. `field` says which script it was."""
    transcript.add(
        "script",
        name=field,
        ok=ok,
        exit_code=None if finished.stopped else finished.returncode,
        stdout=finished.stdout.decode(errors="replace"),
        stderr=finished.stderr.decode(errors="replace"),
    )


def end_transcript(transcript: TranscriptWriter, submission: Submission) -> None:
    entry = submission.entry
    record = submission.record or {}
    transcript.add(
        "end",
        status=entry.status,
        outcome=entry.outcome,
        bullets=entry.bullets,
        reasons=record.get("reasons"),
        response=record.get("response"),
        source=entry.source,
        files=[change.path for change in submission.files],
        writes=submission.writes,
        cost_usd=entry.cost_usd,
    )
