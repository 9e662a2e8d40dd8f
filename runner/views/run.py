"""Describes one run, for `routine show` and the dashboard."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from runner.clock import iso
from runner.drift.warnings import is_report
from runner.git.repository import COMMIT_ID
from runner.ledger.approvals import describe_approval, describe_call
from runner.ledger.entry import Entry
from runner.ledger.writes import describe_write
from runner.occurrences.model import Occurrence
from runner.views.formatting import moment


class TimelineStep(NamedTuple):
    """One row of a run's timeline."""

    at_s: float | None
    what: str  # This is a tool's name, or else the kind of step.
    detail: str
    ending: str | None  # This is "denied" or "failed", or None if the step worked.
    cost_usd: float | None  # This is the run's total so far.


class ClaimedResult(NamedTuple):
    """What the agent or the command said of its own run."""

    status: str
    bullets: list[str]


class CheckResult(NamedTuple):
    """One round of checks at Finish, or one sentence of `done_when`, in words."""

    title: str
    result: str
    tone: str
    details: list[str]


class ProposedChanges(NamedTuple):
    """What a run pushed to one proposal's branch."""

    branch: str
    url: str | None
    diff: str | None


class Run(NamedTuple):
    """A run that has ended, with its ledger entry and its record.

    Anyone may edit a record's file, so a part of it that has the wrong type is taken as missing.
    """

    entry: Entry
    record: Mapping[str, Any]  # This is empty if the run left no record.
    parked: bool = False
    record_problem: str | None = None
    record_commit: str | None = None  # This holds the record, once that has left the branch's tip.

    @property
    def response(self) -> str | None:
        return _text(self.record.get("response"))

    @property
    def inputs(self) -> dict[str, str]:
        inputs = self.record.get("inputs")
        return {name: str(value) for name, value in inputs.items()} if isinstance(inputs, dict) else {}

    @property
    def reasons(self) -> list[str]:
        """The runner's own findings that give the run its status, whatever was claimed."""
        if self.entry.status != "red":
            return self._findings
        judged_red = self.record.get("status", "red") == "red"
        claim_stands = self.claimed is not None and self.overruled_claim is None
        if claim_stands or not judged_red:
            return []
        # The first reason is the fault that made the run red. Later ones may be mere reasons for amber.
        return _texts(self.record.get("reasons"))[:1]

    @property
    def _findings(self) -> list[str]:
        findings = [*_texts(self.record.get("reasons")), *self.entry.notes, *self.post_errors]
        findings += [f"GitHub: {describe_write(write)}" for write in self.entry.github if "error" in write]
        findings += [describe_call(call) for call in self.entry.calls if "error" in call]
        if self.entry.approval and self.entry.approval.get("state") != "approved":
            findings.append(describe_approval(self.entry.approval))
        return list(dict.fromkeys(findings))

    @property
    def post_errors(self) -> list[str]:
        errors = []
        for channel, stored in (self.entry.delivery or {}).items():
            post = _mapping(stored)
            if post.get("error"):
                errors.append(f"The post to {channel} is {post.get('state')}: {post['error']}")
        return errors

    @property
    def writes(self) -> list[tuple[str, str | None]]:
        """Each of its GitHub writes in words, with its address if it has been made."""
        return [(describe_write(write), _text(write.get("url"))) for write in self.entry.github]

    @property
    def calls(self) -> list[str]:
        """Each of its MCP calls that needed approval, in words."""
        return list(map(describe_call, self.entry.calls))

    @property
    def approval(self) -> str | None:
        return describe_approval(self.entry.approval) if self.entry.approval else None

    @property
    def why(self) -> list[str]:
        """An explanation of the status. Unlike `reasons`, it is there even if the runner found nothing."""
        entry = self.entry
        reasons = self.reasons
        if self.claimed and self.claimed.status == entry.status:
            who = "agent" if entry.model else "command"
            reported = f"The {who} reported {entry.status}"
            return [*reasons, f"{reported} itself"] if reasons else [f"{reported}, and no check lowered it"]
        if reasons:
            return reasons
        if entry.outcome is None:
            return [f"It was reported as {entry.status} from outside, and the runner did not check it"]
        if entry.outcome == "completed":
            return ["There is no record of it to read, so its digest is all that is known"]
        # If the fire did not run, the second bullet says why.
        return list(entry.bullets[:1] if is_report(entry) else entry.bullets[:2])

    @property
    def claimed(self) -> ClaimedResult | None:
        claim = _mapping(self.record.get("claimed"))
        status = _text(claim.get("status"))
        return ClaimedResult(status, _texts(claim.get("bullets"))) if status else None

    @property
    def overruled_claim(self) -> ClaimedResult | None:
        """The claim, if the ledger has another status or other bullets."""
        recorded = ClaimedResult(self.entry.status, list(self.entry.bullets))
        return None if self.claimed == recorded else self.claimed

    @property
    def caveats(self) -> list[str]:
        """What is missing from this account of the run, and any problems that did not set its status."""
        caveats = []
        if self.parked:
            caveats.append("Its line is parked, and not in the ledger yet; its record lands with it")
        if self.record_problem:
            caveats.append(self.record_problem)
        if self.record_commit and any(map(self.is_set_aside, self.files)):
            caveats.append(f"Its set-aside files are in the history: `git show {self.record_commit}:PATH`")
        reasons = set(self.reasons)
        return caveats + [finding for finding in _texts(self._findings) if finding not in reasons]

    def is_set_aside(self, path: str) -> bool:
        return f"/{self.entry.run_id}.files/" in path

    @property
    def files(self) -> list[str]:
        paths = [artifact["path"] for artifact in self.entry.all_artifacts(self.record)]
        return list(dict.fromkeys(_texts([*paths, self.entry.detail])))

    @property
    def classifier(self) -> tuple[str, str] | None:
        """The classifier's verdict and its reason, if it reviewed the run."""
        review = _mapping(self.record.get("classifier"))
        verdict = _text(review.get("verdict"))
        if not verdict:
            return None
        return verdict.replace("_", " "), _text(review.get("reason")) or ""

    @property
    def rounds(self) -> list[CheckResult]:
        """The rounds of checks at Finish. They are left out if all passed, as the status says that."""
        stored = _mappings(self.record.get("rounds"))
        rounds = [_round(number, round_) for number, round_ in enumerate(stored, start=1)]
        return rounds if any(round_.details for round_ in rounds) else []

    @property
    def done_when(self) -> list[CheckResult]:
        """The classifier's last word on each sentence of `done_when`."""
        return list(map(_condition, _mappings(_mapping(self.record.get("classifier")).get("done_when"))))

    @property
    def followed(self) -> list[tuple[str, str]]:
        """The routine and the id of each run that this one came after."""
        runs = _mappings(self.record.get("after"))
        return [(_text(run.get("routine")) or "", _text(run.get("run_id")) or "") for run in runs]

    @property
    def proposals(self) -> list[ProposedChanges]:
        return [
            ProposedChanges(_text(item.get("branch")) or "", _text(item.get("url")), _text(item.get("diff")))
            for item in _mappings(self.record.get("proposals"))
        ]

    @property
    def pull_request_commit(self) -> str | None:
        """The commit of a pull request whose files the run had."""
        commit = _text(_mapping(self.record.get("pull_request")).get("commit"))
        return commit if commit and COMMIT_ID.fullmatch(commit) else None

    @property
    def next_commands(self) -> list[tuple[str, str]]:
        """The commands that help with a red run, each with what it is for."""
        entry = self.entry
        if entry.status != "red" or entry.trigger is None:
            return []
        commands = []
        if entry.attempt:  # A fire that never started has no transcript.
            commands.append((f"routine show {entry.run_id} --transcript", "see all that it did"))
            commands.append((f"routine eval {entry.routine} --save {entry.run_id}", "keep it as a case"))
        if not entry.trust:
            commands.append((f"routine rerun {entry.run_id}", "run it again, once it is mended"))
        return commands

    @property
    def deleted(self) -> list[str]:
        return _texts(self.record.get("deleted"))

    @property
    def discarded(self) -> list[str]:
        return _texts(self.record.get("discarded"))

    @property
    def timeline(self) -> list[TimelineStep]:
        rows = []
        for step in _mappings(self.record.get("timeline")):
            rows.append(_step(step))
            rows += [TimelineStep(None, "printed", line, None, None) for line in _texts(step.get("failure"))]
        return rows

    def to_json(self) -> dict[str, Any]:
        document = {
            **self.entry.to_json(),
            "state": "parked" if self.parked else "saved",
            "record_commit": self.record_commit,
            "inputs": self.inputs,
            "response": self.record.get("response"),
            "claimed": self.record.get("claimed"),
            "classifier": self.record.get("classifier"),
            "rounds": self.record.get("rounds") or [],
            "reasons": self.why,
            "caveats": self.caveats,
            "timeline": self.record.get("timeline") or [],
            "after": [{"routine": name, "run_id": run_id} for name, run_id in self.followed],
            "proposals": [proposal._asdict() for proposal in self.proposals],
            "next": [command for command, _ in self.next_commands],
            "deleted": self.deleted,
            "discarded": self.discarded,
        }
        if self.entry.artifact_count:  # The entry lists only some of the files.
            document["artifacts"] = list(self.entry.all_artifacts(self.record))
        document["record_problem"] = self.record_problem
        return document


