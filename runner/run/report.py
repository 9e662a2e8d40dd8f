"""Turns a finished attempt into what is saved: its ledger line, its files and its record."""

from datetime import datetime
from typing import Any

from runner.agent.session_types import ClassifierReview
from runner.ledger.entry import Entry, Outcome
from runner.ledger.submission import MAX_RESPONSE_LENGTH, Submission
from runner.ledger.writes import listed_write, within_limit
from runner.routine.inputs import with_defaults
from runner.run import ladder
from runner.run.attempt import Attempt
from runner.run.changes import Changes
from runner.run.verdict import Verdict

_MAX_DISCARDED = 200
_MAX_FILES_NAMED = 1000
_MAX_TITLE_LENGTH = 1000


def submission_of(attempt: Attempt, verdict: Verdict, now: datetime) -> Submission:
    """Return all that the run saves.

    A red run's files are set aside, which means saved away from their own paths, to replace no good ones.
    """
    changes = attempt.findings.changes
    is_red = verdict.status == "red"
    published = [] if is_red else changes.outputs
    if attempt.findings.not_started and attempt.lease.checkpoint:
        # This machine could not resume the work, and the checkpoint is deleted when the run ends.
        set_aside = attempt.resumed.outputs
    elif is_red:
        set_aside = [*changes.produced, *changes.held_with_patched]
    else:
        set_aside = changes.unproposed
    return Submission(
        _entry(attempt, verdict, now),
        files=(*published, *attempt.notes.files()),
        set_aside=tuple(change for change in set_aside if change.content is not None),
        writes=() if is_red else (*attempt.findings.final_writes, *attempt.findings.expiries),
        calls=() if is_red else tuple(attempt.findings.calls),
        approval=attempt.routine.approval,
        record=attempt.redactor.json(_record(attempt, verdict)),
    )


def _outcome(attempt: Attempt, verdict: Verdict) -> Outcome:
    if attempt.trust.rejection:
        return "rejected"
    if verdict.status == "red":
        return "failed"
    return "idle" if attempt.findings.idle else "completed"


def _entry(attempt: Attempt, verdict: Verdict, now: datetime) -> Entry:
    routine = attempt.routine
    lease = attempt.lease
    findings = attempt.findings
    session = findings.session
    rung = attempt.rungs_left[0]
    written = findings.changes.written_outputs
    write_state = "dropped" if verdict.status == "red" else "waiting"
    writes = (
        listed_write(write["action"], write["repo"], write["number"], write_state)
        for write in findings.final_writes
    )
    return Entry(
        ts=now,
        routine=routine.name,
        status=verdict.status,
        bullets=verdict.bullets,
        link=findings.link,
        detail=written[0] if written and verdict.status != "red" else None,
        run_id=lease.run_id,
        outcome=_outcome(attempt, verdict),
        occurrence=lease.fire.occurrence,
        trigger=lease.fire.trigger,
        failure_kind=verdict.failure_kind,
        attempt=lease.attempt,
        started_at=lease.started_at,
        duration_s=attempt.elapsed_s,
        model=rung.model if session else None,
        effort=rung.effort if session else None,
        rungs=tuple(tried.to_json() for tried in ladder.all_rungs(attempt, verdict)),
        prompt=findings.prompt,
        tokens=attempt.meter.tokens if session or attempt.tried_rungs else None,
        cost_usd=round(attempt.meter.spent_usd, 9),
        batch=attempt.batch_policy.summary(),
        tool_calls=attempt.tool_calls if session or attempt.tried_rungs else None,
        turns=attempt.turns or None,
        thinking_tokens=(session.thinking_tokens or None) if session else None,
        mcp=session.mcp if session else None,
        source=findings.source,
        github=within_limit(writes),
        notes=verdict.notes,
        trust=attempt.trust.audit(attempt.redactor, verdict.status),
    )


def _record(attempt: Attempt, verdict: Verdict) -> dict[str, Any]:
    claim = attempt.findings.claim
    session = attempt.findings.session
    review = session.review if session else None
    fetched = [commit.to_json() for commit in attempt.findings.fetched]
    followed = [
        {"routine": run.entry.routine, "run_id": run.entry.run_id} for run in attempt.findings.upstream
    ]
    pull = attempt.findings.pull_request
    proposals = attempt.findings.pushed_proposals
    inputs = with_defaults(attempt.routine.inputs, attempt.lease.fire.inputs)
    return {
        "v": 1,
        "run_id": attempt.lease.run_id,
        "routine": attempt.routine.name,
        "status": verdict.status,
        "claimed": {"status": claim.status, "bullets": claim.bullets} if claim else None,
        "reasons": verdict.reasons,
        "response": claim.response[:MAX_RESPONSE_LENGTH] if claim and claim.response else None,
        **({"title": claim.title[:_MAX_TITLE_LENGTH]} if claim and claim.title else {}),
        "classifier": _classifier(review) if review else None,
        "rounds": [round_._asdict() for round_ in attempt.rounds],
        "timeline": attempt.timeline.steps,
        "discarded": attempt.findings.changes.discarded[:_MAX_DISCARDED],
        **_other_files(attempt.findings.changes),
        **({"inputs": inputs} if inputs else {}),
        **({"repositories": fetched} if fetched else {}),
        **({"proposals": proposals} if proposals else {}),
        **({"after": followed} if followed else {}),
        **({"pull_request": {"number": pull[0], "commit": pull[1]}} if pull else {}),
        "assumed_usd": round(attempt.meter.assumed_usd, 9),
        "overrun_usd": round(attempt.meter.overrun_usd, 9),
    }


def _classifier(review: ClassifierReview) -> dict[str, Any]:
    document: dict[str, Any] = {"verdict": review.verdict, "reason": review.reason}
    if review.conditions:
        document["done_when"] = [condition._asdict() for condition in review.conditions]
    return document


def _other_files(changes: Changes) -> dict[str, list[str]]:
    """Return the record's lists of the files that the run wrote and that its commit does not show."""
    left_out = [
        *changes.unsaved_edits,
        *changes.in_submodule,
        *changes.left_by_gate,
        *changes.undone,
        *changes.undeleted,
        *changes.ignored,
        *changes.in_gate_folder,
    ]
    lists = {
        "unchanged": changes.unchanged,
        "unpublished": [*(file.path for file in changes.unconverted), *changes.too_large, *left_out],
    }
    return {name: paths[:_MAX_FILES_NAMED] for name, paths in lists.items() if paths}