class Unfinished(NamedTuple):
    """A run that has been accepted, and is not in the ledger yet."""

    routine: str
    occurrence: Occurrence
    state: str  # This is "running", "queued", or "stuck" once its runner is gone.

    @property
    def tone(self) -> str:
        return "red" if self.state == "stuck" else "busy"

    @property
    def progress(self) -> str:
        """A sentence or two on how far the run has got."""
        occurrence = self.occurrence
        if self.state == "queued":
            return f"It has waited its turn since {moment(occurrence.claimed_at)}."
        start = occurrence.started_at or occurrence.claimed_at
        began = f"It began on {moment(start)}, and is on attempt {occurrence.attempt}"
        if self.state == "stuck":
            return f"{began}. Its runner is gone; `routine tick` takes it over."
        return f"{began}. Its digest and timeline appear when it ends."

    def to_json(self) -> dict[str, Any]:
        occurrence = self.occurrence
        return {
            "routine": self.routine,
            "run_id": occurrence.run_id,
            "state": self.state,
            "occurrence": occurrence.id,
            "trigger": occurrence.trigger,
            "attempt": occurrence.attempt,
            "claimed_at": iso(occurrence.claimed_at),
            "started_at": iso(occurrence.started_at) if occurrence.started_at else None,
        }


def _step(step: Mapping[str, Any]) -> TimelineStep:
    ending = None
    if step.get("denied"):
        ending = "denied"
    elif step.get("ok") is False:
        ending = "failed"
    return TimelineStep(
        at_s=_figure(step.get("at_s")),
        what=_text(step.get("tool")) or _text(step.get("kind")) or "step",
        detail=": ".join(_texts([step.get("path"), step.get("command"), step.get("note")])),
        ending=ending,
        cost_usd=_figure(step.get("cost_usd")),
    )


def _round(number: int, stored: Mapping[str, Any]) -> CheckResult:
    title = f"{number}. {_text(stored.get('kind')) or 'checks'}"
    failures = _texts(stored.get("failures"))
    if not failures:
        return CheckResult(title, "found no fault", "green", [])
    if stored.get("sent_back"):
        return CheckResult(title, "sent back", "amber", failures)
    return CheckResult(title, "failed", "red", failures)


def _condition(stored: Mapping[str, Any]) -> CheckResult:
    sentence = _text(stored.get("sentence")) or ""
    reason = _texts([stored.get("reason")])
    if stored.get("met") is True:
        return CheckResult(sentence, "met", "green", reason)
    if stored.get("met") is False:
        return CheckResult(sentence, "not met", "red", reason)
    return CheckResult(sentence, "not checked", "amber", reason)


def _mappings(value: Any) -> list[Mapping[str, Any]]:
    return [_mapping(item) for item in value] if isinstance(value, list) else []


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def _texts(value: Any) -> list[str]:
    return [item for item in value if _text(item)] if isinstance(value, list) else []


def _figure(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e12 else None
